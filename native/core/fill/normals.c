/* Shading normals: the cage's interpolated normal, perturbed by the displacement.
 * An undisplaced result so shades exactly like the cage. */
#include "fill/fill.h"

#define LANES 4
#include "base/lanes.h"

static const float SUM_UNIT = 1 << 16;

mt_status prepare_normals(FillContext *fill, Arena *arena) {
    const mt_cage *cage = fill->cage;
    size_t sums = (size_t)fill->plan->shared_vertex_count;
    fill->vertex_normals = fill->out->normals;
    if (cage->shading == MT_SHADE_PER_CORNER) {
        fill->vertex_normals = fill->out->vertex_normals;
        if (!fill->vertex_normals)
            fill->vertex_normals = NEW(arena, float, 3 * fill->plan->counts.vertices);
        fill->crease_sums = NEW(arena, int32_t, 4 * cage->patch_count);
        TRY_ARENA(arena);
        sums += (size_t)cage->desc.corner_count;
        for (int32_t half_edge = 0; half_edge < 4 * cage->patch_count; half_edge++) {
            int32_t edge = cage->half_edge_edges[half_edge];
            fill->crease_sums[half_edge] = (int32_t)sums;
            if (edge >= 0 && cage->edge_creased[edge])
                sums += (size_t)fill->plan->diced_edges[edge].segments;
        }
    }
    fill->normal_sums = NEW(arena, uint64_t, 2 * sums);
    return arena->failed ? MT_NO_MEMORY : MT_OK;
}

/* Finds the sum that each boundary point of subpatch k adds to, on a cage with creases: its
 * vertex's, or on a crease its own side's. */
static void find_crease_sums(const FillContext *fill, Scratch *scratch, const Group *group, int k) {
    const mt_plan *plan = fill->plan;
    const mt_cage *cage = fill->cage;
    const int32_t *vertices = scratch->vertices.items;
    int32_t patch = group->subpatches[k].region.patch;
    for (int32_t half_edge = 4 * patch; half_edge < 4 * patch + patch_sides(cage, patch);
         half_edge++) {
        int32_t corner_vertex = plan->vertex_numbers[cage->half_edge_vertices[half_edge]];
        int32_t first = 0;
        int32_t last = -1;
        DicedEdge diced = plan->diced_edges[cage->half_edge_edges[half_edge]];
        const EdgeSample *edge_samples = plan->layout.edge_samples.items + diced.first;
        if (cage->edge_creased[cage->half_edge_edges[half_edge]]) {
            int32_t low = 1;
            int32_t high = diced.segments - 1;
            while (low <= high && edge_samples[low].vertex < 0)
                low++;
            while (low <= high && edge_samples[high].vertex < 0)
                high--;
            if (low <= high) {
                first = edge_samples[low].vertex;
                last = edge_samples[high].vertex;
            }
        }
        for (size_t i = group->boundaries[k]; i < group->boundaries[k + 1]; i++) {
            if (vertices[i] == corner_vertex)
                scratch->sum_indices.items[i] =
                    plan->shared_vertex_count +
                    cage->corner_fans[cage->half_edge_corners[half_edge]];
            else if (vertices[i] >= first && vertices[i] <= last)
                scratch->sum_indices.items[i] = fill->crease_sums[half_edge] + vertices[i] - first;
        }
    }
}

/* Finds the sum that each boundary point adds to. */
static mt_status find_sum_indices(const FillContext *fill, Scratch *scratch, const Group *group) {
    size_t count = group->boundaries[group->count];
    TRY(RESERVE(scratch->sum_indices, count));
    memcpy(scratch->sum_indices.items, scratch->vertices.items, count * sizeof(int32_t));
    for (int k = 0; fill->crease_sums && k < group->count; k++)
        find_crease_sums(fill, scratch, group, k);
    return MT_OK;
}

/* Whether all patches that touch the group lie between the others, so that its sums are this
 * thread's alone. Atomic additions are among the dearest steps for a small subpatch. */
static bool has_own_sums(const mt_cage *cage, const Group *group, Pair others) {
    int32_t lowest = INT32_MAX;
    int32_t highest = 0;
    for (int k = 0; k < group->count; k++) {
        const int32_t *vertices = cage->half_edge_vertices + 4 * group->subpatches[k].region.patch;
        for (int corner = 0; corner < 4 && vertices[corner] >= 0; corner++) {
            lowest = mini(lowest, cage->first_of_vertex[vertices[corner]]);
            highest = maxi(highest, cage->last_of_vertex[vertices[corner]]);
        }
    }
    return lowest / 4 > others.low && highest / 4 < others.high;
}

static void add_to_sums(uint64_t *sums, const int32_t *indices, float *const normals[3],
                        size_t count, bool is_alone) {
    for (size_t i = 0; i < count; i += LANES) {
        Ints parts[3];
        for (int axis = 0; axis < 3; axis++)
            parts[axis] =
                __builtin_convertvector(clamp(load(normals[axis] + i), -1, 1) * SUM_UNIT, Ints);
        for (size_t lane = 0; lane < LANES && i + lane < count; lane++) {
            uint64_t *sum = sums + 2 * (size_t)indices[i + lane];
            uint64_t first = (uint64_t)(int64_t)parts[0][lane] + ((uint64_t)parts[1][lane] << 32);
            uint64_t second = (uint64_t)(int64_t)parts[2][lane];
            if (is_alone) {
                sum[0] += first;
                sum[1] += second;
            } else {
                __atomic_fetch_add(&sum[0], first, __ATOMIC_RELAXED);
                __atomic_fetch_add(&sum[1], second, __ATOMIC_RELAXED);
            }
        }
    }
}

mt_status shade_group(const FillContext *fill, Scratch *scratch, const Group *group, Pair others) {
    const Pattern *pattern = group->pattern;
    const Samples *samples = &scratch->samples;
    const mt_surface_desc *desc = &fill->surface->desc;
    if (desc->layer_count > 0 || desc->lattice) {
        TRY(RESERVE(scratch->values, PERTURB_FLOATS * ((size_t)pattern->point_count + 8)));
        bool by_heights = !desc->lattice && !fill->surface->has_vectors;
        Perturbing by = desc->own_normals ? BY_GEOMETRY : by_heights ? BY_GRADIENT : BY_DIFFERENCE;
        fill->kernels.perturb(pattern, samples, fill->out->positions, scratch->vertices.items, by,
                              scratch->values.items);
    }
    TRY(find_sum_indices(fill, scratch, group));
    size_t first = (size_t)pattern->boundary_count;
    add_to_sums(fill->normal_sums, scratch->sum_indices.items, samples->normal, first,
                has_own_sums(fill->cage, group, others));
    stream_rows(fill->vertex_normals + 3 * (size_t)group->subpatches->vertices, samples->normal,
                first, (size_t)pattern->point_count - first);
    return MT_OK;
}

/* The normal, or +z for a vertex that has none because no face around it has area. */
static Vec3 or_up(Vec3 normal) {
    return dot(normal, normal) > 0.5f ? normal : (Vec3){0, 0, 1};
}

/* Zero for a sum that nothing was added to. */
static Vec3 summed_normal(const FillContext *fill, size_t index) {
    const uint64_t *sums = fill->normal_sums + 2 * index;
    int32_t x = (int32_t)(uint32_t)sums[0];
    int32_t y = (int32_t)(uint32_t)((sums[0] - (uint64_t)x) >> 32);
    return normalize((Vec3){(float)x, (float)y, (float)(int32_t)(uint32_t)sums[1]});
}

mt_status finish_vertex_normals(void *context, size_t begin, size_t end, int worker) {
    (void)worker;
    const FillContext *fill = context;
    bool per_corner = fill->cage->shading == MT_SHADE_PER_CORNER;
    for (size_t vertex = begin; vertex < end; vertex++) {
        Vec3 normal = summed_normal(fill, vertex);
        store3(fill->vertex_normals, vertex, per_corner ? normal : or_up(normal));
    }
    return MT_OK;
}

mt_status finish_corner_normals(const FillContext *fill, Scratch *scratch, const Group *group) {
    const Pattern *pattern = group->pattern;
    TRY(find_sum_indices(fill, scratch, group));
    TRY(RESERVE(scratch->values, 3 * pattern->point_count));
    float *normals = scratch->values.items;
    for (int32_t i = 0; i < pattern->point_count; i++)
        store3(normals, (size_t)i,
               or_up(i < pattern->boundary_count
                         ? summed_normal(fill, (size_t)scratch->sum_indices.items[i])
                         : load3(fill->vertex_normals, (size_t)scratch->vertices.items[i])));
    for (int32_t i = 0; i < pattern->corner_count; i++)
        store3(fill->out->normals, (size_t)(group->subpatches->corners + i),
               load3(normals, (size_t)pattern->corner_points[i]));
    return MT_OK;
}
