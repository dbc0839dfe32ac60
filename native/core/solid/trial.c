#include "solid/trial.h"

#define LANES 1
#include "surface/rule.h"

/* Cuts the result's faces into triangles, and notes the patch of each. */
static void list_triangles(Trial *trial, const mt_plan *plan, const mt_output *out,
                           int32_t *triangles) {
    const Subpatch *subpatch = plan->layout.subpatches.items;
    const Subpatch *last = subpatch + plan->layout.subpatches.count - 1;
    for (int32_t face = 0, count = 0; face < plan->counts.faces; face++) {
        while (subpatch < last && subpatch[1].faces <= face)
            subpatch++;
        int32_t first = out->face_offsets[face];
        for (int32_t corner = first + 2; corner < out->face_offsets[face + 1]; corner++) {
            *triangles++ = out->corner_vertices[first];
            *triangles++ = out->corner_vertices[corner - 1];
            *triangles++ = out->corner_vertices[corner];
            trial->patches[count++] = subpatch->region.patch;
        }
    }
}

static void find_bases(Trial *trial, const mt_output *out) {
    PatchCoefficients coefficients;
    for (int32_t vertex = 0, patch = -1; vertex < trial->vertex_count; vertex++) {
        /* Loose vertices come as patches after the real ones. */
        if (out->vertex_patches[vertex] >= trial->surface->cage->patch_count)
            continue;
        if (out->vertex_patches[vertex] != patch)
            gather_coefficients(trial->surface, 4 * (patch = out->vertex_patches[vertex]),
                                &coefficients);
        Vec3 at = load3(out->vertex_patch_uvs, (size_t)vertex);
        trial->bases[vertex] = bilinear3_at(&coefficients.flat, at.x, at.y);
        Vec3 offset = sub(load3(out->positions, (size_t)vertex), trial->bases[vertex]);
        float reach = trial->surface->has_vectors
                          ? relief_reach(splat3(offset), at.z, coefficients.unit_scale)
                          : fabsf(at.z);
        trial->reaches[vertex] = at.z < 0 ? -reach : reach;
        trial->highest = maxf(trial->highest, reach);
    }
}

static mt_status expand(Trial *trial, const mt_plan *plan, mt_job *job, Arena *scratch) {
    mt_counts counts = plan->counts;
    Arena *memory = &trial->memory;
    mt_output out = {.positions = NEW(memory, float, 3 * counts.vertices),
                     .face_offsets = NEW(scratch, int32_t, counts.faces + 1),
                     .corner_vertices = NEW(scratch, int32_t, counts.corners),
                     .vertex_patches = NEW(scratch, int32_t, counts.vertices),
                     .vertex_patch_uvs = NEW(scratch, float, 3 * counts.vertices)};
    int32_t *triangles = NEW(memory, int32_t, 3 * counts.triangles);
    trial->patches = NEW(memory, int32_t, counts.triangles);
    trial->bases = NEW(memory, Vec3, counts.vertices);
    trial->reaches = NEW(memory, float, counts.vertices);
    TRY_ARENA(memory);
    TRY_ARENA(scratch);
    TRY(mt_fill(plan, &out, job));
    TRY(all_finite(out.positions, 3 * (size_t)counts.vertices) ? MT_OK : MT_TOO_HIGH);
    out.face_offsets[counts.faces] = (int32_t)counts.corners;
    trial->surface = plan->surface;
    trial->positions = out.positions;
    trial->vertex_count = (int32_t)counts.vertices;
    trial->mesh = (TriangleMesh){out.positions, triangles, .count = (int32_t)counts.triangles};
    if (counts.faces)
        list_triangles(trial, plan, &out, triangles);
    find_bases(trial, &out);
    return MT_OK;
}

mt_status trial_build(Trial *trial, const mt_plan *plan, mt_job *job) {
    Arena scratch = {0};
    mt_status status = expand(trial, plan, job, &scratch);
    arena_free(&scratch);
    TRY(status);
    return triangle_mesh_build(&trial->mesh);
}

void trial_free(Trial *trial) {
    triangle_mesh_free(&trial->mesh);
    free(trial->nudges);
    arena_free(&trial->memory);
    *trial = (Trial){0};
}

typedef struct {
    const mt_cage *cage;
    int32_t *patches; /* per triangle */
    uint8_t *tangled_patches, *tangled_parts;
} Tangles;

static mt_status mark_tangle(void *context, int32_t a, int32_t b, Vec3 point, int worker) {
    (void)point;
    (void)worker;
    const Tangles *tangles = context;
    const int32_t *parts = tangles->cage->patch_parts;
    int32_t patches[2] = {tangles->patches[a], tangles->patches[b]};
    for (int k = 0; k < 2; k++)
        __atomic_store_n(parts[patches[0]] == parts[patches[1]]
                             ? &tangles->tangled_patches[patches[k]]
                             : &tangles->tangled_parts[parts[patches[k]]],
                         1, __ATOMIC_RELAXED);
    return MT_OK;
}

mt_status find_tangles(const mt_surface *surface, mt_job *job, uint8_t *tangled_patches,
                       uint8_t *tangled_parts) {
    const mt_cage *cage = surface->cage;
    Arena scratch = {0};
    int32_t *triangles = NEW(&scratch, int32_t, 6 * (size_t)cage->patch_count);
    Tangles tangles = {cage, NEW(&scratch, int32_t, 2 * cage->patch_count), tangled_patches,
                       tangled_parts};
    TriangleMesh mesh = {surface->desc.positions, triangles, .count = 0};
    for (int32_t patch = 0; !scratch.failed && patch < cage->patch_count; patch++) {
        const int32_t *vertices = cage->half_edge_vertices + 4 * patch;
        for (int k = 2; k < patch_sides(cage, patch); k++) {
            *triangles++ = vertices[0];
            *triangles++ = vertices[k - 1];
            *triangles++ = vertices[k];
            tangles.patches[mesh.count++] = patch;
        }
    }
    mt_status status = scratch.failed ? MT_NO_MEMORY : triangle_mesh_build(&mesh);
    if (status == MT_OK)
        status = find_crossings(&mesh, NULL, job, mark_tangle, &tangles, &(int32_t){0});
    triangle_mesh_free(&mesh);
    arena_free(&scratch);
    return status;
}
