/* What the tools' ways of writing text have in common. */
#ifndef WEFT_CLI_TEXT_H
#define WEFT_CLI_TEXT_H

#include <stdbool.h>
#include <stdio.h>

/* The bytes in the character that starts `text`, or 0 if no valid one does. */
size_t weft_utf8_length(const char *text);

/* Whether `text` starts with a character that a terminal would obey. Its code is then its last byte. */
bool weft_is_control(const char *text);

/* Writes control characters, and bytes that are not valid UTF-8, as \xNN. Returns how many characters it
 * wrote. */
int weft_terminal_text(FILE *out, const char *text);

static inline const char *weft_plural(long count) {
    return count == 1 ? "" : "s";
}

#endif
