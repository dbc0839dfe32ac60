/* What callers can ask of a lattice: each sample's parents, patch UV and area, the sample at a
 * patch UV, and how far the levels differ. */
#include "lattice/lattice.h"

static int32_t *put(int32_t *pairs, int32_t a, int32_t b) {
    pairs[0] = a;
    pairs[1] = b;
    return pairs + 2;
}

static int32_t *interior_parents(const mt_lattice *lattice, int32_t triangle, int level,
                                 int32_t *parents) {
    int32_t n = 1 << level;
    int32_t rows[2][(1 << (MT_MAX_LEVEL - 1)) + 1];
    int32_t *below = rows[0];
    int32_t *above = rows[1];
    for (int32_t i = 0; i <= n / 2; i++)
        above[i] = sample_at(lattice, triangle, level - 1, i, 0);
    for (int32_t j = 1; j < n - 1; j++) {
        if (j % 2) {
            int32_t *spare = below;
            below = above;
            above = spare;
            for (int32_t i = 0; i < n / 2 - j / 2; i++)
                above[i] = sample_at(lattice, triangle, level - 1, i, j / 2 + 1);
        }
        const int32_t *first = j % 2 ? below : above;
        for (int32_t i = 1; i < n - j; i++)
            parents = put(parents, first[(i + 1) / 2], above[i / 2]);
    }
    return parents;
}

void mt_lattice_parents(const mt_lattice *lattice, int32_t *parents) {
    for (int32_t point = 0; point < lattice->tiers[0].points; point++)
        parents = put(parents, point, point);
    for (int level = 1; level <= MT_MAX_LEVEL; level++) {
        const Tier *tier = &lattice->tiers[level];
        for (int32_t point = 0; point < tier->points; point++)
            parents = put(parents, tier[-1].start + point, tier[-1].start + point);
        for (int32_t row = 0; row < tier->rows; row++) {
            int32_t side = lattice->row_sides[row];
            int32_t last = sample_on_side(lattice, side, level - 1, 0);
            for (int32_t step = 1, n = 1 << (level - 1); step <= n; step++) {
                int32_t next = sample_on_side(lattice, side, level - 1, step);
                parents = put(parents, last, next);
                parents = step < n ? put(parents, next, next) : parents;
                last = next;
            }
        }
        for (int32_t i = 0; level > 1 && i < tier->interiors; i++)
            parents = interior_parents(lattice, lattice->interior_triangles[i], level, parents);
    }
}

static Vec2 patch_uv_on_side(int32_t side, float share) {
    return lerp2(domain_corner(side % 3, 3), domain_corner(following_side(side) % 3, 3), share);
}

typedef void (*SampleVisit)(void *context, int32_t sample, int level, int32_t triangle, Vec2 at);

/* Visits the samples in their order, each with a triangle that it lies on and its (u, v) there. */
static inline __attribute__((always_inline)) void visit_samples(const mt_lattice *lattice,
                                                                SampleVisit visit, void *context) {
    int32_t sample = 0;
    for (int level = 0; level <= MT_MAX_LEVEL; level++) {
        const Tier *tier = &lattice->tiers[level];
        int32_t n = 1 << level;
        float step = 1 / (float)n;
        for (const int32_t *side = lattice->point_sides; side < lattice->point_sides + tier->points;
             side++)
            visit(context, sample++, level, *side / 3, patch_uv_on_side(*side, 0));
        for (const int32_t *side = lattice->row_sides; side < lattice->row_sides + tier->rows;
             side++)
            for (int32_t i = 1; i < n; i++)
                visit(context, sample++, level, *side / 3,
                      patch_uv_on_side(*side, (float)i * step));
        for (int32_t rank = 0; rank < tier->interiors; rank++)
            for (int32_t j = 1; j < n - 1; j++)
                for (int32_t i = 1; i < n - j; i++)
                    visit(context, sample++, level, lattice->interior_triangles[rank],
                          (Vec2){(float)i * step, (float)j * step});
    }
}

typedef struct {
    int32_t *triangles;
    Vec2 *patch_uvs;
} Places;

static inline void write_place(void *context, int32_t sample, int level, int32_t triangle,
                               Vec2 at) {
    (void)level;
    const Places *places = context;
    places->triangles[sample] = triangle;
    places->patch_uvs[sample] = at;
}

void mt_lattice_patch_uvs(const mt_lattice *lattice, int32_t *triangles, float *patch_uvs) {
    visit_samples(lattice, write_place, &(Places){triangles, (Vec2 *)patch_uvs});
}

typedef struct {
    const mt_lattice *lattice;
    const int32_t *firsts;
    int32_t *samples;
} Matching;

static inline void write_match(void *context, int32_t sample, int level, int32_t triangle,
                               Vec2 at) {
    const Matching *matching = context;
    uint32_t first = (uint32_t)matching->firsts[triangle];
    float w = 1 - at.u - at.v;
    at = first % 3 == 0 ? at : first % 3 == 1 ? (Vec2){w, at.u} : (Vec2){at.v, w};
    matching->samples[sample] = nearest_sample(matching->lattice, stored_levels(matching->lattice),
                                               level, (int32_t)(first / 3), at.u, at.v);
}

mt_status mt_lattice_match(const mt_lattice *lattice, const mt_lattice *other,
                           const int32_t *firsts, int32_t *samples) {
    for (int32_t i = 0; i < other->triangle_count; i++)
        TRY((uint32_t)firsts[i] / 3 < (uint32_t)lattice->triangle_count ? MT_OK : MT_BAD_INDEX);
    visit_samples(other, write_match, &(Matching){lattice, firsts, samples});
    return MT_OK;
}

#define EACH_SAMPLE(level)                                                                         \
    for (int32_t j = 0, n = 1 << (level); j <= n; j++)                                             \
        for (int32_t i = 0; i <= n - j; i++)

void mt_lattice_areas(const mt_lattice *lattice, const float *triangle_areas, float *areas) {
    static const float TOUCHING[3] = {6, 3, 1};
    memset(areas, 0, (size_t)lattice->tiers[MT_MAX_LEVEL + 1].start * sizeof *areas);
    for (int32_t triangle = 0; triangle < lattice->triangle_count; triangle++) {
        for (int level = 0; level <= lattice->levels[triangle]; level++) {
            float third = triangle_areas[triangle] / (float)(3 << 2 * level);
            EACH_SAMPLE(level) {
                areas[sample_at(lattice, triangle, level, i, j)] +=
                    third * TOUCHING[!i + !j + (i + j == n)];
            }
        }
    }
}

typedef struct {
    const mt_lattice *lattice;
    const float *truth, *values;
    int32_t width;
    float *worst, *mean_squares;
} Comparison;

/* Compares row j of a triangle's finest samples with a level. Returns the sum of the squared
 * distances, and raises `worst` to the largest. */
static float compare_row(const Comparison *c, int32_t triangle, int level, int32_t j,
                         float *worst) {
    const mt_lattice *lattice = c->lattice;
    size_t width = (size_t)c->width;
    int top = lattice->levels[triangle], shift = top - level;
    int32_t end = (1 << top) - j, row = mini(j >> shift, (1 << level) - 1);
    int32_t last = (1 << level) - 1 - row;
    int32_t inside = first_interior(lattice, triangle, top) + INTERIOR_INDEX(1 << top, 0, j);
    float step = 1 / (float)(1 << shift), y = (float)(j - (row << shift)) * step;
    float sum = 0, most = *worst;
    /* The values at the corners of a square cell, which the last of a row has three of. */
    const float *low = c->values + width * (size_t)sample_at(lattice, triangle, level, 0, row);
    const float *high = c->values + width * (size_t)sample_at(lattice, triangle, level, 0, row + 1);
    for (int32_t cell = 0, i = 0; cell <= last; cell++) {
        const float *next_low =
            c->values + width * (size_t)sample_at(lattice, triangle, level, cell + 1, row);
        const float *next_high =
            cell == last ? low
                         : c->values + width * (size_t)sample_at(lattice, triangle, level, cell + 1,
                                                                 row + 1);
        for (int32_t stop = cell == last ? end + 1 : (cell + 1) << shift; i < stop; i++) {
            float x = (float)(i - (cell << shift)) * step, square = 0;
            bool is_upper = x + y > 1;
            const float *apex = is_upper ? next_high : low;
            float u = is_upper ? 1 - y : x, v = is_upper ? 1 - x : y;
            int32_t sample =
                i && j && i < end ? inside + i : sample_at(lattice, triangle, top, i, j);
            const float *truth = c->truth + width * (size_t)sample;
            for (size_t k = 0; k < width; k++) {
                float gap = truth[k] - (1 - u - v) * apex[k] - u * next_low[k] - v * high[k];
                square += gap * gap;
            }
            most = maxf(square, most);
            sum += square;
        }
        low = next_low;
        high = next_high;
    }
    *worst = most;
    return sum;
}

/* Each item is one level of one triangle. A triangle's finest also fills in those above it. */
static mt_status compare_levels(void *context, size_t begin, size_t end, int worker) {
    (void)worker;
    const Comparison *c = context;
    for (size_t item = begin; item < end; item++) {
        int32_t triangle = (int32_t)(item / (MT_MAX_LEVEL + 1));
        int level = (int)(item % (MT_MAX_LEVEL + 1)), top = c->lattice->levels[triangle];
        if (level > top)
            continue;
        int32_t n = 1 << top;
        double sum = 0;
        float worst = 0;
        for (int32_t j = 0; j <= n; j++)
            sum += compare_row(c, triangle, level, j, &worst);
        for (size_t k = 0; k <= (size_t)(level == top ? MT_MAX_LEVEL - top : 0); k++) {
            c->worst[item + k] = sqrtf(worst);
            c->mean_squares[item + k] = (float)(sum / ((n + 1) * (n + 2) / 2));
        }
    }
    return MT_OK;
}

mt_status mt_lattice_compare(const mt_lattice *lattice, const float *truth, const float *values,
                             int32_t width, mt_job *job, float *worst, float *mean_squares) {
    Comparison comparison = {lattice, truth, values, width, worst, mean_squares};
    size_t count = (size_t)lattice->triangle_count * (MT_MAX_LEVEL + 1);
    return parallel_for(job, count, count / 1024 + 1, compare_levels, &comparison);
}

typedef struct {
    const mt_lattice *lattice;
    Levels levels;
    int most;
    const int32_t *triangles;
    const float *patch_uvs;
    int32_t *samples;
} Search;

static mt_status locate_samples(void *context, size_t begin, size_t end, int worker) {
    (void)worker;
    const Search *search = context;
    for (size_t i = begin; i < end; i++) {
        if ((uint32_t)search->triangles[i] >= (uint32_t)search->lattice->triangle_count)
            return MT_BAD_INDEX;
        search->samples[i] =
            nearest_sample(search->lattice, search->levels, search->most, search->triangles[i],
                           search->patch_uvs[2 * i], search->patch_uvs[2 * i + 1]);
    }
    return MT_OK;
}

static mt_status limit_levels(Search *search, const uint8_t *shown, Arena *scratch) {
    const mt_lattice *lattice = search->lattice;
    uint8_t *triangles = NEW(scratch, uint8_t, lattice->triangle_count);
    uint8_t *edges = NEW(scratch, uint8_t, lattice->edge_count);
    uint8_t *vertices = NEW(scratch, uint8_t, lattice->vertex_count);
    TRY_ARENA(scratch);
    for (int32_t i = 0; i < lattice->triangle_count; i++)
        triangles[i] = (uint8_t)mini(shown[i], lattice->levels[i]);
    spread_levels(lattice, triangles, edges, vertices);
    search->levels = (Levels){triangles, edges, vertices};
    return MT_OK;
}

mt_status mt_lattice_locate(const mt_lattice *lattice, const uint8_t *shown, int32_t most,
                            const int32_t *triangles, const float *patch_uvs, size_t count,
                            mt_job *job, int32_t *samples) {
    Search search = {lattice, stored_levels(lattice), maxi(most, 0), triangles, patch_uvs, samples};
    Arena scratch = {0};
    mt_status status = shown ? limit_levels(&search, shown, &scratch) : MT_OK;
    if (status == MT_OK)
        status = parallel_for(job, count, 32768, locate_samples, &search);
    arena_free(&scratch);
    return status;
}
