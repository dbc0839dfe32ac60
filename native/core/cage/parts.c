/* Groups patches into connected parts, and finds the closed parts that are inside out. */
#include "base/boxes.h"
#include "cage/cage.h"

/* After summing this many patches' solid angles, bounding boxes alone say what encloses what. */
static const int64_t MOST_WORK = 20000000;

void group_patches(const mt_cage *cage, const uint8_t *cuts, int32_t *groups) {
    sets_reset(groups, cage->patch_count);
    for (int32_t edge = 0; edge < cage->surface_edge_count; edge++)
        for (int32_t first = cage->first_of_edge[edge], other = first;
             !(cuts && cuts[edge]) && (other = cage->next_of_edge[other]) >= 0;)
            sets_join(groups, first / 4, other / 4);
    sets_flatten(groups, cage->patch_count);
}

static bool has_area(const mt_cage *cage, int32_t patch) {
    return cage->corner_solid[cage->half_edge_corners[4 * patch]];
}

int32_t nearest_solid_patch(const mt_cage *cage, int32_t patch) {
    for (int steps = 0; steps < 8 && !has_area(cage, patch); steps++) {
        int32_t longest = cage->half_edge_edges[4 * patch];
        for (int k = 1; k < patch_sides(cage, patch); k++)
            if (edge_length(cage, cage->half_edge_edges[4 * patch + k]) >
                edge_length(cage, longest))
                longest = cage->half_edge_edges[4 * patch + k];
        int32_t first = cage->first_of_edge[longest];
        /* Two slivers that lie on each other would hand the search back and forth. */
        for (int32_t side = first; side >= 0; side = cage->next_of_edge[side])
            if (has_area(cage, side / 4))
                return side / 4;
        int32_t second = cage->next_of_edge[first];
        patch = (first / 4 == patch && second >= 0 ? second : first) / 4;
    }
    return patch;
}

typedef struct {
    int32_t first_patch;
    double volume, area;
    bool open, inside_out, inverted;
} Part;

typedef struct {
    const mt_cage *cage;
    Part *parts;
    Box *boxes;
    int32_t count, *next_patches;
    BoxTree tree;
    int64_t work;
} Parts;

static Vec3 patch_point(const mt_cage *cage, int32_t patch, int corner) {
    return load3(cage->desc.positions, (size_t)cage->half_edge_vertices[4 * patch + corner]);
}

/* Marks the open parts, and says whether any is closed. */
static bool find_open_parts(Parts *all) {
    const mt_cage *cage = all->cage;
    int32_t closed = all->count;
    for (int32_t edge = 0; closed && edge < cage->surface_edge_count; edge++) {
        int balance = 0;
        for (int32_t half_edge = cage->first_of_edge[edge]; half_edge >= 0;
             half_edge = cage->next_of_edge[half_edge])
            balance +=
                cage->half_edge_vertices[half_edge] == cage->edge_vertices[edge].low ? 1 : -1;
        Part *part = &all->parts[cage->patch_parts[cage->first_of_edge[edge] / 4]];
        if (balance && !part->open) {
            part->open = true;
            closed--;
        }
    }
    return closed;
}

/* Measures the parts, and says whether any is closed around a negative volume. */
static bool measure_parts(Parts *all) {
    const mt_cage *cage = all->cage;
    for (int32_t patch = 0, seen = 0; patch < cage->patch_count; patch++) {
        if (cage->patch_parts[patch] == seen)
            all->parts[seen++].first_patch = patch;
        Part *part = &all->parts[cage->patch_parts[patch]];
        Vec3 origin = patch_point(cage, part->first_patch, 0);
        Vec3 area = patch_area_vector(cage, cage->desc.positions, patch);
        Vec3 centre = {0};
        int sides = patch_sides(cage, patch);
        for (int k = 0; k < sides; k++)
            centre = add_scaled(centre, sub(patch_point(cage, patch, k), origin),
                                sides == 4 ? 0.25f : 1.0f / 3);
        part->volume += (double)dot(centre, area) * (1.0 / 6);
        part->area += length(area) / 2;
    }
    bool any = false;
    for (Part *part = all->parts; part < all->parts + all->count; part++)
        any |= part->inside_out = !part->open && part->volume < -cage->weld_tolerance * part->area;
    return any;
}

/* Finds each part's box, and chains its patches. */
static void outline_parts(Parts *all) {
    const mt_cage *cage = all->cage;
    for (int32_t patch = 0; patch < cage->patch_count; patch++) {
        int32_t first = all->parts[cage->patch_parts[patch]].first_patch;
        Box *box = &all->boxes[cage->patch_parts[patch]];
        if (patch == first)
            *box = (Box){patch_point(cage, patch, 0), patch_point(cage, patch, 0)};
        for (int k = 0; k < patch_sides(cage, patch); k++)
            *box = box_union(*box, (Box){patch_point(cage, patch, k), patch_point(cage, patch, k)});
        all->next_patches[patch] = -1;
        if (patch != first) {
            all->next_patches[patch] = all->next_patches[first];
            all->next_patches[first] = patch;
        }
    }
}

/* Whether a part winds around a point, by its triangles' solid angles (Van Oosterom and Strackee,
 * The Solid Angle of a Plane Triangle, 1983). That is sound for a part with holes too. */
static bool winds_around(Parts *all, const Part *part, Vec3 point) {
    double half_angles = 0;
    for (int32_t patch = part->first_patch; patch >= 0; patch = all->next_patches[patch]) {
        for (int k = 2; k < patch_sides(all->cage, patch); k++) {
            Vec3 a = normalize(sub(patch_point(all->cage, patch, 0), point));
            Vec3 b = normalize(sub(patch_point(all->cage, patch, k - 1), point));
            Vec3 c = normalize(sub(patch_point(all->cage, patch, k), point));
            half_angles += atan2(dot(a, cross(b, c)), 1 + dot(a, b) + dot(b, c) + dot(c, a));
        }
        all->work++;
    }
    return fabs(half_angles) > 3.14159265;
}

/* Whether another part encloses this one. With `inverted`, only an inverted one counts. */
static bool is_enclosed(Parts *all, int32_t index, bool inverted) {
    const Part *part = &all->parts[index];
    BoxSearch search = {.tree = &all->tree, .box = all->boxes[index]};
    for (int32_t i; (i = next_found(&search)) >= 0;) {
        const Part *outer = &all->parts[i];
        Box both = box_union(all->boxes[i], all->boxes[index]);
        if ((outer->inverted || !inverted) && fabs(outer->volume) > fabs(part->volume) &&
            distance(both.low, all->boxes[i].low) + distance(both.high, all->boxes[i].high) == 0 &&
            (all->work > MOST_WORK ||
             winds_around(all, outer, patch_point(all->cage, part->first_patch, 0))))
            return true;
    }
    return false;
}

/* A cavity rightly has a negative volume, so the outermost part decides for all within it. */
static mt_status mark_inverted(mt_cage *cage, Parts *all) {
    outline_parts(all);
    TRY(box_tree_build(&all->tree, all->boxes, all->count));
    bool any = false;
    for (int32_t i = 0; i < all->count; i++)
        any |= all->parts[i].inverted = all->parts[i].inside_out && !is_enclosed(all, i, false);
    if (!any)
        return MT_OK;
    for (int32_t i = 0; i < all->count; i++)
        all->parts[i].inverted = all->parts[i].inverted || is_enclosed(all, i, true);
    cage->inverted_faces = NEW(&cage->memory, uint8_t, cage->desc.face_count);
    TRY_ARENA(&cage->memory);
    for (int32_t patch = 0; patch < cage->patch_count; patch++)
        cage->inverted_faces[cage->patch_faces[patch]] =
            all->parts[cage->patch_parts[patch]].inverted;
    return MT_OK;
}

mt_status find_parts(mt_cage *cage, Arena *scratch) {
    int32_t *parts = cage->patch_parts = NEW_UNSET(&cage->memory, int32_t, cage->patch_count);
    TRY_ARENA(&cage->memory);
    group_patches(cage, NULL, parts);
    for (int32_t patch = 0; patch < cage->patch_count; patch++)
        parts[patch] = parts[patch] == patch ? cage->part_count++ : parts[parts[patch]];
    Parts all = {cage, NEW(scratch, Part, cage->part_count), NEW(scratch, Box, cage->part_count),
                 cage->part_count, .next_patches = NEW_UNSET(scratch, int32_t, cage->patch_count)};
    TRY_ARENA(scratch);
    mt_status status =
        find_open_parts(&all) && measure_parts(&all) ? mark_inverted(cage, &all) : MT_OK;
    box_tree_free(&all.tree);
    return status;
}
