/* Clears the cells of a micro-mesh that lie well within what matters of the surface beneath them,
 * so that measure.c need only search the rest.
 *
 * It takes the probes that a search would start with, a whole row at a time, so that each is
 * evaluated once. A probe's offset from the same (u, v) on the micro-mesh bounds its gap from
 * above, and that offset's part along the normal bounds it from below. */
#include "kernels/kernels.h"
#include "micro/measure.h"
#include "micro/slabs.h"
#define LANES 4
#include "base/lanes.h"

enum { STRETCH = 256, LONGEST = (1 << MT_MAX_LEVEL) + 2 * LANES };

typedef struct {
    float x[LONGEST], y[LONGEST], z[LONGEST];
} Points;

/* One line of the grid that is as fine as both the micro-mesh and the surface's detail. */
typedef struct {
    Points flat, probes; /* at the grid's vertices: on the micro-mesh, and on the surface */
    Points middles;      /* on the surface, halfway to the next vertex */
} Line;

/* What the probes say of a part of the micro-mesh. */
typedef struct {
    float most, least; /* bounds of its largest distance */
    float squares;     /* of the distance, times the area */
    float area;
} Finding;

/* One thread's scratch. */
typedef struct {
    Line lines[2];
    Points upright, slanting; /* the probes halfway to the next line */
    Finding cells[2 * LONGEST];
    Samples samples;
    PatchCoefficients coefficients;
} Sieve;

typedef struct {
    const mt_sieve_desc *desc;
    const mt_job *job;
    EvaluateKernel *evaluate;
    size_t *first_cells; /* per slab */
    Sieve *sieves[MAX_WORKERS];
} Sieving;

/* A triangle's grids: its own, and the one that is probed, which has 2^shift times the segments. */
typedef struct {
    int32_t triangle, level, shift, segments;
} Grid;

static void set_point(Points *points, int32_t i, Vec3 point) {
    points->x[i] = point.x;
    points->y[i] = point.y;
    points->z[i] = point.z;
}

INLINE Floats3 load_points(const Points *points, int32_t i) {
    return (Floats3){load(points->x + i), load(points->y + i), load(points->z + i)};
}

/* Probes the surface at `count` points of the grid, from (x, y) on along x. */
static void probe_line(const Sieving *sieving, Sieve *sieve, Grid grid, float x, float y,
                       int32_t count, Points *points) {
    const Samples *samples = &sieve->samples;
    float step = 1 / (float)grid.segments;
    for (int32_t done = 0; done < count; done += STRETCH) {
        int32_t size = mini(count - done, STRETCH);
        for (int32_t i = 0; i < size; i += LANES) {
            store(samples->u + i, (to_floats((Ints){0, 1, 2, 3} + done + i) + x) * step);
            store(samples->v + i, splat(y * step));
            store(samples->spacing + i, splat(0));
        }
        sieving->evaluate(&sieve->coefficients, samples, 0, (size_t)size);
        for (int32_t i = 0; i < size; i += LANES)
            store_components((float *[]){points->x, points->y, points->z}, (size_t)(done + i),
                             add3(load_components(samples->base, (size_t)i),
                                  load_components(samples->offset, (size_t)i)));
    }
}

/* Finds the micro-mesh's points along line y of the grid. */
static void flatten_line(const mt_sieve_desc *desc, Grid grid, int32_t y, Points *flat) {
    int32_t j = y >> grid.shift, across = 1 << grid.shift, up = y & (across - 1);
    int32_t last = (1 << grid.level) - j;
    float step = 1 / (float)across, v = (float)up * step;
#define POINT(i, j)                                                                                \
    load3(desc->positions, (size_t)sample_at(desc->lattice, grid.triangle, grid.level, i, j))
    if (!grid.shift || !last) {
        int32_t inside = first_interior(desc->lattice, grid.triangle, grid.level) +
                         INTERIOR_INDEX(1 << grid.level, 0, j);
        for (int32_t i = 0; i <= last; i++)
            set_point(flat, i,
                      i && j && i < last ? load3(desc->positions, (size_t)(inside + i))
                                         : POINT(i, j));
        return;
    }
    Vec3 low = POINT(0, j), high = POINT(0, j + 1);
    for (int32_t i = 0, x = 0; i < last; i++) {
        Vec3 next_low = POINT(i + 1, j), next_high = i + 1 < last ? POINT(i + 1, j + 1) : high;
        for (int32_t end = i + 1 < last ? across : across - up + 1, k = 0; k < end; k++) {
            float u = (float)k * step;
            Vec3 lower = add_scaled(lerp3(low, next_low, u), sub(high, low), v);
            Vec3 upper = add_scaled(lerp3(next_high, high, 1 - u), sub(next_low, next_high), 1 - v);
            set_point(flat, x++, k + up > across ? upper : lower);
        }
        low = next_low;
        high = next_high;
    }
#undef POINT
}

static void open_line(const Sieving *sieving, Sieve *sieve, Grid grid, int32_t y, Line *line) {
    flatten_line(sieving->desc, grid, y, &line->flat);
    probe_line(sieving, sieve, grid, 0, (float)y, grid.segments - y + 1, &line->probes);
    probe_line(sieving, sieve, grid, 0.5f, (float)y, grid.segments - y, &line->middles);
}

typedef struct {
    Floats3 flat, probe;
} Corner;

typedef struct {
    Floats most, least, squares, area;
} Findings;

/* Judges a triangle of the grid in each lane. Middle k lies on the side that leaves corner k. */
INLINE Findings judge(const Corner corners[3], const Floats3 middles[3]) {
    Floats3 offsets[3], normal = cross3(sub3(corners[1].flat, corners[0].flat),
                                        sub3(corners[2].flat, corners[0].flat));
    Floats size = length3(normal), seen = {0}, bent = {0}, least = {0}, squares = {0};
    normal = scale3(normal, choose(size > 1e-30f, 1 / size, splat(0)));
    for (int k = 0; k < 3; k++)
        offsets[k] = sub3(corners[k].probe, corners[k].flat);
    for (int k = 0; k < 3; k++) {
        int next = (k + 1) % 3;
        Floats3 bend = sub3(middles[k], mix3(corners[k].probe, corners[next].probe, splat(0.5f)));
        Floats3 middle = add3(bend, mix3(offsets[k], offsets[next], splat(0.5f)));
        Floats over_middle = dot3(middle, normal), over_corner = dot3(offsets[k], normal);
        seen = greater(seen, greater(dot3(middle, middle), dot3(offsets[k], offsets[k])));
        bent = greater(bent, dot3(bend, bend));
        least = greater(least, greater(over_middle * over_middle, over_corner * over_corner));
        squares += over_middle * over_middle;
    }
    return (Findings){root(seen) + HIDDEN * root(bent), root(least), squares * size / 6, size / 2};
}

INLINE void add_finding(Finding *sum, const Findings *found, int lane) {
    *sum = (Finding){maxf(sum->most, found->most[lane]), maxf(sum->least, found->least[lane]),
                     sum->squares + found->squares[lane], sum->area + found->area[lane]};
}

/* Adds the findings between line y and the next to the cells that they lie in. */
static void judge_row(Sieve *sieve, Grid grid, int32_t y) {
    const Line *low = &sieve->lines[y % 2], *high = &sieve->lines[(y + 1) % 2];
    int32_t count = grid.segments - y, across = 1 << grid.shift, up = y & (across - 1);
    for (int32_t x = 0; x < count; x += LANES) {
        Corner a = {load_points(&low->flat, x), load_points(&low->probes, x)};
        Corner b = {load_points(&low->flat, x + 1), load_points(&low->probes, x + 1)};
        Corner c = {load_points(&high->flat, x), load_points(&high->probes, x)};
        Corner d = {load_points(&high->flat, x + 1), load_points(&high->probes, x + 1)};
        Floats3 slanting = load_points(&sieve->slanting, x);
        Findings lower =
            judge((Corner[]){a, b, c}, (Floats3[]){load_points(&low->middles, x), slanting,
                                                   load_points(&sieve->upright, x)});
        Findings upper =
            judge((Corner[]){b, d, c}, (Floats3[]){load_points(&sieve->upright, x + 1),
                                                   load_points(&high->middles, x), slanting});
        for (int lane = 0; lane < LANES && x + lane < count; lane++) {
            Finding *cells = sieve->cells + 2 * ((x + lane) >> grid.shift);
            int32_t diagonal = ((x + lane) & (across - 1)) + up;
            add_finding(cells + (diagonal >= across), &lower, lane);
            if (x + lane + 1 < count)
                add_finding(cells + (diagonal + 1 >= across), &upper, lane);
        }
    }
}

/* The probes do not show a cell that is divided to meet a finer side, or one that a seam moves.
 * Marks those of row j. */
static void mark_rim(const mt_sieve_desc *desc, Grid grid, int32_t j, uint8_t *doubtful) {
    const mt_surface *surface = desc->surface;
    int32_t n = 1 << grid.level, last = 2 * (n - j - 1);
    bool is_finer[3], is_seam[3], is_seam_end[3];
    for (int k = 0; k < 3; k++) {
        int32_t half_edge = 4 * grid.triangle + k;
        is_finer[k] = segments_along(desc->lattice, 3 * grid.triangle + k) > n;
        is_seam[k] =
            surface->edge_seams && surface->edge_seams[surface->cage->half_edge_edges[half_edge]];
        is_seam_end[k] = surface->vertex_seams &&
                         surface->vertex_seams[surface->cage->half_edge_vertices[half_edge]];
    }
    for (int32_t cell = 0; cell <= last; cell++)
        doubtful[cell] = !j && (is_seam[0] || (is_finer[0] && cell % 2 == 0));
    doubtful[0] |= is_finer[2] || is_seam[2] || (!j && is_seam_end[0]) || (!last && is_seam_end[2]);
    doubtful[last] |= is_finer[1] || is_seam[1] || (!j && is_seam_end[1]);
    doubtful[mini(1, last)] |= is_seam[2];
    doubtful[maxi(last - 1, 0)] |= is_seam[1];
}

/* `known` is the largest distance within the tolerance so far. */
static mt_status sieve_slab(const Sieving *sieving, Sieve *sieve, size_t index, float *known) {
    const mt_sieve_desc *desc = sieving->desc;
    mt_slab slab = desc->slabs[index];
    int level = desc->lattice->levels[slab.triangle];
    int finest = maxi(level, mini(desc->levels[slab.triangle], MT_MAX_LEVEL));
    Grid grid = {slab.triangle, level, finest - level, 1 << finest};
    uint8_t *doubtful = desc->doubtful + sieving->first_cells[index];
    float largest = 0, seen = 0;
    double squares = 0, area = 0;
    gather_coefficients(desc->surface, 4 * slab.triangle, &sieve->coefficients);
    int32_t y = slab.first_row << grid.shift;
    open_line(sieving, sieve, grid, y, &sieve->lines[y % 2]);
    for (int32_t j = slab.first_row; j < slab.end_row; j++) {
        int32_t count = 2 * ((1 << level) - j) - 1;
        memset(sieve->cells, 0, (size_t)count * sizeof(Finding));
        for (; y < (j + 1) << grid.shift; y++) {
            TRY(check_cancel(sieving->job));
            float between = (float)y + 0.5f;
            probe_line(sieving, sieve, grid, 0, between, grid.segments - y, &sieve->upright);
            probe_line(sieving, sieve, grid, 0.5f, between, grid.segments - y, &sieve->slanting);
            open_line(sieving, sieve, grid, y + 1, &sieve->lines[(y + 1) % 2]);
            judge_row(sieve, grid, y);
        }
        mark_rim(desc, grid, j, doubtful);
        for (int32_t i = 0; i < count; i++)
            seen = maxf(doubtful[i] ? 0 : sieve->cells[i].least, seen);
        /* Once the slab has failed, only its largest distance matters. But a band slides points
         * along the surface, so there a cell that seems to fail may not. */
        bool has_failed = seen > desc->tolerance && !desc->surface->corner_sectors;
        float limit = minf(NEAR_ENOUGH * maxf(seen, *known), has_failed ? 1e30f : desc->tolerance);
        for (int32_t i = 0; i < count; i++, doubtful++) {
            Finding cell = sieve->cells[i];
            /* A probe that is not finite makes the squares NaN. */
            *doubtful |= !(cell.most - desc->precision <= limit && cell.squares >= 0);
            if (*doubtful)
                continue;
            largest = maxf(cell.least, largest);
            squares += cell.squares;
            area += cell.area;
        }
    }
    *known = seen <= desc->tolerance ? maxf(seen, *known) : *known;
    desc->largest[index] = largest;
    desc->mean_squares[index] = area > 0 ? (float)(squares / area) : 0;
    desc->areas[index] = (float)area;
    return MT_OK;
}

static mt_status sieve_slabs(void *context, size_t begin, size_t end, int worker) {
    Sieving *sieving = context;
    if (!sieving->sieves[worker])
        sieving->sieves[worker] = calloc(1, sizeof(Sieve));
    Sieve *sieve = sieving->sieves[worker];
    TRY(sieve ? MT_OK : MT_NO_MEMORY);
    TRY(samples_reserve(&sieve->samples, STRETCH));
    float known = sieving->desc->known;
    for (size_t i = begin; i < end; i++)
        TRY(sieve_slab(sieving, sieve, i, &known));
    return MT_OK;
}

mt_status mt_sieve(const mt_sieve_desc *desc, mt_job *job) {
    TRY(has_patches_of(desc->surface, desc->lattice) ? MT_OK : MT_BAD_ARGUMENT);
    TRY(check_slabs(desc->lattice, desc->slabs, desc->slab_count));
    size_t count = desc->slab_count;
    Sieving sieving = {desc, job, choose_kernels(job).evaluate, calloc(count + 1, sizeof(size_t)),
                       .sieves = {0}};
    TRY(sieving.first_cells ? MT_OK : MT_NO_MEMORY);
    for (size_t i = 0; i < count; i++)
        sieving.first_cells[i + 1] =
            sieving.first_cells[i] + slab_cells(desc->lattice, desc->slabs[i]);
    mt_status status = parallel_for(job, count, count / 64 + 1, sieve_slabs, &sieving);
    for (int worker = 0; worker < MAX_WORKERS; worker++) {
        if (sieving.sieves[worker])
            samples_free(&sieving.sieves[worker]->samples);
        free(sieving.sieves[worker]);
    }
    free(sieving.first_cells);
    return status;
}
