/* Writing JSON. */
#ifndef WEFT_CLI_JSON_H
#define WEFT_CLI_JSON_H

#include <stdio.h>

/* Writes `text` as a quoted string. Each byte that is not valid UTF-8 becomes U+FFFD. */
void weft_json_text(FILE *out, const char *text);

/* The bytes in the character that starts `text`, or 0 if no valid one does. */
size_t weft_utf8_length(const char *text);

#endif
