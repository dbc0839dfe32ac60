/* Writes the vertices and edges that subpatches share, and the loose ones. */
#include "fill/fill.h"

enum { STRETCH = 256 };

static mt_status reserve_stretch(Scratch *scratch) {
    TRY(samples_reserve(&scratch->samples, STRETCH));
    TRY(samples_reserve(&scratch->other_side, STRETCH));
    TRY(samples_reserve(&scratch->queued, BUNDLE_POINTS));
    return RESERVE(scratch->vertices, STRETCH);
}

static Sampler scratch_sampler(const FillContext *fill, const Scratch *scratch) {
    return (Sampler){fill->surface, fill->kernels.evaluate, &scratch->samples,
                     &scratch->other_side};
}

mt_status fill_cage_vertices(void *context, size_t begin, size_t end, int worker) {
    const FillContext *fill = context;
    const mt_cage *cage = fill->cage;
    Scratch *scratch = &fill->scratches[worker];
    TRY(reserve_stretch(scratch));
    for (size_t vertex = begin; vertex < end; vertex++) {
        int32_t owner = cage->first_of_vertex[vertex];
        int32_t number = fill->plan->vertex_numbers[vertex];
        if (owner < 0 || number < 0)
            continue;
        const uint8_t *seams = fill->surface->vertex_seams;
        if (!(seams && seams[vertex])) {
            SidePoints point;
            point.count = 1;
            point.vertices[0] = number;
            point.u[0] = 0;
            point.spacings[0] = fill->plan->vertex_spacings[vertex];
            TRY(add_to_batch(fill, scratch, owner, &point));
            continue;
        }
        evaluate_vertex(scratch_sampler(fill, scratch), (int32_t)vertex,
                        fill->plan->vertex_spacings[vertex]);
        Vec2 patch_uv = domain_corner(owner % 4, patch_sides(cage, owner / 4));
        const Samples *samples = &scratch->samples;
        *samples->u = patch_uv.u;
        *samples->v = patch_uv.v;
        TRY(write_vertices(fill, scratch, samples,
                           (Points){owner / 4, 1, samples->u, samples->v, &number}, 0));
    }
    return flush_batch(fill, scratch);
}

/* Writes the result's edges along one diced edge. `cage_edge` is -1 for a split edge. */
static void write_segments(const FillContext *fill, DicedEdge diced, int32_t cage_edge) {
    const EdgeSample *edge_samples = fill->plan->layout.edge_samples.items + diced.first;
    int32_t *edge_vertices = fill->out->edge_vertices;
    if (!edge_vertices && !fill->carries_to_edges)
        return;
    int32_t first = 0;
    int32_t count = 0;
    for (int32_t i = 0; i < diced.segments; i++) {
        if (edge_samples[i].edge < 0)
            continue;
        if (!count++)
            first = edge_samples[i].edge;
        if (edge_vertices) {
            edge_vertices[2 * (size_t)edge_samples[i].edge] = edge_samples[i].vertex;
            edge_vertices[2 * (size_t)edge_samples[i].edge + 1] = edge_samples[i + 1].vertex;
        }
    }
    if (fill->carries_to_edges)
        carry_to_edges(fill, cage_edge, first, count);
}

static void locate_on_edge(const Samples *samples, const EdgeSample *edge_samples, int32_t count,
                           Vec2 from, Vec2 to) {
    for (int32_t i = 0; i < count; i++) {
        Vec2 patch_uv = lerp2(from, to, edge_samples[i].t);
        samples->u[i] = patch_uv.u;
        samples->v[i] = patch_uv.v;
        samples->spacing[i] = edge_samples[i].spacing;
    }
}

static mt_status write_edge_samples(const FillContext *fill, Scratch *scratch, int32_t patch,
                                    const EdgeSample *edge_samples, int32_t count) {
    for (int32_t i = 0; i < count; i++)
        scratch->vertices.items[i] = edge_samples[i].vertex;
    return write_vertices(
        fill, scratch, &scratch->samples,
        (Points){patch, count, scratch->samples.u, scratch->samples.v, scratch->vertices.items}, 0);
}

mt_status fill_cage_edges(void *context, size_t begin, size_t end, int worker) {
    const FillContext *fill = context;
    const mt_cage *cage = fill->cage;
    Scratch *scratch = &fill->scratches[worker];
    TRY(reserve_stretch(scratch));
    for (size_t edge = begin; edge < end; edge++) {
        DicedEdge diced = fill->plan->diced_edges[edge];
        int32_t owner = cage->first_of_edge[edge];
        int32_t sides = patch_sides(cage, owner / 4);
        bool rises = half_edge_rises(cage, owner);
        Vec2 from = domain_corner(owner % 4, sides);
        Vec2 to = domain_corner(next_half_edge(cage, owner) % 4, sides);
        write_segments(fill, diced, (int32_t)edge);
        if (!fill->out->positions)
            continue;
        const uint8_t *seams = fill->surface->edge_seams;
        if (diced.segments <= MOST_BATCHED_SEGMENTS && !(seams && seams[edge])) {
            const EdgeSample *sample = fill->plan->layout.edge_samples.items + diced.first + 1;
            SidePoints points;
            points.count = 0;
            for (int32_t i = 1; i < diced.segments; i++, sample++) {
                points.vertices[points.count] = sample->vertex;
                points.spacings[points.count] = sample->spacing;
                points.u[points.count] = rises ? sample->t : 1 - sample->t;
                points.count += sample->vertex >= 0;
            }
            TRY(points.count ? add_to_batch(fill, scratch, owner, &points) : MT_OK);
            continue;
        }
        for (int32_t done = 1; done < diced.segments; done += STRETCH) {
            const EdgeSample *edge_samples =
                fill->plan->layout.edge_samples.items + diced.first + done;
            int32_t count = mini(diced.segments - done, STRETCH);
            locate_on_edge(&scratch->samples, edge_samples, count, (Vec2){!rises, 0},
                           (Vec2){rises, 0});
            evaluate_edge(scratch_sampler(fill, scratch), (int32_t)edge, count);
            locate_on_edge(&scratch->samples, edge_samples, count, rises ? from : to,
                           rises ? to : from);
            TRY(write_edge_samples(fill, scratch, owner / 4, edge_samples, count));
        }
    }
    return flush_batch(fill, scratch);
}

mt_status fill_split_edges(void *context, size_t begin, size_t end, int worker) {
    const FillContext *fill = context;
    Scratch *scratch = &fill->scratches[worker];
    TRY(reserve_stretch(scratch));
    for (const SplitEdge *split = fill->plan->layout.split_edges.items + begin; begin < end;
         begin++, split++) {
        write_segments(fill, split->diced, -1);
        for (int32_t done = 1; fill->out->positions && done < split->diced.segments;
             done += STRETCH) {
            const EdgeSample *edge_samples =
                fill->plan->layout.edge_samples.items + split->diced.first + done;
            int32_t count = mini(split->diced.segments - done, STRETCH);
            for (int32_t i = 0; i < count; i++) {
                scratch->samples.u[i] = edge_samples[i].patch_uv.u;
                scratch->samples.v[i] = edge_samples[i].patch_uv.v;
                scratch->samples.spacing[i] = edge_samples[i].spacing;
            }
            evaluate_patch(scratch_sampler(fill, scratch), 4 * split->patch, count);
            TRY(write_edge_samples(fill, scratch, split->patch, edge_samples, count));
        }
    }
    return MT_OK;
}

void fill_loose(const FillContext *fill) {
    const mt_cage *cage = fill->cage;
    const mt_output *out = fill->out;
    const int32_t *numbers = fill->plan->vertex_numbers;
    for (int32_t i = 0; out->positions && i < cage->loose_vertex_count; i++) {
        int32_t source = cage->loose_vertices[i];
        size_t vertex = (size_t)numbers[source];
        write_vertex(out, vertex, load3(fill->surface->desc.positions, (size_t)source),
                     cage->patch_count + i, (Vec3){0});
        write_base(out, vertex, load3(out->positions, vertex), (Vec3){0});
        if (out->vertex_spared_shares)
            out->vertex_spared_shares[vertex] = 1;
        carry_to_loose_vertex(fill, source, numbers[source]);
    }
    for (int32_t source = cage->surface_edge_count; source < cage->edge_count; source++) {
        int32_t edge = fill->plan->first_loose_edge + source - cage->surface_edge_count;
        carry_to_edges(fill, source, edge, 1);
        if (out->edge_vertices) {
            out->edge_vertices[2 * (size_t)edge] = numbers[cage->edge_vertices[source].low];
            out->edge_vertices[2 * (size_t)edge + 1] = numbers[cage->edge_vertices[source].high];
        }
    }
}
