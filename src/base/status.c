#include "base/status.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char last_error[WEFT_MESSAGE_BYTES];

static void store(const char *format, va_list arguments) WEFT_PRINTF(1, 0);

static void store(const char *format, va_list arguments) {
    char text[WEFT_MESSAGE_BYTES]; /* the arguments may point into last_error */
    vsnprintf(text, sizeof text, format, arguments);
    memcpy(last_error, text, strlen(text) + 1);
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
    weft_set_error("%s: %s", last_error, cause);
}

const char *weft_last_error(void) {
    return last_error;
}

const char *weft_status_string(weft_status_t status) {
    switch (status) {
    case WEFT_OK: return "success";
    case WEFT_INVALID_ARGUMENT: return "invalid argument";
    case WEFT_INVALID_USAGE: return "invalid usage";
    case WEFT_OUT_OF_MEMORY: return "out of memory";
    case WEFT_SYSTEM_ERROR: return "system error";
    case WEFT_PEER_FAILED: return "peer failed";
    case WEFT_MISMATCH: return "ranks disagree";
    case WEFT_TIMED_OUT: return "timed out";
    case WEFT_ABORTED: return "aborted";
    case WEFT_INTERNAL_ERROR: return "internal error";
    }
    return "unknown status";
}

int weft_version(void) {
    return WEFT_VERSION;
}
