/* Turns pixels into single values. */
#include "base/parallel.h"
#include "base/srgb.h"
#include "texture/stored.h"

enum { RUN = 1 << 16, BATCH = 512 };

typedef struct {
    const void *pixels;
    mt_value_type type;
    float unit;
    size_t channels;
    mt_channel channel;
    bool decode_srgb;
    float *values;
} Extraction;

static bool is_elevation_code(mt_channel channel) {
    return channel == MT_TERRAIN_RGB || channel == MT_TERRARIUM;
}

/* Both codes spread a 24-bit number of steps over red, green and blue. */
static void decode_elevations(const Extraction *job, const float *pixels, size_t count,
                              float *values) {
    double steps_per_metre = job->channel == MT_TERRAIN_RGB ? 10 : 256;
    double sea_level = steps_per_metre * (job->channel == MT_TERRAIN_RGB ? 10000 : 32768);
    for (size_t i = 0; i < count; i++) {
        double steps = 0;
        for (size_t k = 0; k < 3; k++)
            steps = 256 * steps + floor(pixels[i * job->channels + k] * 255.0 + 0.5);
        values[i] = (float)((steps - sea_level) / steps_per_metre);
    }
}

static void mix_channels(const Extraction *job, const float *pixels, size_t count, float *values) {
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
    for (size_t i = 0; i < count; i++) {
        const float *pixel = pixels + i * channels;
        float value = decodes ? srgb_to_linear(pixel[single]) : pixel[single];
        /* A grey pixel keeps its value to the last bit. */
        if (mixes && (pixel[green] != *pixel || pixel[blue] != *pixel))
            value +=
                green_share * ((decodes ? srgb_to_linear(pixel[green]) : pixel[green]) - value) +
                blue_share * ((decodes ? srgb_to_linear(pixel[blue]) : pixel[blue]) - value);
        values[i] = value;
    }
}

static mt_status extract(void *context, size_t begin, size_t end, int worker) {
    (void)worker;
    const Extraction *job = context;
    float pixels[4 * BATCH];
    for (size_t first = begin; first < end; first += BATCH) {
        size_t count = end - first < BATCH ? end - first : BATCH;
        read_stored(job->pixels, job->type, job->unit, first * job->channels, count * job->channels,
                    pixels);
        if (is_elevation_code(job->channel))
            decode_elevations(job, pixels, count, job->values + first);
        else
            mix_channels(job, pixels, count, job->values + first);
    }
    return MT_OK;
}

mt_status mt_extract_channel(const void *pixels, mt_value_type type, float unit, size_t count,
                             int32_t channels, mt_channel channel, int32_t decode_srgb, mt_job *job,
                             float *values) {
    if (channels < 1 || channels > 4 || (channel == MT_ALPHA && channels % 2) ||
        (is_elevation_code(channel) && channels < 3))
        return MT_BAD_ARGUMENT;
    Extraction extraction = {pixels, type, unit, (size_t)channels, channel, decode_srgb, values};
    return parallel_for(job, count, RUN, extract, &extraction);
}
