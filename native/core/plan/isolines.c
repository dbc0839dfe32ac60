/* Plans isolines. Each patch has a rail, the side that its lines run along; they cross the two
 * sides beside it. Rails are chosen strip by strip, so that lines go on from face to face. */
#include "plan/planner.h"

enum { UNSET = -1 };

typedef struct {
    const mt_cage *cage;
    int32_t *rails; /* per patch: the half-edge that is its rail */
    int32_t *queue, queued;
} Strips;

/* The one other half-edge of this one's edge, if its patch has no rail yet, or else -1. */
static int32_t free_twin(const Strips *strips, int32_t half_edge) {
    const mt_cage *cage = strips->cage;
    int32_t first = cage->first_of_edge[cage->half_edge_edges[half_edge]];
    int32_t second = cage->next_of_edge[first];
    int32_t twin = first == half_edge ? second : first;
    bool paired = second >= 0 && cage->next_of_edge[second] < 0;
    return paired && strips->rails[twin / 4] == UNSET ? twin : -1;
}

static bool crosses(const Strips *strips, int32_t half_edge) {
    int32_t rail = strips->rails[half_edge / 4];
    return rail != UNSET && (half_edge == next_half_edge(strips->cage, rail) ||
                             half_edge == previous_half_edge(strips->cage, rail));
}

/* 1 if the patches that have rails run along this edge, -1 if any crosses it, and 0 if there are
 * none. */
static int edge_use(const Strips *strips, int32_t edge) {
    const mt_cage *cage = strips->cage;
    int use = 0;
    for (int32_t half_edge = cage->first_of_edge[edge]; half_edge >= 0 && use >= 0;
         half_edge = cage->next_of_edge[half_edge])
        use = crosses(strips, half_edge) ? -1 : use | (strips->rails[half_edge / 4] != UNSET);
    return use;
}

/* How well a half-edge suits a triangle as its rail. The lines should agree with its neighbours',
 * or else go on as straight as they can. */
static float merit(const Strips *strips, int32_t half_edge, Vec3 heading) {
    return 2 * (float)edge_use(strips, strips->cage->half_edge_edges[half_edge]) +
           fabsf(dot(heading, half_edge_direction(strips->cage, half_edge)));
}

static void set_rail(Strips *strips, int32_t rail) {
    strips->rails[rail / 4] = strips->queue[strips->queued++] = rail;
}

/* Gives rails to the patches that the lines enter, one after another, from the side `exit` on. */
static void follow_strip(Strips *strips, int32_t rail, int32_t exit) {
    const mt_cage *cage = strips->cage;
    for (int32_t entry; (entry = free_twin(strips, exit)) >= 0;) {
        Vec3 heading = half_edge_direction(cage, rail);
        int32_t after = next_half_edge(cage, entry);
        int32_t before = previous_half_edge(cage, entry);
        bool turns = patch_sides(cage, entry / 4) == 3 &&
                     merit(strips, before, heading) > merit(strips, after, heading);
        rail = turns ? before : after;
        exit = turns ? after : next_half_edge(cage, after);
        set_rail(strips, rail);
    }
}

static void add_strip(Strips *strips, int32_t rail) {
    set_rail(strips, rail);
    follow_strip(strips, rail, next_half_edge(strips->cage, rail));
    follow_strip(strips, rail, previous_half_edge(strips->cage, rail));
}

/* The rail that starts a strip: the patch's most level side, or its most upright, so that separate
 * parts agree. Where z cannot tell, y does. A triangle's longest side is passed over, since it is
 * likely a quad's diagonal. */
static int32_t first_rail(const mt_cage *cage, int32_t patch, bool upright) {
    int32_t best = 4 * patch;
    int32_t sides = patch_sides(cage, patch);
    float best_score = -INFINITY;
    float lengths[4];
    for (int k = 0; k < sides; k++)
        lengths[k] = edge_length(cage, cage->half_edge_edges[4 * patch + k]);
    for (int k = 0; k < sides; k++) {
        Vec3 direction = half_edge_direction(cage, 4 * patch + k);
        float score = (fabsf(direction.z) + 0.01f * fabsf(direction.y)) * (upright ? 1 : -1);
        bool longest = sides == 3 && lengths[k] > maxf(lengths[(k + 1) % 3], lengths[(k + 2) % 3]);
        if (!longest && score > best_score) {
            best = 4 * patch + k;
            best_score = score;
        }
    }
    return best;
}

static void choose_rails(Strips *strips, bool upright) {
    const mt_cage *cage = strips->cage;
    memset(strips->rails, UNSET, (size_t)cage->patch_count * sizeof *strips->rails);
    int32_t done = 0;
    for (int sides = 4; sides >= 3; sides--) {
        for (int32_t patch = 0; patch < cage->patch_count; patch++) {
            if (strips->rails[patch] == UNSET && patch_sides(cage, patch) == sides)
                add_strip(strips, first_rail(cage, patch, upright));
            for (; done < strips->queued; done++) {
                int32_t rail = strips->queue[done];
                int32_t twin = free_twin(strips, rail);
                if (twin >= 0)
                    add_strip(strips, twin);
                if (patch_sides(cage, rail / 4) == 4 && (twin = free_twin(strips, rail ^ 2)) >= 0)
                    add_strip(strips, twin);
            }
        }
    }
}

/* Moves an edge's samples to a row's points, and marks them as part of the result. */
static void use_as_isoline(EdgeSample *edge_samples, int32_t segments, const float *row) {
    for (int32_t i = 0; i <= segments; i++) {
        edge_samples[i] = new_edge_sample(row[i], 0, edge_samples[i].spacing);
        edge_samples[i].vertex = USED;
        edge_samples[i].edge = i < segments ? USED : UNSET;
    }
}

/* Appends the isolines across one patch, as split edges. */
static mt_status add_isolines(mt_plan *plan, int32_t rail, int32_t lines, int32_t segments,
                              const float *row) {
    Region region = whole_patch(plan, rail / 4);
    Layout *layout = &plan->layout;
    int k = rail % 4;
    int after = (k + 1) % region.sides;
    int before = (k + region.sides - 1) % region.sides;
    Side left = region.side[before];
    Side right = region.side[after];
    TRY(RESERVE(layout->split_edges, lines));
    TRY(RESERVE(layout->edge_samples, (size_t)lines * ((size_t)segments + 1)));
    for (int32_t line = 1; line < lines; line++) {
        float share = (float)line / (float)lines;
        Vec2 from = lerp2(region.corner[k], region.corner[before], share);
        Vec2 to = lerp2(region.corner[after], region.corner[(after + 1) % region.sides], share);
        SplitEdge split = {{(int32_t)layout->edge_samples.count, segments},
                           region.patch,
                           left.to - line * side_step(left),
                           right.from + line * side_step(right)};
        EdgeSample *edge_samples = layout->edge_samples.items + split.diced.first;
        for (int32_t i = 0; i <= segments; i++)
            PUSH(layout->edge_samples) = new_edge_sample(0, 0, -1);
        use_as_isoline(edge_samples, segments, row);
        for (int32_t i = 0; i <= segments; i++)
            edge_samples[i].patch_uv = lerp2(from, to, edge_samples[i].t);
        spread_spacing(edge_samples, segments, layout->edge_samples.items[split.start].spacing,
                       layout->edge_samples.items[split.end].spacing);
        PUSH(layout->split_edges) = split;
    }
    return MT_OK;
}

static mt_status lay_out(Planner *planner, Arena *scratch) {
    const mt_plan_desc *desc = planner->desc;
    const mt_cage *cage = planner->surface->cage;
    mt_plan *plan = planner->plan;
    int32_t lines = maxi((int32_t)((float)desc->line_density * planner->scale), 1);
    float detail = clampf(desc->line_detail * planner->scale, 1, FINEST_FACTOR);
    Row row = mesh_row(detail, desc->partition);
    Strips strips = {.cage = cage,
                     .rails = NEW(scratch, int32_t, cage->patch_count),
                     .queue = NEW(scratch, int32_t, cage->patch_count)};
    float *points = NEW(scratch, float, row.segments + 4);
    TRY_ARENA(scratch);
    TRY(spend(planner, (int64_t)cage->patch_count * lines * row.segments));
    row_points(row, points);
    choose_rails(&strips, desc->upright_lines);
    for (int32_t edge = 0; edge < cage->surface_edge_count; edge++) {
        bool crossed = edge_use(&strips, edge) < 0;
        TRY(add_even_edge(planner, edge, crossed ? lines : row.segments, detail));
        if (!crossed)
            use_as_isoline(plan->layout.edge_samples.items + plan->diced_edges[edge].first,
                           row.segments, points);
    }
    TRY(finish_edges(planner));
    for (int32_t patch = 0; patch < cage->patch_count; patch++)
        TRY(add_isolines(plan, strips.rails[patch], lines, row.segments, points));
    return check_cancel(planner->job);
}

mt_status lay_out_isolines(Planner *planner) {
    Arena scratch = {0};
    mt_status status = lay_out(planner, &scratch);
    arena_free(&scratch);
    return status;
}
