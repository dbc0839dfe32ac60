/* Picks the subpatches that a view may see, and gives each its range in the GPU's mesh. */
#include "plan/plan.h"
#include "preview/texels.h"
#include "surface/bounds.h"

/* One subpatch, as tessellate.glsl reads it. */
typedef struct {
    Vec2 corners[4];
    float first_samples[4], signed_segments[4];
    Texel rows[2];
    float patch, first_point, first_rung, sides;
} SubpatchRecord;

_Static_assert(sizeof(SubpatchRecord) == MT_SUBPATCH_TEXELS * sizeof(Texel), "subpatch record");

/* Whether any of a region may lie within all the planes. It lies within its corners' prism, widened
 * by the bulge. A prism, unlike a ball, stays narrow for a small part of a high landscape. */
static bool may_be_seen(const Region *region, const mt_cull_desc *desc, const mt_surface *pose) {
    Relief relief = pose->relief;
    if (pose->cage->inverted_faces)
        relief = (Relief){-relief_height(pose), relief_height(pose), relief.sideways};
    const PatchRecord *patch = (const PatchRecord *)desc->patches + region->patch;
    BendBounds bent = bend_bounds(patch->bends);
    /* A band adds a share of its mitre to a shorter offset along the patch's own direction. */
    float margin = bent.bulge + relief.sideways +
                   (patch->band_count ? longest_mitre(pose) * relief_height(pose) : 0);
    float stretch = 1 / bent.shortest_normal;
    Vec3 points[8];
    for (int k = 0; k < region->sides; k++) {
        Vec2 at = region->corner[k];
        Vec3 base = bilinear3_at(&patch->flat, at.u, at.v);
        Vec3 direction = scale(bilinear3_at(&patch->direction, at.u, at.v), stretch);
        points[2 * k] = add_scaled(base, direction, relief.low);
        points[2 * k + 1] = add_scaled(base, direction, relief.high);
        /* A slanted side on a twisted quad leaves its chord by up to this. */
        Vec2 next = region->corner[(k + 1) % region->sides];
        Vec3 twist = twist_of(&patch->flat);
        Vec3 turn = twist_of(&patch->direction);
        margin += fabsf((next.u - at.u) * (next.v - at.v)) / 4 *
                  (length(twist) + length(turn) * stretch * maxf(relief.high, -relief.low));
    }
    for (const float *plane = desc->planes; plane < desc->planes + 4 * desc->plane_count;
         plane += 4) {
        Vec3 inward = load3(plane, 0);
        float deepest = -INFINITY;
        for (int k = 0; k < 2 * region->sides; k++)
            deepest = maxf(deepest, dot(inward, points[k]));
        if (deepest + plane[3] + margin * length(inward) < 0)
            return false;
    }
    return true;
}

static bool fits_the_shaders(const Subpatch *subpatch) {
    for (int k = 0; k < subpatch->region.sides; k++)
        if (side_segments(subpatch->region.side[k]) > MAX_FACTOR)
            return false;
    return !subpatch->refinement;
}

typedef struct {
    const mt_plan *plan;
    const mt_cull_desc *desc;
    const mt_surface *pose;
    int32_t *groups; /* per subpatch; -1 if it is not seen */
    uint8_t *marks;
} Culling;

static mt_status cull(void *context, size_t begin, size_t end, int worker) {
    (void)worker;
    const Culling *culling = context;
    const mt_cull_desc *desc = culling->desc;
    for (size_t i = begin; i < end; i++) {
        const Subpatch *subpatch = &culling->plan->layout.subpatches.items[i];
        int32_t face = culling->plan->surface->cage->patch_faces[subpatch->region.patch];
        int32_t group = desc->face_groups ? desc->face_groups[face] : 0;
        if (group < 0 || group >= desc->group_count)
            return MT_BAD_INDEX;
        if (!fits_the_shaders(subpatch))
            return MT_BAD_ARGUMENT;
        culling->marks[i] = may_be_seen(&subpatch->region, desc, culling->pose);
        culling->groups[i] = culling->marks[i] ? group : -1;
    }
    return MT_OK;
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

/* Writes the records of the subpatches that are seen, and sorts their strips by group. It is a
 * counting sort, in which each start ends up one entry further on. */
static void write_subpatches(const Culling *culling, SubpatchRecord *records, int32_t *starts,
                             mt_seen *seen) {
    const mt_plan *plan = culling->plan;
    const Subpatch *subpatches = plan->layout.subpatches.items;
    int32_t groups = culling->desc->group_count;
    memset(starts, 0, ((size_t)groups + 1) * sizeof *starts);
    for (size_t i = 0; i < plan->layout.subpatches.count; i++) {
        if (culling->groups[i] >= 0 && culling->groups[i] + 2 <= groups) {
            Shape shape = subpatch_shape(plan, &subpatches[i]);
            starts[culling->groups[i] + 2] += rung_count(&shape, culling->desc->bands);
        }
    }
    for (int32_t group = 2; group <= groups; group++)
        starts[group] += starts[group - 1];
    for (size_t i = 0; i < plan->layout.subpatches.count; i++) {
        if (culling->groups[i] < 0)
            continue;
        Shape shape = subpatch_shape(plan, &subpatches[i]);
        int32_t *next = &starts[culling->groups[i] + 1];
        records[seen->subpatches++] = describe(&subpatches[i], seen->points, *next);
        *next += rung_count(&shape, culling->desc->bands);
        int32_t boundary = shape_boundary_count(&shape);
        int32_t interior = shape_interior_count(&shape);
        seen->points += boundary + interior;
        seen->triangles += triangles_between(boundary, interior);
    }
}

mt_status mt_preview_subpatches(const mt_plan *plan, const mt_surface *pose,
                                const mt_cull_desc *desc, mt_job *job, float *subpatches,
                                int32_t *group_starts, uint8_t *marks, mt_seen *seen) {
    size_t count = plan->layout.subpatches.count;
    *seen = (mt_seen){0};
    if (pose->cage != plan->surface->cage || desc->group_count < 1)
        return MT_BAD_ARGUMENT;
    Culling culling = {plan, desc, pose, malloc((count + 1) * sizeof(int32_t)), marks};
    TRY(culling.groups ? MT_OK : MT_NO_MEMORY);
    mt_status status = parallel_for(job, count, 4096, cull, &culling);
    if (status == MT_OK)
        write_subpatches(&culling, (SubpatchRecord *)subpatches, group_starts, seen);
    free(culling.groups);
    return status;
}
