#include "base/parse.h"

#include "base/clock.h"
#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

WEFT_PRINTF(3, 4) static weft_status_t refuse(const char *name, const char *text, const char *expected, ...) {
    char shown[80];
    char accepted[256];
    va_list arguments;
    va_start(arguments, expected);
    vsnprintf(accepted, sizeof accepted, expected, arguments);
    va_end(arguments);
    weft_text_escape(weft_text_trim(text), shown, sizeof shown);
    return weft_fail(WEFT_INVALID_ARGUMENT, "invalid %s \"%s\": expected %s", name, shown, accepted);
}

/* ---- Scanning: each take_ function consumes what it reads from the front of `rest` ---- */

static char peek(const struct weft_text *rest, size_t ahead) {
    return (char)(ahead < rest->length ? weft_lower(rest->start[ahead]) : '\0');
}

static void skip(struct weft_text *rest, size_t length) {
    rest->start += length;
    rest->length -= length;
}

static bool take_prefix(struct weft_text *rest, const char *prefix) {
    size_t length = strlen(prefix);
    if (length > rest->length || !weft_text_is((struct weft_text){rest->start, length}, prefix)) return false;
    skip(rest, length);
    return true;
}

static void take_spaces(struct weft_text *rest) {
    while (weft_is_space(peek(rest, 0))) skip(rest, 1);
}

static struct weft_text take_word(struct weft_text *rest) {
    take_spaces(rest);
    struct weft_text word = {rest->start, 0};
    while (peek(rest, word.length) >= 'a' && peek(rest, word.length) <= 'z') word.length++;
    skip(rest, word.length);
    take_spaces(rest);
    return word;
}

/* Appends digits to *value, up to the first that would overflow it. Returns how many. */
static int take_digits(struct weft_text *rest, unsigned base, uint64_t *value) {
    static const char digits[] = "0123456789abcdef";
    for (int count = 0;; count++) {
        const char *digit = memchr(digits, peek(rest, 0), base);
        if (!digit || *value > (UINT64_MAX - (uint64_t)(digit - digits)) / base) return count;
        *value = *value * base + (uint64_t)(digit - digits);
        skip(rest, 1);
    }
}

/* digits x 10^exponent: exact, where a double would round large sizes. */
struct decimal {
    uint64_t digits;
    int exponent;
};

static bool take_exponent(struct weft_text *rest, struct decimal *number) {
    if (!take_prefix(rest, "e")) return true;
    bool negative = take_prefix(rest, "-");
    if (!negative) take_prefix(rest, "+");
    uint64_t exponent = 0;
    if (take_digits(rest, 10, &exponent) == 0 || exponent > 99) return false;
    number->exponent += negative ? -(int)exponent : (int)exponent;
    return true;
}

static bool take_number(struct weft_text *rest, struct decimal *number) {
    *number = (struct decimal){0};
    if (take_prefix(rest, "0x")) return take_digits(rest, 16, &number->digits) > 0;
    int whole = take_digits(rest, 10, &number->digits);
    if (take_prefix(rest, ".")) number->exponent = -take_digits(rest, 10, &number->digits);
    return (whole > 0 || number->exponent < 0) && take_exponent(rest, number);
}

/* Rounds up, so that a small amount never becomes 0. A unit of 1 cannot be divided. */
static bool scale(struct decimal number, uint64_t unit, uint64_t *value) {
    unsigned __int128 amount = (unsigned __int128)number.digits * unit;
    for (; number.exponent < 0; number.exponent++) {
        if (unit == 1 && amount % 10 != 0) return false;
        amount = amount / 10 + (amount % 10 != 0);
    }
    for (; number.exponent > 0 && amount <= UINT64_MAX; number.exponent--) amount *= 10;
    *value = (uint64_t)amount;
    return amount <= UINT64_MAX;
}

/* A table of these ends with NULL names. An empty name is the unit of a bare number. */
struct unit {
    const char *names;
    uint64_t worth;
};

static bool take_amount(struct weft_text *rest, const struct unit *units, uint64_t *value) {
    struct decimal number;
    if (!take_number(rest, &number)) return false;
    struct weft_text word = take_word(rest);
    while (units->names && !weft_text_is(word, units->names)) units++;
    return units->names && scale(number, units->worth, value);
}

static bool read_amount(struct weft_text rest, const struct unit *units, uint64_t *value) {
    take_spaces(&rest);
    take_prefix(&rest, "+");
    return take_amount(&rest, units, value) && rest.length == 0;
}

/* ---- Values ---- */

weft_status_t weft_parse_int(const char *name, const char *text, int least, int most, int *value) {
    static const struct unit bare[] = {{"", 1}, {0}};
    uint64_t number = 0;
    if (!read_amount(weft_text_trim(text), bare, &number) || number > INT32_MAX || (int)number < least ||
        (int)number > most)
        return refuse(name, text, "a whole number from %d to %d", least, most);
    *value = (int)number;
    return WEFT_OK;
}

struct weft_size_text weft_size_text(size_t bytes) {
    static const char *const suffixes[] = {"", "K", "M", "G", "T"};
    size_t unit = 0;
    for (; bytes != 0 && bytes % 1024 == 0 && unit + 1 < WEFT_LENGTH(suffixes); unit++) bytes /= 1024;
    struct weft_size_text size;
    snprintf(size.text, sizeof size.text, "%zu%s", bytes, suffixes[unit]);
    return size;
}

bool weft_read_size(struct weft_text text, size_t *bytes) {
    static const struct unit units[] = {
        {"|b|byte|bytes", 1},
        {"k|kb|ki|kib", UINT64_C(1) << 10},
        {"m|mb|mi|mib", UINT64_C(1) << 20},
        {"g|gb|gi|gib", UINT64_C(1) << 30},
        {"t|tb|ti|tib", UINT64_C(1) << 40},
        {0},
    };
    uint64_t size = 0;
    if (!read_amount(text, units, &size)) return false;
    *bytes = size;
    return true;
}

weft_status_t weft_parse_size(const char *name, const char *text, size_t least, size_t most, size_t *bytes) {
    size_t size = 0;
    if (!weft_read_size(weft_text_trim(text), &size) || size < least || size > most)
        return refuse(name, text, "a size from %s to %s bytes, written like 4096, 64K or 0.5MiB",
                      weft_size_text(least).text, weft_size_text(most).text);
    *bytes = size;
    return WEFT_OK;
}

static bool read_duration(struct weft_text rest, uint64_t *total) {
    static const struct unit units[] = {
        {"", WEFT_SECOND},
        {"ns|nsec", 1},
        {"us|usec", WEFT_MICROSECOND},
        {"ms|msec|millisecond|milliseconds", WEFT_MILLISECOND},
        {"s|sec|secs|second|seconds", WEFT_SECOND},
        {"m|min|mins|minute|minutes", 60 * WEFT_SECOND},
        {"h|hr|hrs|hour|hours", 3600 * WEFT_SECOND},
        {"d|day|days", 86400 * WEFT_SECOND},
        {0},
    };
    if (read_amount(rest, units, total)) return true;

    /* In a sum each term needs its unit: "1h30" could mean two things. */
    *total = 0;
    do {
        uint64_t term = 0;
        if (!take_amount(&rest, units + 1, &term) || __builtin_add_overflow(*total, term, total))
            return false;
    } while (rest.length > 0);
    return true;
}

weft_status_t weft_parse_duration(const char *name, const char *text, int64_t *nanoseconds) {
    uint64_t total = 0;
    bool none = weft_text_is(weft_text_trim(text), "none|off|never|inf|infinite|infinity|unlimited");
    if (!none && (!read_duration(weft_text_trim(text), &total) || total > INT64_MAX))
        return refuse(name, text,
                      "a time like 30 (seconds), 500ms, 5min or 1.5h, under 292 years; 0 is none");
    *nanoseconds = (int64_t)total;
    return WEFT_OK;
}

static bool take_port(struct weft_text *rest, uint16_t *port) {
    uint64_t number = 0;
    take_digits(rest, 10, &number);
    take_spaces(rest);
    *port = (uint16_t)number;
    return number >= 1 && number <= UINT16_MAX;
}

weft_status_t weft_parse_ports(const char *name, const char *text, struct weft_ports *ports) {
    struct weft_text rest = weft_text_trim(text);
    struct weft_ports read = {0};
    bool fits = take_port(&rest, &read.first);
    read.last = read.first;
    if (fits && rest.length > 0) {
        if (!take_prefix(&rest, "..") && strchr("-:,", peek(&rest, 0))) skip(&rest, 1);
        take_spaces(&rest);
        fits = take_port(&rest, &read.last);
    }
    if (!fits || rest.length > 0 || read.last < read.first)
        return refuse(name, text, "a port from 1 to 65535, or a range such as 50000-50999");
    *ports = read;
    return WEFT_OK;
}

weft_status_t weft_parse_bool(const char *name, const char *text, bool *value) {
    struct weft_text word = weft_text_trim(text);
    if (!weft_text_is(word, WEFT_WORDS_ON "|" WEFT_WORDS_OFF))
        return refuse(name, text, "1, true, on or yes; or 0, false, off or no");
    *value = weft_text_is(word, WEFT_WORDS_ON);
    return WEFT_OK;
}

weft_status_t weft_parse_choice(const char *name, const char *text, const char *const *choices, int *index) {
    char list[256] = "";
    for (int i = 0; choices[i]; i++) {
        if (weft_text_is(weft_text_trim(text), choices[i])) {
            *index = i;
            return WEFT_OK;
        }
        const char *separator = choices[i + 1] ? ", " : " or ";
        weft_append(list, sizeof list, "%s%.*s", i == 0 ? "" : separator, (int)strcspn(choices[i], "|"),
                    choices[i]);
    }
    return refuse(name, text, "%s", list);
}

weft_status_t weft_parse_text(const char *name, const char *text, char *out, size_t bytes) {
    struct weft_text trimmed = weft_text_trim(text);
    if (trimmed.length >= bytes)
        return refuse(name, text, "at most %zu bytes, not %zu", bytes - 1, trimmed.length);
    memcpy(out, trimmed.start, trimmed.length);
    out[trimmed.length] = '\0';
    return WEFT_OK;
}
