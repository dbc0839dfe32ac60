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
    Relief relief;        /* what the bands make room for */
    bool has_long_edges;  /* longer than the relief is high */
} Builder;

/* The normal at a corner of a half-edge's patch. One without area takes its neighbour's. */
static inline Vec3 side_normal(const mt_surface *surface, int32_t half_edge, int32_t corner) {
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

static float scaled_length(const mt_surface *surface, int32_t edge) {
    Pair ends = surface->cage->edge_vertices[edge];
    return distance(scaled_vertex(surface, ends.low), scaled_vertex(surface, ends.high));
}

static mt_status measure_bendings(void *context, size_t begin, size_t end, int worker) {
    (void)worker;
    Builder *builder = context;
    const mt_cage *cage = builder->surface->cage;
    float longest = 0;
    for (size_t edge = begin; edge < end; edge++) {
        longest = maxf(longest, scaled_length(builder->surface, (int32_t)edge));
        float cosine = 1;
        for (int32_t first = cage->first_of_edge[edge], other = first;
             cage->edge_creased[edge] && (other = cage->next_of_edge[other]) >= 0;) {
            Pair a = corners_at_ends(cage, first);
            Pair b = corners_at_ends(cage, other);
            cosine = minf(cosine, dot(side_normal(builder->surface, first, a.low),
                                      side_normal(builder->surface, other, b.low)));
            cosine = minf(cosine, dot(side_normal(builder->surface, first, a.high),
                                      side_normal(builder->surface, other, b.high)));
        }
        builder->bendings[edge] = cosine > LEVEL_COSINE    ? LEVEL
                                  : cosine > GENTLE_COSINE ? GENTLE
                                                           : STRONG;
    }
    if (longest > relief_height(builder->surface))
        __atomic_store_n(&builder->has_long_edges, true, __ATOMIC_RELAXED);
    return MT_OK;
}

/* Finds the longest edge at each vertex, and makes room for the seeds. */
static mt_status prepare_choice(Builder *builder, Arena *scratch) {
    const mt_surface *surface = builder->surface;
    const mt_cage *cage = surface->cage;
    float *longest = builder->longest_edges = NEW(scratch, float, cage->desc.vertex_count);
    builder->seeds = NEW(scratch, int32_t, cage->surface_edge_count);
    TRY_ARENA(scratch);
    for (int32_t edge = 0; edge < cage->surface_edge_count; edge++) {
        Pair ends = cage->edge_vertices[edge];
        float size = scaled_length(surface, edge);
        longest[ends.low] = maxf(longest[ends.low], size);
        longest[ends.high] = maxf(longest[ends.high], size);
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
        float size = scaled_length(surface, edge);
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

/* Lists the edges that get a band, and counts them. */
static mt_status choose_edges(Builder *builder, mt_job *job, Arena *scratch, int32_t *count) {
    const mt_cage *cage = builder->surface->cage;
    size_t edges = (size_t)cage->surface_edge_count;
    if (cage->shading == MT_SHADE_PER_VERTEX || !(relief_height(builder->surface) > 0))
        return MT_OK;
    builder->bendings = NEW(scratch, uint8_t, edges);
    TRY_ARENA(scratch);
    TRY(parallel_for(job, edges, 8192, measure_bendings, builder));
    if (!memchr(builder->bendings, STRONG, edges) &&
        !(builder->has_long_edges && memchr(builder->bendings, GENTLE, edges)))
        return MT_OK;
    int32_t *groups = NEW(scratch, int32_t, cage->patch_count);
    Sheet *sheets = NEW(scratch, Sheet, cage->patch_count);
    TRY(prepare_choice(builder, scratch));
    group_patches(cage, builder->bendings, groups);
    measure_sheets(builder, groups, sheets);
    for (int32_t edge = 0; edge < cage->surface_edge_count; edge++)
        if (needs_band(builder, groups, sheets, edge))
            builder->seeds[(*count)++] = edge;
    return MT_OK;
}

/* What a micro-mesh stores for a half-edge: see mt_surface_write_bands. */
static int stored_band(const mt_surface *surface, int32_t half_edge) {
    const mt_surface_desc *desc = &surface->desc;
    return desc->side_bands[3 * (size_t)desc->patch_triangles[half_edge / 4] + half_edge % 4];
}

/* Lists the edges that a micro-mesh has a band on, and counts them. It stores the choice, which
 * another pose or a file's rounding could turn. */
static mt_status list_stored_edges(Builder *builder, Arena *scratch, int32_t *count) {
    const mt_cage *cage = builder->surface->cage;
    TRY(prepare_choice(builder, scratch));
    for (int32_t edge = 0; edge < cage->surface_edge_count; edge++) {
        int32_t side = cage->first_of_edge[edge];
        while (side >= 0 && !stored_band(builder->surface, side))
            side = cage->next_of_edge[side];
        if (side >= 0)
            builder->seeds[(*count)++] = edge;
    }
    return MT_OK;
}

static bool is_negated(const mt_surface *surface, int32_t half_edge) {
    return surface->desc.lattice ? stored_band(surface, half_edge) < 0
                                 : is_inverted(surface, half_edge / 4);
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

/* patch_angle in the surface's own pose, since a micro-mesh's cage may be made in any. */
static float posed_angle(const mt_surface *surface, int32_t half_edge) {
    const mt_cage *cage = surface->cage;
    int32_t ring[3] = {previous_half_edge(cage, half_edge), half_edge,
                       next_half_edge(cage, half_edge)};
    Vec3 p[3];
    for (int k = 0; k < 3; k++)
        p[k] = load3(surface->desc.positions, (size_t)cage->half_edge_vertices[ring[k]]);
    return angle_from_cosine(-dot(normalize(sub(p[1], p[0])), normalize(sub(p[2], p[1]))));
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
                          meeting.at_vertex ? posed_angle(surface, side) : 1);
    }
    return solve_mitre(&conditions);
}

/* The width that relief needs beside a half-edge, if a height of 1 pushes it so far that way. */
static float room_for(const Builder *builder, int32_t half_edge, float push) {
    Relief relief = builder->relief;
    push *= is_negated(builder->surface, half_edge) ? -1 : 1;
    return maxf(maxf(relief.high, -relief.low),
                ROOM_FOR_PUSH * maxf(push * relief.high, push * relief.low));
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
            width = maxf(width, room_for(builder, side, dot(mitres[1], inward)));
    }
    width = maxf(minf(width, MOST_EDGES_WIDE * longest_at_ends(builder, edge)), 1e-20f);

    Vec3 arch = scale(sub(mitres[1], lerp3(mitres[0], mitres[2], 0.5f)), 4);
    Band band = {make_strip(surface, ends, width), .arch = mul(arch, surface->inverse_scale),
                 .length = clampf(length(along) / width, 1e-6f, 1e12f)};
    for (int k = 0; k < 2; k++) {
        Meeting vertex = {cage->first_of_vertex[k ? ends.high : ends.low], cage->next_of_vertex,
                          true, 0};
        Vec3 turn = sub(meeting_mitre(surface, vertex), mitres[2 * k]);
        float reach = room_for(builder, first, dot(turn, heading) * (k ? -1 : 1));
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
    if (surface->rest) {
        surface->bands = surface->rest->bands;
        surface->band_index = surface->rest->band_index;
        surface->edge_banded = surface->rest->edge_banded;
        return surface->edge_banded ? find_uprights(surface, angles, scratch) : MT_OK;
    }
    const mt_surface_desc *desc = &surface->desc;
    Builder builder = {.surface = surface, .relief = surface->relief};
    int32_t count = 0;
    if (desc->lattice) {
        builder.relief = (Relief){desc->band_relief[0], desc->band_relief[1], 0};
        TRY(list_stored_edges(&builder, scratch, &count));
    } else {
        TRY(choose_edges(&builder, job, scratch, &count));
    }
    if (!count && !surface->border_index.strip_count)
        return MT_OK;
    surface->bands = NEW(&surface->memory, Band, count);
    surface->edge_banded = NEW(&surface->memory, uint8_t, surface->cage->surface_edge_count);
    TRY_ARENA(&surface->memory);
    TRY(parallel_for(job, (size_t)count, 512, make_bands, &builder));
    for (int32_t i = 0; i < count; i++)
        surface->edge_banded[builder.seeds[i]] = true;
    TRY(index_strips(surface, &surface->bands->strip, sizeof(Band), builder.seeds, count,
                     surface->edge_banded, job, &surface->band_index));
    return find_uprights(surface, angles, scratch);
}

void mt_surface_write_bands(const mt_surface *surface, int8_t *half_edge_bands, float *relief) {
    const mt_cage *cage = surface->cage;
    for (int32_t half_edge = 0; half_edge < 4 * cage->patch_count; half_edge++) {
        int32_t edge = cage->half_edge_edges[half_edge];
        bool banded = edge >= 0 && surface->edge_banded && surface->edge_banded[edge];
        half_edge_bands[half_edge] = !banded ? 0 : is_negated(surface, half_edge) ? -1 : 1;
    }
    relief[0] = surface->relief.low;
    relief[1] = surface->relief.high;
}
