#include "base/pairs.h"

/* Writes for each pair the index of the first pair that equals it. */
static mt_status find_first_twins(Arena *scratch, const Pair *pairs, int32_t count, int32_t limit,
                                  int32_t *twins) {
    int32_t *first = NEW_UNSET(scratch, int32_t, limit);
    int32_t *seen = NEW_UNSET(scratch, int32_t, limit);
    TRY_ARENA(scratch);
    memset(first, -1, (size_t)limit * sizeof *first);
    memset(seen, -1, (size_t)limit * sizeof *seen);
    /* `twins` first chains the pairs of each low member, in rising order. */
    for (int32_t i = count - 1; i >= 0; i--) {
        int32_t low = pairs[i].low;
        twins[i] = low < 0 ? -1 : first[low];
        if (low >= 0)
            first[low] = i;
    }
    for (int32_t low = 0; low < limit; low++) {
        for (int32_t i = first[low], next; i >= 0; i = next) {
            int32_t *earlier = &seen[pairs[i].high];
            if (*earlier < 0 || pairs[*earlier].low != low)
                *earlier = i;
            next = twins[i];
            twins[i] = *earlier;
        }
    }
    return MT_OK;
}

mt_status number_pairs(const Pair *pairs, int32_t count, int32_t limit, int32_t *numbers,
                       int32_t *distinct) {
    Arena scratch = {0};
    mt_status status = find_first_twins(&scratch, pairs, count, limit, numbers);
    arena_free(&scratch);
    TRY(status);
    int32_t next = 0;
    for (int32_t i = 0; i < count; i++)
        if (numbers[i] >= 0)
            numbers[i] = numbers[i] == i ? next++ : numbers[numbers[i]];
    *distinct = next;
    return MT_OK;
}
