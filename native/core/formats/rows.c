/* Rows of numbers as text, on all cores and in any locale. */
#include "base/parallel.h"
#include <math.h>

enum { GRAIN = 2048, MOST_DECIMALS = 18 };

typedef struct {
    const char *row;
    const double *values;
    const int32_t *decimals;
    size_t width, room; /* the numbers in a row, and the bytes that it may take */
    char *text;
    size_t *lengths; /* of each run's text */
    double powers[MOST_DECIMALS + 1];
} Rows;

/* The eight digits of a number below 1e8, one to a byte and the first in the lowest. Each step
 * divides all lanes at once, by a multiplication. */
static uint64_t eight_digits(uint64_t number) {
    uint64_t fours = number / 10000 | number % 10000 << 32;
    uint64_t high = (fours * 10486 >> 20) & 0x7F0000007F;
    uint64_t twos = high | (fours - 100 * high) << 16;
    high = (twos * 103 >> 10) & 0xF000F000F000F;
    return high | (twos - 10 * high) << 8;
}

/* Writes a whole number, and returns its end. It may spoil seven bytes beyond that. */
static char *write_whole(char *text, uint64_t number) {
    enum { GROUP = 100000000 };
    int zeros = 0;
    uint64_t digits;
    if (number >= GROUP) {
        text = write_whole(text, number / GROUP);
        digits = eight_digits(number % GROUP);
    } else {
        digits = eight_digits(number);
        zeros = __builtin_ctzll(digits | 1ull << 56) / 8;
    }
    digits = (digits | 0x3030303030303030) >> 8 * zeros;
    memcpy(text, &digits, 8);
    return text + 8 - zeros;
}

/* Writes `number` / `unit` without trailing zeros, where `unit` is a power of ten. */
static char *write_decimal(char *text, uint64_t number, uint64_t unit) {
    char *point = write_whole(text, number / unit);
    if (number % unit == 0)
        return point;
    /* The leading 1 keeps the zeros after the point, whose place it has. */
    text = write_whole(point, unit + number % unit);
    *point = '.';
    while (text[-1] == '0')
        text--;
    return text;
}

static char *write_number(const Rows *rows, char *text, double value, int decimals) {
    if (!isfinite(value))
        return (char *)memcpy(text, "nan", 3) + 3;
    double size = fabs(value);
    int exponent = 0;
    while (decimals && size * rows->powers[decimals] >= 1e18)
        decimals--;
    for (; size >= 1e18; exponent++)
        size /= 10;
    uint64_t number = (uint64_t)(int64_t)(size * rows->powers[decimals] + 0.5);
    *text = '-';
    text += (number != 0) & (value < 0);
    text = decimals ? write_decimal(text, number, (uint64_t)(int64_t)rows->powers[decimals])
                    : write_whole(text, number);
    if (!exponent)
        return text;
    *text++ = 'e';
    return write_whole(text, (uint64_t)exponent);
}

static mt_status write_run(void *context, size_t begin, size_t end, int worker) {
    (void)worker;
    const Rows *rows = context;
    const double *value = rows->values + begin * rows->width;
    char *start = rows->text + begin * rows->room, *text = start;
    for (size_t i = begin; i < end; i++) {
        const int32_t *decimals = rows->decimals;
        for (const char *letter = rows->row; *letter; letter++) {
            if (*letter == '%')
                text = write_number(rows, text, *value++, *decimals++);
            else
                *text++ = *letter;
        }
    }
    rows->lengths[begin / GRAIN] = (size_t)(text - start);
    return MT_OK;
}

mt_status mt_format_rows(const char *row, const double *values, const int32_t *decimals,
                         int32_t count, mt_job *job, char *text, int64_t *length) {
    Rows rows = {.row = row, .values = values, .decimals = decimals, .text = text, .powers = {1}};
    for (const char *letter = row; *letter; letter++)
        if (*letter == '%' && (uint32_t)decimals[rows.width++] > MOST_DECIMALS)
            return MT_BAD_ARGUMENT;
    if (count < 0)
        return MT_BAD_ARGUMENT;
    for (int i = 1; i <= MOST_DECIMALS; i++)
        rows.powers[i] = 10 * rows.powers[i - 1];
    rows.room = strlen(row) + MT_NUMBER_BYTES * rows.width;
    size_t run_count = ((size_t)count + GRAIN - 1) / GRAIN;
    Arena arena = {0};
    rows.lengths = NEW(&arena, size_t, run_count);
    TRY_ARENA(&arena);
    mt_status status = parallel_for(job, (size_t)count, GRAIN, write_run, &rows);
    *length = 0;
    for (size_t run = 0; !status && run < run_count; run++) {
        memmove(text + *length, text + run * GRAIN * rows.room, rows.lengths[run]);
        *length += (int64_t)rows.lengths[run];
    }
    arena_free(&arena);
    return status;
}
