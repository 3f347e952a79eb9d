#include "base/log.h"

#include "base/hash.h"
#include "base/text.h"

#include <errno.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

/* A line is one write of less than PIPE_BUF, so the lines of ranks that share a pipe do not mix. */
enum { LINE_BYTES = 2048 };

static atomic_int threshold = WEFT_LOG_WARN;

void weft_log_set_level(enum weft_log_level level) {
    atomic_store_explicit(&threshold, (int)level, memory_order_relaxed);
}

static void write_line(enum weft_log_level level, const char *message) {
    static const char *const names[] = {"warning", "info", "trace"};
    int saved_errno = errno;
    struct utsname host = {0};
    uname(&host);

    char line[LINE_BYTES];
    size_t used =
        (size_t)snprintf(line, sizeof line, "weft %s:%d %s: ", host.nodename, getpid(), names[level]);
    used += weft_text_escape((struct weft_text){message, strlen(message)}, line + used, sizeof line - used);
    line[used++] = '\n';
    while (write(STDERR_FILENO, line, used) < 0 && errno == EINTR) continue;
    errno = saved_errno;
}

void weft_log(enum weft_log_level level, const char *format, ...) {
    if ((int)level > atomic_load_explicit(&threshold, memory_order_relaxed)) return;
    char message[LINE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    write_line(level, message);
}

/* Takes no lock, which a fork could leave held. With the table full, a repeat is better than silence. */
static bool is_new(const char *message) {
    static _Atomic uint64_t given[256];
    uint64_t hash = weft_hash_text(0, message) | 1;
    for (size_t i = 0; i < WEFT_LENGTH(given); i++) {
        uint64_t found = 0;
        if (atomic_compare_exchange_strong(&given[i], &found, hash)) return true;
        if (found == hash) return false;
    }
    return true;
}

void weft_warn_once(const char *format, ...) {
    char message[LINE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    if (is_new(message)) write_line(WEFT_LOG_WARN, message);
}
