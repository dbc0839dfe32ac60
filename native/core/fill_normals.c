/* Shading normals: the cage's interpolated normal, plus the change that displacement makes to the
 * geometric one. An undisplaced result so shades exactly like the cage. */
#include "fill.h"

static const float SUM_UNIT = 1 << 16;

typedef float Quad __attribute__((vector_size(16), aligned(4)));

/* The same point, or normal, with and without displacement. */
typedef struct {
    Quad displaced, base;
} Both;

static inline Quad cross_quads(Quad a, Quad b) {
    Quad turned = a * __builtin_shufflevector(b, b, 1, 2, 0, 3) -
                  __builtin_shufflevector(a, a, 1, 2, 0, 3) * b;
    return __builtin_shufflevector(turned, turned, 1, 2, 0, 3);
}

static inline Quad to_quad(Vec3 a) {
    return (Quad){a.x, a.y, a.z, 0};
}
static inline Vec3 to_vec3(Quad a) {
    return (Vec3){a[0], a[1], a[2]};
}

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
    filler->normal_sums = NEW(scratch, uint32_t, 3 * sums);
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

/* Adds the change to the samples' normals. */
static mt_status tilt_normals(const Filler *filler, Workbench *bench, const Pattern *pattern) {
    const Samples *samples = &bench->samples;
    size_t count = (size_t)pattern->point_count;
    TRY(RESERVE(bench->values, 2 * count * sizeof(Both) / sizeof(float)));
    Both *restrict points = (Both *)bench->values.items, *restrict sums = points + count;
    memset(sums, 0, count * sizeof *sums);
    for (size_t i = 0; i < count; i++)
        points[i] = (Both){to_quad(load3(filler->out->positions, (size_t)bench->vertices.items[i])),
                           to_quad(sample3(samples->base, i))};
    for (int32_t face = 0; face < pattern->face_count; face++) {
        const int32_t *corners = pattern->corner_points + pattern->face_offsets[face];
        int32_t size = pattern->face_offsets[face + 1] - pattern->face_offsets[face];
        const Both *a = &points[corners[0]], *b = &points[corners[1]], *c = &points[corners[2]];
        const Both *d = &points[corners[size - 1]];
        Both area = {cross_quads(c->displaced - a->displaced, d->displaced - b->displaced),
                     cross_quads(c->base - a->base, d->base - b->base)};
        for (int32_t k = 0; k < size; k++)
            sums[corners[k]].displaced += area.displaced, sums[corners[k]].base += area.base;
    }
    float *restrict x = samples->normal[0], *restrict y = samples->normal[1],
                    *restrict z = samples->normal[2];
    for (size_t i = 0; i < count; i++) {
        Vec3 change = sub(normalize(to_vec3(sums[i].displaced)), normalize(to_vec3(sums[i].base)));
        Vec3 normal = normalize(add((Vec3){x[i], y[i], z[i]}, change));
        x[i] = normal.x, y[i] = normal.y, z[i] = normal.z;
    }
    return MT_OK;
}

mt_status shade_leaf(const Filler *filler, Workbench *bench, const Leaf *leaf,
                     const Pattern *pattern) {
    const Samples *samples = &bench->samples;
    if (filler->surface->desc.layer_count > 0)
        TRY(tilt_normals(filler, bench, pattern));
    TRY(find_slots(filler, bench, leaf, pattern->boundary_count));
    for (int32_t i = 0; i < pattern->boundary_count; i++)
        for (size_t axis = 0; axis < 3; axis++)
            __atomic_fetch_add(
                &filler->normal_sums[3 * (size_t)bench->slots.items[i] + axis],
                (uint32_t)(int32_t)(clampf(samples->normal[axis][i], -1, 1) * SUM_UNIT),
                __ATOMIC_RELAXED);
    for (int32_t i = pattern->boundary_count; i < pattern->point_count; i++)
        store3(filler->vertex_normals, (size_t)bench->vertices.items[i],
               sample3(samples->normal, (size_t)i));
    return MT_OK;
}

/* Without a face that has area, there is no normal to speak of. */
static Vec3 or_up(Vec3 normal) {
    return dot(normal, normal) > 0.5f ? normal : (Vec3){0, 0, 1};
}

static Vec3 summed_normal(const Filler *filler, size_t slot) {
    const uint32_t *sum = filler->normal_sums + 3 * slot;
    return or_up(
        normalize((Vec3){(float)(int32_t)sum[0], (float)(int32_t)sum[1], (float)(int32_t)sum[2]}));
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
