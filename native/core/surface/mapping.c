/* How the layers lie on the cage: their seams, their scale and their tangents. */
#include "base/corners.h"
#include "surface/surface.h"

static const float LEAST_SHARE_OF_STRETCH = 0.2f;

float patch_uv_area(const mt_surface *surface, int32_t patch) {
    const mt_layer *layer = patch_layer(surface, patch);
    const int32_t *corners = surface->cage->half_edge_corners + 4 * patch;
    Vec2 a = transformed_uv(layer, corners[0]);
    Vec2 b = transformed_uv(layer, corners[1]);
    Vec2 c = transformed_uv(layer, corners[2]);
    Vec2 d = transformed_uv(layer, corners[patch_sides(surface->cage, patch) - 1]);
    return (c.u - a.u) * (d.v - b.v) - (c.v - a.v) * (d.u - b.u);
}

typedef struct {
    mt_surface *surface;
    Vec2 *areas; /* per patch: in UVs, and on the cage */
} Mapper;

/* The square of a value's change along each side. */
static Corners squared_sides(Corners values) {
    Corners changes = values - __builtin_shufflevector(values, values, 3, 0, 1, 2);
    return changes * changes;
}

/* A lower limit on a patch's UV scale, from its most stretched side. The vertices' scales go by
 * area, which says too little about a badly stretched face. */
static float least_scale(const mt_surface *surface, const mt_layer *layer, int32_t patch) {
    const mt_cage *cage = surface->cage;
    int32_t corners[4], vertices[4];
    /* A triangle's repeated corner adds a side without length. */
    for (int k = 0; k < 4; k++) {
        int32_t half_edge = 4 * patch + mini(k, patch_sides(cage, patch) - 1);
        corners[k] = cage->half_edge_corners[half_edge];
        vertices[k] = cage->half_edge_vertices[half_edge];
    }
    Corners3 p = corners3_at(cage->desc.positions, vertices);
    Corners u = corners_at(layer->uvs, 2, corners);
    Corners v = corners_at(layer->uvs + 1, 2, corners);
    Corners lengths = squared_sides(p.x) + squared_sides(p.y) + squared_sides(p.z);
    Corners slopes = (squared_sides(TRANSFORMED(layer->transform, u, v)) +
                      squared_sides(TRANSFORMED(layer->transform + 3, u, v))) /
                     lengths;
    float steepest = 0;
    for (int k = 0; k < 4; k++)
        steepest = maxf(steepest, lengths[k] > 1e-24f ? slopes[k] : 0);
    return LEAST_SHARE_OF_STRETCH * sqrtf(minf(steepest, 1e30f));
}

static mt_status measure_patches(void *context, size_t begin, size_t end, int worker) {
    (void)worker;
    const Mapper *mapper = context;
    mt_surface *surface = mapper->surface;
    for (int32_t patch = (int32_t)begin; patch < (int32_t)end; patch++) {
        const mt_layer *layer = patch_layer(surface, patch);
        if (!layer || !layer->uvs || layer->program)
            continue;
        mapper->areas[patch] =
            (Vec2){fabsf(patch_uv_area(surface, patch)),
                   length(patch_area_vector(surface->cage, surface->cage->desc.positions, patch))};
        surface->least_uv_per_length[patch] = least_scale(surface, layer, patch);
    }
    return MT_OK;
}

/* Whether a program's inputs are the same at two corners of the patches of these half-edges. */
static bool inputs_alike(const mt_cage *cage, const mt_program *program, int32_t half_edge_a,
                         int32_t corner_a, int32_t half_edge_b, int32_t corner_b) {
    const int32_t *vertices = cage->desc.corner_vertices;
    Elements a = {{corner_a}, {vertices[corner_a]}, cage->patch_faces[half_edge_a / 4]};
    Elements b = {{corner_b}, {vertices[corner_b]}, cage->patch_faces[half_edge_b / 4]};
    for (int32_t i = 0; i < program->desc.input_count; i++)
        if (input_at(&program->desc.inputs[i], &a, 0) != input_at(&program->desc.inputs[i], &b, 0))
            return false;
    return true;
}

/* Whether two patches are sure to get the same displacement at corners that share a vertex. */
static inline __attribute__((always_inline)) bool maps_alike(const mt_surface *surface,
                                                             int32_t half_edge_a, int32_t corner_a,
                                                             int32_t half_edge_b,
                                                             int32_t corner_b) {
    const mt_layer *layer = patch_layer(surface, half_edge_a / 4);
    if (layer != patch_layer(surface, half_edge_b / 4))
        return false;
    if (!layer)
        return true;
    bool same_fan = surface->cage->corner_fans[corner_a] == surface->cage->corner_fans[corner_b];
    const mt_program *program = layer->program;
    if (program &&
        !inputs_alike(surface->cage, program, half_edge_a, corner_a, half_edge_b, corner_b))
        return false;
    if (!layer->uvs)
        return same_fan || (program ? !program->reads_normal : layer->mapping != MT_TRIPLANAR);
    Vec2 a = load2(layer->uvs, (size_t)corner_a);
    Vec2 b = load2(layer->uvs, (size_t)corner_b);
    if (layer->kind == MT_TANGENT_VECTOR &&
        (!same_fan || (patch_uv_area(surface, half_edge_a / 4) < 0) !=
                          (patch_uv_area(surface, half_edge_b / 4) < 0)))
        return false;
    /* Neighbours may lie in different tiles. */
    return a.u == b.u && a.v == b.v &&
           !(layer->tiles && (a.u == floorf(a.u) || a.v == floorf(a.v)));
}

/* Finds each vertex's UV scale, and whether it is on a seam. Scales are averaged at the vertices,
 * so that the filter's width never jumps between patches. */
static mt_status survey_vertices(void *context, size_t begin, size_t end, int worker) {
    (void)worker;
    const Mapper *mapper = context;
    mt_surface *surface = mapper->surface;
    const mt_cage *cage = surface->cage;
    for (size_t vertex = begin; vertex < end; vertex++) {
        Vec2 sum = {0};
        bool seam = false;
        for (int32_t first = cage->first_of_vertex[vertex], half_edge = first; half_edge >= 0;
             half_edge = cage->next_of_vertex[half_edge]) {
            sum.u += mapper->areas[half_edge / 4].u;
            sum.v += mapper->areas[half_edge / 4].v;
            seam |=
                half_edge != first && !maps_alike(surface, first, cage->half_edge_corners[first],
                                                  half_edge, cage->half_edge_corners[half_edge]);
        }
        surface->uv_per_length[vertex] = sum.v > 0 ? sqrtf(sum.u / sum.v) : 0;
        surface->vertex_seams[vertex] = seam;
    }
    return MT_OK;
}

static mt_status find_edge_seams(void *context, size_t begin, size_t end, int worker) {
    (void)worker;
    mt_surface *surface = context;
    const mt_cage *cage = surface->cage;
    for (size_t edge = begin; edge < end; edge++) {
        Pair ends = cage->edge_vertices[edge];
        if (!surface->vertex_seams[ends.low] && !surface->vertex_seams[ends.high])
            continue;
        for (int32_t first = cage->first_of_edge[edge], half_edge = first;
             (half_edge = cage->next_of_edge[half_edge]) >= 0;) {
            Pair a = corners_at_ends(cage, first);
            Pair b = corners_at_ends(cage, half_edge);
            surface->edge_seams[edge] |= !maps_alike(surface, first, a.low, half_edge, b.low) ||
                                         !maps_alike(surface, first, a.high, half_edge, b.high);
        }
    }
    return MT_OK;
}

/* Finds the direction of rising u at each corner, and shares it among the corners that map
 * alike. */
static void find_tangents(mt_surface *surface, int32_t *groups) {
    const mt_cage *cage = surface->cage;
    sets_reset(groups, cage->desc.corner_count);
    for (int32_t edge = 0; edge < cage->surface_edge_count; edge++) {
        int32_t first = cage->first_of_edge[edge];
        int32_t second = cage->next_of_edge[first];
        if (second >= 0 && !surface->edge_seams[edge]) {
            sets_join(groups, corners_at_ends(cage, first).low, corners_at_ends(cage, second).low);
            sets_join(groups, corners_at_ends(cage, first).high,
                      corners_at_ends(cage, second).high);
        }
    }
    sets_flatten(groups, cage->desc.corner_count);
    for (int32_t half_edge = 0; half_edge < 4 * cage->patch_count; half_edge++) {
        const mt_layer *layer = patch_layer(surface, half_edge / 4);
        if (cage->half_edge_corners[half_edge] < 0 || !layer || layer->kind != MT_TANGENT_VECTOR)
            continue;
        int32_t corners[3] = {cage->half_edge_corners[half_edge],
                              cage->half_edge_corners[next_half_edge(cage, half_edge)],
                              cage->half_edge_corners[previous_half_edge(cage, half_edge)]};
        Vec3 p[3];
        Vec2 uv[3];
        for (int k = 0; k < 3; k++) {
            p[k] = corner_position(&cage->desc, surface->desc.positions, corners[k]);
            uv[k] = transformed_uv(layer, corners[k]);
        }
        Vec3 tangent = sub(scale(sub(p[1], p[0]), uv[2].v - uv[0].v),
                           scale(sub(p[2], p[0]), uv[1].v - uv[0].v));
        Vec3 *sum = &surface->tangents[groups[corners[0]]];
        *sum = add_scaled(*sum, normalize(tangent),
                          patch_uv_area(surface, half_edge / 4) < 0 ? -1 : 1);
    }
    for (int32_t corner = 0; corner < cage->desc.corner_count; corner++)
        surface->tangents[corner] = normalize(surface->tangents[groups[corner]]);
}

mt_status prepare_mapping(mt_surface *surface, mt_job *job, Arena *scratch) {
    const mt_cage *cage = surface->cage;
    bool needs_tangents = false;
    for (int32_t i = 0; i < surface->desc.layer_count; i++) {
        surface->has_vectors |= surface->desc.layers[i].kind != MT_HEIGHT;
        surface->has_programs |= surface->desc.layers[i].program != NULL;
        needs_tangents |= surface->desc.layers[i].kind == MT_TANGENT_VECTOR;
    }
    int32_t tangent_count = needs_tangents ? cage->desc.corner_count : 0;
    surface->uv_per_length = NEW_UNSET(&surface->memory, float, cage->desc.vertex_count);
    surface->vertex_seams = NEW(&surface->memory, uint8_t, cage->desc.vertex_count);
    surface->edge_seams = NEW(&surface->memory, uint8_t, cage->edge_count);
    surface->tangents = NEW(&surface->memory, Vec3, tangent_count);
    surface->least_uv_per_length = NEW(&surface->memory, float, cage->patch_count);
    Mapper mapper = {surface, NEW(scratch, Vec2, cage->patch_count)};
    int32_t *groups = NEW(scratch, int32_t, tangent_count);
    TRY_ARENA(&surface->memory);
    TRY_ARENA(scratch);
    TRY(parallel_for(job, (size_t)cage->patch_count, 4096, measure_patches, &mapper));
    TRY(parallel_for(job, (size_t)cage->desc.vertex_count, 4096, survey_vertices, &mapper));
    TRY(parallel_for(job, (size_t)cage->surface_edge_count, 16384, find_edge_seams, surface));
    if (needs_tangents)
        find_tangents(surface, groups);
    return MT_OK;
}
