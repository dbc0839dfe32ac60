/* Reads the lines of text models, in any locale. */
#include "base/support.h"
#include "base/vec.h"
#include <math.h>

int32_t mt_tidy_lines(char *text, int32_t *length) {
    int32_t kept = 0, lines = 0;
    bool is_at_start = true;
    for (int32_t i = 0, end = *length; i < end; i++) {
        char letter = text[i] == '\t' ? ' ' : text[i];
        bool is_indent = is_at_start & (letter == ' ');
        text[kept] = letter;
        kept += !is_indent;
        lines += letter == '\n';
        is_at_start = is_indent | (letter == '\n');
    }
    *length = kept;
    return lines;
}

/* The readers below stop at the line feed that ends each line. */

static bool is_digit(char letter) {
    return letter >= '0' && letter <= '9';
}

/* Passes a word in lower case, and says whether the text begins with it in either case. */
static bool take_word(const char **text, const char *word) {
    const char *at = *text;
    for (; *word; word++, at++)
        if ((*at | 32) != *word)
            return false;
    *text = at;
    return true;
}

/* Passes a sign if there is one, and says whether it is a minus. */
static bool take_sign(const char **text) {
    bool is_minus = **text == '-';
    *text += is_minus | (**text == '+');
    return is_minus;
}

static double times_power_of_ten(double value, int64_t exponent) {
    static const double POWERS[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                    1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
                                    1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};
    for (; exponent > 22; exponent -= 22)
        value *= 1e22;
    for (; exponent < -22; exponent += 22)
        value /= 1e22;
    return exponent < 0 ? value / POWERS[-exponent] : value * POWERS[exponent];
}

/* Reads a number without a sign. Returns its end, or null if there is none. */
static const char *read_size(const char *text, double *size) {
    const int64_t FULL = 100000000000000000, LARGEST_EXPONENT = 1000;
    int64_t digits = 0, exponent = 0;
    bool has_digits = is_digit(*text) || (*text == '.' && is_digit(text[1]));
    if (!has_digits) {
        *size = (*text | 32) == 'n' ? NAN : INFINITY;
        return take_word(&text, "nan") || take_word(&text, "inf") ? text : NULL;
    }
    for (; is_digit(*text); text++) {
        if (digits < FULL)
            digits = 10 * digits + (*text - '0');
        else
            exponent++;
    }
    for (text += *text == '.'; is_digit(*text); text++) {
        if (digits < FULL) {
            digits = 10 * digits + (*text - '0');
            exponent--;
        }
    }
    if (take_word(&text, "e")) {
        bool is_minus = take_sign(&text);
        int64_t power = 0;
        if (!is_digit(*text))
            return NULL;
        for (; is_digit(*text); text++)
            power = power < LARGEST_EXPONENT ? 10 * power + (*text - '0') : power;
        exponent += is_minus ? -power : power;
    }
    *size = times_power_of_ten((double)digits, exponent);
    return text;
}

/* Reads the rest of a line. Returns how many numbers that is, or MT_BAD_LINE. */
static int32_t read_row(const char *text, double *values) {
    for (int32_t count = 0;; count++) {
        while (*text == ' ')
            text++;
        if (*text == '\n')
            return count;
        bool is_minus = take_sign(&text);
        double size;
        text = read_size(text, &size);
        if (!text || (*text != ' ' && *text != '\n'))
            return MT_BAD_LINE;
        values[count] = is_minus ? -size : size;
    }
}

int32_t mt_read_rows(const char *text, int32_t length, const char *keyword, double *values,
                     int32_t *counts) {
    size_t size = strlen(keyword);
    int32_t total = 0;
    for (const char *line = text, *end = text + length, *feed;
         line < end && (feed = memchr(line, '\n', (size_t)(end - line))); line = feed + 1) {
        int32_t count = MT_OTHER_LINE;
        if ((size_t)(feed - line) >= size && (!size || *line == *keyword) &&
            !memcmp(line, keyword, size))
            count = size && line[size] != ' ' ? MT_BAD_LINE : read_row(line + size, values + total);
        *counts++ = count;
        total += maxi(count, 0);
    }
    return total;
}
