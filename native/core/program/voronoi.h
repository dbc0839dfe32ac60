/* One octave of cellular noise (Worley, A Cellular Texture Basis Function, 1996), with the features
 * of Cycles' Voronoi texture. Each cell of a grid has one random site.
 *
 * Hashing the sites would be most of the work, but the points of a batch lie in few cells. So each
 * cell's neighbours are hashed once, and serve all points in it. */
#pragma once

#include "program/hashes.h"
#include "program/operands.h"

enum { MOST_NEIGHBOURS = 5 * 5 * 5 * 5 + WIDEST_LANES - 1 };

/* The cells around one. Axes beyond the texture's dimensions hold zeros. */
typedef struct {
    int dimensions, count;
    mt_metric metric;
    bool by_pcg, coloured;
    float steps[4][MOST_NEIGHBOURS];   /* from the middle cell */
    float jitters[4][MOST_NEIGHBOURS]; /* of the site within its cell, at a randomness of 1 */
    float colours[3][MOST_NEIGHBOURS];
} Neighbours;

typedef struct {
    Floats at[4];
} Place;

/* LANES points in the middle cell, with their arguments. */
typedef struct {
    Place local;
    Floats randomness, smoothness, exponent;
} Query;

typedef struct {
    Floats distance, colour[3];
    Place site;
} Feature;

/* Lists the cells up to `reach` steps away, with x changing fastest. */
static void list_neighbours(Neighbours *near, int reach) {
    near->count = 1;
    for (int axis = 0; axis < near->dimensions; axis++)
        near->count *= 2 * reach + 1;
    int step[4] = {-reach, -reach, -reach, -reach};
    for (int n = 0; n < near->count + LANES - 1; n++) {
        for (int axis = 0; axis < 4; axis++)
            near->steps[axis][n] = axis < near->dimensions ? (float)step[axis] : 0;
        for (int axis = 0; axis < 4 && ++step[axis] > reach; axis++)
            step[axis] = -reach;
    }
}

/* Lists the neighbours that an instruction with these options needs. */
static void choose_neighbours(Neighbours *near, const int32_t *options, bool coloured) {
    mt_feature feature = (mt_feature)options[1];
    near->dimensions = options[0];
    near->metric = feature >= MT_EDGE_DISTANCE ? MT_EUCLIDEAN : (mt_metric)options[2];
    near->by_pcg = options[3];
    near->coloured = coloured;
    list_neighbours(near, feature == MT_SMOOTH_NEAREST || feature == MT_SPHERE_RADIUS ? 2 : 1);
}

static void hash_neighbours(Neighbours *near, const float middle[4]) {
    int dimensions = near->dimensions;
    bool by_pcg = near->by_pcg && dimensions > 1;
    for (int n = 0; n < near->count; n += LANES) {
        Floats cell[4];
        Floats jitter[4] = {0};
        Floats colour[4] = {0};
        for (int axis = 0; axis < 4; axis++)
            cell[axis] = middle[axis] + load(near->steps[axis] + n);
        if (by_pcg)
            random_by_pcg(cell, dimensions, jitter);
        for (int k = 0; !by_pcg && k < dimensions; k++)
            jitter[k] = dimensions < 4 ? random_channel(cell, dimensions, k)
                                       : random_value(4, cell[(4 - k) % 4], cell[(5 - k) % 4],
                                                      cell[(6 - k) % 4], cell[(7 - k) % 4]);
        if (near->coloured && by_pcg)
            random_by_pcg(cell, maxi(dimensions, 3), colour);
        for (int k = 0; near->coloured && !by_pcg && k < 3; k++)
            colour[k] = random_channel(cell, dimensions, k);
        for (int k = 0; k < 4; k++)
            store(near->jitters[k] + n, jitter[k]);
        for (int k = 0; k < 3; k++)
            store(near->colours[k] + n, colour[k]);
    }
}

INLINE Place site_of(const Neighbours *near, const Query *query, int n) {
    Place site;
    for (int axis = 0; axis < 4; axis++)
        site.at[axis] = near->steps[axis][n] + near->jitters[axis][n] * query->randomness;
    return site;
}

INLINE Place way_between(Place from, Place to) {
    for (int axis = 0; axis < 4; axis++)
        to.at[axis] -= from.at[axis];
    return to;
}

INLINE Floats dot4(Place a, Place b) {
    return a.at[0] * b.at[0] + a.at[1] * b.at[1] + a.at[2] * b.at[2] + a.at[3] * b.at[3];
}

static Floats sum_of_powers(const Place *way, int dimensions, Floats exponent) {
    Floats sum = {0};
    for (int axis = 0; axis < dimensions; axis++)
        sum += power(magnitude(way->at[axis]), exponent);
    return sum;
}

/* The distance to a site, before the root that some metrics take. */
INLINE Floats raw_distance(const Neighbours *near, const Query *query, Place site) {
    Place way = way_between(query->local, site);
    if (near->metric == MT_EUCLIDEAN)
        return dot4(way, way);
    if (near->metric == MT_MINKOWSKI) {
        Place copy = way;
        return sum_of_powers(&copy, near->dimensions, query->exponent);
    }
    Floats total = {0};
    for (int axis = 0; axis < 4; axis++)
        total = near->metric == MT_MANHATTAN ? total + magnitude(way.at[axis])
                                             : greater(total, magnitude(way.at[axis]));
    return total;
}

INLINE Floats true_distance(const Neighbours *near, const Query *query, Floats raw) {
    return near->metric == MT_EUCLIDEAN   ? root(raw)
           : near->metric == MT_MINKOWSKI ? power(raw, 1 / query->exponent)
                                          : raw;
}

INLINE Floats of_each(const float *values, Ints neighbours) {
    Floats found = {0};
    EACH_LANE found[lane] = values[neighbours[lane]];
    return found;
}

/* How many steps a neighbour lies from another cell, along the axis where those are most. */
INLINE Floats steps_apart(const Neighbours *near, int n, const Place *step) {
    Floats most = {0};
    for (int axis = 0; axis < 4; axis++)
        most = greater(most, magnitude(near->steps[axis][n] - step->at[axis]));
    return most;
}

/* The nearest site of the adjacent cells, or the second nearest. Writes the way to its cell. */
static Feature nearest_site(const Neighbours *near, const Query *query, bool second, Place *step) {
    Floats least[2] = {splat(FLT_MAX), splat(FLT_MAX)};
    Floats found[2] = {0};
    bool has_far_cells = near->steps[0][0] < -1;
    for (int n = 0; n < near->count; n++) {
        if (has_far_cells && steps_apart(near, n, &(Place){0})[0] > 1)
            continue;
        Floats raw = raw_distance(near, query, site_of(near, query, n));
        Floats number = splat((float)n);
        Ints is_first = raw < least[0];
        if (second) {
            found[1] = choose(is_first, found[0], choose(raw < least[1], number, found[1]));
            least[1] = choose(is_first, least[0], lesser(raw, least[1]));
        }
        found[0] = choose(is_first, number, found[0]);
        least[0] = choose(is_first, raw, least[0]);
    }
    Ints chosen = whole_to_ints(found[second]);
    Feature feature = {.distance = true_distance(near, query, least[second])};
    for (int axis = 0; axis < near->dimensions; axis++) {
        step->at[axis] = of_each(near->steps[axis], chosen);
        feature.site.at[axis] =
            step->at[axis] + of_each(near->jitters[axis], chosen) * query->randomness;
    }
    for (int k = 0; near->coloured && k < 3; k++)
        feature.colour[k] = of_each(near->colours[k], chosen);
    return feature;
}

/* A smooth minimum over all sites, taken in their order. */
static Feature smooth_nearest(const Neighbours *near, const Query *query, bool with_site) {
    Feature blended = {0};
    Floats rate = 0.5f / query->smoothness;
    Floats damping = 1 / (1 + 3 * query->smoothness);
    for (int n = 0; n < near->count; n++) {
        Place site = site_of(near, query, n);
        Floats distance = true_distance(near, query, raw_distance(near, query, site));
        Floats t = n ? clamp(0.5f + (blended.distance - distance) * rate, 0, 1) : splat(1);
        Floats share = (3 - 2 * t) * (t * t);
        Floats dip = query->smoothness * share * (1 - share);
        blended.distance = mix(blended.distance, distance, share) - dip;
        for (int k = 0; near->coloured && k < 3; k++)
            blended.colour[k] =
                mix(blended.colour[k], splat(near->colours[k][n]), share) - dip * damping;
        for (int axis = 0; with_site && axis < near->dimensions; axis++)
            blended.site.at[axis] =
                mix(blended.site.at[axis], site.at[axis], share) - dip * damping;
    }
    return blended;
}

/* The distance to the nearest border between the nearest site's region and another. */
static Floats distance_to_edge(const Neighbours *near, const Query *query) {
    if (near->dimensions == 1) {
        Floats own = site_of(near, query, 1).at[0];
        return lesser(magnitude((own + site_of(near, query, 0).at[0]) / 2 - query->local.at[0]),
                      magnitude((own + site_of(near, query, 2).at[0]) / 2 - query->local.at[0]));
    }
    Place to_own = way_between(query->local, nearest_site(near, query, false, &(Place){0}).site);
    Floats least = splat(FLT_MAX);
    for (int n = 0; n < near->count; n++) {
        Place to_other = way_between(query->local, site_of(near, query, n));
        Place across = way_between(to_own, to_other);
        Floats squared = dot4(across, across);
        Floats distance = (dot4(to_own, across) + squared / 2) / root(squared);
        least = choose(squared > 0.0001f, lesser(distance, least), least);
    }
    return least;
}

/* Half the distance from the nearest site to the nearest one in the cells around its own. */
static Floats sphere_radius(const Neighbours *near, const Query *query) {
    Place step = {0};
    Place own = nearest_site(near, query, false, &step).site;
    Floats least = splat(FLT_MAX);
    for (int n = 0; n < near->count; n++) {
        Place way = way_between(own, site_of(near, query, n));
        least = choose(steps_apart(near, n, &step) == 1, lesser(dot4(way, way), least), least);
    }
    return root(least) / 2;
}

/* Writes the results of the `chosen` points from `i` on, which lie in the `middle` cell. */
static void answer_query(const Operands *operands, const Neighbours *near, const float middle[4],
                         size_t i, Ints chosen) {
    Query query = {.randomness = argument(operands, 4, i),
                   .smoothness = at_least(argument(operands, 5, i), 1e-20f),
                   .exponent = argument(operands, 6, i)};
    bool with_site = false;
    for (int axis = 0; axis < near->dimensions; axis++) {
        query.local.at[axis] = argument(operands, axis, i) - middle[axis];
        with_site |= operands->results[4 + axis] != NULL;
    }
    Feature feature = {0};
    mt_feature wanted = (mt_feature)operands->options[1];
    if (wanted == MT_SMOOTH_NEAREST)
        feature = smooth_nearest(near, &query, with_site);
    else if (wanted == MT_EDGE_DISTANCE)
        feature.distance = distance_to_edge(near, &query);
    else if (wanted == MT_SPHERE_RADIUS)
        feature.distance = sphere_radius(near, &query);
    else
        feature = nearest_site(near, &query, wanted == MT_SECOND_NEAREST, &(Place){0});
    for (int k = 0; k < MT_MAX_OPERANDS; k++) {
        float *result = operands->results[k];
        if (!result)
            continue;
        Floats value = k == 0  ? feature.distance
                       : k < 4 ? feature.colour[k - 1]
                               : feature.site.at[k - 4] + middle[k - 4];
        store(result + i, choose(chosen, value, load(result + i)));
    }
}

/* Answers all waiting points that lie in the same cell as the point `first`. */
static void answer_cell(const Operands *operands, Neighbours *near, float cells[4][LARGEST_BATCH],
                        Ints *waiting, size_t first) {
    float middle[4] = {0};
    for (int axis = 0; axis < near->dimensions; axis++)
        middle[axis] = cells[axis][first];
    hash_neighbours(near, middle);
    for (size_t i = first - first % LANES; i < operands->count; i += LANES) {
        Ints chosen = waiting[i / LANES];
        for (int axis = 0; axis < near->dimensions; axis++)
            chosen &= load(cells[axis] + i) == middle[axis];
        if (any(chosen))
            answer_query(operands, near, middle, i, chosen);
        waiting[i / LANES] &= ~chosen;
    }
}

static __attribute__((noinline, unused)) void run_voronoi(const Operands *operands) {
    Neighbours near;
    choose_neighbours(&near, operands->options,
                      operands->results[1] || operands->results[2] || operands->results[3]);

    float cells[4][LARGEST_BATCH];
    Ints waiting[LARGEST_BATCH / LANES];
    EACH_VECTOR(operands) {
        waiting[i / LANES] = argument(operands, 7, i) > 0;
        for (int axis = 0; axis < near.dimensions; axis++) {
            store(cells[axis] + i, round_down(argument(operands, axis, i)));
            waiting[i / LANES] &= magnitude(load(cells[axis] + i)) <= FLT_MAX;
        }
        for (int k = 0; k < MT_MAX_OPERANDS; k++)
            if (operands->results[k])
                store(operands->results[k] + i, splat(0));
    }
    for (size_t point = 0; point < operands->count; point++)
        if (waiting[point / LANES][point % LANES])
            answer_cell(operands, &near, cells, waiting, point);
}
