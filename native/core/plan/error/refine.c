/* Error mode: vertices only where the mesh would otherwise leave the tolerance. The error is the
 * world distance between mesh and true surface at the same (u, v), checked at every texel. */
#include "plan/error/refine.h"
#include "plan/error/outlines.h"
#include "plan/error/samples.h"
#include "surface/bounds.h"

enum { BATCH = 1024, FINEST_GRID = 4096, MOST_EDGE_SAMPLES = 1 << 18 };
/* What is left of the tolerance covers curvature between samples, and rounding. */
static const float SAFETY = 0.97f;
/* A program has no texels to hit, so more is left for what lies between its samples. */
static const float PROGRAM_SAFETY = 0.75f;
/* No real surface is displaced so far. The search for a tolerance that fits would take minutes, and
 * squared errors soon overflow. */
static const float FARTHEST_OFFSET = 1e12f;

static float tolerance(const Planner *planner) {
    float safety = planner->surface->has_programs ? PROGRAM_SAFETY : SAFETY;
    return safety * planner->desc->tolerance / (planner->scale * planner->scale);
}

static Vec3 to_world(const Planner *planner, Vec3 a) {
    return transform_direction(planner->desc->to_world, a);
}

static mt_status open_sampler(Worker *worker, size_t count, Sampler *sampler) {
    TRY(samples_reserve(&worker->samples, count));
    TRY(samples_reserve(&worker->other_side, count));
    memset(worker->samples.spacing, 0, count * sizeof(float));
    *sampler = (Sampler){worker->planner->surface, worker->planner->kernels.evaluate,
                         &worker->samples, &worker->other_side};
    return MT_OK;
}

/* Fails if any of the first `count` evaluated samples is displaced too far. */
static mt_status check_offsets(const Worker *worker, size_t count) {
    for (size_t i = 0; i < count; i++) {
        Vec3 offset = to_world(worker->planner, sample3(worker->samples.offset, i));
        TRY(dot(offset, offset) < FARTHEST_OFFSET * FARTHEST_OFFSET ? MT_OK : MT_TOO_HIGH);
    }
    return MT_OK;
}

/* How far a patch's smooth curvature can take it from flat, in the world. */
static float largest_bend(const Planner *planner, const PatchCoefficients *coefficients) {
    float bend = length(twist_of(&coefficients->flat));
    /* A program's bound may be far too wide; its curvature is probed instead. */
    float bound = has_program(coefficients) ? 0 : displacement_bound(coefficients);
    float stretch = largest_scale(planner->desc->to_world);
    for (int i = 0; i < BENDS; i++)
        bend = maxf(bend,
                    length(coefficients->bends[i].bulge) + bound * coefficients->bends[i].spread);
    return bend * stretch;
}

/* How many grid cells a patch needs across for its smooth curvature to hide under the safety
 * margin. */
static int32_t curvature_cells(const Planner *planner, const PatchCoefficients *coefficients) {
    return (int32_t)clampf(5 * sqrtf(largest_bend(planner, coefficients) / tolerance(planner)) + 1,
                           coefficients->layer ? 5 : 1, FINEST_GRID);
}

/* Raises `cells` to what a patch needs across, for its curvature and for its program. */
static mt_status require_cells(Worker *worker, const PatchCoefficients *coefficients,
                               int32_t *cells) {
    const Planner *planner = worker->planner;
    float needed = 0;
    if (has_program(coefficients))
        TRY(program_cells(planner->kernels, coefficients,
                          tolerance(planner) / 4 / largest_scale(planner->desc->to_world),
                          &worker->samples, &needed));
    TRY(needed > 2 * FINEST_GRID + 1 ? MT_TOO_MANY_TEXELS : MT_OK);
    *cells = maxi(*cells, maxi((int32_t)needed, curvature_cells(planner, coefficients)));
    return MT_OK;
}

/* Appends the samples that Douglas-Peucker keeps of the evaluated edge. `pending` holds the ends of
 * the stretches that are still to do. */
static mt_status simplify(Worker *worker, int32_t last, int32_t *pending) {
    const Samples *samples = &worker->samples;
    EdgeSamples *edge_samples = &worker->layout->edge_samples;
    int32_t start = 0;
    int32_t depth = 0;
    TRY(RESERVE(*edge_samples, last + 1));
    PUSH(*edge_samples) = new_edge_sample(0, 0, 0);
    for (pending[depth++] = last; depth;) {
        int32_t end = pending[depth - 1];
        int32_t worst = start;
        Vec3 a = sample_position(samples, (size_t)start);
        Vec3 b = sample_position(samples, (size_t)end);
        float error = 0;
        for (int32_t i = start + 1; i < end; i++) {
            Vec3 chord = lerp3(a, b, (float)(i - start) / (float)(end - start));
            float miss =
                length(to_world(worker->planner, sub(sample_position(samples, (size_t)i), chord)));
            if (miss > error) {
                error = miss;
                worst = i;
            }
        }
        if (error > tolerance(worker->planner)) {
            pending[depth++] = worst;
            continue;
        }
        worker->layout->error = maxf(worker->layout->error, error);
        PUSH(*edge_samples) = new_edge_sample(samples->u[end], 0, 0);
        start = end;
        depth--;
    }
    return MT_OK;
}

mt_status refine_edge(Worker *worker, int32_t edge, DicedEdge *diced) {
    const mt_surface *surface = worker->planner->surface;
    const mt_cage *cage = surface->cage;
    double texels = 1;
    int32_t cells = 1;
    int32_t owner = cage->first_of_edge[edge];
    for (int32_t half_edge = owner; half_edge >= 0; half_edge = cage->next_of_edge[half_edge]) {
        PatchCoefficients coefficients;
        gather_coefficients(surface, half_edge, &coefficients);
        TRY(largest_bend(worker->planner, &coefficients) > FARTHEST_OFFSET ? MT_TOO_HIGH : MT_OK);
        texels = fmax(texels, texels_along_side(&coefficients));
        TRY(require_cells(worker, &coefficients, &cells));
        cells = maxi(cells, outline_cells(&coefficients));
    }
    TRY(2 * texels > MOST_EDGE_SAMPLES ? MT_TOO_MANY_TEXELS : MT_OK);
    /* A multiple of the half-texels hits each texel of an edge that runs along the grid. */
    int32_t halves = 2 * (int32_t)(texels + 0.5);
    int32_t last = halves * (maxi(cells, mini(4 * halves, FINEST_GRID)) / halves + 1);
    Sampler sampler;
    TRY(open_sampler(worker, (size_t)last + 1, &sampler));
    Vec3 ends[2];
    for (int32_t k = 0, half_edge = owner; k < 2;
         k++, half_edge = next_half_edge(cage, half_edge)) {
        evaluate_vertex(sampler, cage->half_edge_vertices[half_edge], 0);
        ends[k] = sample3(worker->samples.offset, 0);
    }
    for (int32_t i = 0; i <= last; i++) {
        worker->samples.u[i] = (float)i / (float)last;
        worker->samples.v[i] = 0;
    }
    evaluate_edge(sampler, edge, last + 1);
    for (int32_t k = 0; k < 2; k++) {
        float *const *offset = worker->samples.offset;
        offset[0][k * last] = ends[k].x;
        offset[1][k * last] = ends[k].y;

        offset[2][k * last] = ends[k].z;
    }
    if (is_foot_of_wall(surface, edge))
        evaluate_top_of_wall(sampler, edge, last + 1);
    TRY(check_offsets(worker, (size_t)last + 1));
    int32_t *pending = malloc(((size_t)last + 1) * sizeof *pending);
    diced->first = (int32_t)worker->layout->edge_samples.count;
    mt_status status = pending ? simplify(worker, last, pending) : MT_NO_MEMORY;
    free(pending);
    TRY(status);
    diced->segments = (int32_t)worker->layout->edge_samples.count - diced->first - 1;
    return spend(worker->planner, diced->segments - 1);
}

/* Appends the vertices of one side of the patch, with their final positions. */
static mt_status add_boundary_side(Worker *worker, const Region *region, int k,
                                   SampleList *samples) {
    const mt_cage *cage = worker->planner->surface->cage;
    const EdgeSample *edge_samples = worker->planner->plan->layout.edge_samples.items;
    int32_t half_edge = 4 * region->patch + k;
    int32_t edge = cage->half_edge_edges[half_edge];
    Side side = region->side[k];
    int32_t count = side_segments(side);
    int32_t step = side_step(side);
    Vec2 from = region->corner[k];
    Vec2 to = region->corner[(k + 1) % region->sides];
    Sampler sampler;
    TRY(open_sampler(worker, (size_t)count, &sampler));
    TRY(RESERVE(*samples, count));
    evaluate_vertex(sampler, cage->half_edge_vertices[half_edge], 0);
    Vec3 corner = sample_position(&worker->samples, 0);
    for (int32_t i = 0; i < count; i++) {
        float t = edge_samples[side.from + i * step].t;
        worker->samples.u[i] = half_edge_rises(cage, cage->first_of_edge[edge]) ? t : 1 - t;

        worker->samples.v[i] = 0;
    }
    evaluate_edge(sampler, edge, count);
    for (int32_t i = 0; i < count; i++) {
        /* This is even, so that the middle between two of these lies exactly on their chord. */
        int32_t along =
            ~1 & (int32_t)(fabsf(edge_samples[side.from + i * step].t - edge_samples[side.from].t) *
                           DOMAIN_SIZE);
        PUSH(*samples) = (Sample){
            (int32_t)from.u * DOMAIN_SIZE + (int32_t)(to.u - from.u) * along,
            (int32_t)from.v * DOMAIN_SIZE + (int32_t)(to.v - from.v) * along,
            to_world(worker->planner, i ? sample_position(&worker->samples, (size_t)i) : corner)};
    }
    return MT_OK;
}

/* Fills in the samples' positions, in the world. */
static mt_status evaluate_samples(Worker *worker, Sample *samples, size_t count) {
    Sampler sampler;
    TRY(open_sampler(worker, BATCH, &sampler));
    for (size_t batch; count; samples += batch, count -= batch) {
        batch = count < BATCH ? count : BATCH;
        for (size_t i = 0; i < batch; i++) {
            worker->samples.u[i] = (float)samples[i].x / DOMAIN_SIZE;

            worker->samples.v[i] = (float)samples[i].y / DOMAIN_SIZE;
        }
        sampler.evaluate(worker_coefficients(worker), &worker->samples, 0, batch);
        TRY(check_offsets(worker, batch));
        for (size_t i = 0; i < batch; i++)
            samples[i].position = to_world(worker->planner, sample_position(&worker->samples, i));
    }
    return MT_OK;
}

/* Inserts vertices until no face has only boundary vertices and no inner edge connects two of them.
 * In a crowded patch, such a face or edge might exist twice. */
static mt_status break_chords(Worker *worker, Greedy *mesh) {
    size_t before = mesh->vertices.count;
    for (int32_t side = 0; side < 3 * (int32_t)mesh->triangles.count; side++) {
        const Triangle *triangle = &mesh->triangles.items[side / 3];
        int32_t from = triangle->vertices[side % 3];
        int32_t to = triangle->vertices[(side + 1) % 3];
        bool alone = mesh->triangles.count == 1;
        if (!alone && (triangle->twins[side % 3] < 0 || maxi(from, to) >= mesh->boundary_count))
            continue;
        const Sample *a = &mesh->vertices.items[from];
        const Sample *b = &mesh->vertices.items[to];
        Sample sample = {alone ? DOMAIN_SIZE / 3 : (a->x + b->x) / 2,
                         alone ? DOMAIN_SIZE / 3 : (a->y + b->y) / 2,
                         {0, 0, 0}};
        TRY(evaluate_samples(worker, &sample, 1));
        TRY(greedy_insert(mesh, side / 3, sample));
        TRY(spend(worker->planner, 2));
    }
    /* An insertion can move a chord to a triangle that was passed already. */
    return mesh->vertices.count > before ? break_chords(worker, mesh) : MT_OK;
}

static mt_status add_refined_subpatch(Worker *worker, const Region *region, const Greedy *mesh) {
    int32_t inside = (int32_t)mesh->vertices.count - mesh->boundary_count;
    int32_t faces = (int32_t)mesh->triangles.count;
    TRY(RESERVE(worker->layout->subpatches, 1));
    Refinement *refinement = calloc(1, sizeof *refinement + 2 * (size_t)inside * sizeof(float));
    TRY(refinement ? MT_OK : MT_NO_MEMORY);
    Subpatch subpatch = {.region = *region, .refinement = refinement};
    count_triangulation(&subpatch, mesh->boundary_count, inside);
    PUSH(worker->layout->subpatches) = subpatch;
    refinement->u = (float *)(refinement + 1);
    refinement->v = refinement->u + inside;
    for (int32_t i = 0; i < inside; i++) {
        const Sample *sample = &mesh->vertices.items[mesh->boundary_count + i];
        refinement->u[i] = (float)sample->x / DOMAIN_SIZE;

        refinement->v[i] = (float)sample->y / DOMAIN_SIZE;
    }
    TRY(pattern_begin(&refinement->pattern, mesh->boundary_count, inside));
    for (const Triangle *triangle = mesh->triangles.items; faces--; triangle++)
        pattern_add_face(&refinement->pattern, triangle->vertices[0], triangle->vertices[1],
                         triangle->vertices[2], -1);
    pattern_finish(&refinement->pattern);
    return MT_OK;
}

static mt_status refine(Worker *worker, const Region *region, Greedy *mesh, SampleList *samples) {
    Planner *planner = worker->planner;
    const PatchCoefficients *coefficients = worker_coefficients(worker);
    int32_t corners[4];
    for (int k = 0; k < region->sides; k++) {
        corners[k] = (int32_t)mesh->vertices.count;
        TRY(add_boundary_side(worker, region, k, &mesh->vertices));
    }
    TRY(spend(planner, (int64_t)mesh->vertices.count - 2));
    int32_t cells = 1;
    TRY(require_cells(worker, coefficients, &cells));
    TRY(add_samples(planner->surface, coefficients, cells, planner->job, samples));
    TRY(add_outline_samples(coefficients, samples));
    TRY(evaluate_samples(worker, samples->items, samples->count));
    TRY(greedy_begin(mesh, corners, region->sides,
                     to_world(planner, central_u_tangent(&coefficients->flat)),
                     to_world(planner, central_v_tangent(&coefficients->flat))));
    if (planner->surface->cage->patch_crowded[region->patch])
        TRY(break_chords(worker, mesh));
    TRY(greedy_take_samples(mesh, samples));
    free(samples->items);
    *samples = (SampleList){0};
    for (int32_t worst; (worst = greedy_worst(mesh)) >= 0;) {
        const Triangle *triangle = &mesh->triangles.items[worst];
        float error = sqrtf(triangle->squared_error);
        if (!(error > tolerance(planner))) {
            worker->layout->error = maxf(worker->layout->error, error);
            break;
        }
        TRY(spend(planner, 2));
        TRY(greedy_insert(mesh, worst, triangle->samples[triangle->worst]));
    }
    return add_refined_subpatch(worker, region, mesh);
}

mt_status refine_patch(Worker *worker, const Region *region, int depth) {
    (void)depth;
    Greedy mesh = {0};
    SampleList samples = {0};
    mt_status status = refine(worker, region, &mesh, &samples);
    greedy_free(&mesh);
    free(samples.items);
    return status;
}
