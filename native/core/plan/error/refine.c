/* Error mode: vertices only where the mesh would otherwise leave the tolerance. The error is the
 * world distance between mesh and true surface at the same (u, v), checked at every texel. */
#include "plan/error/refine.h"
#include "plan/error/samples.h"
#include "surface/bounds.h"

enum { BATCH = 1024, FINEST_GRID = 4096, MOST_EDGE_SAMPLES = 1 << 18 };
/* What is left of the tolerance covers curvature between samples, and rounding. */
static const float SAFETY = 0.97f;

static float tolerance(const Planner *planner) {
    return SAFETY * planner->desc->tolerance / (planner->scale * planner->scale);
}

static Vec3 to_world(const Planner *planner, Vec3 a) {
    return transform_direction(planner->desc->to_world, a);
}

static mt_status open_sampler(Worker *worker, size_t count, Sampler *sampler) {
    TRY(samples_reserve(&worker->samples, count));
    TRY(samples_reserve(&worker->other_side, count));
    memset(worker->samples.spacing, 0, count * sizeof(float));
    *sampler = (Sampler){worker->planner->surface, worker->planner->evaluate, &worker->samples,
                         &worker->other_side};
    return MT_OK;
}

/* Grid cells across a patch at which its smooth curvature hides under the safety margin. */
static int32_t curvature_cells(const Planner *planner, const Form *form) {
    float bend = length(twist_of(&form->flat)), reach = form_reach(form);
    float stretch = largest_scale(planner->desc->to_world);
    for (int i = 0; i < BENDS; i++)
        bend = maxf(bend, length(form->bends[i].bulge) + reach * form->bends[i].spread);

    return (int32_t)clampf(5 * sqrtf(bend * stretch / tolerance(planner)) + 1, form->layer ? 5 : 1,
                           FINEST_GRID);
}

/* Douglas-Peucker. `pending` holds the ends of the stretches that are still to do. */
static mt_status simplify(Worker *worker, int32_t last, int32_t *pending) {
    const Samples *samples = &worker->samples;
    Stops *stops = &worker->layout->stops;
    int32_t start = 0, depth = 0;
    TRY(RESERVE(*stops, last + 1));
    PUSH(*stops) = new_stop(0, 0, 0);
    for (pending[depth++] = last; depth;) {
        int32_t end = pending[depth - 1], worst = start;
        Vec3 a = sample_position(samples, (size_t)start), b = sample_position(samples, (size_t)end);
        float error = 0;
        for (int32_t i = start + 1; i < end; i++) {
            Vec3 chord = lerp3(a, b, (float)(i - start) / (float)(end - start));
            float miss =
                length(to_world(worker->planner, sub(sample_position(samples, (size_t)i), chord)));
            if (miss > error)
                error = miss, worst = i;
        }
        if (error > tolerance(worker->planner)) {
            pending[depth++] = worst;
            continue;
        }
        worker->layout->error = maxf(worker->layout->error, error);
        PUSH(*stops) = new_stop(samples->u[end], 0, 0);
        start = end, depth--;
    }
    return MT_OK;
}

mt_status refine_edge(Worker *worker, int32_t edge, Line *line) {
    const mt_surface *surface = worker->planner->surface;
    const mt_cage *cage = surface->cage;
    double texels = 1;
    int32_t cells = 1, owner = cage->edge_slots[edge];
    for (int32_t slot = owner; slot >= 0; slot = cage->next_slot_of_edge[slot]) {
        Form form;
        make_form(surface, slot, &form);
        texels = fmax(texels, texels_along_side(&form));
        cells = maxi(cells, curvature_cells(worker->planner, &form));
    }
    TRY(2 * texels > MOST_EDGE_SAMPLES ? MT_TOO_MANY_TEXELS : MT_OK);
    /* A multiple of the half-texels hits each texel of an edge that runs along the grid. */
    int32_t halves = 2 * (int32_t)(texels + 0.5);
    int32_t last = halves * (maxi(cells, mini(4 * halves, FINEST_GRID)) / halves + 1);
    Sampler sampler;
    TRY(open_sampler(worker, (size_t)last + 1, &sampler));
    Vec3 ends[2];
    for (int32_t k = 0, slot = owner; k < 2; k++, slot = next_slot(cage, slot)) {
        evaluate_vertex(sampler, cage->slot_vertices[slot], 0);
        ends[k] = sample3(worker->samples.offset, 0);
    }
    for (int32_t i = 0; i <= last; i++)
        worker->samples.u[i] = (float)i / (float)last, worker->samples.v[i] = 0;
    evaluate_edge(sampler, edge, last + 1);
    for (int32_t k = 0; k < 2; k++) {
        float *const *offset = worker->samples.offset;
        offset[0][k * last] = ends[k].x, offset[1][k * last] = ends[k].y,
                      offset[2][k * last] = ends[k].z;
    }
    int32_t *pending = malloc(((size_t)last + 1) * sizeof *pending);
    line->first = (int32_t)worker->layout->stops.count;
    mt_status status = pending ? simplify(worker, last, pending) : MT_NO_MEMORY;
    free(pending);
    TRY(status);
    line->segments = (int32_t)worker->layout->stops.count - line->first - 1;
    return spend(worker->planner, line->segments - 1);
}

static mt_status add_side(Worker *worker, const Region *region, int k, Sites *sites) {
    const mt_cage *cage = worker->planner->surface->cage;
    const Stop *stops = worker->planner->plan->layout.stops.items;
    int32_t slot = 4 * region->patch + k, edge = cage->slot_edges[slot];
    Side side = region->side[k];
    int32_t count = side_segments(side), step = side_step(side);
    Vec2 from = region->corner[k], to = region->corner[(k + 1) % region->sides];
    Sampler sampler;
    TRY(open_sampler(worker, (size_t)count, &sampler));
    TRY(RESERVE(*sites, count));
    evaluate_vertex(sampler, cage->slot_vertices[slot], 0);
    Vec3 corner = sample_position(&worker->samples, 0);
    for (int32_t i = 0; i < count; i++) {
        float t = stops[side.from + i * step].t;
        worker->samples.u[i] = slot_rises(cage, cage->edge_slots[edge]) ? t : 1 - t,
        worker->samples.v[i] = 0;
    }
    evaluate_edge(sampler, edge, count);
    for (int32_t i = 0; i < count; i++) {
        /* Even, so that the middle between two of these lies exactly on their chord. */
        int32_t along =
            ~1 & (int32_t)(fabsf(stops[side.from + i * step].t - stops[side.from].t) * DOMAIN_SIZE);
        PUSH(*sites) = (Site){
            (int32_t)from.u * DOMAIN_SIZE + (int32_t)(to.u - from.u) * along,
            (int32_t)from.v * DOMAIN_SIZE + (int32_t)(to.v - from.v) * along,
            to_world(worker->planner, i ? sample_position(&worker->samples, (size_t)i) : corner)};
    }
    return MT_OK;
}

static mt_status evaluate_sites(Worker *worker, Site *sites, size_t count) {
    Sampler sampler;
    TRY(open_sampler(worker, BATCH, &sampler));
    for (size_t batch; count; sites += batch, count -= batch) {
        batch = count < BATCH ? count : BATCH;
        for (size_t i = 0; i < batch; i++)
            worker->samples.u[i] = (float)sites[i].x / DOMAIN_SIZE,
            worker->samples.v[i] = (float)sites[i].y / DOMAIN_SIZE;
        sampler.evaluate(worker_form(worker), &worker->samples, 0, batch);
        for (size_t i = 0; i < batch; i++)
            sites[i].position = to_world(worker->planner, sample_position(&worker->samples, i));
    }
    return MT_OK;
}

/* In a crowded patch, no face may have only boundary vertices and no edge may join two of them. */
static mt_status break_chords(Worker *worker, Greedy *mesh) {
    size_t before = mesh->vertices.count;
    for (int32_t side = 0; side < 3 * (int32_t)mesh->facets.count; side++) {
        const Facet *facet = &mesh->facets.items[side / 3];
        int32_t from = facet->vertices[side % 3], to = facet->vertices[(side + 1) % 3];
        bool alone = mesh->facets.count == 1;
        if (!alone && (facet->twins[side % 3] < 0 || maxi(from, to) >= mesh->boundary_count))
            continue;
        const Site *a = &mesh->vertices.items[from], *b = &mesh->vertices.items[to];
        Site site = {alone ? DOMAIN_SIZE / 3 : (a->x + b->x) / 2,
                     alone ? DOMAIN_SIZE / 3 : (a->y + b->y) / 2,
                     {0, 0, 0}};
        TRY(evaluate_sites(worker, &site, 1));
        TRY(greedy_insert(mesh, side / 3, site));
        TRY(spend(worker->planner, 2));
    }
    /* An insertion can move a chord to a facet that was passed already. */
    return mesh->vertices.count > before ? break_chords(worker, mesh) : MT_OK;
}

static mt_status add_refined_leaf(Worker *worker, const Region *region, const Greedy *mesh) {
    int32_t inside = (int32_t)mesh->vertices.count - mesh->boundary_count,
            faces = (int32_t)mesh->facets.count;
    TRY(RESERVE(worker->layout->leaves, 1));
    Refinement *refinement = calloc(1, sizeof *refinement + 2 * (size_t)inside * sizeof(float));
    TRY(refinement ? MT_OK : MT_NO_MEMORY);
    Leaf leaf = {.region = *region, .refinement = refinement};
    count_triangulation(&leaf, mesh->boundary_count, inside);
    PUSH(worker->layout->leaves) = leaf;
    refinement->u = (float *)(refinement + 1), refinement->v = refinement->u + inside;
    for (int32_t i = 0; i < inside; i++) {
        const Site *site = &mesh->vertices.items[mesh->boundary_count + i];
        refinement->u[i] = (float)site->x / DOMAIN_SIZE,
        refinement->v[i] = (float)site->y / DOMAIN_SIZE;
    }
    TRY(pattern_begin(&refinement->pattern, mesh->boundary_count, inside));
    for (const Facet *facet = mesh->facets.items; faces--; facet++)
        pattern_add_face(&refinement->pattern, facet->vertices[0], facet->vertices[1],
                         facet->vertices[2], -1);
    pattern_finish(&refinement->pattern);
    return MT_OK;
}

static mt_status refine(Worker *worker, const Region *region, Greedy *mesh, Sites *sites) {
    Planner *planner = worker->planner;
    const Form *form = worker_form(worker);
    int32_t corners[4];
    for (int k = 0; k < region->sides; k++) {
        corners[k] = (int32_t)mesh->vertices.count;
        TRY(add_side(worker, region, k, &mesh->vertices));
    }
    TRY(spend(planner, (int64_t)mesh->vertices.count - 2));
    TRY(add_sites(planner->surface, form, curvature_cells(planner, form), planner->job, sites));
    TRY(evaluate_sites(worker, sites->items, sites->count));
    TRY(greedy_begin(mesh, corners, region->sides,
                     to_world(planner, central_u_tangent(&form->flat)),
                     to_world(planner, central_v_tangent(&form->flat))));
    if (planner->surface->cage->patch_crowded[region->patch])
        TRY(break_chords(worker, mesh));
    TRY(greedy_take_sites(mesh, sites));
    free(sites->items), *sites = (Sites){0};
    for (int32_t worst; (worst = greedy_worst(mesh)) >= 0;) {
        const Facet *facet = &mesh->facets.items[worst];
        float error = sqrtf(facet->squared_error);
        if (!(error > tolerance(planner))) {
            worker->layout->error = maxf(worker->layout->error, error);
            break;
        }
        TRY(spend(planner, 2));
        TRY(greedy_insert(mesh, worst, facet->sites[facet->worst]));
    }
    return add_refined_leaf(worker, region, mesh);
}

mt_status refine_patch(Worker *worker, const Region *region, int depth) {
    (void)depth;
    Greedy mesh = {0};
    Sites sites = {0};
    mt_status status = refine(worker, region, &mesh, &sites);
    greedy_free(&mesh), free(sites.items);
    return status;
}
