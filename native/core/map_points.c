/* Reads a map at scattered places, for baking. */
#define LANES 4
#include "sampling.h"

typedef struct {
    const mt_map *map;
    const float *uvs, *widths;
    bool bicubic;
    float *values;
} Reading;

static mt_status read_points(void *context, size_t begin, size_t end, int worker) {
    (void)worker;
    const Reading *reading = context;
    for (size_t first = begin; first < end; first += LANES) {
        Floats s = {0}, t = {0}, width = {0};
        for (size_t lane = 0, i = first; lane < LANES && i < end; lane++, i++)
            s[lane] = reading->uvs[2 * i], t[lane] = reading->uvs[2 * i + 1],
            width[lane] = reading->widths[i];
        Floats values = sample_map(reading->map, s, t, width, reading->bicubic);
        for (size_t lane = 0; lane < LANES && first + lane < end; lane++)
            reading->values[first + lane] = values[lane];
    }
    return MT_OK;
}

mt_status mt_map_sample(const mt_map *map, const float *uvs, const float *widths, size_t count,
                        int32_t bicubic, mt_job *job, float *values) {
    return parallel_for(job, count, 16384, read_points,
                        &(Reading){map, uvs, widths, bicubic, values});
}
