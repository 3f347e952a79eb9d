#include "base/status.h"

#include <errno.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char last_error[WEFT_MESSAGE_BYTES];

static void store(const char *format, va_list arguments) WEFT_PRINTF(1, 0);

static void store(const char *format, va_list arguments) {
    int saved_errno = errno;
    char text[WEFT_MESSAGE_BYTES]; /* the arguments may point into last_error */
    vsnprintf(text, sizeof text, format, arguments);
    memcpy(last_error, text, strlen(text) + 1);
    errno = saved_errno;
}

void weft_set_error(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    store(format, arguments);
    va_end(arguments);
}

void weft_set_system_error(const char *format, ...) {
    char buffer[128];
    const char *cause = strerror_r(errno, buffer, sizeof buffer);
    va_list arguments;
    va_start(arguments, format);
    store(format, arguments);
    va_end(arguments);
    bool lacks_cure = errno == EMFILE && !strstr(last_error, "ulimit -n");
    weft_set_error("%s: %s%s", last_error, cause, lacks_cure ? " (see ulimit -n)" : "");
}

const char *weft_error_text(void) {
    return last_error;
}

struct weft_error weft_error_copy(void) {
    struct weft_error copy;
    memcpy(copy.text, last_error, sizeof copy.text);
    return copy;
}
