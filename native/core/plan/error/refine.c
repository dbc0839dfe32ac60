/* Error mode: vertices only where the mesh would otherwise leave the tolerance. Each edge of the
 * cage is divided first (Douglas and Peucker, 1973), and then each patch is refined within those.
 */
#include "plan/error/refine.h"
#include "enclosure/cell.h"
#include "plan/error/greedy.h"
#include "plan/error/refinement.h"

/* What is left of the tolerance covers rounding. Edges keep more in hand, since the triangles
 * beside them can do no better than they do. */
static const float PATCH_SHARE = 0.995f, EDGE_SHARE = 0.95f;
/* The reach of a step as a share of the tolerance, and its limits as shares of the cage's size. */
static const float REACH = 0.25f, LEAST_REACH = 4e-6f, MOST_REACH = 0.01f;

/* One thread's means of measuring an edge or a patch. */
typedef struct {
    Worker *worker;
    float to_world[12];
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
    float tolerance = minf(planner->desc->tolerance / (planner->scale * planner->scale), 1e15f);
    float size = length(transform_direction(meter->to_world, planner->surface->cage->extent));
    meter->gauge = (Gauge){worker_coefficients(worker),
                           planner->kernels.evaluate,
                           planner->job,
                           meter->to_world,
                           tolerance,
                           clampf(REACH * tolerance, LEAST_REACH * size, MOST_REACH * size),
                           .seam = -1};
    meter->gauge.reach = minf(meter->gauge.reach, 2 * REACH * tolerance);
    meter->gauge.strict = planner->revision ? &planner->revision->strict : NULL;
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
        TRY(place_samples(&gauge, &meter->probing, &top.corners[k], 1));
    }
    top.corners[2] = top.corners[1];
    TRY(judge_piece(&gauge, &meter->probing, &top, EDGE_SHARE * meter->gauge.tolerance, verdict));
    verdict->x = reversed ? DOMAIN_SIZE - verdict->x : verdict->x;
    return MT_OK;
}

static mt_status place_all(const Meter *meter, Sample *samples, size_t count) {
    for (size_t i = 0; i < count; i += MOST_PROBES)
        TRY(place_samples(&meter->gauge, &meter->probing, samples + i,
                          count - i < MOST_PROBES ? (int)(count - i) : MOST_PROBES));
    return MT_OK;
}

/* Appends the vertices that an earlier plan has within an edge, from the last to the first. */
static mt_status resume_edge(const Meter *meter, const mt_plan *previous, int32_t edge,
                             SampleList *pending) {
    const mt_cage *cage = previous->surface->cage;
    DicedEdge diced = previous->diced_edges[edge];
    const EdgeSample *samples = previous->layout.edge_samples.items + diced.first;
    bool rises = half_edge_rises(cage, cage->first_of_edge[edge]);
    TRY(RESERVE(*pending, diced.segments));
    Sample *added = pending->items + pending->count;
    for (int32_t i = 1; i < diced.segments; i++) {
        float t = rises ? samples[diced.segments - i].t : 1 - samples[i].t;
        PUSH(*pending) = (Sample){.x = (int32_t)(t * DOMAIN_SIZE)};
    }
    TRY(worker_spend(meter->worker, diced.segments - 1));
    return place_all(meter, added, (size_t)diced.segments - 1);
}

/* Whether a segment of the previous plan is known to hold the tolerance still. */
static bool still_holds(const Meter *meter, const Piece *segment) {
    const Revision *revision = meter->worker->planner->revision;
    return revision && revision->previous->counts.error <= meter->gauge.tolerance &&
           !triangle_meets_any(&revision->changed, &meter->gauge.coefficients->flat,
                               segment->corners);
}

/* Finds a vertex for a segment that needs one. Otherwise it includes the segment's error. */
static mt_status judge_segment(const Meter *meter, int32_t edge, const Piece *segment,
                               Verdict *verdict) {
    Worker *worker = meter->worker;
    TRY(judge_piece(&meter->gauge, &meter->probing, segment, EDGE_SHARE * meter->gauge.tolerance,
                    verdict));
    float bound = verdict->error;
    if (!verdict->has_room && is_foot_of_wall(worker->planner->surface, edge))
        TRY(judge_top_of_wall(meter, edge, segment, verdict));
    return verdict->has_room ? MT_OK
                             : include_error(&meter->gauge, &meter->probing, segment, bound,
                                             &worker->layout->error);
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
    if (worker->planner->revision)
        TRY(resume_edge(meter, worker->planner->revision->previous, edge, pending));
    TRY(RESERVE(*edge_samples, 1));
    PUSH(*edge_samples) = new_edge_sample(0, 0, 0);
    int32_t new_until = 0; /* the end of the last segment that was divided */
    while (pending->count) {
        Sample end = pending->items[pending->count - 1];
        Piece segment = {.corners = {start, end, end}};
        Verdict verdict = {0};
        if (end.x <= new_until || !still_holds(meter, &segment))
            TRY(judge_segment(meter, edge, &segment, &verdict));
        if (verdict.has_room) {
            Sample worst = {.x = verdict.x};
            TRY(place_all(meter, &worst, 1));
            TRY(worker_spend(worker, 1));
            TRY(RESERVE(*pending, 1));
            PUSH(*pending) = worst;
            new_until = maxi(new_until, end.x);
            continue;
        }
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
static mt_status break_chords(const Meter *meter, Editor *editor) {
    const Delaunay *mesh = editor->mesh;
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
        TRY(place_samples(&meter->gauge, &meter->probing, &sample, 1));
        TRY(allot_slots(editor, 1));
        TRY(delaunay_insert(editor, side / 3, sample, &(bool){0}));
        TRY(worker_spend(meter->worker, 2));
    }
    /* An insertion can move a chord to a triangle that was passed already. */
    return mesh->vertices.count > before ? break_chords(meter, editor) : MT_OK;
}

static void look_for_field(Meter *meter) {
    Gauge *gauge = &meter->gauge;
    gauge->field =
        as_height_field(gauge->coefficients, meter->to_world, (1 - PATCH_SHARE) * gauge->tolerance);
    Vec3 along_u =
        transform_direction(meter->to_world, central_u_tangent(&gauge->coefficients->flat));
    Vec3 along_v =
        transform_direction(meter->to_world, central_v_tangent(&gauge->coefficients->flat));
    float least_width = length(cross(along_u, along_v)) / (length(along_u) + length(along_v));
    gauge->seam_margin =
        gauge->seam_sides ? (int32_t)(minf(gauge->reach / least_width, 1) * DOMAIN_SIZE) : 0;
}

/* Takes up a patch where the previous plan left it. One that has changed by much begins anew, since
 * its old vertices would be wasted. */
static mt_status resume(const Meter *meter, const Region *region, const int32_t *corners,
                        Editor *editor) {
    Worker *worker = meter->worker;
    const Revision *revision = worker->planner->revision;
    Delaunay *mesh = editor->mesh;
    TRY(resume_patch(revision, region->patch, &meter->gauge.coefficients->flat, editor));
    if (3 * editor->changed.count > mesh->triangles.count) {
        editor->changed.count = 0;
        return delaunay_begin(editor, corners, region->sides);
    }
    size_t inside = mesh->vertices.count - (size_t)mesh->boundary_count;
    TRY(worker_spend(worker, 2 * (int64_t)inside));
    /* What is not judged again keeps its error. */
    worker->layout->error = maxf(worker->layout->error, minf(revision->previous->counts.error,
                                                             PATCH_SHARE * meter->gauge.tolerance));
    return place_all(meter, mesh->vertices.items + mesh->boundary_count,
                     editor->changed.count ? inside : 0);
}

static mt_status open_mesh(const Meter *meter, Delaunay *mesh) {
    const Bilinear3 *flat = &meter->gauge.coefficients->flat;
    return delaunay_open(mesh, transform_direction(meter->to_world, central_u_tangent(flat)),
                         transform_direction(meter->to_world, central_v_tangent(flat)));
}

static mt_status refine(Meter *meter, const Region *region, Editor *editor) {
    Delaunay *mesh = editor->mesh;
    Worker *worker = meter->worker;
    const mt_surface *surface = worker->planner->surface;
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
    TRY(open_mesh(meter, mesh));
    TRY(worker->planner->revision ? resume(meter, region, corners, editor)
                                  : delaunay_begin(editor, corners, region->sides));
    if (surface->cage->patch_crowded[region->patch])
        TRY(break_chords(meter, editor));
    look_for_field(meter);
    /* What the edges have left spares most triangles a closer look. */
    worker->layout->error = maxf(worker->layout->error, worker->planner->plan->layout.error);
    bool falls_short;
    TRY(refine_mesh(worker->planner, &meter->gauge, &meter->probing, editor,
                    PATCH_SHARE * meter->gauge.tolerance, &worker->layout->error, &falls_short));
    TRY(RESERVE(worker->layout->subpatches, 1));
    Subpatch *subpatch = &PUSH(worker->layout->subpatches);
    *subpatch = (Subpatch){.region = *region};
    mt_job share = share_of_threads(worker->planner);
    TRY(write_refinement(mesh, &share, subpatch));
    subpatch->refinement->falls_short = falls_short;
    return MT_OK;
}

/* Appends one subpatch with a triangulation of its own. The region is always a whole patch. */
static mt_status refine_patch(Worker *worker, const Region *region, int depth) {
    (void)depth;
    Meter meter;
    TRY(open_meter(&meter, worker));
    Delaunay mesh = {0};
    Editor editor = {&mesh, WHOLE_DOMAIN, .stamp = 1};
    mt_status status = refine(&meter, region, &editor);
    editor_free(&editor);
    delaunay_free(&mesh);
    return status;
}

mt_status lay_out_to_tolerance(Planner *planner) {
    TRY(prepare_enclosures(planner->surface, planner->job));
    return lay_out_in_passes(planner, (Method){refine_edge, refine_patch});
}

/* Appends a segment's start, and the vertices that it needs within it, of which `room` are left. */
static mt_status divide_segment(const Meter *meter, Sample start, Sample end, SampleList *samples,
                                int *room) {
    Verdict verdict;
    TRY(judge_piece(&meter->gauge, &meter->probing, &(Piece){.corners = {start, end, end}},
                    EDGE_SHARE * meter->gauge.tolerance, &verdict));
    if (!verdict.has_room) {
        TRY(RESERVE(*samples, 1));
        PUSH(*samples) = start;
        return MT_OK;
    }
    TRY((*room)-- ? MT_OK : MT_OVER_BUDGET);
    Sample worst = {.x = verdict.x, .y = verdict.y};
    TRY(place_all(meter, &worst, 1));
    TRY(divide_segment(meter, start, worst, samples, room));
    return divide_segment(meter, worst, end, samples, room);
}

/* The frame's sides are divided first, like a cage's edges. Straight ridges then end on those, and
 * need no vertices within. */
static mt_status try_window(Meter *meter, Editor *editor, Tile window, Tile frame, int32_t *count) {
    Sample corners[4];
    for (int k = 0; k < 4; k++)
        corners[k] = (Sample){.x = (k == 1 || k == 2 ? frame.right : frame.left) & ~1,
                              .y = k < 2 ? frame.bottom : frame.top};
    TRY(place_all(meter, corners, 4));
    int32_t firsts[4];
    int room = MOST_ON_FRAME;
    meter->gauge.is_on_edge = true;
    meter->gauge.reach /= 2;
    for (int k = 0; k < 4; k++) {
        firsts[k] = (int32_t)editor->mesh->vertices.count;
        TRY(divide_segment(meter, corners[k], corners[(k + 1) % 4], &editor->mesh->vertices,
                           &room));
    }
    meter->gauge.is_on_edge = false;
    meter->gauge.reach *= 2;
    TRY(open_mesh(meter, editor->mesh));
    TRY(delaunay_begin(editor, firsts, 4));
    look_for_field(meter);
    mt_status status = refine_window(meter->worker->planner, &meter->gauge, &meter->probing, editor,
                                     PATCH_SHARE * meter->gauge.tolerance, window);
    TRY(status == MT_OVER_BUDGET ? MT_OK : status);
    release_slots(editor);
    *count = 0;
    for (size_t i = 0; i < editor->mesh->vertices.count; i++)
        *count += is_in_tile(&window, &editor->mesh->vertices.items[i]);
    return MT_OK;
}

mt_status count_in_window(Worker *worker, Tile window, Tile frame, int32_t *count) {
    Meter meter;
    TRY(open_meter(&meter, worker));
    Delaunay mesh = {0};
    Editor editor = {&mesh, WHOLE_DOMAIN, .stamp = 1};
    mt_status status = try_window(&meter, &editor, window, frame, count);
    editor_free(&editor);
    delaunay_free(&mesh);
    return status;
}
