#include "plan/error/revision.h"

static Vec3 flat_point(const Bilinear3 *flat, const Sample *sample) {
    return bilinear3_at(flat, (float)sample->x / DOMAIN_SIZE, (float)sample->y / DOMAIN_SIZE);
}

bool triangle_meets_any(const BoxTree *tree, const Bilinear3 *flat, const Sample corners[3]) {
    if (!tree->nodes.count)
        return false;
    Box box = box_between(flat_point(flat, &corners[0]), flat_point(flat, &corners[1]));
    box = box_union(box, box_between(box.low, flat_point(flat, &corners[2])));
    int32_t size = 0;
    for (int k = 0; k < 3; k++)
        size = maxi(size, maxi(abs(corners[k].x - corners[(k + 1) % 3].x),
                               abs(corners[k].y - corners[(k + 1) % 3].y)));
    float share = (float)size / DOMAIN_SIZE;
    return meets_any(tree, box_widened(box, length(twist_of(flat)) * share * share / 3));
}

static Sample domain_sample(float u, float v) {
    return (Sample){.x = (int32_t)(u * DOMAIN_SIZE), .y = (int32_t)(v * DOMAIN_SIZE)};
}

/* Appends the inner vertices, and copies the faces. */
static mt_status copy_patch(const mt_plan *previous, const Subpatch *subpatch, Editor *editor,
                            Arena *scratch) {
    Delaunay *mesh = editor->mesh;
    const Refinement *refinement = subpatch->refinement;
    const Pattern *pattern = &refinement->pattern;
    int32_t *numbers = NEW(scratch, int32_t, pattern->point_count);
    float *u = NEW(scratch, float, 2 * pattern->boundary_count);
    TRY_ARENA(scratch);
    float *v = u + pattern->boundary_count;
    region_boundary(previous, &subpatch->region, u, v);
    for (int32_t i = 0, old = 0; i < mesh->boundary_count && old < pattern->boundary_count; i++) {
        Sample wanted = domain_sample(u[old], v[old]);
        if (mesh->vertices.items[i].x == wanted.x && mesh->vertices.items[i].y == wanted.y)
            numbers[old++] = i;
    }
    int32_t inside = pattern->point_count - pattern->boundary_count;
    TRY(RESERVE(mesh->vertices, inside));
    for (int32_t i = 0; i < inside; i++) {
        numbers[pattern->boundary_count + i] = (int32_t)mesh->vertices.count;
        PUSH(mesh->vertices) = domain_sample(refinement->u[i], refinement->v[i]);
    }
    return delaunay_resume(editor, pattern, numbers);
}

mt_status resume_patch(const Revision *revision, int32_t patch, const Bilinear3 *flat,
                       Editor *editor) {
    const Subpatch *subpatch = &revision->previous->layout.subpatches.items[patch];
    const Delaunay *mesh = editor->mesh;
    Arena scratch = {0};
    mt_status status = copy_patch(revision->previous, subpatch, editor, &scratch);
    arena_free(&scratch);
    TRY(status);
    for (int32_t i = 0; i < (int32_t)mesh->triangles.count; i++) {
        Sample corners[3];
        for (int k = 0; k < 3; k++)
            corners[k] = mesh->vertices.items[mesh->triangles.items[i].vertices[k]];
        if (subpatch->refinement->falls_short ||
            triangle_meets_any(&revision->changed, flat, corners))
            TRY(mark_changed(editor, i));
    }
    return MT_OK;
}
