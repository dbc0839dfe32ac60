/* The sRGB transfer curve (IEC 61966-2-1). */
#pragma once

#include <math.h>

static inline float srgb_to_linear(float x) {
    return x <= 0.04045f ? x / 12.92f : powf((x + 0.055f) / 1.055f, 2.4f);
}
