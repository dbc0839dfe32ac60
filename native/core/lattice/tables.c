/* What callers can ask of a lattice: each sample's parents, patch UV and area, the sample at a
 * patch UV, and how far the levels differ. */
#include "lattice/lattice.h"

/* Goes through the samples from `begin` up to `end` in runs. */
#define EACH_RUN(run, lattice, begin, end)                                                         \
    for (SampleRun run = {.first = (int32_t)(begin)};                                              \
         run.first + run.count < (int32_t)(end) && next_run(lattice, &run, (int32_t)(end));)

static bool next_run(const mt_lattice *lattice, SampleRun *run, int32_t end) {
    int32_t first = run->first + run->count, next_line = (1 << run->level) - 2 - run->j;
    if (run->side < 0 && next_line > 0) {
        run->first = first;
        run->count = next_line;
        run->i = 1;
        run->j++;
    } else {
        *run = run_from(lattice, first);
    }
    run->count = mini(run->count, end - run->first);
    return true;
}

static void run_parents(const mt_lattice *lattice, SampleRun run, int32_t *parents) {
    int level = run.level - 1;
    if (level < 0) {
        parents[0] = parents[1] = run.first;
    } else if (run.side >= 0) {
        int32_t n = 2 << level, side = run.side % 3;
        int32_t step = side == 0 ? run.i : side == 1 ? run.j : n - run.j;
        int32_t last = sample_on_side(lattice, run.side, level, step / 2);
        for (int32_t end = step + run.count; step < end; step++) {
            *parents++ = last;
            last = step % 2 ? sample_on_side(lattice, run.side, level, step / 2 + 1) : last;
            *parents++ = last;
        }
    } else {
        int32_t n = 1 << level, below = run.j / 2, above = (run.j + 1) / 2;
        int32_t interior = first_interior(lattice, run.triangle, level);
        int32_t low = interior + INTERIOR_INDEX(n, 0, below);
        int32_t high = interior + INTERIOR_INDEX(n, 0, above);
        for (int32_t i = run.i; i < run.i + run.count; i++) {
            int32_t right = (i + 1) >> 1, left = i >> 1;
            bool is_inside = below && left && i + run.j + 1 < 2 * n;
            *parents++ =
                is_inside ? low + right : sample_at(lattice, run.triangle, level, right, below);
            *parents++ =
                is_inside ? high + left : sample_at(lattice, run.triangle, level, left, above);
        }
    }
}

mt_status mt_lattice_parents(const mt_lattice *lattice, int32_t begin, int32_t end,
                             int32_t *parents) {
    TRY(begin >= 0 && end <= sample_count(lattice) ? MT_OK : MT_BAD_INDEX);
    EACH_RUN(run, lattice, begin, end) {
        run_parents(lattice, run, parents + 2 * (size_t)(run.first - begin));
    }
    return MT_OK;
}

mt_status mt_lattice_patch_uvs(const mt_lattice *lattice, int32_t begin, int32_t end,
                               int32_t *triangles, float *patch_uvs) {
    TRY(begin >= 0 && end <= sample_count(lattice) ? MT_OK : MT_BAD_INDEX);
    EACH_RUN(run, lattice, begin, end) {
        for (int32_t k = 0; k < run.count; k++) {
            Vec2 at = run_patch_uv(&run, k);
            *triangles++ = run.triangle;
            *patch_uvs++ = at.u;
            *patch_uvs++ = at.v;
        }
    }
    return MT_OK;
}

/* The same run, seen from another corner of its triangle: its first is our corner `turn`. */
static SampleRun turned_run(SampleRun run, int turn) {
    for (; turn; turn--) {
        SampleRun was = run;
        run.i = (1 << was.level) - was.i - was.j;
        run.j = was.i;
        run.step_i = -was.step_i - was.step_j;
        run.step_j = was.step_i;
    }
    return run;
}

/* The finest level that the lattice has along a run, up to the run's own. */
static int level_along(const mt_lattice *lattice, const SampleRun *run) {
    return mini(run->level, run->side < 0 ? lattice->levels[run->triangle]
                            : !run->is_point
                                ? lattice->edge_levels[lattice->edges[run->side]]
                                : lattice->vertex_levels[lattice->vertices[run->side]]);
}

static void match_run(const mt_match_desc *desc, SampleRun run) {
    const mt_lattice *lattice = desc->lattice;
    size_t width = (size_t)desc->width;
    uint32_t *result = (uint32_t *)desc->result + width * (size_t)run.first;
    int32_t first = desc->firsts[run.triangle];
    if (first < 0) {
        for (size_t k = 0; k < width * (size_t)run.count; k++)
            result[k] = *(const uint32_t *)desc->absent;
        return;
    }
    run = turned_run(run, first % 3);
    run.triangle = first / 3;
    run.side = run.side < 0 ? -1 : 3 * run.triangle + (run.side + first) % 3;
    int level = level_along(lattice, &run);
    bool is_plain = run.side < 0 && level == run.level;
    int32_t interior = is_plain ? first_interior(lattice, run.triangle, level) : 0;
    for (int32_t k = 0, i = run.i, j = run.j; k < run.count;
         k++, i += run.step_i, j += run.step_j, result += width) {
        if (desc->absent && (i | j) & ((1 << (run.level - level)) - 1)) {
            for (size_t part = 0; part < width; part++)
                result[part] = *(const uint32_t *)desc->absent;
            continue;
        }
        int32_t sample = interior + INTERIOR_INDEX(1 << level, i, j);
        if (!is_plain) {
            Vec2 at = run_patch_uv(&run, k);
            sample = nearest_sample(lattice, stored_levels(lattice), run.level, run.triangle, at.u,
                                    at.v);
        }
        const uint32_t *values = desc->values;
        *result = values ? values[width * (size_t)sample] : (uint32_t)sample;
        for (size_t part = 1; part < width; part++)
            result[part] = values[width * (size_t)sample + part];
    }
}

static mt_status match_samples(void *context, size_t begin, size_t end, int worker) {
    (void)worker;
    const mt_match_desc *desc = context;
    EACH_RUN(run, desc->other, begin, end) {
        match_run(desc, run);
    }
    return MT_OK;
}

mt_status mt_lattice_match(const mt_match_desc *desc, mt_job *job) {
    TRY(desc->width == 1 || (desc->width > 1 && desc->values) ? MT_OK : MT_BAD_ARGUMENT);
    for (int32_t i = 0; i < desc->other->triangle_count; i++) {
        int32_t first = desc->firsts[i];
        TRY((first < 0 ? !desc->absent : first / 3 >= desc->lattice->triangle_count) ? MT_BAD_INDEX
                                                                                     : MT_OK);
    }
    mt_match_desc copy = *desc;
    return parallel_for(job, (size_t)sample_count(desc->other), 65536, match_samples, &copy);
}

void mt_lattice_areas(const mt_lattice *lattice, const float *triangle_areas, float *areas) {
    memset(areas, 0, (size_t)sample_count(lattice) * sizeof *areas);
    for (int32_t triangle = 0; triangle < lattice->triangle_count; triangle++) {
        for (int level = 0; level <= lattice->levels[triangle]; level++) {
            /* Each small triangle gives a third to each of its corners. */
            float third = triangle_areas[triangle] / (float)(3 << 2 * level);
            for (int32_t side = 3 * triangle; side < 3 * triangle + 3; side++)
                for (int32_t step = 0; step < 1 << level; step++)
                    areas[sample_on_side(lattice, side, level, step)] += third * (step ? 3 : 1);
            int32_t first = first_interior(lattice, triangle, level);
            for (int32_t i = 0, count = interior_size(level); i < count; i++)
                areas[first + i] = third * 6;
        }
    }
}

typedef struct {
    const mt_lattice *lattice;
    const float *truth, *values;
    int32_t width;
    float limit;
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
        for (int32_t j = 0; j <= n && !(sqrtf(worst) > c->limit); j++)
            sum += compare_row(c, triangle, level, j, &worst);
        for (size_t k = 0; k <= (size_t)(level == top ? MT_MAX_LEVEL - top : 0); k++) {
            c->worst[item + k] = sqrtf(worst);
            c->mean_squares[item + k] = (float)(sum / ((n + 1) * (n + 2) / 2));
        }
    }
    return MT_OK;
}

mt_status mt_lattice_compare(const mt_lattice *lattice, const float *truth, const float *values,
                             int32_t width, float limit, mt_job *job, float *worst,
                             float *mean_squares) {
    Comparison comparison = {lattice, truth, values, width, limit, worst, mean_squares};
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
