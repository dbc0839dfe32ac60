#include "surface/ceilings.h"

enum { AXIS_BITS = 21, MIDDLE = 1 << 20 };

/* The key of the cell around a point. Writes where in that cell it lies, from 0 to 1. */
static uint64_t locate(const Ceilings *ceilings, Vec3 point, float within[3]) {
    float at[3];
    uint64_t key = 0;
    store3(at, 0, scale(sub(point, ceilings->origin), 1 / ceilings->cell_size));
    for (int axis = 0; axis < 3; axis++) {
        float whole = floorf(clampf(at[axis], -MIDDLE / 2, MIDDLE / 2));
        within[axis] = at[axis] - whole;
        key |= (uint64_t)(whole + MIDDLE) << AXIS_BITS * axis;
    }
    return key;
}

/* How the key changes from a cell to the one that begins at its corner. */
static uint64_t corner_step(uint64_t corner) {
    return (corner & 1) | (corner >> 1 & 1) << AXIS_BITS | (corner >> 2) << 2 * AXIS_BITS;
}

/* The cell with this key, or the empty place where it would go. */
static CeilingCell *find_cell(const Ceilings *ceilings, uint64_t key) {
    size_t place = hash_step(hash_step(0, key), 0) & (ceilings->capacity - 1);
    while (ceilings->cells[place].key && ceilings->cells[place].key != key)
        place = (place + 1) & (ceilings->capacity - 1);
    return &ceilings->cells[place];
}

float ceiling_at(const Ceilings *ceilings, Vec3 point, bool inward) {
    float at[3];
    const CeilingCell *cell = find_cell(ceilings, locate(ceilings, point, at));
    if (!cell->key)
        return INFINITY;
    const float *h = cell->heights[inward];
    return lerpf(lerpf(lerpf(h[0], h[1], at[0]), lerpf(h[2], h[3], at[0]), at[1]),
                 lerpf(lerpf(h[4], h[5], at[0]), lerpf(h[6], h[7], at[0]), at[1]), at[2]);
}

const float *ceilings_of_cell(const Ceilings *ceilings, const int32_t cell[3], bool inward) {
    uint64_t key = 0;
    for (int axis = 0; axis < 3; axis++)
        key |= (uint64_t)(cell[axis] + MIDDLE) << AXIS_BITS * axis;
    const CeilingCell *found = find_cell(ceilings, key);
    return found->key ? found->heights[inward] : NULL;
}

bool is_lowered_cell(const Ceilings *ceilings, size_t place, Vec3 *corner) {
    const CeilingCell *cell = &ceilings->cells[place];
    float at[3];
    for (int axis = 0; axis < 3; axis++)
        at[axis] = (float)(cell->key >> AXIS_BITS * axis & (2 * MIDDLE - 1)) - MIDDLE;
    *corner = add_scaled(ceilings->origin, load3(at, 0), ceilings->cell_size);
    bool lowered[2] = {true, true};
    for (int k = 0; k < 16; k++)
        lowered[k / 8] &= cell->heights[k / 8][k % 8] < ceilings->top;
    return cell->key && (lowered[0] || lowered[1]);
}

/* Makes room for a cell and all its neighbours, with the table at most half full. */
static mt_status make_room(Ceilings *ceilings) {
    if (2 * (ceilings->count + 27) <= ceilings->capacity)
        return MT_OK;
    Ceilings larger = *ceilings;
    larger.capacity = ceilings->capacity ? 2 * ceilings->capacity : 256;
    larger.cells = calloc(larger.capacity, sizeof *larger.cells);
    TRY(larger.cells ? MT_OK : MT_NO_MEMORY);
    for (size_t i = 0; i < ceilings->capacity; i++)
        if (ceilings->cells[i].key)
            *find_cell(&larger, ceilings->cells[i].key) = ceilings->cells[i];
    free(ceilings->cells);
    *ceilings = larger;
    return MT_OK;
}

static CeilingCell *find_or_add_cell(Ceilings *ceilings, uint64_t key) {
    CeilingCell *cell = find_cell(ceilings, key);
    if (!cell->key) {
        cell->key = key;
        for (int k = 0; k < 16; k++)
            cell->heights[k / 8][k % 8] = ceilings->top;
        ceilings->count++;
    }
    return cell;
}

mt_status lower_ceiling(Ceilings *ceilings, Vec3 point, bool inward, float height, bool *changed) {
    TRY(make_room(ceilings));
    uint64_t key = locate(ceilings, point, (float[3]){0});
    const float *heights = find_or_add_cell(ceilings, key)->heights[inward];
    for (uint64_t corner = 0; corner < 8; corner++) {
        if (!(height < heights[corner]))
            continue;
        *changed = true;
        /* Each of the eight cells around a corner has a copy of its height. */
        for (uint64_t k = 0; k < 8; k++)
            find_or_add_cell(ceilings, key + corner_step(corner) - corner_step(k))
                ->heights[inward][k] = height;
    }
    return MT_OK;
}
