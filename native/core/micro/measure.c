/* Finds how far each face of a mesh lies from another shape, between its vertices too.
 *
 * A cell is a triangular part of a face. It is probed at the middles of its sides, and divided into
 * four while the probes bend enough to hide a larger distance than those that are known. */
#include "micro/measure.h"
#include "kernels/kernels.h"
#include "micro/tracer.h"

/* Cells that are probed together, and the most divisions that a bend may cause. */
enum { BATCH = 256, DEEPEST = 7 };
/* Larger cells are seldom near a single triangle. */
enum { FIRST_DEPTH = 2 };
enum { MEMOS = 8192 };
/* Each division of a batch leaves three quarters of the new cells waiting. */
enum { MOST_CELLS = BATCH * (1 + 3 * (MT_MAX_LEVEL + DEEPEST + 1)) };
/* A face is wide if its probes leave gaps of so many tolerances. Each division doubles that. */
static const float WIDE = 8;

typedef struct {
    Triangle triangle;
    Triangle patch_uvs; /* as x and y */
    Triangle bridge;    /* what seams add to the patch's own surface */
    float share;        /* of the face's area in each cell of depth 0 */
    float reach;        /* no point of the flat face is farther than this from its six probes */
    double mean_square;
} Face;

typedef struct {
    Vec2 corners[3]; /* in the face's own (u, v) */
    Gap gaps[3];
    int32_t face;  /* in the batch */
    int32_t depth; /* below 0 while it is larger than the surface's detail */
} Cell;

/* A vertex's gap, kept for the other faces around it. */
typedef struct {
    int32_t vertex;
    Gap gap;
} Memo;

/* The gap at the middle of a side, kept for the cell across it. */
typedef struct {
    Vec3 point;
    Gap gap;
} SideMemo;

/* One thread's scratch. Probe 3 * i + k belongs to cell i of the batch. */
typedef struct {
    Face faces[BATCH];
    Cell batch[BATCH], waiting[MOST_CELLS];
    Vec2 probes[3 * BATCH];
    Vec3 points[3 * BATCH];
    Gap gaps[3 * BATCH];
    Memo memos[MEMOS];
    SideMemo side_memos[MEMOS];
    Samples samples, other_side;
    PatchCoefficients coefficients;
    float largest;    /* in this run of faces, or known */
    const Memo *last; /* of the vertex that was probed last */
} Gauge;

typedef struct {
    const mt_measure_desc *desc;
    const mt_job *job;
    EvaluateKernel *evaluate;
    Gauge *gauges[MAX_WORKERS];
} Measurement;

/* Finds the points of the probes: on the patch's own surface, or else on the faces. */
static void place_probes(const Measurement *m, Gauge *gauge, int32_t cells) {
    const Samples *samples = &gauge->samples;
    for (int32_t i = 0; i < 3 * cells; i++) {
        const Face *face = &gauge->faces[gauge->batch[i / 3].face];
        if (!m->desc->surface) {
            gauge->points[i] = triangle_point(&face->triangle, gauge->probes[i]);
            continue;
        }
        Vec3 patch_uv = triangle_point(&face->patch_uvs, gauge->probes[i]);
        samples->u[i] = patch_uv.x;
        samples->v[i] = patch_uv.y;
        samples->spacing[i] = 0;
    }
    if (!m->desc->surface)
        return;
    m->evaluate(&gauge->coefficients, samples, 0, 3 * (size_t)cells);
    for (int32_t i = 0; i < 3 * cells; i++)
        gauge->points[i] = sample_position(samples, (size_t)i);
}

/* A probe's point, on the surface as seams leave it. */
static Vec3 probed_point(const Gauge *gauge, int32_t probe) {
    const Face *face = &gauge->faces[gauge->batch[probe / 3].face];
    return add(gauge->points[probe], triangle_point(&face->bridge, gauge->probes[probe]));
}

/* A distance up to this changes neither the largest nor a face's verdict, so none less is sought.
 */
static float near_enough(const mt_measure_desc *desc, const Gauge *gauge) {
    return minf(desc->tolerance, gauge->largest);
}

static void find_corner_gap(const mt_measure_desc *desc, Gauge *gauge, int32_t probe) {
    const int32_t *vertices = desc->faces + 3 * (size_t)gauge->faces[probe / 3].triangle.index;
    int32_t vertex = vertices[probe % 3];
    Memo *memo = &gauge->memos[(uint32_t)vertex % MEMOS];
    if (memo->vertex != vertex) {
        const Gap *nearby = &gauge->last->gap;
        for (int k = 0; k < 3; k++)
            if (gauge->memos[(uint32_t)vertices[k] % MEMOS].vertex == vertices[k])
                nearby = &gauge->memos[(uint32_t)vertices[k] % MEMOS].gap;
        gap_to_mesh(desc->target, probed_point(gauge, probe), near_enough(desc, gauge), nearby,
                    &memo->gap);
        memo->vertex = vertex;
        gauge->last = memo;
    }
    gauge->gaps[probe] = memo->gap;
}

static void find_middle_gap(const mt_measure_desc *desc, Gauge *gauge, int32_t probe) {
    const Gap *corners = gauge->batch[probe / 3].gaps, *start = &corners[probe % 3];
    Vec3 point = probed_point(gauge, probe);
    /* The middle of a straight side is no farther from a triangle than its ends are, so a search
     * for a nearer one could not change the largest distance. */
    if (!desc->surface && start->triangle >= 0 &&
        start->triangle == corners[(probe + 1) % 3].triangle) {
        gap_to_same(desc->target, start, point, &gauge->gaps[probe]);
        return;
    }
    uint32_t bits[3];
    memcpy(bits, &point, sizeof bits);
    uint32_t hash = ((bits[0] * 0x9E3779B1u + bits[1]) * 0x9E3779B1u + bits[2]) * 0x9E3779B1u;
    SideMemo *memo = &gauge->side_memos[(hash >> 16) % MEMOS];
    if (memo->gap.triangle < 0 || memcmp(&memo->point, &point, sizeof point)) {
        memo->point = point;
        gap_to_mesh(desc->target, point, near_enough(desc, gauge), start, &memo->gap);
    }
    gauge->gaps[probe] = memo->gap;
}

/* Finds the gaps of the batch's probes, and notes the largest of each face. */
static void find_gaps(const mt_measure_desc *desc, Gauge *gauge, int32_t cells, bool at_corners) {
    for (int32_t i = 0; i < 3 * cells; i++) {
        if (!desc->target)
            gap_to_triangle(&gauge->faces[gauge->batch[i / 3].face].triangle,
                            probed_point(gauge, i), &gauge->gaps[i]);
        else if (at_corners)
            find_corner_gap(desc, gauge, i);
        else
            find_middle_gap(desc, gauge, i);
    }
    for (int32_t i = 0; i < cells; i++) {
        const Gap *gaps = &gauge->gaps[3 * i];
        float squares[3];
        for (int k = 0; k < 3; k++)
            squares[k] = gaps[k].triangle < 0 ? -1 : dot(gaps[k].way, gaps[k].way);
        int far = squares[1] >= squares[0];
        far = squares[2] >= maxf(squares[0], squares[1]) ? 2 : far;
        int32_t face = gauge->faces[gauge->batch[i].face].triangle.index;
        float size = squares[far] < 0 ? -1 : sqrtf(squares[far]);
        desc->nearest[face] =
            size >= desc->largest[face] ? gaps[far].triangle : desc->nearest[face];
        desc->largest[face] = maxf(size, desc->largest[face]);
        gauge->largest = maxf(size, gauge->largest);
    }
}

/* What a seam adds to a patch's own point, which is nothing off the seams. */
static Vec3 seam_offset(const Measurement *m, Gauge *gauge, int32_t patch, Vec3 patch_uv,
                        Vec3 own) {
    const mt_surface *surface = m->desc->surface;
    const mt_cage *cage = surface->cage;
    float u = patch_uv.x;
    float v = patch_uv.y;
    if (u > 0 && v > 0 && u + v < 1)
        return (Vec3){0};
    int side = v <= 0 && u < 1 ? 0 : u > 0 ? 1 : 2;
    float along = side == 0 ? u : side == 1 ? v : 1 - v;
    int32_t half_edge = 4 * patch + side;
    int32_t vertex = cage->half_edge_vertices[half_edge];
    int32_t edge = cage->half_edge_edges[half_edge];
    Sampler sampler = {surface, m->evaluate, &gauge->samples, &gauge->other_side};
    if (along <= 0 && surface->vertex_seams && surface->vertex_seams[vertex]) {
        evaluate_vertex(sampler, vertex, 0);
    } else if (along > 0 && surface->edge_seams && surface->edge_seams[edge]) {
        bool reversed =
            half_edge_rises(cage, half_edge) != half_edge_rises(cage, cage->first_of_edge[edge]);
        *gauge->samples.u = reversed ? 1 - along : along;
        *gauge->samples.v = *gauge->samples.spacing = 0;
        evaluate_edge(sampler, edge, 1);
    } else {
        return (Vec3){0};
    }
    return sub(sample_position(&gauge->samples, 0), own);
}

static Triangle spanning(const Vec3 corners[3]) {
    return (Triangle){corners[0], sub(corners[1], corners[0]), sub(corners[2], corners[0]), 0};
}

/* Reads a face's patch UVs. Returns how often it must divide to be as fine as its patch's level. */
static int enter_patch(const mt_measure_desc *desc, Face *face) {
    Vec3 corners[3];
    for (size_t k = 0; k < 3; k++) {
        Vec2 patch_uv = load2(desc->corner_patch_uvs, 3 * (size_t)face->triangle.index + k);
        corners[k] = (Vec3){clampf(patch_uv.u, 0, 1), clampf(patch_uv.v, 0, 1), 0};
    }
    face->patch_uvs = spanning(corners);
    Vec3 span = sub(max3(max3(corners[0], corners[1]), corners[2]),
                    min3(min3(corners[0], corners[1]), corners[2]));
    int level = mini(desc->levels[desc->face_patches[face->triangle.index]], MT_MAX_LEVEL);
    int divisions = 0;
    while (maxf(span.x, span.y) * (float)(1 << level) > (float)(1 << divisions))
        divisions++;
    return divisions;
}

/* Probes the corners of these faces, which lie in one patch. Makes a waiting cell of each that
 * needs more, and returns how many do. */
static int32_t open_faces(const Measurement *m, Gauge *gauge, int32_t first, int32_t count) {
    const mt_measure_desc *desc = m->desc;
    for (int32_t i = 0; i < count; i++) {
        Face *face = &gauge->faces[i];
        *face = (Face){.triangle = triangle_of(desc->positions, desc->faces, first + i)};
        int divisions = desc->surface ? enter_patch(desc, face) : 0;
        face->share = 1 / (float)(1 << 2 * divisions);
        gauge->batch[i] = (Cell){.face = i, .depth = -divisions};
        for (int k = 0; k < 3; k++)
            gauge->probes[3 * i + k] = gauge->batch[i].corners[k] = domain_corner(k, 3);
        desc->largest[first + i] = 0;
        desc->nearest[first + i] = -1;
        Vec3 a = face->triangle.along_u;
        Vec3 b = face->triangle.along_v;
        desc->areas[first + i] = length(cross(a, b)) / 2;
        Vec3 c = sub(b, a);
        face->reach = 0.29f * sqrtf(maxf(maxf(dot(a, a), dot(b, b)), dot(c, c)));
    }
    place_probes(m, gauge, count);
    for (int32_t i = 0; desc->surface && i < count; i++) {
        Face *face = &gauge->faces[i];
        Vec3 offsets[3];
        for (int k = 0; k < 3; k++)
            offsets[k] = seam_offset(m, gauge, desc->face_patches[first],
                                     triangle_point(&face->patch_uvs, domain_corner(k, 3)),
                                     gauge->points[3 * i + k]);
        face->bridge = spanning(offsets);
    }
    find_gaps(desc, gauge, count, true);
    int32_t waiting = 0;
    for (int32_t i = 0; i < count; i++) {
        const Gap *gaps = &gauge->gaps[3 * i];
        /* A flat face whose corners are nearest to one triangle is farthest from it at a corner. */
        if (!desc->surface && gaps[0].triangle == gaps[1].triangle &&
            gaps[0].triangle == gaps[2].triangle) {
            for (int k = 0; k < 3; k++) {
                Vec3 middle = lerp3(gaps[k].way, gaps[(k + 1) % 3].way, 0.5f);
                gauge->faces[i].mean_square += dot(middle, middle) / 3;
            }
            continue;
        }
        gauge->waiting[waiting] = gauge->batch[i];
        memcpy(gauge->waiting[waiting++].gaps, gaps, sizeof gauge->waiting->gaps);
    }
    return waiting;
}

/* Whether one of the triangles that a flat cell's probes lead to is within the limit of all three
 * corners, and so of all of it. Where surfaces meet, probes bend however small their cell is. */
static bool is_near_one_triangle(const mt_measure_desc *desc, const Face *face, const Cell *cell,
                                 const Gap middles[3], float limit) {
    if (cell->depth < FIRST_DEPTH)
        return false;
    Vec3 corners[3];
    for (int k = 0; k < 3; k++)
        corners[k] = triangle_point(&face->triangle, cell->corners[k]);
    int32_t tried[6] = {-1, -1, -1, -1, -1, -1};
    for (int k = 0; k < 6; k++) {
        const Gap *gap = k < 3 ? &middles[k] : &cell->gaps[k - 3];
        bool is_new = true;
        for (int i = 0; i < 6; i++)
            is_new &= tried[i] != gap->triangle;
        tried[k] = gap->triangle;
        if (is_new && farthest_square(desc->target, gap, corners) <= limit * limit)
            return true;
    }
    return false;
}

/* Whether a cell may hide the largest distance of all, or the first of its face beyond the
 * tolerance. `middles` are the gaps at the middles of its sides. */
static bool may_hide_more(const mt_measure_desc *desc, const Gauge *gauge, const Cell *cell,
                          const Gap middles[3]) {
    float seen = 0;
    float bend = 0;
    for (int k = 0; k < 3; k++) {
        Vec3 corner = cell->gaps[k].way;
        Vec3 middle = middles[k].way;
        Vec3 off = sub(middle, lerp3(corner, cell->gaps[(k + 1) % 3].way, 0.5f));
        seen = maxf(seen, maxf(dot(middle, middle), dot(corner, corner)));
        bend = maxf(bend, dot(off, off));
    }
    const Face *face = &gauge->faces[cell->face];
    float hidden = HIDDEN * sqrtf(bend), reach = face->reach / (float)(1 << cell->depth);
    /* Probes on the sides say nothing of a hole between them. */
    int32_t first = cell->gaps[0].triangle;
    bool is_covered = first == cell->gaps[1].triangle && first == cell->gaps[2].triangle;
    bool is_wide = cell->depth < desc->least_depth ||
                   reach > WIDE * desc->tolerance * (float)(1 << cell->depth);
    if (!desc->surface)
        hidden = is_wide && !is_covered ? reach : minf(hidden, reach);
    float limit = NEAR_ENOUGH * gauge->largest;
    if (desc->largest[face->triangle.index] <= desc->tolerance)
        limit = minf(limit, desc->tolerance);
    limit += desc->precision;
    return sqrtf(seen) + hidden > limit &&
           (desc->surface || !is_near_one_triangle(desc, face, cell, middles, limit));
}

static void divide(const Cell *cell, const Vec2 middles[3], const Gap gaps[3], Cell parts[4]) {
    for (int k = 0; k < 3; k++) {
        int before = (k + 2) % 3;
        parts[k] = (Cell){{cell->corners[k], middles[k], middles[before]},
                          {cell->gaps[k], gaps[k], gaps[before]},
                          cell->face,
                          cell->depth + 1};
    }
    parts[3] = (Cell){{middles[0], middles[1], middles[2]},
                      {gaps[0], gaps[1], gaps[2]},
                      cell->face,
                      cell->depth + 1};
}

static mt_status search_cells(const Measurement *m, Gauge *gauge, int32_t waiting) {
    const mt_measure_desc *desc = m->desc;
    while (waiting) {
        TRY(check_cancel(m->job));
        int32_t count = mini(waiting, BATCH);
        waiting -= count;
        memcpy(gauge->batch, gauge->waiting + waiting, (size_t)count * sizeof(Cell));
        for (int32_t i = 0; i < 3 * count; i++) {
            const Vec2 *corners = gauge->batch[i / 3].corners;
            gauge->probes[i] = lerp2(corners[i % 3], corners[(i + 1) % 3], 0.5f);
        }
        place_probes(m, gauge, count);
        find_gaps(desc, gauge, count, false);
        for (int32_t i = 0; i < count; i++) {
            const Cell *cell = &gauge->batch[i];
            Face *face = &gauge->faces[cell->face];
            const Gap *gaps = &gauge->gaps[3 * i];
            for (int k = 0; k < 3 && cell->depth == 0; k++)
                face->mean_square += dot(gaps[k].way, gaps[k].way) * face->share / 3;
            if (cell->depth < 0 ||
                (cell->depth < DEEPEST && may_hide_more(desc, gauge, cell, gaps))) {
                divide(cell, &gauge->probes[3 * i], gaps, gauge->waiting + waiting);
                waiting += 4;
            }
        }
    }
    return MT_OK;
}

static mt_status measure_faces(void *context, size_t begin, size_t end, int worker) {
    Measurement *m = context;
    const mt_measure_desc *desc = m->desc;
    if (!m->gauges[worker])
        m->gauges[worker] = calloc(1, sizeof(Gauge));
    Gauge *gauge = m->gauges[worker];
    TRY(gauge ? MT_OK : MT_NO_MEMORY);
    TRY(samples_reserve(&gauge->samples, 3 * BATCH));
    TRY(samples_reserve(&gauge->other_side, 1));
    gauge->largest = desc->known;
    gauge->last = gauge->memos;
    for (int i = 0; i < MEMOS; i++) {
        gauge->memos[i] = (Memo){-1, NO_GAP};
        gauge->side_memos[i].gap.triangle = -1;
    }
    for (int32_t first = (int32_t)begin, count; first < (int32_t)end; first += count) {
        /* The first few faces give the others a distance that is near enough. */
        int32_t most = mini((int32_t)end - first, gauge->largest > 0 ? BATCH : 8);
        for (count = 1; count < most; count++)
            if (desc->surface && desc->face_patches[first + count] != desc->face_patches[first])
                break;
        if (desc->surface)
            gather_coefficients(desc->surface, 4 * desc->face_patches[first], &gauge->coefficients);
        TRY(search_cells(m, gauge, open_faces(m, gauge, first, count)));
        for (int32_t i = 0; i < count; i++)
            desc->mean_squares[first + i] = (float)gauge->faces[i].mean_square;
    }
    return MT_OK;
}

static mt_status check(const mt_measure_desc *desc) {
    if (desc->face_count < 0 || desc->vertex_count < 0 || !(desc->precision > 0) ||
        (!desc->surface && !desc->target))
        return MT_BAD_ARGUMENT;
    for (size_t i = 0; i < 3 * (size_t)desc->face_count; i++)
        if ((uint32_t)desc->faces[i] >= (uint32_t)desc->vertex_count)
            return MT_BAD_INDEX;
    for (int32_t i = 0; desc->surface && i < desc->face_count; i++) {
        const mt_cage *cage = desc->surface->cage;
        if ((uint32_t)desc->face_patches[i] >= (uint32_t)cage->patch_count ||
            patch_sides(cage, desc->face_patches[i]) != 3)
            return MT_BAD_INDEX;
    }
    return MT_OK;
}

mt_status mt_measure(const mt_measure_desc *desc, mt_job *job) {
    TRY(check(desc));
    Measurement measurement = {desc, job, choose_kernels(job).evaluate, {0}};
    size_t count = (size_t)desc->face_count;
    mt_status status = parallel_for(job, count, count / 64 + 16, measure_faces, &measurement);
    for (int worker = 0; worker < MAX_WORKERS; worker++) {
        if (!measurement.gauges[worker])
            continue;
        samples_free(&measurement.gauges[worker]->samples);
        samples_free(&measurement.gauges[worker]->other_side);
        free(measurement.gauges[worker]);
    }
    return status;
}
