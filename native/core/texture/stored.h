/* Values in the type that their file stores. */
#pragma once

#include "base/support.h"

static inline size_t stored_size(mt_value_type type) {
    return type == MT_FLOAT32 ? 4 : type == MT_UINT8 ? 1 : 2;
}

/* The value of an IEEE 754 half. A subnormal one is a whole number of steps of 2^-24. */
static inline float half_to_float(uint16_t half) {
    uint32_t size = half & 0x7FFFu;
    uint32_t bits = (size << 13) + (size < 0x7C00 ? 112u << 23 : 224u << 23);
    float value;
    memcpy(&value, &bits, sizeof value);
    value = size < 0x400 ? (float)size * 0x1p-24f : value;
    return half & 0x8000 ? -value : value;
}

/* One stored number, which is not yet divided by its unit. */
static inline float stored_at(const void *values, mt_value_type type, size_t index) {
    switch (type) {
    case MT_UINT8:
        return ((const uint8_t *)values)[index];
    case MT_UINT16:
        return ((const uint16_t *)values)[index];
    case MT_INT16:
        return ((const int16_t *)values)[index];
    case MT_FLOAT16:
        return half_to_float(((const uint16_t *)values)[index]);
    default:
        return ((const float *)values)[index];
    }
}

/* Writes `count` stored numbers from `first` on, each divided by `unit`. */
void read_stored(const void *values, mt_value_type type, float unit, size_t first, size_t count,
                 float *target);
