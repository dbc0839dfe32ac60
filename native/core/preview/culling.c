/* Finds the subpatches that a view may see, and how near they are. It runs for every frame. */
#define LANES 4
#include "base/lanes.h"
#include "plan/plan.h"
#include "preview/texels.h"
#include "surface/bounds.h"

/* Culling this many subpatches is worth starting a thread for. */
enum { SUBPATCHES_PER_RUN = 8192 };

enum { PLANES = 6 };

/* In each lane alike. What is seen has dot(inward, point) + offset > 0. */
typedef struct {
    Floats3 inward;
    Floats offset;
} Plane;

/* Writes the near plane, the four at the sides, and the far plane. */
static void find_planes(const double *to_clip, Plane planes[PLANES]) {
    static const int AXES[PLANES] = {2, 0, 0, 1, 1, 2};
    for (int i = 0; i < PLANES; i++) {
        double p[4];
        for (int k = 0; k < 4; k++)
            p[k] = to_clip[12 + k] + (i % 2 ? -1 : 1) * to_clip[4 * AXES[i] + k];
        double size = sqrt(p[0] * p[0] + p[1] * p[1] + p[2] * p[2]);
        size = size > 0 ? size : 1;
        Vec3 inward = {(float)(p[0] / size), (float)(p[1] / size), (float)(p[2] / size)};
        planes[i] = (Plane){splat3(inward), splat((float)(p[3] / size))};
    }
}

/* What bounds all regions of one patch. */
typedef struct {
    const PatchRecord *record;
    float low, high; /* multiples of the blended direction */
    float margin;
    float twist; /* how far a diagonal of the whole patch can leave its chord */
} PatchBounds;

static PatchBounds patch_bounds(const PatchRecord *record, const mt_surface *pose) {
    Relief relief = pose->relief;
    if (pose->cage->inverted_faces)
        relief = (Relief){-relief_height(pose), relief_height(pose), relief.sideways};
    BendBounds bent = bend_bounds(record->bends);
    float low = relief.low / bent.shortest_normal;
    float high = relief.high / bent.shortest_normal;
    /* A band adds a share of its mitre to a shorter offset along the patch's own direction. */
    float mitre = record->band_count ? longest_mitre(pose) * relief_height(pose) : 0;
    float twist =
        length(twist_of(&record->flat)) + length(twist_of(&record->direction)) * maxf(high, -low);
    return (PatchBounds){record, low, high, bent.bulge + relief.sideways + mitre, twist / 4};
}

static float least_lane(Floats x) {
    return minf(minf(x[0], x[1]), minf(x[2], x[3]));
}

static float greatest_lane(Floats x) {
    return maxf(maxf(x[0], x[1]), maxf(x[2], x[3]));
}

/* Returns a region's depth and writes its slack, as mt_culled has them. The region lies within its
 * corners' prism, widened by a margin. A prism, unlike a ball, stays narrow for a small part of a
 * high landscape. */
static float region_depth(const Region *region, const PatchBounds *patch,
                          const Plane planes[PLANES], float *slack) {
    const Vec2 *c = region->corner;
    const Vec2 *last = &c[region->sides - 1];
    Floats u = {c[0].u, c[1].u, c[2].u, last->u};
    Floats v = {c[0].v, c[1].v, c[2].v, last->v};
    Floats3 base = blend3(&patch->record->flat, u, v);
    Floats3 direction = blend3(&patch->record->direction, u, v);
    /* Slanted sides on a twisted quad leave their chords. */
    Floats slants = (__builtin_shufflevector(u, u, 1, 2, 3, 0) - u) *
                    (__builtin_shufflevector(v, v, 1, 2, 3, 0) - v);
    float margin = patch->margin;
    EACH_LANE margin += patch->twist * fabsf(slants[lane]);

    float depth = 0;
    *slack = INFINITY;
    for (int i = 0; i < PLANES; i++) {
        Floats within = dot3(planes[i].inward, base) + planes[i].offset;
        Floats rise = dot3(planes[i].inward, direction);
        Floats low = within + patch->low * rise;
        Floats high = within + patch->high * rise;
        float deepest = greatest_lane(choose(low > high, low, high)) + margin;
        if (deepest < 0) {
            *slack = -deepest;
            return UNSEEN;
        }
        *slack = minf(*slack, deepest);
        if (i == 0)
            depth = minf(least_lane(low), least_lane(high)) - margin;
    }
    return depth > 0 ? depth : 0;
}

/* The most that any point of a sphere has moved towards a plane or away from it. */
static float greatest_drift(const Plane now[PLANES], const double *earlier, const float *sphere) {
    Plane before[PLANES];
    find_planes(earlier, before);
    float drift = 0;
    for (int i = 0; i < PLANES; i++) {
        Floats3 turn = sub3(now[i].inward, before[i].inward);
        Floats shift = dot3(turn, splat3(load3(sphere, 0))) + (now[i].offset - before[i].offset);
        drift = maxf(drift, fabsf(shift[0]) + length3(turn)[0] * sphere[3]);
    }
    return drift;
}

typedef struct {
    const mt_plan *plan;
    const mt_surface *pose;
    const mt_cull_desc *desc;
    mt_culled *culled;
    float drift;
    Plane planes[PLANES];
} Culling;

static mt_status cull(void *context, size_t begin, size_t end, int worker) {
    (void)worker;
    const Culling *culling = context;
    bool is_update = culling->desc->earlier != NULL;
    float *depths = culling->culled->depths;
    float *slacks = culling->culled->slacks;
    PatchBounds patch = {0};
    int32_t gained = 0;
    for (size_t i = begin; i < end; i++) {
        if (is_update && (slacks[i] -= culling->drift) > 0)
            continue;
        const Subpatch *subpatch = &culling->plan->layout.subpatches.items[i];
        const PatchRecord *record =
            (const PatchRecord *)culling->desc->patches + subpatch->region.patch;
        if (subpatch->refinement)
            return MT_BAD_ARGUMENT;
        if (record != patch.record)
            patch = patch_bounds(record, culling->pose);
        bool was_seen = is_update && depths[i] != UNSEEN;
        depths[i] = region_depth(&subpatch->region, &patch, culling->planes, &slacks[i]);
        if (was_seen != (depths[i] != UNSEEN)) {
            Shape shape = subpatch_shape(culling->plan, subpatch);
            gained += (was_seen ? -1 : 1) *
                      triangles_between(shape_boundary_count(&shape), shape_interior_count(&shape));
        }
    }
    __atomic_fetch_add(&culling->culled->triangles, gained, __ATOMIC_RELAXED);
    return MT_OK;
}

mt_status mt_preview_cull(const mt_plan *plan, const mt_surface *pose, const mt_cull_desc *desc,
                          mt_job *job, mt_culled *culled) {
    if (pose->cage != plan->surface->cage)
        return MT_BAD_ARGUMENT;
    Culling culling = {plan, pose, desc, .culled = culled};
    find_planes(desc->to_clip, culling.planes);
    if (desc->earlier)
        culling.drift = greatest_drift(culling.planes, desc->earlier, desc->sphere);
    else
        culled->triangles = 0;
    return parallel_for(job, plan->layout.subpatches.count, SUBPATCHES_PER_RUN, cull, &culling);
}
