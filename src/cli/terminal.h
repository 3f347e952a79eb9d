/* Showing other people's text on a terminal. */
#ifndef WEFT_CLI_TERMINAL_H
#define WEFT_CLI_TERMINAL_H

#include <stdio.h>

/* Writes control characters, and bytes that are not valid UTF-8, as \xNN. Returns how many characters it
 * wrote. */
int weft_terminal_text(FILE *out, const char *text);

#endif
