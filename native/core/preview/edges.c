/* A plan's diced edges as tables, and the bands that stitch them to the inside of a subpatch. */
#include "fill/fill.h"
#include "preview/texels.h"

/* Writes the rungs of one band, from the first faces of a pattern, which lie along its first side.
 * A strip crosses from the outer row to the inner and back, so one rung may advance along both, in
 * that order. */
static mt_status write_band(Pattern *pattern, int even, int32_t outer, int32_t row, float *band) {
    Shape shape = {.sides = 4, .even_bands = even, .edge = {outer, 1, 1, 1}, .inside = {row, 2}};
    TRY(pattern_build(pattern, &shape));
    int32_t rungs = 0;
    int32_t o = 0;
    int32_t i = 0;
    for (bool was_outer = false; o + i < outer + row - 2;) {
        bool is_outer = pattern->corner_points[3 * (o + i)] < pattern->boundary_count;
        rungs += is_outer || !was_outer;
        o += is_outer;
        i += !is_outer;
        was_outer = is_outer;
        band[rungs] = (float)(o * BAND_FLOATS + i);
    }
    band[0] = (float)rungs;
    return MT_OK;
}

mt_status mt_preview_bands(float *bands) {
    Pattern pattern = {0};
    mt_status status = MT_OK;
    memset(bands, 0, MT_BAND_FLOATS * sizeof *bands);
    for (int even = 0; even < 2; even++)
        for (int32_t outer = 1; outer <= MAX_FACTOR; outer++)
            for (int32_t row = 2; row <= MAX_FACTOR && status == MT_OK; row++)
                status =
                    write_band(&pattern, even, outer, row, bands + band_start(even, outer, row));
    pattern_free(&pattern);
    return status;
}

mt_plan_sizes mt_preview_sizes(const mt_plan *plan) {
    return (mt_plan_sizes){(int32_t)plan->layout.subpatches.count,
                           (int32_t)plan->layout.edge_samples.count, plan->cage_sample_count,
                           plan->edge_vertex_end, plan->even_bands};
}

typedef struct {
    const mt_plan *plan;
    Texel *texels;
} Writer;

static mt_status write_samples(void *context, size_t begin, size_t end, int worker) {
    (void)worker;
    const Writer *writer = context;
    mt_plan_sizes sizes = mt_preview_sizes(writer->plan);
    const EdgeSample *sample = writer->plan->layout.edge_samples.items + begin;
    for (size_t i = begin; i < end; i++, sample++) {
        Vec2 patch_uv =
            i < (size_t)sizes.cage_edge_samples ? (Vec2){sample->t, 0} : sample->patch_uv;
        writer->texels[i] =
            (Texel){patch_uv.u, patch_uv.v, sample->spacing,
                    stored_index(sample->vertex < sizes.pins ? sample->vertex : -1)};
    }
    return MT_OK;
}

mt_status mt_preview_edges(const mt_plan *plan, mt_job *job, float *edge_samples) {
    return parallel_for(job, plan->layout.edge_samples.count, EDGE_SAMPLES_PER_RUN, write_samples,
                        &(Writer){plan, (Texel *)edge_samples});
}

mt_status mt_preview_pins(const mt_plan *plan, const mt_surface *pose, mt_job *job, float *pins) {
    if (pose->cage != plan->surface->cage)
        return MT_BAD_ARGUMENT;
    return fill_cage_positions(plan, pose, job, pins);
}
