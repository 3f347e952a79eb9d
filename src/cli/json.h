/* Writing JSON. */
#ifndef WEFT_CLI_JSON_H
#define WEFT_CLI_JSON_H

#include <stdio.h>

/* Writes `text` as a quoted string. Each byte that is not valid UTF-8 becomes U+FFFD. */
void weft_json_text(FILE *out, const char *text);

/* The same, but null for an empty text or NULL. */
void weft_json_text_or_null(FILE *out, const char *text);

#endif
