/* What lies beyond a map's border.
 *
 * Where a map ends, each level's padding is chosen so that a sample on the border gets the border's
 * own texels, filtered only along it, and a sample at a corner gets the corner's texel. So
 * filtering does not lower a border, and two maps that share one give the same heights there. */
#include "texture/texel.h"

enum { LEFT, RIGHT, BOTTOM, TOP };

const float *map_row(const mt_map *map, int level, int32_t y, float *room) {
    if (level || !map->stored)
        return level_row(map, level, y);
    Level size = map->levels[0];
    float *row = room + MAP_PADDING;
    if (y >= 0 && y < size.height)
        read_stored(map->stored, map->type, map->unit, (size_t)y * (size_t)size.width,
                    (size_t)size.width, row);
    else
        for (int32_t x = 0; x < size.width; x++)
            row[x] = map_texel(map, 0, x, y);
    for (int32_t i = 1; i <= MAP_PADDING; i++) {
        row[-i] = map_texel(map, 0, -i, y);
        row[size.width - 1 + i] = map_texel(map, 0, size.width - 1 + i, y);
    }
    return row;
}

void copy_map(const mt_map *map, float *texels) {
    Level full = map->levels[0];
    size_t first = (size_t)(full.origin - MAP_PADDING * (full.stride + 1));
    memcpy(texels, map->texels, (map->stored ? first : map->texel_count) * sizeof *texels);
    for (int32_t row = 0; map->stored && row < full.height + 2 * MAP_PADDING; row++)
        map_row(map, 0, row - MAP_PADDING, texels + first + (size_t)row * (size_t)full.stride);
}

/* One axis of a level. */
typedef struct {
    int32_t size, full_size;
    mt_wrap wrap;
} Axis;

static Axis axis_of(const mt_map *map, int level, bool vertical) {
    Level size = map->levels[level];
    return vertical ? (Axis){size.height, map->levels[0].height, map->wrap_v}
                    : (Axis){size.width, map->levels[0].width, map->wrap_u};
}

/* Pads one end of a line that ends. `outward` is the step from `end` to the padding. */
static void pad_end(float *end, ptrdiff_t outward, Axis axis, float border) {
    float inner = axis.size > 1 ? end[-outward] : *end;
    if (axis.size == axis.full_size) {
        for (int32_t i = 1; i <= MAP_PADDING; i++)
            end[i * outward] = continued(*end, inner, i);
        return;
    }
    /* Samples stop at the centre of level 0's last texel, which is this far beyond `end`. The first
     * texel of padding makes a linear sample there equal the border, and the second one cancels
     * what a cubic would add. */
    float beyond = 0.5f - 0.5f * (float)axis.size / (float)axis.full_size;
    float first = *end + (border - *end) / beyond;
    float curvature = (first - *end) - (*end - inner);
    end[outward] = first;
    end[2 * outward] = continued(first, *end, 1) - (1 - beyond) / beyond * curvature;
}

/* Pads a row or a column, whose borders have the values `first` and `last` if the map ends. */
static void pad_line(float *line, ptrdiff_t step, Axis axis, float first, float last) {
    if (map_ends(axis.wrap)) {
        pad_end(line, -step, axis, first);
        pad_end(line + (axis.size - 1) * step, step, axis, last);
        return;
    }
    for (int32_t i = 1; i <= MAP_PADDING; i++) {
        int32_t after = axis.size - 1 + i;
        line[-i * step] = line[wrapped(-i, axis.size, axis.wrap) * step];
        line[after * step] = line[wrapped(after, axis.size, axis.wrap) * step];
    }
}

/* Level 0's texel at position i of a border. */
static float border_texel(const mt_map *map, int side, int32_t i) {
    Level full = map->levels[0];
    return side < BOTTOM ? map_texel(map, 0, side == LEFT ? 0 : full.width - 1, i)
                         : map_texel(map, 0, i, side == BOTTOM ? 0 : full.height - 1);
}

static void pad_borders_and_level(mt_map *map, int level, const Borders *borders) {
    float *const *lines = borders->lines;
    for (int side = LEFT; side <= TOP; side++) {
        Axis axis = axis_of(map, level, side < BOTTOM);
        pad_line(lines[side], 1, axis, border_texel(map, side, 0),
                 border_texel(map, side, axis.full_size - 1));
    }
    if (!level && map->stored)
        return;
    Level size = map->levels[level];
    for (int32_t y = 0; y < size.height; y++)
        pad_line(level_row(map, level, y), 1, axis_of(map, level, false), lines[LEFT][y],
                 lines[RIGHT][y]);
    for (int32_t x = -MAP_PADDING; x < size.width + MAP_PADDING; x++)
        pad_line(level_row(map, level, 0) + x, size.stride, axis_of(map, level, true),
                 lines[BOTTOM][x], lines[TOP][x]);
}

mt_status pad_first_level(mt_map *map, Borders *borders, Arena *scratch) {
    size_t room = (size_t)maxi(map->levels[0].width, map->levels[0].height) + 2 * MAP_PADDING;
    float *block = NEW(scratch, float, 5 * room);
    TRY_ARENA(scratch);
    borders->spare = block + MAP_PADDING;
    for (int side = LEFT; side <= TOP; side++) {
        borders->lines[side] = borders->spare + (size_t)(side + 1) * room;
        for (int32_t i = 0; i < axis_of(map, 0, side < BOTTOM).size; i++)
            borders->lines[side][i] = border_texel(map, side, i);
    }
    pad_borders_and_level(map, 0, borders);
    return MT_OK;
}

void pad_level(mt_map *map, int level, Borders *borders) {
    for (int side = LEFT; side <= TOP; side++) {
        int32_t from = axis_of(map, level - 1, side < BOTTOM).size;
        int32_t to = axis_of(map, level, side < BOTTOM).size;
        float *line = borders->lines[side];
        for (int32_t i = 0; i < to; i++) {
            Taps taps = taps_for(i, from, to);
            const float *texel = line + taps.first;
            borders->spare[i] = weigh(&taps, texel[0], texel[1], texel[2]);
        }
        borders->lines[side] = borders->spare;
        borders->spare = line;
    }
    pad_borders_and_level(map, level, borders);
}
