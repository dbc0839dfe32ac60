/* Sorts the subpatches that a view may see, and gives each its range in the GPU's mesh. */
#include "plan/plan.h"
#include "preview/texels.h"

/* One subpatch, as tessellate.glsl reads it. */
typedef struct {
    Vec2 corners[4];
    float first_samples[4], signed_segments[4];
    Texel rows[2];
    float patch, first_point, first_rung, sides;
} SubpatchRecord;

_Static_assert(sizeof(SubpatchRecord) == MT_SUBPATCH_TEXELS * sizeof(Texel), "subpatch record");

static bool fits_the_shaders(const Subpatch *subpatch) {
    for (int k = 0; k < subpatch->region.sides; k++)
        if (side_segments(subpatch->region.side[k]) > MAX_FACTOR)
            return false;
    return !subpatch->refinement;
}

/* The number of rungs in a shape's strip, as pattern.glsl lays them out. */
static int32_t rung_count(const Shape *shape, const float *bands) {
    int32_t nu = shape->inside[0];
    int32_t nv = shape->inside[1];
    int32_t rings = mini(nu, nv) / 2;
    int32_t rungs = mini(nu, nv) % 2 * 3 * (abs(nu - nv) + 1);
    if (!rings)
        return rungs;
    for (int k = 0; k < shape->sides; k++)
        rungs += (int32_t)bands[band_start(shape->even_bands, shape->edge[k], k % 2 ? nv : nu)];
    return rungs + 2 + rings + (rings - 1) * shape->sides * (nu + nv - 2 * rings) / 2;
}

static SubpatchRecord describe(const Subpatch *subpatch, int32_t first_point, int32_t first_rung) {
    const Region *region = &subpatch->region;
    SubpatchRecord record = {.patch = stored_index(region->patch),
                             .first_point = stored_index(first_point),
                             .first_rung = stored_index(first_rung),
                             .sides = (float)region->sides};
    for (int k = 0; k < region->sides; k++) {
        record.corners[k] = region->corner[k];
        record.first_samples[k] = stored_index(region->side[k].from);
        record.signed_segments[k] = (float)(region->side[k].to - region->side[k].from);
    }
    for (int axis = 0; axis < 2; axis++) {
        Row row = subpatch->inside[axis];
        record.rows[axis] = (Texel){(float)row.segments, (float)row.coarse, (float)row.blend, 0};
    }
    return record;
}

/* Near subpatches are drawn first, so that the depth test spares the shading of what they hide.
 * A coarse order does that, and mostly keeps neighbours together. */
enum { DEPTH_BINS = 64 };

/* What the subpatches are sorted by. */
typedef struct {
    const mt_plan *plan;
    const mt_strips_desc *desc;
    uint32_t nearest; /* a level */
    int shift;        /* from levels beyond that to bins */
} Sorting;

/* A number that rises about as the logarithm of a depth does. */
static uint32_t level_of(float depth) {
    uint32_t bits;
    memcpy(&bits, &depth, sizeof bits);
    return bits;
}

/* Spreads the bins over the depths above 0. */
static Sorting new_sorting(const mt_plan *plan, const mt_strips_desc *desc) {
    Sorting sorting = {plan, desc, UINT32_MAX, 0};
    uint32_t farthest = 0;
    for (size_t i = 0; i < plan->layout.subpatches.count; i++) {
        if (desc->depths[i] > 0) {
            uint32_t level = level_of(desc->depths[i]);
            sorting.nearest = level < sorting.nearest ? level : sorting.nearest;
            farthest = level > farthest ? level : farthest;
        }
    }
    while (farthest && (farthest - sorting.nearest) >> sorting.shift >= DEPTH_BINS)
        sorting.shift++;
    return sorting;
}

static int32_t group_of(const Sorting *sorting, size_t subpatch) {
    const mt_plan *plan = sorting->plan;
    int32_t patch = plan->layout.subpatches.items[subpatch].region.patch;
    const int32_t *groups = sorting->desc->face_groups;
    return groups ? groups[plan->surface->cage->patch_faces[patch]] : 0;
}

static size_t bin_of(const Sorting *sorting, size_t subpatch) {
    float depth = sorting->desc->depths[subpatch];
    return (size_t)group_of(sorting, subpatch) * DEPTH_BINS +
           (depth > 0 ? (level_of(depth) - sorting->nearest) >> sorting->shift : 0);
}

/* A counting sort of the subpatches that are seen, by group and then by depth. `ends` starts as
 * zeros, one more than there are bins, and takes the end of each bin in `order`. */
static mt_status sort_subpatches(const Sorting *sorting, int32_t *ends, int32_t *order) {
    const mt_strips_desc *desc = sorting->desc;
    size_t count = sorting->plan->layout.subpatches.count;
    for (size_t i = 0; i < count; i++) {
        if (desc->depths[i] == UNSEEN)
            continue;
        int32_t group = group_of(sorting, i);
        if (group < 0 || group >= desc->group_count)
            return MT_BAD_INDEX;
        ends[bin_of(sorting, i) + 1]++;
    }
    for (size_t bin = 1; bin < (size_t)desc->group_count * DEPTH_BINS; bin++)
        ends[bin] += ends[bin - 1];
    for (size_t i = 0; i < count; i++)
        if (desc->depths[i] != UNSEEN)
            order[ends[bin_of(sorting, i)]++] = (int32_t)i;
    return MT_OK;
}

static mt_status write_records(const Sorting *sorting, const int32_t *ends, const int32_t *order,
                               SubpatchRecord *records, int32_t *group_starts, mt_seen *seen) {
    int32_t first_rung = group_starts[0] = 0;
    for (int32_t group = 1; group <= sorting->desc->group_count; group++) {
        for (; seen->subpatches < ends[(size_t)group * DEPTH_BINS - 1]; seen->subpatches++) {
            const Subpatch *subpatch =
                &sorting->plan->layout.subpatches.items[order[seen->subpatches]];
            if (!fits_the_shaders(subpatch))
                return MT_BAD_ARGUMENT;
            Shape shape = subpatch_shape(sorting->plan, subpatch);
            int32_t rungs = rung_count(&shape, sorting->desc->bands);
            records[seen->subpatches] = describe(subpatch, seen->points, first_rung);
            first_rung += rungs;
            seen->points +=
                maxi(shape_boundary_count(&shape) + shape_interior_count(&shape), rungs);
        }
        group_starts[group] = first_rung;
    }
    return MT_OK;
}

mt_status mt_preview_subpatches(const mt_plan *plan, const mt_strips_desc *desc, float *subpatches,
                                int32_t *group_starts, mt_seen *seen) {
    *seen = (mt_seen){0};
    if (desc->group_count < 1)
        return MT_BAD_ARGUMENT;
    size_t bins = (size_t)desc->group_count * DEPTH_BINS;
    int32_t *ends = calloc(bins + 1 + plan->layout.subpatches.count, sizeof *ends);
    TRY(ends ? MT_OK : MT_NO_MEMORY);
    int32_t *order = ends + bins + 1;
    Sorting sorting = new_sorting(plan, desc);
    mt_status status = sort_subpatches(&sorting, ends, order);
    if (status == MT_OK)
        status =
            write_records(&sorting, ends, order, (SubpatchRecord *)subpatches, group_starts, seen);
    free(ends);
    return status;
}
