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

void mt_lattice_patch_uvs(const mt_lattice *lattice, int32_t *triangles, float *patch_uvs) {
    Vec2 *patch_uv = (Vec2 *)patch_uvs;
    for (int level = 0; level <= MT_MAX_LEVEL; level++) {
        const Tier *tier = &lattice->tiers[level];
        int32_t n = 1 << level;
        for (int32_t point = 0; point < tier->points; point++) {
            *triangles++ = lattice->point_sides[point] / 3;
            *patch_uv++ = patch_uv_on_side(lattice->point_sides[point], 0);
        }
        for (int32_t row = 0; row < tier->rows; row++) {
            for (int32_t step = 1; step < n; step++) {
                *triangles++ = lattice->row_sides[row] / 3;
                *patch_uv++ = patch_uv_on_side(lattice->row_sides[row], (float)step / (float)n);
            }
        }
        for (int32_t rank = 0; rank < tier->interiors; rank++) {
            for (int32_t j = 1; j < n - 1; j++) {
                for (int32_t i = 1; i < n - j; i++) {
                    *triangles++ = lattice->interior_triangles[rank];
                    *patch_uv++ = (Vec2){(float)i / (float)n, (float)j / (float)n};
                }
            }
        }
    }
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

static mt_status compare_triangles(void *context, size_t begin, size_t end, int worker) {
    (void)worker;
    const Comparison *c = context;
    size_t width = (size_t)c->width;
    for (int32_t triangle = (int32_t)begin; triangle < (int32_t)end; triangle++) {
        int top = c->lattice->levels[triangle];
        for (int level = 0; level <= MT_MAX_LEVEL; level++) {
            size_t cell = (size_t)triangle * (MT_MAX_LEVEL + 1) + (size_t)level;
            if (level > top) {
                c->worst[cell] = c->worst[cell - 1];
                c->mean_squares[cell] = c->mean_squares[cell - 1];
                continue;
            }
            double sum = 0;
            double count = 0;
            float worst = 0;
            float weights[3];
            int32_t around[3];
            EACH_SAMPLE(top) {
                samples_around(c->lattice, triangle, level, (float)i / (float)n,
                               (float)j / (float)n, around, weights);
                const float *truth =
                    c->truth + width * (size_t)sample_at(c->lattice, triangle, top, i, j);
                float square = 0;
                for (size_t k = 0; k < width; k++) {
                    float gap = truth[k];
                    for (int corner = 0; corner < 3; corner++)
                        gap -= weights[corner] * c->values[width * (size_t)around[corner] + k];
                    square += gap * gap;
                }
                worst = maxf(square, worst);
                sum += square;
                count++;
            }
            c->worst[cell] = sqrtf(worst);
            c->mean_squares[cell] = (float)(sum / count);
        }
    }
    return MT_OK;
}

mt_status mt_lattice_compare(const mt_lattice *lattice, const float *truth, const float *values,
                             int32_t width, mt_job *job, float *worst, float *mean_squares) {
    Comparison comparison = {lattice, truth, values, width, worst, mean_squares};
    size_t count = (size_t)lattice->triangle_count;
    return parallel_for(job, count, count / 1024 + 1, compare_triangles, &comparison);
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
