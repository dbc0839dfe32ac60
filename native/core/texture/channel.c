/* Turns pixels into single values. */
#include "base/parallel.h"
#include "base/srgb.h"

enum { RUN = 1 << 16 };

typedef struct {
    const float *pixels;
    size_t channels;
    mt_channel channel;
    bool decode_srgb;
    float *values;
    uint64_t digest;
} Extraction;

static mt_status extract(void *context, size_t begin, size_t end, int worker) {
    (void)worker;
    Extraction *job = context;
    size_t channels = job->channels;
    size_t green = channels < 3 ? 0 : 1;
    size_t blue = 2 * green;
    size_t single = job->channel == MT_ALPHA   ? channels - 1
                    : job->channel == MT_GREEN ? green
                    : job->channel == MT_BLUE  ? blue
                                               : 0;
    bool mixes = job->channel == MT_MEAN || job->channel == MT_LUMINANCE;
    bool decodes = job->decode_srgb && job->channel != MT_ALPHA;
    float green_share = job->channel == MT_MEAN ? 1.0f / 3 : 0.7152f;
    float blue_share = job->channel == MT_MEAN ? 1.0f / 3 : 0.0722f;
    for (size_t i = begin; i < end; i++) {
        const float *pixel = job->pixels + i * channels;
        float value = decodes ? srgb_to_linear(pixel[single]) : pixel[single];
        /* A grey pixel keeps its value to the last bit. */
        if (mixes && (pixel[green] != *pixel || pixel[blue] != *pixel))
            value +=
                green_share * ((decodes ? srgb_to_linear(pixel[green]) : pixel[green]) - value) +
                blue_share * ((decodes ? srgb_to_linear(pixel[blue]) : pixel[blue]) - value);
        job->values[i] = value;
    }
    uint64_t digest = hash_words(begin, job->values + begin, (end - begin) * sizeof(float));
    __atomic_fetch_add(&job->digest, digest, __ATOMIC_RELAXED);
    return MT_OK;
}

mt_status mt_extract_channel(const float *pixels, size_t count, int32_t channels,
                             mt_channel channel, int32_t decode_srgb, mt_job *job, float *values,
                             uint64_t *digest) {
    if (channels < 1 || channels > 4 || (channel == MT_ALPHA && channels % 2))
        return MT_BAD_ARGUMENT;
    Extraction extraction = {pixels, (size_t)channels, channel, decode_srgb, values, 0};
    TRY(parallel_for(job, count, RUN, extract, &extraction));
    *digest = extraction.digest;
    return MT_OK;
}
