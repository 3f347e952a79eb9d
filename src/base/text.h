/* Text that people typed. Nothing here depends on the locale. */
#ifndef WEFT_BASE_TEXT_H
#define WEFT_BASE_TEXT_H

#include "base/status.h"

#include <stdbool.h>
#include <stddef.h>

/* Part of a string, with no terminator. */
struct weft_text {
    const char *start;
    size_t length;
};

static inline bool weft_is_space(char c) {
    return c == ' ' || (c >= '\t' && c <= '\r');
}

static inline char weft_lower(char c) {
    return (char)(c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c);
}

/* `string` without the spaces and pairs of quotes around it. NULL counts as empty. */
struct weft_text weft_text_trim(const char *string);

/* Whether `text` is one of `words`, which are lower case and separated by '|'. Its own case is ignored. */
bool weft_text_is(struct weft_text text, const char *words);

/* Copies `text` with control characters as \xNN, and ends it with "..." if it needs more than `bytes` (at
 * least 4) with its terminator. Returns the copy's length. */
size_t weft_text_escape(struct weft_text text, char *out, size_t bytes);

/* Prints at the end of `text`, which has room for `bytes` in all. What does not fit is cut off. */
void weft_append(char *text, size_t bytes, const char *format, ...) WEFT_PRINTF(3, 4);

/* From 0 for nothing in common to 1 for equal, ignoring case: for suggesting what a typo meant. */
double weft_text_likeness(struct weft_text a, struct weft_text b);

#endif
