/* The sides that meet at the corners of a face, four corners at a time. */
#pragma once

#include "cage/cage.h"

#define LANES 4
#include "base/lanes.h"

typedef struct {
    Floats3 arriving, leaving;
    Floats3 heading, onward; /* the same as unit vectors */
} Turns;

/* The turns of a face's corners from `first` on. Lanes past its last corner repeat that. */
INLINE Turns turns_at(const mt_cage_desc *desc, const float *positions, int32_t face,
                      int32_t first) {
    int32_t begin = desc->face_offsets[face];
    int32_t last = desc->face_offsets[face + 1] - 1;
    const int32_t *vertices = desc->corner_vertices;
    Turns turns;
    if (last - begin == 3) {
#define ROTATED(a, ...)                                                                            \
    (Floats3){__builtin_shufflevector(a.x, a.x, __VA_ARGS__),                                      \
              __builtin_shufflevector(a.y, a.y, __VA_ARGS__),                                      \
              __builtin_shufflevector(a.z, a.z, __VA_ARGS__)}
        Floats3 here = load_rows3(positions, vertices + begin);
        turns.leaving = sub3(ROTATED(here, 1, 2, 3, 0), here);
        turns.onward = unit_or_zero(turns.leaving);
        turns.arriving = ROTATED(turns.leaving, 3, 0, 1, 2);
        turns.heading = ROTATED(turns.onward, 3, 0, 1, 2);
        return turns;
    }
    int32_t before[LANES], at[LANES], after[LANES];
    EACH_LANE {
        int32_t corner = mini(first + lane, last);
        before[lane] = vertices[corner > begin ? corner - 1 : last];
        at[lane] = vertices[corner];
        after[lane] = vertices[corner < last ? corner + 1 : begin];
    }
    Floats3 here = load_rows3(positions, at);
    turns.arriving = sub3(here, load_rows3(positions, before));
    turns.leaving = sub3(load_rows3(positions, after), here);
    turns.heading = unit_or_zero(turns.arriving);
    turns.onward = unit_or_zero(turns.leaving);
    return turns;
}

/* angle_from_cosine, for the angle within the face at each corner. */
INLINE Floats inner_angles(const Turns *turns) {
    Floats cosine = -dot3(turns->heading, turns->onward);
    Floats size = at_most(choose(cosine < 0, -cosine, cosine), 1);
    Floats acute = root(1 - size) * ARC_PER_ROOT(size);
    return choose(cosine >= 0, acute, STRAIGHT_ANGLE - acute);
}
