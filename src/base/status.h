/* Failures: a status for the program and a message for the person. */
#ifndef WEFT_BASE_STATUS_H
#define WEFT_BASE_STATUS_H

#include <weft/weft.h>

#define WEFT_PRINTF(format_at, arguments_at) __attribute__((format(printf, format_at, arguments_at)))
#define WEFT_LENGTH(array) (sizeof(array) / sizeof((array)[0]))

enum { WEFT_MESSAGE_BYTES = 768 };

/* This thread's message. The tools have their own copy of this layer, apart from the library's. */
const char *weft_error_text(void);

struct weft_error {
    char text[WEFT_MESSAGE_BYTES];
};

/* A copy of it, for work that may set another. */
struct weft_error weft_error_copy(void);

/* Sets this thread's message. An argument may be weft_error_text(), to add context to it. errno is kept. */
__attribute__((cold)) void weft_set_error(const char *format, ...) WEFT_PRINTF(1, 2);

/* The same, followed by ": " and errno's text, and the limit to raise if descriptors have run out. */
__attribute__((cold)) void weft_set_system_error(const char *format, ...) WEFT_PRINTF(1, 2);

/* Macros, so that compilers and analysers see which status comes back. */
#define weft_fail(status, ...) (weft_set_error(__VA_ARGS__), (weft_status_t)(status))
#define weft_fail_errno(...) (weft_set_system_error(__VA_ARGS__), WEFT_SYSTEM_ERROR)
#define weft_fail_memory(what) weft_fail(WEFT_OUT_OF_MEMORY, "out of memory for %s", what)

#endif
