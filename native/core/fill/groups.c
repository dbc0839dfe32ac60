/* Gathers subpatches into groups, and finds where their points lie and which vertices they are. */
#include "base/corners.h"
#include "fill/fill.h"

#define LANES 4
#include "base/lanes.h"

/* A subpatch with more points is a group of its own: joining would cost more than it saves. */
enum { MOST_JOINED_POINTS = 48 };

static mt_status find_pattern(const FillContext *fill, Scratch *scratch, const Subpatch *subpatch,
                              const Pattern **pattern) {
    if (subpatch->refinement) {
        *pattern = &subpatch->refinement->pattern;
        return MT_OK;
    }
    Shape shape = subpatch_shape(fill->plan, subpatch);
    return pattern_cached(&scratch->patterns, &shape, pattern);
}

static size_t interior_count(const mt_plan *plan, const Subpatch *subpatch) {
    bool is_last = subpatch + 1 == plan->layout.subpatches.items + plan->layout.subpatches.count;
    return (size_t)((is_last ? plan->counts.vertices : subpatch[1].vertices) - subpatch->vertices);
}

/* Decides how many subpatches the group takes, and where their points begin. */
static void choose_members(const mt_plan *plan, const Subpatch *first, const Subpatch *end,
                           Group *group) {
    size_t boundary = 0;
    size_t interior = 0;
    int count = 0;
    for (; count < BUNDLE_PATCHES && first + count < end; count++) {
        const Region *region = &first[count].region;
        size_t around = 0;
        for (int k = 0; k < region->sides; k++)
            around += (size_t)side_segments(region->side[k]);
        size_t inside = interior_count(plan, first + count);
        size_t points = boundary + interior;
        if (count && (around + inside > MOST_JOINED_POINTS || points > BUNDLE_POINTS))
            break;
        group->boundaries[count] = boundary;
        group->interiors[count] = interior;
        boundary += around;
        interior += inside;
        if (around + inside > MOST_JOINED_POINTS)
            end = first + 1;
    }
    group->count = count;
    group->boundaries[count] = boundary;
    group->interiors[count] = interior;
    for (int k = 0; k <= count; k++)
        group->interiors[k] += boundary;
}

static mt_status join_patterns(const FillContext *fill, Scratch *scratch, Group *group) {
    if (group->count == 1 && fill->needs_faces)
        return find_pattern(fill, scratch, group->subpatches, &group->pattern);
    size_t boundary = group->boundaries[group->count];
    group->pattern = &scratch->joined;
    if (!fill->needs_faces) {
        scratch->joined.boundary_count = (int32_t)boundary;
        scratch->joined.point_count = (int32_t)group->interiors[group->count];
        return MT_OK;
    }
    TRY(pattern_begin(&scratch->joined, (int32_t)boundary,
                      (int32_t)(group->interiors[group->count] - boundary)));
    for (int k = 0; k < group->count; k++) {
        const Pattern *part;
        TRY(find_pattern(fill, scratch, &group->subpatches[k], &part));
        pattern_join(&scratch->joined, part, (int32_t)group->boundaries[k],
                     (int32_t)group->interiors[k]);
    }
    return MT_OK;
}

/* Writes the vertex of each boundary point, and the edge that leaves it. With `locates`, it writes
 * their patch UVs too. */
INLINE void trace_boundaries(const mt_plan *plan, const Scratch *scratch, const Group *group,
                             bool locates) {
    const EdgeSample *edge_samples = plan->layout.edge_samples.items;
    int32_t *restrict vertices = scratch->vertices.items;
    int32_t *restrict edges = scratch->edges.items;
    float *restrict u = scratch->samples.u;
    float *restrict v = scratch->samples.v;
    for (int member = 0; member < group->count; member++) {
        const Region *region = &group->subpatches[member].region;
        for (int k = 0; k < region->sides; k++) {
            SideWalk side = walk_side(plan, region, k);
            ptrdiff_t back = side.step < 0 ? -1 : 0;
            const EdgeSample *sample = edge_samples + region->side[k].from;
            for (; sample != edge_samples + region->side[k].to; sample += side.step) {
                *vertices++ = sample->vertex;
                *edges++ = sample[back].edge;
                if (locates) {
                    Vec2 patch_uv = patch_uv_on_side(&side, sample);
                    *u++ = patch_uv.u;
                    *v++ = patch_uv.v;
                }
            }
        }
    }
}

static Bilinear corner_spacings(const mt_plan *plan, const Region *region) {
    const EdgeSample *samples = plan->layout.edge_samples.items;
    const Side *side = region->side;
    return corners_bilinear((Corners){samples[side[0].from].spacing, samples[side[1].from].spacing,
                                      samples[side[2].from].spacing,
                                      samples[side[region->sides - 1].from].spacing},
                            region->sides);
}

/* Writes the spacing of each interior point of subpatch k. With `locates`, it first writes their
 * patch UVs; otherwise it must be a whole patch that has them already. It may write up to 3 samples
 * further, but no patch UVs unless it locates. */
static void space_interior(const mt_plan *plan, const Samples *samples, const Group *group, int k,
                           bool locates) {
    const Subpatch *subpatch = &group->subpatches[k];
    size_t count = group->interiors[k + 1] - group->interiors[k];
    float *u = samples->u + group->interiors[k];
    float *v = samples->v + group->interiors[k];
    float *spacing = samples->spacing + group->interiors[k];
    if (!count)
        return;
    if (subpatch->refinement) {
        memcpy(u, subpatch->refinement->u, count * sizeof *u);
        memcpy(v, subpatch->refinement->v, count * sizeof *v);
        memset(spacing, 0, count * sizeof *spacing);
        return;
    }
    Bilinear spacings = corner_spacings(plan, &subpatch->region);
    RegionMap map = region_map(&subpatch->region);
    for (size_t i = 0; i < count; i += LANES) {
        Floats x = load(u + i);
        Floats y = load(v + i);
        store(spacing + i, blend(spacings, x, y));
        if (locates) {
            Ints own = (Ints){0, 1, 2, 3} < (int32_t)(count - i);
            store(u + i, choose(own, blend(map.u, x, y), x));
            store(v + i, choose(own, blend(map.v, x, y), y));
        }
    }
}

/* Writes where the interior points of subpatch k lie within its own region. */
static void place_interior(const mt_plan *plan, const Samples *samples, const Group *group, int k) {
    const Subpatch *subpatch = &group->subpatches[k];
    size_t first = group->interiors[k];
    if (subpatch->refinement || first == group->interiors[k + 1])
        return;
    if (plan->levels)
        dyadic_interior_points(subpatch->inside[0].segments, samples->u + first,
                               samples->v + first);
    else
        pattern_interior_points(subpatch->region.sides, subpatch->inside, samples->u + first,
                                samples->v + first);
}

/* Whether the next subpatches have the patterns and the patch UVs of the group before them. */
static bool repeats(const mt_plan *plan, const Group *group, const Subpatch *first,
                    const Subpatch *end) {
    bool same = plan->uniform && group->count && end - first >= group->count;
    for (int k = 0; same && k < group->count; k++)
        same = first[k].region.sides == group->subpatches[k].region.sides &&
               first[k].inside[0].segments == group->subpatches[k].inside[0].segments;
    /* A short group is not repeated, in case more can join it. */
    return same &&
           (group->count == BUNDLE_PATCHES ||
            group->pattern->point_count > (group->count > 1 ? BUNDLE_POINTS : MOST_JOINED_POINTS));
}

/* Prefetches the edge samples of the next `count` subpatches, and as many subpatches after those.
 */
static void prefetch_subpatches(const mt_plan *plan, const Subpatch *next, const Subpatch *end,
                                int count) {
    const EdgeSample *edge_samples = plan->layout.edge_samples.items;
    for (int k = 0; k < count && end - next > k + count; k++) {
        __builtin_prefetch(&next[k + count]);
        __builtin_prefetch(&next[k + count].corners);
        for (int side = 0; side < next[k].region.sides; side++) {
            __builtin_prefetch(&edge_samples[next[k].region.side[side].from]);
            __builtin_prefetch(&edge_samples[next[k].region.side[side].to]);
        }
    }
}

mt_status open_group(const FillContext *fill, Scratch *scratch, const Subpatch *first,
                     const Subpatch *end, Group *group) {
    const mt_plan *plan = fill->plan;
    bool is_new = !repeats(plan, group, first, end);
    group->subpatches = first;
    if (is_new) {
        choose_members(plan, first, end, group);
        TRY(join_patterns(fill, scratch, group));
        const Pattern *pattern = group->pattern;
        TRY(samples_reserve(&scratch->samples, (size_t)pattern->point_count));
        TRY(RESERVE(scratch->vertices, pattern->point_count));
        TRY(RESERVE(scratch->edges, pattern->boundary_count + pattern->inner_edge_count));
        trace_boundaries(plan, scratch, group, true);
        for (int k = 0; k < group->count; k++)
            place_interior(plan, &scratch->samples, group, k);
    } else {
        trace_boundaries(plan, scratch, group, false);
    }
    prefetch_subpatches(plan, first + group->count, end, group->count);
    for (int k = 0; (is_new || fill->out->positions) && k < group->count; k++)
        space_interior(plan, &scratch->samples, group, k, is_new);
    int32_t boundary = group->pattern->boundary_count;
    int32_t *restrict inner = scratch->vertices.items + boundary;
    for (int32_t i = 0, vertex = first->vertices, count = group->pattern->point_count - boundary;
         i < count; i++)
        inner[i] = vertex + i;
    return MT_OK;
}
