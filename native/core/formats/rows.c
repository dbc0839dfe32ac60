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

/* Writes a whole number with a point before its last `decimals` digits, and returns the end. */
static char *write_digits(char *text, uint64_t number, int decimals) {
    char digits[MT_NUMBER_BYTES];
    int count = 0;
    for (; decimals && number % 10 == 0; decimals--)
        number /= 10;
    for (; number || count <= decimals; number /= 10)
        digits[count++] = (char)('0' + number % 10);
    while (count--) {
        *text++ = digits[count];
        if (count && count == decimals)
            *text++ = '.';
    }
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
    if (number && value < 0)
        *text++ = '-';
    text = write_digits(text, number, decimals);
    if (!exponent)
        return text;
    *text++ = 'e';
    return write_digits(text, (uint64_t)exponent, 0);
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
