/* Takes back the Phong bulges that would move a spared face, fold a sliver of a machined part's
 * plane, or blunt its cones. */
#include "surface/surface.h"

static const float SAME_NORMAL = 0.99985f; /* 1 degree */
/* A normal that leans more than 25 degrees from a machined face is that of a cone's tip. */
static const float LEAST_COSINE_TO_FACE = 0.9f;
/* The share of the angle at a corner that a curved edge may take up. */
static const float MOST_OF_ANGLE = 0.6f;

static bool is_plane(const mt_surface *surface, int32_t patch) {
    const int32_t *corners = surface->cage->half_edge_corners + 4 * patch;
    for (int k = 1; k < patch_sides(surface->cage, patch); k++)
        if (dot(corner_normal(surface, corners[0]), corner_normal(surface, corners[k])) <
            SAME_NORMAL)
            return false;
    return true;
}

/* The share of its edge's bulge that leaves a half-edge's plane patch unfolded. */
static float share_within_plane(const mt_surface *surface, int32_t half_edge, Vec3 normal) {
    const mt_cage *cage = surface->cage;
    int32_t edge = cage->half_edge_edges[half_edge];
    int32_t next = next_half_edge(cage, half_edge);
    Vec3 inward = cross(normal, half_edge_direction(cage, half_edge));
    float slope = dot(surface->edge_bulges[edge], inward) / edge_length(cage, edge);
    float room = MOST_OF_ANGLE * minf(patch_angle(cage, half_edge), patch_angle(cage, next));
    return slope > room ? room / slope : 1;
}

/* The share of its edge's bulge that one side allows. */
static float allowed_share(const mt_surface *surface, int32_t half_edge) {
    const mt_cage *cage = surface->cage;
    int32_t patch = half_edge / 4;
    bool is_rim = cage->edge_creased[cage->half_edge_edges[half_edge]] && is_plane(surface, patch);
    /* A rim curves within its plane, so the base of a cylinder can be both spared and round. */
    if (is_spared(surface, patch) && !is_rim)
        return 0;
    if (!cage->desc.keep_creases || !cage->machined_parts ||
        !cage->machined_parts[cage->patch_parts[patch]])
        return 1;
    Vec3 normal = normalize(patch_area_vector(cage, cage->desc.positions, patch));
    if (is_rim)
        return share_within_plane(surface, half_edge, normal);
    Vec3 posed = normalize(patch_area_vector(cage, surface->desc.positions, patch));
    Pair corners = corners_at_ends(cage, half_edge);
    return dot(posed, posed) == 0 ||
           minf(dot(posed, corner_normal(surface, corners.low)),
                dot(posed, corner_normal(surface, corners.high))) > LEAST_COSINE_TO_FACE;
}

mt_status stiffen_edges(mt_surface *surface) {
    const mt_cage *cage = surface->cage;
    bool is_machined = cage->desc.keep_creases && cage->has_machined_creases;
    if (!surface->desc.phong || !(surface->desc.spared_faces || is_machined))
        return MT_OK;
    surface->edge_stiffness = NEW(&surface->memory, float, cage->edge_count);
    TRY_ARENA(&surface->memory);
    for (int32_t edge = 0; edge < cage->surface_edge_count; edge++) {
        float share = 1;
        for (int32_t half_edge = cage->first_of_edge[edge]; half_edge >= 0;
             half_edge = cage->next_of_edge[half_edge])
            share = minf(share, allowed_share(surface, half_edge));
        surface->edge_stiffness[edge] = 1 - share;
        surface->edge_bulges[edge] = scale(surface->edge_bulges[edge], share);
    }
    return MT_OK;
}
