/* The vertices that leaves share. */
#include "fill/fill.h"

enum { STRETCH = 1024 };

static mt_status reserve_stretch(Workbench *bench) {
    TRY(samples_reserve(&bench->samples, STRETCH));
    TRY(samples_reserve(&bench->other_side, STRETCH));
    return RESERVE(bench->vertices, STRETCH);
}

static Sampler bench_sampler(const Filler *filler, const Workbench *bench) {
    return (Sampler){filler->surface, filler->kernels.evaluate, &bench->samples,
                     &bench->other_side};
}

mt_status fill_cage_vertices(void *context, size_t begin, size_t end, int worker) {
    const Filler *filler = context;
    const mt_cage *cage = filler->cage;
    Workbench *bench = &filler->benches[worker];
    TRY(reserve_stretch(bench));
    for (size_t vertex = begin; vertex < end; vertex++) {
        int32_t owner = cage->vertex_slots[vertex], number = filler->plan->vertex_numbers[vertex];
        if (owner < 0 || number < 0)
            continue;
        const uint8_t *seams = filler->surface->vertex_seams;
        if (!(seams && seams[vertex]) && suits_batch(filler, owner / 4)) {
            TRY(add_to_batch(
                filler, bench, owner,
                &(SidePoints){1, {number}, {0}, {filler->plan->vertex_spacings[vertex]}}));
            continue;
        }
        evaluate_vertex(bench_sampler(filler, bench), (int32_t)vertex,
                        filler->plan->vertex_spacings[vertex]);
        Vec2 place = domain_corner(owner % 4, patch_sides(cage, owner / 4));
        TRY(write_vertices(filler, bench, (Points){owner / 4, 1, &place.u, &place.v, &number}, 0));
    }
    return flush_batch(filler, bench);
}

static void write_line_edges(const Filler *filler, Line line, int32_t cage_edge) {
    const Stop *stops = filler->plan->layout.stops.items + line.first;
    int32_t *edge_vertices = filler->out->edge_vertices, first = 0, count = 0;
    for (int32_t i = 0; i < line.segments; i++) {
        if (stops[i].edge < 0)
            continue;
        if (!count++)
            first = stops[i].edge;
        if (edge_vertices) {
            edge_vertices[2 * (size_t)stops[i].edge] = stops[i].vertex;
            edge_vertices[2 * (size_t)stops[i].edge + 1] = stops[i + 1].vertex;
        }
    }
    if (filler->carries_to_edges)
        carry_to_edges(filler, cage_edge, first, count);
}

static void place_on_line(const Samples *samples, const Stop *stops, int32_t count, Vec2 from,
                          Vec2 to) {
    for (int32_t i = 0; i < count; i++) {
        Vec2 place = lerp2(from, to, stops[i].t);
        samples->u[i] = place.u, samples->v[i] = place.v, samples->spacing[i] = stops[i].spacing;
    }
}

static mt_status write_stops(const Filler *filler, Workbench *bench, int32_t patch,
                             const Stop *stops, int32_t count) {
    for (int32_t i = 0; i < count; i++)
        bench->vertices.items[i] = stops[i].vertex;
    return write_vertices(
        filler, bench,
        (Points){patch, count, bench->samples.u, bench->samples.v, bench->vertices.items}, 0);
}

mt_status fill_cage_edges(void *context, size_t begin, size_t end, int worker) {
    const Filler *filler = context;
    const mt_cage *cage = filler->cage;
    Workbench *bench = &filler->benches[worker];
    TRY(reserve_stretch(bench));
    for (size_t edge = begin; edge < end; edge++) {
        Line line = filler->plan->edge_lines[edge];
        int32_t owner = cage->edge_slots[edge], sides = patch_sides(cage, owner / 4);
        bool rises = slot_rises(cage, owner);
        Vec2 from = domain_corner(owner % 4, sides),
             to = domain_corner(next_slot(cage, owner) % 4, sides);
        write_line_edges(filler, line, (int32_t)edge);
        const uint8_t *seams = filler->surface->edge_seams;
        if (line.segments <= MOST_BATCHED_SEGMENTS && !(seams && seams[edge]) &&
            suits_batch(filler, owner / 4)) {
            const Stop *stop = filler->plan->layout.stops.items + line.first + 1;
            SidePoints points = {0};
            for (int32_t i = 1; i < line.segments; i++, stop++) {
                points.vertices[points.count] = stop->vertex,
                points.spacings[points.count] = stop->spacing;
                points.u[points.count] = rises ? stop->t : 1 - stop->t;
                points.count += stop->vertex >= 0;
            }
            TRY(points.count ? add_to_batch(filler, bench, owner, &points) : MT_OK);
            continue;
        }
        for (int32_t done = 1; done < line.segments; done += STRETCH) {
            const Stop *stops = filler->plan->layout.stops.items + line.first + done;
            int32_t count = mini(line.segments - done, STRETCH);
            place_on_line(&bench->samples, stops, count, (Vec2){!rises, 0}, (Vec2){rises, 0});
            evaluate_edge(bench_sampler(filler, bench), (int32_t)edge, count);
            place_on_line(&bench->samples, stops, count, rises ? from : to, rises ? to : from);
            TRY(write_stops(filler, bench, owner / 4, stops, count));
        }
    }
    return flush_batch(filler, bench);
}

mt_status fill_cuts(void *context, size_t begin, size_t end, int worker) {
    const Filler *filler = context;
    Workbench *bench = &filler->benches[worker];
    TRY(reserve_stretch(bench));
    for (const Cut *cut = filler->plan->layout.cuts.items + begin; begin < end; begin++, cut++) {
        write_line_edges(filler, cut->line, -1);
        for (int32_t done = 1; done < cut->line.segments; done += STRETCH) {
            const Stop *stops = filler->plan->layout.stops.items + cut->line.first + done;
            int32_t count = mini(cut->line.segments - done, STRETCH);
            for (int32_t i = 0; i < count; i++) {
                bench->samples.u[i] = stops[i].place.u, bench->samples.v[i] = stops[i].place.v;
                bench->samples.spacing[i] = stops[i].spacing;
            }
            evaluate_patch(bench_sampler(filler, bench), 4 * cut->patch, count);
            TRY(write_stops(filler, bench, cut->patch, stops, count));
        }
    }
    return MT_OK;
}

void fill_loose(const Filler *filler) {
    const mt_cage *cage = filler->cage;
    const mt_output *out = filler->out;
    const int32_t *numbers = filler->plan->vertex_numbers;
    for (int32_t i = 0; i < cage->loose_vertex_count; i++) {
        int32_t source = cage->loose_vertices[i];
        size_t vertex = (size_t)numbers[source];
        write_vertex(out, vertex, load3(filler->surface->desc.positions, (size_t)source),
                     cage->patch_count + i, (Vec3){0});
        carry_to_loose_vertex(filler, source, numbers[source]);
        if (out->vertex_tangent_offsets)
            out->vertex_tangent_offsets[2 * vertex] = out->vertex_tangent_offsets[2 * vertex + 1] =
                0;
    }
    for (int32_t source = cage->surface_edge_count; source < cage->edge_count; source++) {
        int32_t edge = filler->plan->first_loose_edge + source - cage->surface_edge_count;
        carry_to_edges(filler, source, edge, 1);
        if (out->edge_vertices) {
            out->edge_vertices[2 * (size_t)edge] = numbers[cage->edge_vertices[source].low];
            out->edge_vertices[2 * (size_t)edge + 1] = numbers[cage->edge_vertices[source].high];
        }
    }
}
