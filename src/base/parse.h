/* Values as people type them: in any case, with spaces or quotes around them, and in any locale.
 *
 * Each parser leaves its result alone on failure and returns WEFT_INVALID_ARGUMENT, with a message that gives
 * `name` (a variable or a flag), the text, and what is accepted. Limits are inclusive. */
#ifndef WEFT_BASE_PARSE_H
#define WEFT_BASE_PARSE_H

#include "base/status.h"
#include "base/text.h"

#include <stdbool.h>
#include <stdint.h>

/* 12, +12, 0x10, 1e3. Never negative. */
weft_status_t weft_parse_int(const char *name, const char *text, int least, int most, int *value);

/* 4096, 4K, 4MiB, 4 mb, 1.5G, 0x100. Every unit is a power of 1024; part of a byte is rounded up. */
weft_status_t weft_parse_size(const char *name, const char *text, size_t least, size_t most, size_t *bytes);

/* The same syntax for a size inside a longer text. It sets no message. */
bool weft_read_size(struct weft_text text, size_t *bytes);

/* 30 (seconds), 30s, 500ms, 5min, 1.5h, 1h30m; or none, off or never, which are 0. */
weft_status_t weft_parse_duration(const char *name, const char *text, int64_t *nanoseconds);

/* Zeroed stands for any port. */
struct weft_ports {
    uint16_t first, last;
};

/* 50000, or 50000-50999 with a dash, a colon, a comma, two dots or spaces between. */
weft_status_t weft_parse_ports(const char *name, const char *text, struct weft_ports *ports);

#define WEFT_WORDS_ON "on|1|true|yes|y|t|enable|enabled"
#define WEFT_WORDS_OFF "off|0|false|no|n|f|disable|disabled"

weft_status_t weft_parse_bool(const char *name, const char *text, bool *value);

/* `choices` ends with NULL. Each is a lower-case name, and then any other spellings after '|'. */
weft_status_t weft_parse_choice(const char *name, const char *text, const char *const *choices, int *index);

/* The trimmed text itself, if it fits in `bytes` with its terminator. */
weft_status_t weft_parse_text(const char *name, const char *text, char *out, size_t bytes);

struct weft_size_text {
    char text[24];
};

/* In the largest unit that keeps it whole: "64", "1536K", "1M". */
struct weft_size_text weft_size_text(size_t bytes);

#endif
