/* Error mode: vertices only where the mesh would otherwise leave the tolerance. Each edge of the
 * cage is divided first (Douglas and Peucker, 1973), and then each patch is refined within those.
 */
#include "plan/error/refine.h"
#include "enclosure/cell.h"
#include "plan/error/greedy.h"

/* What is left of the tolerance covers rounding. Edges keep more in hand, since the triangles
 * beside them can do no better than they do. */
static const float PATCH_SHARE = 0.995f, EDGE_SHARE = 0.95f;
/* The reach of a step as a share of the tolerance, and its limits as shares of the cage's size. */
static const float REACH = 0.25f, LEAST_REACH = 4e-6f, MOST_REACH = 0.01f;

/* One thread's means of measuring an edge or a patch. */
typedef struct {
    Worker *worker;
    float to_world[12];
    float tolerance;
    Gauge gauge;
    Probing probing;
} Meter;

/* Writes the triangular matrix that gives the same lengths as the object's. */
static void remove_turn(const float *matrix, float *upper) {
    Vec3 axes[3];
    memset(upper, 0, 12 * sizeof *upper);
    for (int column = 0; column < 3; column++) {
        Vec3 rest = {matrix[column], matrix[4 + column], matrix[8 + column]};
        for (int row = 0; row < column; row++) {
            upper[4 * row + column] = dot(rest, axes[row]);
            rest = add_scaled(rest, axes[row], -upper[4 * row + column]);
        }
        upper[5 * column] = length(rest);
        axes[column] = normalize(rest);
    }
}

/* Sets up for the worker's current patch, whose samples it borrows. */
static mt_status open_meter(Meter *meter, Worker *worker) {
    const Planner *planner = worker->planner;
    meter->worker = worker;
    meter->probing = (Probing){worker->samples, worker->other_side};
    mt_status status = probing_reserve(&meter->probing);
    worker->samples = meter->probing.samples;
    worker->other_side = meter->probing.other_side;
    remove_turn(planner->desc->to_world, meter->to_world);
    meter->tolerance = minf(planner->desc->tolerance / (planner->scale * planner->scale), 1e15f);
    float size = length(transform_direction(meter->to_world, planner->surface->cage->extent));
    meter->gauge = (Gauge){worker_coefficients(worker),
                           planner->kernels.evaluate,
                           planner->job,
                           meter->to_world,
                           clampf(REACH * meter->tolerance, LEAST_REACH * size, MOST_REACH * size),
                           .seam = -1};
    meter->gauge.reach = minf(meter->gauge.reach, 2 * REACH * meter->tolerance);
    return status;
}

static Sampler sampler_of(const Meter *meter) {
    return (Sampler){meter->worker->planner->surface, meter->gauge.evaluate,
                     &meter->probing.samples, &meter->probing.other_side};
}

static Vec3 world_position(const Meter *meter, size_t sample) {
    return transform_direction(meter->to_world, sample_position(&meter->probing.samples, sample));
}

/* Writes the final position of the vertex that a half-edge leaves. */
static mt_status locate_vertex(const Meter *meter, int32_t half_edge, Vec3 *position) {
    Sampler sampler = sampler_of(meter);
    evaluate_vertex(sampler, sampler.surface->cage->half_edge_vertices[half_edge], 0);
    *position = world_position(meter, 0);
    return check_position(*position);
}

/* Whether the surface may jump at the vertex that a half-edge leaves. Beside a spared face it does
 * not, since all relief fades there. */
static bool starts_on_seam(const mt_surface *surface, int32_t half_edge) {
    const mt_cage *cage = surface->cage;
    int32_t vertex = cage->half_edge_vertices[half_edge];
    bool jumps = surface->vertex_seams && surface->vertex_seams[vertex];
    for (int32_t side = cage->first_of_vertex[vertex]; jumps && side >= 0;
         side = cage->next_of_vertex[side])
        jumps = !is_spared(surface, side / 4);
    return jumps;
}

static bool is_seam(const mt_surface *surface, int32_t edge) {
    return surface->edge_seams && surface->edge_seams[edge] && find_side(surface, edge, true) < 0;
}

/* Whether relief rises steeply beside an edge that itself stays in place. That edge needs vertices
 * below those on top of the wall, or the wall's triangles would stand out like fins. */
static bool is_foot_of_wall(const mt_surface *surface, int32_t edge) {
    return surface->border_index.strip_count && is_border(surface, edge) &&
           relief_height(surface) * surface->borders->inverse_width > 2;
}

/* Judges the top of the wall above a segment of its foot, as if the relief did not fade. */
static mt_status judge_top_of_wall(const Meter *meter, int32_t edge, const Piece *foot,
                                   Verdict *verdict) {
    const mt_surface *surface = meter->worker->planner->surface;
    const mt_cage *cage = surface->cage;
    int32_t side = find_side(surface, edge, false);
    bool reversed = half_edge_rises(cage, side) != half_edge_rises(cage, cage->first_of_edge[edge]);
    PatchCoefficients coefficients;
    gather_coefficients(surface, side, &coefficients);
    mt_surface without_floor = *surface;
    without_floor.has_floor = false;
    coefficients.surface = &without_floor;
    coefficients.borders.count = 0;
    Gauge gauge = meter->gauge;
    gauge.coefficients = &coefficients;
    gauge.seam = -1;
    gauge.seam_sides = 0;
    Piece top = {.fixed_sides = 0};
    for (int k = 0; k < 2; k++) {
        top.corners[k].x = reversed ? DOMAIN_SIZE - foot->corners[1 - k].x : foot->corners[k].x;
        TRY(locate_sample(&gauge, &meter->probing, &top.corners[k]));
    }
    top.corners[2] = top.corners[1];
    TRY(judge_piece(&gauge, &meter->probing, &top, EDGE_SHARE * meter->tolerance, verdict));
    verdict->worst.x = reversed ? DOMAIN_SIZE - verdict->worst.x : verdict->worst.x;
    return verdict->has_room ? locate_sample(&meter->gauge, &meter->probing, &verdict->worst)
                             : MT_OK;
}

/* Appends the edge's samples. `pending` holds the ends of the segments that are still to do. */
static mt_status divide_edge(const Meter *meter, int32_t edge, SampleList *pending) {
    Worker *worker = meter->worker;
    const mt_surface *surface = worker->planner->surface;
    EdgeSamples *edge_samples = &worker->layout->edge_samples;
    int32_t owner = surface->cage->first_of_edge[edge];
    Sample start = {0};
    TRY(RESERVE(*pending, 1));
    PUSH(*pending) = (Sample){.x = DOMAIN_SIZE};
    TRY(locate_vertex(meter, owner, &start.position));
    TRY(locate_vertex(meter, next_half_edge(surface->cage, owner), &pending->items->position));
    TRY(RESERVE(*edge_samples, 1));
    PUSH(*edge_samples) = new_edge_sample(0, 0, 0);
    while (pending->count) {
        Sample end = pending->items[pending->count - 1];
        Piece segment = {{start, end, end}, 0};
        Verdict verdict, of_top = {0};
        TRY(judge_piece(&meter->gauge, &meter->probing, &segment, EDGE_SHARE * meter->tolerance,
                        &verdict));
        if (!verdict.has_room && is_foot_of_wall(surface, edge))
            TRY(judge_top_of_wall(meter, edge, &segment, &of_top));
        if (verdict.has_room || of_top.has_room) {
            TRY(worker_spend(worker, 1));
            TRY(RESERVE(*pending, 1));
            PUSH(*pending) = verdict.has_room ? verdict.worst : of_top.worst;
            continue;
        }
        TRY(include_error(&meter->gauge, &meter->probing, &segment, verdict.error,
                          &worker->layout->error));
        TRY(RESERVE(*edge_samples, 1));
        PUSH(*edge_samples) = new_edge_sample((float)end.x / DOMAIN_SIZE, 0, 0);
        start = end;
        pending->count--;
    }
    return check_cancel(worker->planner->job);
}

static mt_status refine_edge(Worker *worker, int32_t edge, DicedEdge *diced) {
    const mt_surface *surface = worker->planner->surface;
    int32_t owner = surface->cage->first_of_edge[edge];
    Meter meter;
    TRY(open_meter(&meter, worker));
    meter.gauge.is_on_edge = true;
    meter.gauge.seam = is_seam(surface, edge) ? edge : -1;
    meter.gauge.seam_sides = (unsigned)starts_on_seam(surface, owner) << 3 |
                             (unsigned)starts_on_seam(surface, next_half_edge(surface->cage, owner))
                                 << 1;
    /* What an edge leaves out must lie well within what its patches do. */
    meter.gauge.reach /= 2;
    SampleList pending = {0};
    diced->first = (int32_t)worker->layout->edge_samples.count;
    mt_status status = divide_edge(&meter, edge, &pending);
    free(pending.items);
    diced->segments = (int32_t)worker->layout->edge_samples.count - diced->first - 1;
    return status;
}

/* Appends the vertices of one side of the patch, with their final positions. */
static mt_status add_boundary_side(const Meter *meter, const Region *region, int k,
                                   SampleList *samples) {
    enum { BATCH = 32 };
    const Planner *planner = meter->worker->planner;
    const mt_cage *cage = planner->surface->cage;
    const EdgeSample *edge_samples = planner->plan->layout.edge_samples.items;
    int32_t half_edge = 4 * region->patch + k;
    int32_t edge = cage->half_edge_edges[half_edge];
    Side side = region->side[k];
    Vec2 from = region->corner[k];
    Vec2 to = region->corner[(k + 1) % region->sides];
    int32_t count = side_segments(side);
    TRY(RESERVE(*samples, count));
    Sample *added = samples->items + samples->count;
    for (int32_t i = 0; i < count; i++) {
        float t = edge_samples[side.from + i * side_step(side)].t;
        int32_t along = (int32_t)(fabsf(t - edge_samples[side.from].t) * DOMAIN_SIZE);
        PUSH(*samples) =
            (Sample){.x = (int32_t)from.u * DOMAIN_SIZE + (int32_t)(to.u - from.u) * along,
                     .y = (int32_t)from.v * DOMAIN_SIZE + (int32_t)(to.v - from.v) * along};
    }
    Sampler sampler = sampler_of(meter);
    for (int32_t first = 1; first < count; first += BATCH) {
        int32_t batch = mini(count - first, BATCH);
        for (int32_t i = 0; i < batch; i++) {
            float t = edge_samples[side.from + (first + i) * side_step(side)].t;
            sampler.samples->u[i] = half_edge_rises(cage, cage->first_of_edge[edge]) ? t : 1 - t;
            sampler.samples->v[i] = 0;
        }
        evaluate_edge(sampler, edge, batch);
        for (int32_t i = 0; i < batch; i++)
            added[first + i].position = world_position(meter, (size_t)i);
    }
    return locate_vertex(meter, half_edge, &added->position);
}

/* Inserts vertices until no face has only boundary vertices and no inner edge connects two of them.
 * In a crowded patch, such a face or edge might exist twice. */
static mt_status break_chords(const Meter *meter, Delaunay *mesh) {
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
        TRY(locate_sample(&meter->gauge, &meter->probing, &sample));
        TRY(delaunay_insert(mesh, side / 3, sample));
        TRY(worker_spend(meter->worker, 2));
    }
    /* An insertion can move a chord to a triangle that was passed already. */
    return mesh->vertices.count > before ? break_chords(meter, mesh) : MT_OK;
}

static mt_status add_refined_subpatch(Worker *worker, const Region *region, const Delaunay *mesh) {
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

static mt_status refine(Meter *meter, const Region *region, Delaunay *mesh) {
    Worker *worker = meter->worker;
    const mt_surface *surface = worker->planner->surface;
    const Bilinear3 *flat = &meter->gauge.coefficients->flat;
    int32_t corners[4];
    for (int k = 0; k < region->sides; k++) {
        int32_t half_edge = 4 * region->patch + k;
        corners[k] = (int32_t)mesh->vertices.count;
        TRY(add_boundary_side(meter, region, k, &mesh->vertices));
        /* A seam's mean differs from the patch's own surface, on an edge or only at one end. */
        if (is_seam(surface, surface->cage->half_edge_edges[half_edge]) ||
            starts_on_seam(surface, half_edge) ||
            starts_on_seam(surface, next_half_edge(surface->cage, half_edge)))
            meter->gauge.seam_sides |= 1u << k;
    }
    /* The edges have spent one triangle for each of their own vertices. */
    TRY(worker_spend(worker, region->sides - 2));
    TRY(delaunay_begin(mesh, corners, region->sides,
                       transform_direction(meter->to_world, central_u_tangent(flat)),
                       transform_direction(meter->to_world, central_v_tangent(flat))));
    if (surface->cage->patch_crowded[region->patch])
        TRY(break_chords(meter, mesh));
    TRY(refine_mesh(worker->planner, &meter->gauge, &meter->probing, mesh,
                    PATCH_SHARE * meter->tolerance, &worker->layout->error));
    return add_refined_subpatch(worker, region, mesh);
}

/* Appends one subpatch with a triangulation of its own. The region is always a whole patch. */
static mt_status refine_patch(Worker *worker, const Region *region, int depth) {
    (void)depth;
    Meter meter;
    TRY(open_meter(&meter, worker));
    Delaunay mesh = {0};
    mt_status status = refine(&meter, region, &mesh);
    delaunay_free(&mesh);
    return status;
}

mt_status lay_out_to_tolerance(Planner *planner) {
    TRY(prepare_enclosures(planner->surface, planner->job));
    return lay_out_in_passes(planner, (Method){refine_edge, refine_patch});
}
