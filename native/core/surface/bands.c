/* Keeps relief upright on large faces, by confining each crease's mitre to a band along it.
 *
 * A crease between faces that are no wider than the relief is high needs none: blending the
 * vertices' directions does the same there, and costs nothing. All lengths and normals here are in
 * the space where heights are measured. */
#include "surface/mitres.h"

typedef enum { LEVEL, GENTLE, STRONG } Bending;
static const float LEVEL_COSINE = 0.99985f; /* 1 degree: above the noise in a sliver's normal */
static const float GENTLE_COSINE = 0.857f;  /* 31 degrees */

/* Where a mitre pushes relief into a face, its band is this many times as wide as the push. Less
 * would fold the surface in a pocket's corners. */
static const float ROOM_FOR_PUSH = 2;
/* A band is at most this many of the edges at its ends wide, which bounds the work on a dense cage.
 */
static const float MOST_EDGES_WIDE = 8;

typedef struct {
    mt_surface *surface;
    uint8_t *bendings;    /* per edge */
    float *longest_edges; /* per vertex */
    int32_t *seeds;       /* per band: its edge */
} Builder;

/* The normal at a corner of a half-edge's patch. One without area takes its neighbour's. */
static Vec3 side_normal(const mt_surface *surface, int32_t half_edge, int32_t corner) {
    const mt_cage *cage = surface->cage;
    Vec3 normal = corner_normal(surface, corner);
    if (dot(normal, normal) == 0)
        normal = corner_normal(
            surface, cage->half_edge_corners[4 * nearest_solid_patch(cage, half_edge / 4)]);
    return scaled_normal(surface, normal);
}

/* A half-edge's normal at a share `t` from its edge's low vertex. */
static Vec3 normal_along(const mt_surface *surface, int32_t half_edge, float t) {
    Pair corners = corners_at_ends(surface->cage, half_edge);
    if (t == 0 || t == 1)
        return side_normal(surface, half_edge, t ? corners.high : corners.low);
    return normalize(lerp3(side_normal(surface, half_edge, corners.low),
                           side_normal(surface, half_edge, corners.high), t));
}

static mt_status measure_bendings(void *context, size_t begin, size_t end, int worker) {
    (void)worker;
    const Builder *builder = context;
    const mt_cage *cage = builder->surface->cage;
    for (size_t edge = begin; edge < end; edge++) {
        float cosine = 1;
        for (int32_t first = cage->first_of_edge[edge], other = first;
             cage->edge_creased[edge] && (other = cage->next_of_edge[other]) >= 0;)
            for (float t = 0; t <= 1; t++)
                cosine = minf(cosine, dot(normal_along(builder->surface, first, t),
                                          normal_along(builder->surface, other, t)));
        builder->bendings[edge] = cosine > LEVEL_COSINE    ? LEVEL
                                  : cosine > GENTLE_COSINE ? GENTLE
                                                           : STRONG;
    }
    return MT_OK;
}

static float longest_at_ends(const Builder *builder, int32_t edge) {
    Pair ends = builder->surface->cage->edge_vertices[edge];
    return maxf(builder->longest_edges[ends.low], builder->longest_edges[ends.high]);
}

static bool has_added_corner(const mt_cage *cage, int32_t half_edge) {
    Pair corners = corners_at_ends(cage, half_edge);
    const uint8_t *added = cage->desc.added_corners;
    return added && (added[corners.low] || added[corners.high]);
}

/* A sheet is all the patches that level edges connect. Twice its area over its outline is about its
 * width. */
typedef struct {
    float double_area, outline;
} Sheet;

static void measure_sheets(const Builder *builder, const int32_t *groups, Sheet *sheets) {
    const mt_surface *surface = builder->surface;
    const mt_cage *cage = surface->cage;
    Vec3 s = load3(surface->desc.unit_scale, 0);
    for (int32_t patch = 0; patch < cage->patch_count; patch++)
        sheets[groups[patch]].double_area +=
            length(mul(patch_area_vector(cage, surface->desc.positions, patch),
                       (Vec3){s.y * s.z, s.z * s.x, s.x * s.y}));
    for (int32_t edge = 0; edge < cage->surface_edge_count; edge++) {
        Pair ends = cage->edge_vertices[edge];
        float size = distance(scaled_vertex(surface, ends.low), scaled_vertex(surface, ends.high));
        builder->longest_edges[ends.low] = maxf(builder->longest_edges[ends.low], size);
        builder->longest_edges[ends.high] = maxf(builder->longest_edges[ends.high], size);
        for (int32_t half_edge = cage->first_of_edge[edge];
             builder->bendings[edge] && half_edge >= 0; half_edge = cage->next_of_edge[half_edge])
            sheets[groups[half_edge / 4]].outline += size;
    }
}

static bool needs_band(const Builder *builder, const int32_t *groups, const Sheet *sheets,
                       int32_t edge) {
    const mt_surface *surface = builder->surface;
    const mt_cage *cage = surface->cage;
    float height = relief_height(surface);
    if (builder->bendings[edge] == LEVEL || find_side(surface, edge, false) < 0)
        return false;
    bool is_long = longest_at_ends(builder, edge) > height;
    bool is_wide = false;
    /* The vertices' directions know nothing of spared faces, or of a face that a joint lies on. */
    bool is_special = is_border(surface, edge);
    for (int32_t half_edge = cage->first_of_edge[edge]; half_edge >= 0;
         half_edge = cage->next_of_edge[half_edge]) {
        Sheet sheet = sheets[groups[half_edge / 4]];
        is_wide |= sheet.double_area > height * sheet.outline;
        is_special |= has_added_corner(cage, half_edge);
    }
    return builder->bendings[edge] == STRONG ? is_long || is_wide || is_special
                                             : is_long && is_wide;
}

/* Marks and lists the edges that get a band, and counts them. */
static mt_status choose_edges(Builder *builder, Arena *scratch, int32_t *count) {
    const mt_cage *cage = builder->surface->cage;
    int32_t *groups = NEW(scratch, int32_t, cage->patch_count);
    Sheet *sheets = NEW(scratch, Sheet, cage->patch_count);
    builder->longest_edges = NEW(scratch, float, cage->desc.vertex_count);
    builder->seeds = NEW(scratch, int32_t, cage->surface_edge_count);
    TRY_ARENA(scratch);
    group_patches(cage, builder->bendings, groups);
    measure_sheets(builder, groups, sheets);
    for (int32_t edge = 0; edge < cage->surface_edge_count; edge++)
        if (needs_band(builder, groups, sheets, edge))
            builder->seeds[(*count)++] = edge;
    return MT_OK;
}

/* The half-edges around a vertex, or those of an edge at a share `t` along it. */
typedef struct {
    int32_t first;
    const int32_t *next;
    bool at_vertex;
    float t;
} Meeting;

static Vec3 meeting_normal(const mt_surface *surface, Meeting meeting, int32_t half_edge) {
    return meeting.at_vertex
               ? side_normal(surface, half_edge, surface->cage->half_edge_corners[half_edge])
               : normal_along(surface, half_edge, meeting.t);
}

/* Whether a raised side of the meeting has about this normal. */
static bool is_like_raised_side(const mt_surface *surface, Meeting meeting, Vec3 normal) {
    for (int32_t side = meeting.first; side >= 0; side = meeting.next[side])
        if (!is_spared(surface, side / 4) &&
            dot(normal, meeting_normal(surface, meeting, side)) > GENTLE_COSINE)
            return true;
    return false;
}

/* The mitre that lifts each raised side by 1, and stays in the plane of each spared one. It could
 * not do both for sides that are nearly parallel, so there the spared one does not count. */
static Vec3 meeting_mitre(const mt_surface *surface, Meeting meeting) {
    Conditions conditions = {0};
    for (int32_t side = meeting.first; side >= 0; side = meeting.next[side]) {
        Vec3 normal = meeting_normal(surface, meeting, side);
        bool spared = is_spared(surface, side / 4);
        if (!spared || !is_like_raised_side(surface, meeting, normal))
            add_condition(&conditions, normal, !spared,
                          meeting.at_vertex ? patch_angle(surface->cage, side) : 1);
    }
    return solve_mitre(&conditions);
}

/* The width that relief needs on a patch, if a height of 1 pushes it this far into that patch. */
static float room_for(const mt_surface *surface, int32_t patch, float push) {
    push *= is_inverted(surface, patch) ? -1 : 1;
    return maxf(relief_height(surface),
                ROOM_FOR_PUSH * maxf(push * surface->relief.high, push * surface->relief.low));
}

static Band make_band(const Builder *builder, int32_t edge) {
    const mt_surface *surface = builder->surface;
    const mt_cage *cage = surface->cage;
    Pair ends = cage->edge_vertices[edge];
    int32_t first = cage->first_of_edge[edge];
    Vec3 along = sub(scaled_vertex(surface, ends.high), scaled_vertex(surface, ends.low));
    Vec3 heading = normalize(along);
    Vec3 mitres[3];
    for (int k = 0; k < 3; k++)
        mitres[k] =
            meeting_mitre(surface, (Meeting){first, cage->next_of_edge, false, (float)k / 2});
    float width = 0;
    for (int32_t side = first; side >= 0; side = cage->next_of_edge[side]) {
        Vec3 inward = cross(normal_along(surface, side, 0.5f),
                            scale(heading, half_edge_rises(cage, side) ? 1 : -1));
        if (!is_spared(surface, side / 4))
            width = maxf(width, room_for(surface, side / 4, dot(mitres[1], inward)));
    }
    width = maxf(minf(width, MOST_EDGES_WIDE * longest_at_ends(builder, edge)), 1e-20f);

    Vec3 arch = scale(sub(mitres[1], lerp3(mitres[0], mitres[2], 0.5f)), 4);
    Band band = {make_strip(surface, ends, width), .arch = mul(arch, surface->inverse_scale),
                 .length = clampf(length(along) / width, 1e-6f, 1e12f)};
    for (int k = 0; k < 2; k++) {
        Meeting vertex = {cage->first_of_vertex[k ? ends.high : ends.low], cage->next_of_vertex,
                          true, 0};
        Vec3 turn = sub(meeting_mitre(surface, vertex), mitres[2 * k]);
        float reach = room_for(surface, first / 4, dot(turn, heading) * (k ? -1 : 1));
        band.ends[k].mitre = mul(mitres[2 * k], surface->inverse_scale);
        band.ends[k].turn = mul(turn, surface->inverse_scale);
        band.ends[k].steepness = clampf(length(along) / reach, 1, 1e12f);
    }
    return band;
}

static mt_status make_bands(void *context, size_t begin, size_t end, int worker) {
    (void)worker;
    const Builder *builder = context;
    for (size_t i = begin; i < end; i++)
        builder->surface->bands[i] = make_band(builder, builder->seeds[i]);
    return MT_OK;
}

/* Groups the corners at each vertex into sectors, which bands and borders part. `parted` takes
 * whether any does so at each vertex. */
static void find_sectors(const mt_surface *surface, uint8_t *parted) {
    const mt_cage *cage = surface->cage;
    int32_t *sectors = surface->corner_sectors;
    sets_reset(sectors, cage->desc.corner_count);
    for (int32_t edge = 0; edge < cage->surface_edge_count; edge++) {
        if (surface->edge_banded[edge] || is_border(surface, edge)) {
            parted[cage->edge_vertices[edge].low] = parted[cage->edge_vertices[edge].high] = true;
            continue;
        }
        for (int32_t first = cage->first_of_edge[edge], other = first;
             (other = cage->next_of_edge[other]) >= 0;) {
            Pair a = corners_at_ends(cage, first);
            Pair b = corners_at_ends(cage, other);
            sets_join(sectors, a.low, b.low);
            sets_join(sectors, a.high, b.high);
        }
    }
    for (int32_t corner = 0; corner < cage->desc.corner_count; corner++) {
        int32_t vertex = cage->welded[cage->desc.corner_vertices[corner]];
        if (!parted[vertex] && cage->first_of_vertex[vertex] >= 0)
            sets_join(sectors, corner, cage->half_edge_corners[cage->first_of_vertex[vertex]]);
    }
    sets_flatten(sectors, cage->desc.corner_count);
}

/* Gives each sector the mitre of its own corners, which on one face is that face's normal. */
static mt_status find_uprights(mt_surface *surface, const float *angles, Arena *scratch) {
    const mt_cage *cage = surface->cage;
    int32_t corners = cage->desc.corner_count;
    int32_t *sectors = surface->corner_sectors = NEW(&surface->memory, int32_t, corners);
    surface->uprights = NEW(&surface->memory, Vec3, corners);
    uint8_t *parted = NEW(scratch, uint8_t, cage->desc.vertex_count);
    int32_t *numbers = NEW(scratch, int32_t, corners);
    TRY_ARENA(&surface->memory);
    TRY_ARENA(scratch);
    find_sectors(surface, parted);
    int32_t count = 0;
    for (int32_t corner = 0; corner < corners; corner++) {
        bool is_own = parted[cage->welded[cage->desc.corner_vertices[corner]]];
        numbers[corner] = !is_own                     ? -1
                          : sectors[corner] == corner ? count++
                                                      : numbers[sectors[corner]];
    }
    Conditions *conditions = NEW(scratch, Conditions, count);
    TRY_ARENA(scratch);
    for (int32_t corner = 0; corner < corners; corner++)
        if (numbers[corner] >= 0)
            add_condition(&conditions[numbers[corner]],
                          scaled_normal(surface, corner_normal(surface, corner)), 1,
                          angles[corner]);
    for (int32_t corner = 0; corner < corners; corner++)
        if (sectors[corner] == corner)
            surface->uprights[corner] =
                numbers[corner] < 0
                    ? surface->directions[cage->welded[cage->desc.corner_vertices[corner]]]
                    : mul(solve_mitre(&conditions[numbers[corner]]), surface->inverse_scale);
    return MT_OK;
}

mt_status find_bands(mt_surface *surface, const float *angles, mt_job *job, Arena *scratch) {
    const mt_cage *cage = surface->cage;
    size_t edges = (size_t)cage->surface_edge_count;
    Builder builder = {.surface = surface};
    int32_t count = 0;
    if (cage->shading != MT_SHADE_PER_VERTEX && relief_height(surface) > 0) {
        builder.bendings = NEW(scratch, uint8_t, edges);
        TRY_ARENA(scratch);
        TRY(parallel_for(job, edges, 8192, measure_bendings, &builder));
        if (memchr(builder.bendings, GENTLE, edges) || memchr(builder.bendings, STRONG, edges))
            TRY(choose_edges(&builder, scratch, &count));
    }
    if (!count && !surface->border_index.strip_count)
        return MT_OK;
    surface->bands = NEW(&surface->memory, Band, count);
    surface->edge_banded = NEW(&surface->memory, uint8_t, edges);
    TRY_ARENA(&surface->memory);
    TRY(parallel_for(job, (size_t)count, 512, make_bands, &builder));
    for (int32_t i = 0; i < count; i++)
        surface->edge_banded[builder.seeds[i]] = true;
    TRY(index_strips(surface, &surface->bands->strip, sizeof(Band), builder.seeds, count,
                     surface->edge_banded, job, &surface->band_index));
    return find_uprights(surface, angles, scratch);
}
