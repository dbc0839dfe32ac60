/* Reads a map at scattered points, for baking. */
#include "kernels/kernels.h"

enum { RUN = 4096 };

typedef struct {
    const mt_map *map;
    const float *uvs, *widths;
    bool bicubic;
    float *values;
    SampleKernel *sample;
} Sampling;

static mt_status read_points(void *context, size_t begin, size_t end, int worker) {
    (void)worker;
    const Sampling *sampling = context;
    float s[RUN] = {0};
    float t[RUN] = {0};
    float values[RUN] = {0};
    for (size_t i = begin; i < end; i++) {
        s[i - begin] = sampling->uvs[2 * i];
        t[i - begin] = sampling->uvs[2 * i + 1];

        values[i - begin] = sampling->widths[i];
    }
    sampling->sample(sampling->map, s, t, values, sampling->bicubic, end - begin, values);
    memcpy(sampling->values + begin, values, (end - begin) * sizeof *values);
    return MT_OK;
}

mt_status mt_map_sample(const mt_map *map, const float *uvs, const float *widths, size_t count,
                        int32_t bicubic, mt_job *job, float *values) {
    return parallel_for(job, count, RUN, read_points,
                        &(Sampling){map, uvs, widths, bicubic, values, choose_kernels(job).sample});
}
