/* Shading normals: the cage's interpolated normal, plus the change that displacement makes to the
 * geometric one. An undisplaced result so shades exactly like the cage. */
#include "fill/fill.h"

static const float SUM_UNIT = 1 << 16;

mt_status prepare_normals(Filler *filler, Arena *scratch) {
    const mt_cage *cage = filler->cage;
    size_t sums = (size_t)filler->plan->shared_vertex_count;
    filler->vertex_normals = filler->out->normals;
    if (cage->shading == MT_SHADE_PER_CORNER) {
        filler->vertex_normals = NEW(scratch, float, 3 * filler->plan->counts.vertices);
        filler->crease_slots = NEW(scratch, int32_t, 4 * cage->patch_count);
        TRY_ARENA(scratch);
        sums += (size_t)cage->desc.corner_count;
        for (int32_t slot = 0; slot < 4 * cage->patch_count; slot++) {
            int32_t edge = cage->slot_edges[slot];
            filler->crease_slots[slot] = (int32_t)sums;
            if (edge >= 0 && cage->edge_creased[edge])
                sums += (size_t)filler->plan->edge_lines[edge].segments;
        }
    }
    filler->normal_sums = NEW(scratch, uint64_t, 2 * sums);
    return scratch->failed ? MT_NO_MEMORY : MT_OK;
}

/* Which sum each boundary point adds to: its vertex's, or on a crease its own side's. */
static mt_status find_slots(const Filler *filler, Workbench *bench, const Leaf *leaf,
                            int32_t count) {
    const mt_plan *plan = filler->plan;
    const mt_cage *cage = filler->cage;
    const int32_t *vertices = bench->vertices.items;
    TRY(RESERVE(bench->slots, count));
    memcpy(bench->slots.items, vertices, (size_t)count * sizeof *vertices);
    int32_t patch = leaf->region.patch;
    for (int32_t slot = 4 * patch;
         filler->crease_slots && slot < 4 * patch + patch_sides(cage, patch); slot++) {
        int32_t corner_vertex = plan->vertex_numbers[cage->slot_vertices[slot]], first = 0,
                last = -1;
        Line line = plan->edge_lines[cage->slot_edges[slot]];
        const Stop *stops = plan->layout.stops.items + line.first;
        if (cage->edge_creased[cage->slot_edges[slot]]) {
            int32_t low = 1, high = line.segments - 1;
            while (low <= high && stops[low].vertex < 0)
                low++;
            while (low <= high && stops[high].vertex < 0)
                high--;
            if (low <= high)
                first = stops[low].vertex, last = stops[high].vertex;
        }
        for (int32_t i = 0; i < count; i++) {
            if (vertices[i] == corner_vertex)
                bench->slots.items[i] =
                    plan->shared_vertex_count + cage->corner_fans[cage->slot_corners[slot]];
            else if (vertices[i] >= first && vertices[i] <= last)
                bench->slots.items[i] = filler->crease_slots[slot] + vertices[i] - first;
        }
    }
    return MT_OK;
}

mt_status shade_leaf(const Filler *filler, Workbench *bench, const Leaf *leaf,
                     const Pattern *pattern) {
    const Samples *samples = &bench->samples;
    const mt_surface_desc *desc = &filler->surface->desc;
    if (desc->layer_count > 0 || desc->lattice) {
        TRY(RESERVE(bench->values, TILT_FLOATS * ((size_t)pattern->point_count + 8)));
        filler->kernels.tilt(pattern, samples, filler->out->positions, bench->vertices.items,
                             desc->own_normals, bench->values.items);
    }
    TRY(find_slots(filler, bench, leaf, pattern->boundary_count));
    size_t first = (size_t)pattern->boundary_count;
    for (size_t i = 0; i < first; i++) {
        uint64_t parts[3], *sums = filler->normal_sums + 2 * (size_t)bench->slots.items[i];
        for (size_t axis = 0; axis < 3; axis++)
            parts[axis] = (uint64_t)(int64_t)(clampf(samples->normal[axis][i], -1, 1) * SUM_UNIT);
        __atomic_fetch_add(&sums[0], parts[0] + (parts[1] << 32), __ATOMIC_RELAXED);
        __atomic_fetch_add(&sums[1], parts[2], __ATOMIC_RELAXED);
    }
    interleave(filler->vertex_normals + 3 * (size_t)leaf->vertices, samples->normal[0] + first,
               samples->normal[1] + first, samples->normal[2] + first,
               (size_t)pattern->point_count - first);
    return MT_OK;
}

/* Without a face that has area, there is no normal to speak of. */
static Vec3 or_up(Vec3 normal) {
    return dot(normal, normal) > 0.5f ? normal : (Vec3){0, 0, 1};
}

static Vec3 summed_normal(const Filler *filler, size_t slot) {
    const uint64_t *sums = filler->normal_sums + 2 * slot;
    int32_t x = (int32_t)(uint32_t)sums[0], y = (int32_t)(uint32_t)((sums[0] - (uint64_t)x) >> 32);
    return or_up(normalize((Vec3){(float)x, (float)y, (float)(int32_t)(uint32_t)sums[1]}));
}

mt_status finish_vertex_normals(void *context, size_t begin, size_t end, int worker) {
    (void)worker;
    const Filler *filler = context;
    for (size_t vertex = begin; vertex < end; vertex++)
        store3(filler->vertex_normals, vertex, summed_normal(filler, vertex));
    return MT_OK;
}

mt_status finish_corner_normals(const Filler *filler, Workbench *bench, const Leaf *leaf,
                                const Pattern *pattern) {
    TRY(find_slots(filler, bench, leaf, pattern->boundary_count));
    TRY(RESERVE(bench->values, 3 * pattern->point_count));
    float *normals = bench->values.items;
    for (int32_t i = 0; i < pattern->point_count; i++)
        store3(normals, (size_t)i,
               i < pattern->boundary_count
                   ? summed_normal(filler, (size_t)bench->slots.items[i])
                   : or_up(load3(filler->vertex_normals, (size_t)bench->vertices.items[i])));
    for (int32_t i = 0; i < pattern->corner_count; i++)
        store3(filler->out->normals, (size_t)(leaf->corners + i),
               load3(normals, (size_t)pattern->corner_points[i]));
    return MT_OK;
}
