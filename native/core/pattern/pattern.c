/* Direct3D 11's tri and quad patterns: nested rings, stitched together by bands of triangles. */
#include "pattern/pattern.h"

/* Each array of a pattern has this much room to spare. */
enum { OVERRUN = 8 };

/* The points along one side of a ring. */
typedef struct {
    int32_t first, step, segments, last;
} Chain;

static int32_t chain_at(Chain chain, int32_t i) {
    return i == chain.segments ? chain.last : chain.first + i * chain.step;
}

int32_t shape_interior_count(const Shape *shape) {
    int32_t n = shape->inside[0];
    int32_t half = n / 2;
    if (shape->dyadic)
        return (n - 1) * (n - 2) / 2;
    if (shape->sides == 4)
        return (n - 1) * (shape->inside[1] - 1);
    return n % 2 ? 3 * half * half : 3 * half * (half - 1) + 1;
}

static int32_t grid_point(const Pattern *pattern, int32_t i, int32_t j) {
    return pattern->boundary_count + (j - 1) * (pattern->shape.inside[0] - 1) + i - 1;
}

static void ring_chains(const Pattern *pattern, int32_t ring, Chain chains[4]) {
    const Shape *shape = &pattern->shape;
    int32_t nu = shape->inside[0];
    int32_t nv = shape->inside[1];
    if (ring > 0 && shape->sides == 4) {
        int32_t across = nu - 2 * ring;
        int32_t up = nv - 2 * ring;
        chains[0] = (Chain){grid_point(pattern, ring, ring), 1, across, 0};
        chains[1] = (Chain){grid_point(pattern, nu - ring, ring), nu - 1, up, 0};
        chains[2] = (Chain){grid_point(pattern, nu - ring, nv - ring), -1, across, 0};
        chains[3] = (Chain){grid_point(pattern, ring, nv - ring), 1 - nu, up, 0};
    } else {
        int32_t first = ring ? pattern->boundary_count + 3 * (ring - 1) * (nu - ring) : 0;
        for (int k = 0; k < shape->sides; k++) {
            chains[k] = (Chain){first, 1, ring ? nu - 2 * ring : shape->edge[k], 0};
            first += chains[k].segments;
        }
    }
    for (int k = 0; k < shape->sides; k++)
        chains[k].last = chains[(k + 1) % shape->sides].first;
}

enum { OUTER, INNER };

/* Writes the order in which a band advances along its two chains, and returns the number of steps.
 * The order is mirrored about its middle. */
static int32_t band_steps(int32_t outer, int32_t inner_row, bool even, int32_t *steps) {
    int32_t count = 0;
    int32_t span = 1;
    for (int64_t o = 0, i = 1; even && (o < outer / 2 || i < inner_row / 2);) {
        bool inner_is_nearer =
            i < inner_row / 2 && (o == outer / 2 || (2 * i + 1) * outer <= (2 * o + 1) * inner_row);
        steps[count++] = inner_is_nearer ? INNER : OUTER;
        i += inner_is_nearer;
        o += !inner_is_nearer;
    }
    while (span < maxi(outer, inner_row) / 2)
        span *= 2;
    for (int32_t key = 0; !even && key < span; key++) {
        int32_t rank = key ? (span + key) >> (__builtin_ctz((unsigned)key) + 1) : 0;
        if (rank >= 1 && rank < inner_row / 2)
            steps[count++] = INNER;
        if (rank < outer / 2)
            steps[count++] = OUTER;
    }
    int32_t half = count;
    if (inner_row % 2)
        steps[count++] = INNER;
    if (outer % 2)
        steps[count++] = OUTER;
    while (half)
        steps[count++] = steps[--half];
    return count;
}

/* Whether the outer segments are short enough for a quad across the ring's corner to be convex. */
static bool suits_corner_quad(Chain outer, Chain inner) {
    return outer.segments >= 2 && 4 * outer.segments >= 3 * (inner.segments + 2);
}

static void add_band(Pattern *pattern, const Chain *outers, const Chain *inners, int side) {
    int sides = pattern->shape.sides;
    int before = (side + sides - 1) % sides;
    int after = (side + 1) % sides;
    Chain outer = outers[side];
    Chain inner = inners[side];
    int32_t *steps = pattern->workspace;
    int32_t count =
        band_steps(outer.segments, inner.segments + 2, pattern->shape.even_bands, steps);
    int32_t s = 0;
    int32_t o = 0;
    int32_t i = 0;
    bool quads = pattern->shape.quads;
    bool corners = quads && suits_corner_quad(outer, inner);
    int32_t cut = outers[0].first ? 0 : pattern->shape.cut_corners; /* only in the outer ring */
    if (corners && suits_corner_quad(outers[before], inners[before]) && !(cut >> side & 1)) {
        pattern_add_face(pattern, chain_at(outers[before], outers[before].segments - 1),
                         outer.first, chain_at(outer, 1), inner.first);
        s = o = 1;
    }
    if (corners && suits_corner_quad(outers[after], inners[after]) && !(cut >> after & 1))
        count--;
    for (; s < count; s++) {
        int32_t a = chain_at(outer, o);
        int32_t b = chain_at(inner, i);
        if (quads && s + 1 < count && steps[s] != steps[s + 1]) {
            o++;
            i++;
            s++;
            pattern_add_face(pattern, a, chain_at(outer, o), chain_at(inner, i), b);
        } else if (steps[s] == OUTER) {
            pattern_add_face(pattern, a, chain_at(outer, ++o), b, -1);
        } else {
            pattern_add_face(pattern, b, a, chain_at(inner, ++i), -1);
        }
    }
}

static void add_cell(Pattern *pattern, int32_t a, int32_t b, int32_t c, int32_t d, bool cut_bd) {
    if (pattern->shape.quads) {
        pattern_add_face(pattern, a, b, c, d);
    } else {
        pattern_add_face(pattern, a, b, cut_bd ? d : c, -1);
        pattern_add_face(pattern, cut_bd ? b : a, c, d, -1);
    }
}

/* Adds the strip of cells that an odd inside row leaves within the last ring of a quad. */
static void add_central_strip(Pattern *pattern, int32_t rings) {
    int32_t nu = pattern->shape.inside[0];
    int32_t nv = pattern->shape.inside[1];
    for (int32_t j = rings; j < nv - rings; j++)
        for (int32_t i = rings; i < nu - rings; i++)
            add_cell(pattern, grid_point(pattern, i, j), grid_point(pattern, i + 1, j),
                     grid_point(pattern, i + 1, j + 1), grid_point(pattern, i, j + 1),
                     nu > nv || (2 * i + 1 == nu && 2 * j + 1 == nv));
}

mt_status pattern_begin(Pattern *pattern, int32_t boundary_count, int32_t interior_count) {
    size_t triangles = (size_t)boundary_count + 2 * (size_t)interior_count - 2;
    size_t points = (size_t)boundary_count + (size_t)interior_count;
    size_t inner_edges = (3 * triangles - (size_t)boundary_count) / 2;
    pattern->shape = (Shape){0};
    TRY(RESERVE(pattern->storage,
                7 * triangles + 1 + 4 * OVERRUN + 3 * inner_edges + points + MAX_FACTOR));
    pattern->boundary_count = boundary_count;
    pattern->point_count = (int32_t)points;
    pattern->face_count = pattern->corner_count = pattern->inner_edge_count = 0;
    pattern->rim_face_count = 0;
    pattern->face_offsets = pattern->storage.items;
    pattern->corner_points = pattern->face_offsets + triangles + 1 + OVERRUN;
    pattern->corner_edges = pattern->corner_points + 3 * triangles + OVERRUN;
    pattern->inner_edges = pattern->corner_edges + 3 * triangles + OVERRUN;
    pattern->workspace = pattern->inner_edges + 2 * inner_edges + OVERRUN;
    return MT_OK;
}

/* Numbers the edges. Each point lists the edges to its lower neighbours. */
void pattern_finish(Pattern *pattern) {
    int32_t boundary = pattern->boundary_count;
    int32_t count = 0;
    int32_t *first = pattern->workspace;
    int32_t *next = first + pattern->point_count;
    int32_t *ends = pattern->inner_edges;
    const int32_t *points = pattern->corner_points;
    memset(first, -1, (size_t)pattern->point_count * sizeof *first);
    pattern->face_offsets[pattern->face_count] = pattern->corner_count;
    for (int32_t face = 0; face < pattern->face_count; face++) {
        int32_t begin = pattern->face_offsets[face];
        int32_t end = pattern->face_offsets[face + 1];
        int32_t lowest = boundary;
        for (int32_t corner = begin; corner < end; corner++) {
            int32_t a = points[corner];
            int32_t b = points[corner + 1 < end ? corner + 1 : begin];
            lowest = mini(lowest, a);
            if (a < boundary && b == (a + 1 < boundary ? a + 1 : 0)) {
                pattern->corner_edges[corner] = a;
                continue;
            }
            int32_t low = mini(a, b);
            int32_t high = maxi(a, b);
            int32_t edge = first[high];
            while (edge >= 0 && ends[2 * edge] != low)
                edge = next[edge];
            if (edge < 0) {
                edge = count++;
                ends[2 * edge] = low;
                ends[2 * edge + 1] = high;
                next[edge] = first[high];
                first[high] = edge;
            }
            pattern->corner_edges[corner] = boundary + edge;
        }
        if (lowest < boundary) {
            pattern->rim_corner_count = end;
            pattern->rim_edge_count = count;
        }
        if (face < pattern->rim_face_count)
            pattern->rim_inner_edge_count = count;
    }
    pattern->inner_edge_count = count;
}

/* Copies indices, and adds one shift to those below `boundary` and another to the rest. It may read
 * and write up to OVERRUN further. */
static inline void copy_shifted(int32_t *target, const int32_t *source, int32_t count,
                                int32_t boundary, int32_t near_shift, int32_t far_shift) {
    /* What lies past the end may be any number, so the sums are unsigned. */
    typedef uint32_t Four __attribute__((vector_size(16), may_alias, aligned(4)));
    typedef int32_t Signed __attribute__((vector_size(16)));
    for (int32_t i = 0; i < count; i += OVERRUN) {
        for (int32_t k = i; k < i + OVERRUN; k += 4) {
            Four indices = *(const Four *)(source + k);
            Four near = (Four)((Signed)indices < boundary) & (uint32_t)(near_shift - far_shift);
            *(Four *)(target + k) = indices + (uint32_t)far_shift + near;
        }
    }
}

void pattern_join(Pattern *pattern, const Pattern *part, int32_t first_boundary,
                  int32_t first_interior) {
    int32_t boundary = part->boundary_count;
    int32_t corners = pattern->corner_count;
    int32_t edges = pattern->inner_edge_count;
    copy_shifted(pattern->face_offsets + pattern->face_count, part->face_offsets,
                 part->face_count + 1, 0, 0, corners);
    copy_shifted(pattern->corner_points + corners, part->corner_points, part->corner_count,
                 boundary, first_boundary, first_interior - boundary);
    copy_shifted(pattern->corner_edges + corners, part->corner_edges, part->corner_count, boundary,
                 first_boundary, pattern->boundary_count + edges - boundary);
    copy_shifted(pattern->inner_edges + 2 * edges, part->inner_edges, 2 * part->inner_edge_count,
                 boundary, first_boundary, first_interior - boundary);
    pattern->face_count += part->face_count;
    pattern->rim_corner_count = pattern->corner_count += part->corner_count;
    pattern->rim_edge_count = pattern->inner_edge_count += part->inner_edge_count;
}

/* Adds the faces of all rings, or only those of the rim. */
static void add_rings(Pattern *pattern, bool only_rim) {
    const Shape *shape = &pattern->shape;
    int32_t narrow = mini(shape->inside[0], shape->inside[1]);
    int32_t rings = narrow / 2;
    Chain outer[4], inner[4];
    ring_chains(pattern, 0, inner);
    for (int32_t ring = 1; ring <= rings; ring++) {
        memcpy(outer, inner, sizeof outer);
        ring_chains(pattern, ring, inner);
        for (int side = 0; side < shape->sides; side++)
            add_band(pattern, outer, inner, side);
        if (ring == 2)
            pattern->rim_face_count = pattern->face_count;
        if (ring == 2 && only_rim)
            return;
    }
    if (narrow % 2 && shape->sides == 3)
        pattern_add_face(pattern, inner[0].first, inner[1].first, inner[2].first, -1);
    else if (narrow == 1)
        add_cell(pattern, 0, 1, 2, 3, true);
    else if (narrow % 2)
        add_central_strip(pattern, rings);
}

mt_status pattern_build(Pattern *pattern, const Shape *shape) {
    TRY(pattern_begin(pattern, shape_boundary_count(shape), shape_interior_count(shape)));
    pattern->shape = *shape;
    if (shape->dyadic)
        add_dyadic_faces(pattern);
    else
        add_rings(pattern, false);
    pattern_finish(pattern);
    return MT_OK;
}

/* Whether a shape has faces within its rim, and the same ones as the model. */
static bool has_same_inside(const Pattern *model, const Shape *shape) {
    const Shape *other = &model->shape;
    return !shape->dyadic && !other->dyadic && mini(shape->inside[0], shape->inside[1]) >= 6 &&
           other->sides == shape->sides && other->quads == shape->quads &&
           other->even_bands == shape->even_bands && other->inside[0] == shape->inside[0] &&
           other->inside[1] == shape->inside[1];
}

/* pattern_build, given a model that has the same inside. Where factors are measured, few large
 * subpatches have the same sides, but many have the same inside. */
static mt_status build_from_model(Pattern *pattern, const Shape *shape, const Pattern *model) {
    TRY(pattern_begin(pattern, shape_boundary_count(shape), shape_interior_count(shape)));
    pattern->shape = *shape;
    add_rings(pattern, true);
    pattern_finish(pattern);
    int32_t face = model->rim_face_count;
    int32_t corner = model->face_offsets[face];
    int32_t edge = model->rim_inner_edge_count;
    int32_t faces = model->face_count - face;
    int32_t corners = model->corner_count - corner;
    int32_t edges = model->inner_edge_count - edge;
    int32_t shift = pattern->boundary_count - model->boundary_count;
    copy_shifted(pattern->face_offsets + pattern->face_count, model->face_offsets + face, faces + 1,
                 0, 0, pattern->corner_count - corner);
    copy_shifted(pattern->corner_points + pattern->corner_count, model->corner_points + corner,
                 corners, 0, 0, shift);
    copy_shifted(pattern->corner_edges + pattern->corner_count, model->corner_edges + corner,
                 corners, 0, 0, shift + pattern->inner_edge_count - edge);
    copy_shifted(pattern->inner_edges + 2 * pattern->inner_edge_count,
                 model->inner_edges + 2 * edge, 2 * edges, 0, 0, shift);
    pattern->face_count += faces;
    pattern->corner_count += corners;
    pattern->inner_edge_count += edges;
    return MT_OK;
}

void pattern_free(Pattern *pattern) {
    free(pattern->storage.items);
}

static void triangle_interior_points(Row row, float *u, float *v) {
    int32_t x[MAX_FACTOR + 1];
    int32_t n = row.segments;
    row_fixed_points(row, x);
    for (int32_t ring = 1; 2 * ring < n; ring++) {
        int32_t inset = (int32_t)(((int64_t)x[ring] * 43690 + ONE / 2) / ONE);
        int32_t shift = (inset + 1) / 2;
        int32_t count = n - 2 * ring;
        for (int32_t i = 0; i < count; i++) {
            int32_t rising = x[ring + i] - shift;
            int32_t falling = x[n - ring - i] - shift;
            u[i] = (float)rising / ONE;
            v[i] = (float)inset / ONE;
            u[count + i] = (float)falling / ONE;

            v[count + i] = (float)(ONE - inset - falling) / ONE;
            u[2 * count + i] = (float)inset / ONE;
            v[2 * count + i] = (float)falling / ONE;
        }
        u += 3 * count;
        v += 3 * count;
    }
    if (n % 2 == 0)
        *u = *v = (float)(ONE / 3) / ONE;
}

void pattern_interior_points(int sides, const Row inside[2], float *u, float *v) {
    if (sides == 3) {
        triangle_interior_points(inside[0], u, v);
        return;
    }
    float along_u[MAX_FACTOR + 1], along_v[MAX_FACTOR + 1];
    row_points(inside[0], along_u);
    row_points(inside[1], along_v);
    for (int32_t j = 1; j < inside[1].segments; j++) {
        for (int32_t i = 1; i < inside[0].segments; i++) {
            *u++ = along_u[i];
            *v++ = along_v[j];
        }
    }
}

mt_status pattern_cached(PatternCache *cache, const Shape *shape, const Pattern **pattern) {
    uint64_t counts =
        (uint64_t)(shape->inside[0] << 16 | shape->inside[1] << 8 | shape->cut_corners);
    for (int k = 0; k < 4; k++)
        counts = counts << 8 ^ (uint64_t)shape->edge[k];
    uint64_t hash = hash_step(0, counts) >> 40;
    bool is_small = shape->inside[0] + shape->inside[1] <= 24;
    Pattern **entry =
        &cache->entries[is_small ? LARGE_PATTERNS + hash % SMALL_PATTERNS : hash % LARGE_PATTERNS];
    if (!*entry && !(*entry = NEW(&cache->memory, Pattern, 1)))
        return MT_NO_MEMORY;
    *pattern = *entry;
    if (!memcmp(&(*entry)->shape, shape, sizeof *shape))
        return MT_OK;
    Pattern **slot = &cache->models[(shape->inside[0] + 7 * shape->inside[1]) % LARGE_PATTERNS];
    const Pattern *model = *slot;
    if (!is_small)
        *slot = *entry;
    return model && model != *entry && has_same_inside(model, shape)
               ? build_from_model(*entry, shape, model)
               : pattern_build(*entry, shape);
}

void pattern_cache_free(PatternCache *cache) {
    for (int i = 0; cache->memory.last && i < CACHED_PATTERNS; i++)
        if (cache->entries[i])
            pattern_free(cache->entries[i]);
    arena_free(&cache->memory);
}
