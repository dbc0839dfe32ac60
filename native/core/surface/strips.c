/* Finds the patches that the strip along an edge reaches, which need not touch that edge.
 *
 * A strip spreads from patch to patch across every edge that comes within its width. So where it
 * stops, it has no effect on the edge between, and it does not pass through a thin wall. */
#include "surface/surface.h"

Strip make_strip(const mt_surface *surface, Pair ends, float width) {
    Vec3 start = scaled_vertex(surface, ends.low);
    Vec3 along = sub(scaled_vertex(surface, ends.high), start);
    return (Strip){start, 1 / width, along, 1 / maxf(dot(along, along), 1e-30f)};
}

/* The distance between a strip's edge and a segment (Ericson, Real-Time Collision Detection,
 * 5.1.9). Cross products keep it accurate for nearly parallel ones. */
static float distance_to_segment(const Strip *strip, Vec3 from, Vec3 to) {
    Vec3 along = sub(to, from);
    Vec3 offset = sub(from, strip->start);
    Vec3 normal = cross(strip->along, along);
    float s = clampf(dot(cross(offset, along), normal) / dot(normal, normal), 0, 1);
    float t = clampf(dot(sub(scale(strip->along, s), offset), along) / dot(along, along), 0, 1);
    Vec3 nearest = add_scaled(offset, along, t);
    s = clampf(dot(nearest, strip->along) * strip->inverse_square, 0, 1);
    return distance(nearest, scale(strip->along, s));
}

typedef struct {
    int32_t patch, strip;
} Visit;

typedef struct {
    const mt_surface *surface;
    const uint8_t *barriers;
    int32_t *last_strips; /* per patch: the last that reached it, plus 1 */
    LIST(Visit) visits;
} Flood;

/* Visits the patches of a chain of half-edges, which are those of an edge or a vertex. */
static mt_status visit_chain(Flood *flood, int32_t strip, int32_t half_edge, const int32_t *next) {
    for (; half_edge >= 0; half_edge = next[half_edge]) {
        int32_t patch = half_edge / 4;
        if (flood->last_strips[patch] == strip + 1 || is_spared(flood->surface, patch))
            continue;
        flood->last_strips[patch] = strip + 1;
        TRY(flood->visits.count < INT32_MAX ? RESERVE(flood->visits, 1) : MT_NO_MEMORY);
        PUSH(flood->visits) = (Visit){patch, strip};
    }
    return MT_OK;
}

static mt_status spread(Flood *flood, const Strip *strip, int32_t number, int32_t seed) {
    const mt_surface *surface = flood->surface;
    const mt_cage *cage = surface->cage;
    size_t done = flood->visits.count;
    TRY(seed < 0 ? visit_chain(flood, number, cage->first_of_vertex[~seed], cage->next_of_vertex)
                 : visit_chain(flood, number, cage->first_of_edge[seed], cage->next_of_edge));
    for (; done < flood->visits.count; done++) {
        int32_t patch = flood->visits.items[done].patch;
        for (int k = 0; k < patch_sides(cage, patch); k++) {
            int32_t edge = cage->half_edge_edges[4 * patch + k];
            Pair ends = cage->edge_vertices[edge];
            if (flood->barriers && flood->barriers[edge])
                continue;
            float gap = distance_to_segment(strip, scaled_vertex(surface, ends.low),
                                            scaled_vertex(surface, ends.high));
            if (gap * strip->inverse_width < 1)
                TRY(visit_chain(flood, number, cage->first_of_edge[edge], cage->next_of_edge));
        }
    }
    return MT_OK;
}

/* Sorts the visits by patch. It is a counting sort, in which each start moves one entry on. */
static mt_status sort_visits(mt_surface *surface, const Flood *flood, StripIndex *index) {
    int32_t patches = surface->cage->patch_count;
    int32_t *starts = index->starts = NEW(&surface->memory, int32_t, patches + 2);
    index->strips = NEW(&surface->memory, int32_t, flood->visits.count);
    TRY_ARENA(&surface->memory);
    for (size_t i = 0; i < flood->visits.count; i++)
        starts[flood->visits.items[i].patch + 2]++;
    for (int32_t patch = 2; patch <= patches; patch++)
        starts[patch] += starts[patch - 1];
    for (size_t i = 0; i < flood->visits.count; i++)
        index->strips[starts[flood->visits.items[i].patch + 1]++] = flood->visits.items[i].strip;
    return MT_OK;
}

mt_status index_strips(mt_surface *surface, const Strip *strips, size_t stride,
                       const int32_t *seeds, int32_t count, const uint8_t *barriers, mt_job *job,
                       StripIndex *index) {
    index->strip_count = count;
    if (!count)
        return MT_OK;
    Flood flood = {surface, barriers,
                   .last_strips = calloc((size_t)surface->cage->patch_count, sizeof(int32_t))};
    mt_status status = flood.last_strips ? MT_OK : MT_NO_MEMORY;
    for (int32_t i = 0; status == MT_OK && i < count; i++) {
        const Strip *strip = (const Strip *)((const char *)strips + stride * (size_t)i);
        if ((status = check_cancel(job)) == MT_OK)
            status = spread(&flood, strip, i, seeds[i]);
    }
    if (status == MT_OK)
        status = sort_visits(surface, &flood, index);
    free(flood.last_strips);
    free(flood.visits.items);
    return status;
}
