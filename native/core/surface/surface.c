/* The controls of one pose: a normal per fan, a direction per vertex, a curve per edge.
 * Phong smoothing is from Boubekeur and Alexa, Phong Tessellation, 2008. */
#include "cage/turns.h"
#include "surface/bounds.h"
#include "surface/mitres.h"

/* At the tip of a needle the angle rounds to 0, which would leave that corner without a normal. */
static const float LEAST_ANGLE = 1e-4f;
/* An added corner counts only where its fan has no other, since the node tree does not see it. */
static const float WEIGHT_OF_ADDED_CORNER = 1e-9f;

typedef struct {
    mt_surface *surface;
    mt_job *job;
    float *angles, *weights; /* per corner */
    Vec3 *weighted_normals;
    int32_t *mitre_of; /* per vertex: its place in `mitres`, counted from 2; or else its fans */
    Conditions *mitres;
} Builder;

/* Finds each corner's angle, and its normal times that angle. */
static mt_status weigh_corners(void *context, size_t first, size_t last, int worker) {
    (void)worker;
    Builder *builder = context;
    const mt_cage *cage = builder->surface->cage;
    const mt_cage_desc *desc = &cage->desc;
    const float *positions = builder->surface->desc.positions;
    bool are_ignored = cage->looks_flat && !builder->surface->desc.keeps_normals;
    const float *custom = are_ignored ? NULL : builder->surface->desc.corner_normals;
    float *restrict angles = builder->angles;
    float *restrict weights = builder->weights;
    Vec3 *restrict weighted_normals = builder->weighted_normals;
    for (int32_t face = (int32_t)first; face < (int32_t)last; face++) {
        int32_t begin = desc->face_offsets[face];
        int32_t end = desc->face_offsets[face + 1];
        Vec3 normal = normalize(face_area_vector(desc, positions, face));
        for (int32_t corner = begin; corner < end;) {
            Turns turns = turns_at(desc, positions, face, corner);
            Floats found = at_least(inner_angles(&turns), LEAST_ANGLE);
            for (int lane = 0; lane < LANES && corner < end; lane++, corner++) {
                float angle = cage->corner_solid[corner] ? found[lane] : 0;
                bool added = desc->added_corners && desc->added_corners[corner];
                float weight = angle * (added ? WEIGHT_OF_ADDED_CORNER : 1);
                angles[corner] = angle;
                weights[corner] = weight;
                weighted_normals[corner] =
                    scale(custom ? load3(custom, (size_t)corner) : normal, weight);
            }
        }
    }
    return MT_OK;
}

/* Sums each fan's weights and weighted normals on its first corner. */
static void sum_fans(Builder *builder) {
    const mt_cage *cage = builder->surface->cage;
    for (int32_t corner = 0; corner < cage->desc.corner_count; corner++) {
        int32_t fan = cage->corner_fans[corner];
        if (fan != corner) {
            builder->weighted_normals[fan] =
                add(builder->weighted_normals[fan], builder->weighted_normals[corner]);
            builder->weights[fan] += builder->weights[corner];
            builder->weights[corner] = 0;
        }
    }
}

static mt_status solve_vertices(void *context, size_t begin, size_t end, int worker) {
    (void)worker;
    const Builder *builder = context;
    mt_surface *surface = builder->surface;
    for (size_t vertex = begin; vertex < end; vertex++) {
        int32_t mitre = builder->mitre_of[vertex];
        Vec3 direction = mitre >= 2 ? solve_mitre(&builder->mitres[mitre - 2])
                         : mitre    ? surface->directions[vertex]
                                    : (Vec3){0};
        surface->directions[vertex] = mul(direction, surface->inverse_scale);
    }
    return MT_OK;
}

/* Gives each vertex its direction: the normal if it has one fan, or else the mitre of them all. */
static mt_status find_directions(Builder *builder, Arena *scratch) {
    mt_surface *surface = builder->surface;
    const mt_cage *cage = surface->cage;
    int32_t *mitre_of = builder->mitre_of = NEW(scratch, int32_t, cage->desc.vertex_count);
    int32_t mitred = 0;
    TRY_ARENA(scratch);
    for (int32_t corner = 0; corner < cage->desc.corner_count; corner++) {
        if (cage->corner_fans[corner] != corner)
            continue;
        int32_t vertex = cage->welded[cage->desc.corner_vertices[corner]];
        Vec3 normal = surface->fan_normals[corner] = normalize(surface->fan_normals[corner]);
        if (!mitre_of[vertex])
            surface->directions[vertex] = scaled_normal(surface, normal);
        if (mitre_of[vertex] < 2)
            mitre_of[vertex] = mitre_of[vertex] ? 2 + mitred++ : 1;
    }
    builder->mitres = NEW(scratch, Conditions, mitred);
    TRY_ARENA(scratch);
    for (int32_t corner = 0; mitred && corner < cage->desc.corner_count; corner++) {
        int32_t mitre = mitre_of[cage->welded[cage->desc.corner_vertices[corner]]];
        if (mitre >= 2 && cage->corner_fans[corner] == corner)
            add_condition(&builder->mitres[mitre - 2],
                          scaled_normal(surface, surface->fan_normals[corner]), 1,
                          builder->weights[corner]);
    }
    return parallel_for(builder->job, (size_t)cage->desc.vertex_count, mitred ? 8192 : 1 << 18,
                        solve_vertices, builder);
}

/* Finds each edge's bulge and spread. On a crease the curve leaves each end within the tangent
 * planes of all its sides. */
static mt_status bend_edges(void *context, size_t begin, size_t end, int worker) {
    (void)worker;
    mt_surface *surface = context;
    const mt_cage *cage = surface->cage;
    for (size_t edge = begin; edge < end; edge++) {
        Pair ends = cage->edge_vertices[edge];
        Vec3 chord = sub(load3(surface->desc.positions, (size_t)ends.high),
                         load3(surface->desc.positions, (size_t)ends.low));
        float phong = phong_strength(surface, (int32_t[]){ends.low, ends.high}, 2);
        bool creased = cage->edge_creased[edge];
        Conditions at_low = {0};
        Conditions at_high = {0};
        float spread = 0;
        float sides = 0;
        for (int32_t half_edge = cage->first_of_edge[edge]; half_edge >= 0;
             half_edge = cage->next_of_edge[half_edge]) {
            Pair corners = corners_at_ends(cage, half_edge);
            Vec3 low = corner_normal(surface, corners.low);
            Vec3 high = corner_normal(surface, corners.high);
            spread += spread_between(scaled_normal(surface, low), scaled_normal(surface, high));
            sides += dot(low, low) > 0 && dot(high, high) > 0;
            if (phong) {
                add_condition(&at_low, low, dot(chord, low), 1);
                add_condition(&at_high, high, dot(chord, high), 1);
            }
            if (!creased)
                break;
        }
        surface->edge_spreads[edge] = sides ? spread / sides : 0;
        if (phong)
            surface->edge_bulges[edge] = scale(creased ? sub(solve(&at_high), solve(&at_low))
                                                       : sub(at_high.target, at_low.target),
                                               phong);
    }
    return MT_OK;
}

static mt_status check(const mt_cage *cage, const mt_surface_desc *desc) {
    size_t vertices = (size_t)cage->desc.vertex_count;
    size_t corners = (size_t)cage->desc.corner_count;
    if (desc->reference && desc->reference->cage != cage)
        return MT_BAD_ARGUMENT;
    for (int32_t patch = 0; desc->lattice && patch < cage->patch_count; patch++)
        if (desc->layer_count || patch_sides(cage, patch) != 3 ||
            (uint32_t)desc->patch_triangles[patch] >= (uint32_t)desc->lattice->triangle_count)
            return MT_BAD_ARGUMENT;
    bool finite = all_finite(desc->positions, 3 * vertices) &&
                  (!desc->corner_normals || all_finite(desc->corner_normals, 3 * corners)) &&
                  (!desc->mask || all_finite(desc->mask, vertices)) && all_finite(&desc->fade, 1) &&
                  all_finite(desc->up, 3) && all_finite(desc->band_relief, 2);
    for (int32_t i = 0; i < desc->layer_count; i++) {
        const mt_layer *layer = &desc->layers[i];
        if ((layer->program ? layer->tile_count != 0 : layer->tile_count < 1) ||
            (layer->program && layer->program->reads_tangent && layer->kind != MT_TANGENT_VECTOR) ||
            (!layer->uvs && (layer->tiles || layer->kind == MT_TANGENT_VECTOR)))
            return MT_BAD_ARGUMENT;
        finite &= !layer->uvs || all_finite(layer->uvs, 2 * corners);
    }
    return finite ? MT_OK : MT_NOT_FINITE;
}

static Relief measure_relief(const mt_surface *surface) {
    Relief relief = {0};
    float most_mask = 1;
    float least_mask = 0;
    for (int32_t i = 0; surface->mask && i < surface->cage->desc.vertex_count; i++) {
        most_mask = maxf(most_mask, surface->mask[i]);
        least_mask = minf(least_mask, surface->mask[i]);
    }
    for (int32_t i = 0; i < surface->desc.layer_count; i++) {
        const mt_layer *layer = &surface->desc.layers[i];
        Range range = layer_range(layer);
        for (int k = 0; k < 4; k++) {
            float height = (k / 2 ? range.high : range.low) * layer->strength *
                           (k % 2 ? most_mask : least_mask);
            relief.low = minf(relief.low, height);
            relief.high = maxf(relief.high, height);
            if (layer->kind != MT_HEIGHT)
                relief.sideways =
                    maxf(relief.sideways, fabsf(height) * length(surface->inverse_scale));
        }
    }
    return relief;
}

/* Whether another surface has strips of its own, for the same kind of relief and spared faces. */
static bool lends_strips(const mt_surface *other, const mt_surface_desc *desc) {
    if (!other || other->rest || other->desc.layer_count != desc->layer_count ||
        !other->desc.side_bands != !desc->side_bands)
        return false;
    const uint8_t *spared = other->desc.spared_faces;
    if (!spared || !desc->spared_faces)
        return spared == desc->spared_faces;
    return !memcmp(spared, desc->spared_faces, (size_t)other->cage->desc.face_count);
}

/* Finds the normals, directions and curves. */
static mt_status shape_surface(void *context, Arena *scratch) {
    Builder *builder = context;
    mt_surface *surface = builder->surface;
    const mt_cage *cage = surface->cage;
    builder->weights = NEW_UNSET(scratch, float, cage->desc.corner_count);
    TRY_ARENA(scratch);
    TRY(parallel_for(builder->job, (size_t)cage->desc.face_count, 4096, weigh_corners, builder));
    sum_fans(builder);
    TRY(find_directions(builder, scratch));
    TRY(parallel_for(builder->job, (size_t)cage->surface_edge_count, 8192, bend_edges, surface));
    return stiffen_edges(surface);
}

static mt_status map_surface(void *context, Arena *scratch) {
    const Builder *builder = context;
    mt_surface *surface = builder->surface;
    if (surface->desc.layer_count <= 0)
        return MT_OK;
    surface->relief = measure_relief(surface);
    return prepare_mapping(surface, builder->job, scratch);
}

static mt_status build(mt_surface *surface, mt_job *job, Arena *scratch) {
    const mt_cage *cage = surface->cage;
    const mt_surface_desc *desc = &surface->desc;
    Arena *memory = &surface->memory;
    surface->inverse_scale =
        (Vec3){1 / maxf(desc->unit_scale[0], 1e-12f), 1 / maxf(desc->unit_scale[1], 1e-12f),
               1 / maxf(desc->unit_scale[2], 1e-12f)};
    surface->fan_normals = NEW_UNSET(memory, Vec3, cage->desc.corner_count);
    surface->directions = NEW_UNSET(memory, Vec3, cage->desc.vertex_count);
    surface->edge_bulges = NEW(memory, Vec3, desc->phong ? cage->edge_count : 0);
    surface->edge_spreads = NEW_UNSET(memory, float, cage->edge_count);
    surface->mask = desc->mask ? NEW(memory, float, cage->desc.vertex_count) : NULL;
    Builder builder = {surface, job, NEW_UNSET(scratch, float, cage->desc.corner_count),
                       .weighted_normals = surface->fan_normals};
    TRY_ARENA(memory);
    TRY_ARENA(scratch);
    for (int32_t vertex = 0; desc->mask && vertex < cage->desc.vertex_count; vertex++) {
        surface->mask[vertex] = desc->mask[vertex];
        surface->mask[cage->welded[vertex]] =
            minf(surface->mask[cage->welded[vertex]], desc->mask[vertex]);
    }
    TRY(side_by_side(job, (size_t)cage->desc.face_count, shape_surface, map_surface, &builder));
    if (desc->layer_count <= 0 && (!desc->lattice || !desc->side_bands))
        return MT_OK;
    surface->rest = lends_strips(desc->reference, desc) ? desc->reference : NULL;
    TRY(find_borders(surface, job, scratch));
    return find_bands(surface, builder.angles, job, scratch);
}

mt_status mt_surface_create(const mt_cage *cage, const mt_surface_desc *desc, mt_job *job,
                            mt_surface **result) {
    *result = NULL;
    TRY(check(cage, desc));
    mt_surface *surface = calloc(1, sizeof *surface);
    if (!surface)
        return MT_NO_MEMORY;
    surface->cage = cage;
    surface->desc = *desc;
    Arena scratch = {0};
    mt_status status = build(surface, job, &scratch);
    arena_free(&scratch);
    if (status == MT_OK)
        *result = surface;
    else
        mt_surface_free(surface);
    return status;
}

const float *mt_surface_get_normals(const mt_surface *surface) {
    return (const float *)surface->fan_normals;
}

const int32_t *mt_surface_get_sectors(const mt_surface *surface) {
    return surface->corner_sectors;
}

const float *mt_surface_get_stiffness(const mt_surface *surface) {
    return surface->edge_stiffness;
}

void mt_surface_free(mt_surface *surface) {
    if (surface)
        arena_free(&surface->memory);
    free(surface);
}
