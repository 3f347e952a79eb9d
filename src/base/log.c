#include "base/log.h"

#include "base/hash.h"
#include "base/log_file.h"
#include "base/process.h"
#include "base/text.h"

#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

/* ---- Levels ---- */

static atomic_int threshold = WEFT_LOG_WARN;
static _Thread_local bool is_hushed;

void weft_log_set_level(weft_log_level_t level) {
    atomic_store_explicit(&threshold, (int)level, memory_order_relaxed);
}

bool weft_log_wants(weft_log_level_t level) {
    return (int)level <= atomic_load_explicit(&threshold, memory_order_relaxed);
}

void weft_log_hush(bool hushed) {
    is_hushed = hushed;
}

/* ---- The callback ---- */

/* The lock is held while it runs. */
static struct {
    pthread_mutex_t lock;
    weft_log_callback_t callback;
    void *context;
} listener = {.lock = PTHREAD_MUTEX_INITIALIZER};

static _Thread_local bool is_in_callback;

/* A thread that the child lacks may have been in the callback, with this lock and the user's own. */
static void forget_listener(void) {
    pthread_mutex_init(&listener.lock, NULL);
    listener.callback = NULL;
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, forget_listener);
}

bool weft_log_set_callback(weft_log_callback_t callback, void *context) {
    if (is_in_callback) return false;
    pthread_mutex_lock(&listener.lock);
    listener.callback = callback;
    listener.context = context;
    pthread_mutex_unlock(&listener.lock);
    return true;
}

/* Returns whether there was one to take it. The caller may be about to return the thread's last error. */
static bool tell_listener(weft_log_level_t level, const char *message) {
    if (is_in_callback) return false;
    pthread_mutex_lock(&listener.lock);
    bool listens = listener.callback != NULL;
    if (listens) {
        char escaped[WEFT_LOG_LINE_BYTES];
        weft_text_escape((struct weft_text){message, strlen(message)}, escaped, sizeof escaped);
        struct weft_error error = weft_error_copy();
        is_in_callback = true;
        listener.callback(listener.context, level, escaped);
        is_in_callback = false;
        weft_set_error("%s", error.text);
    }
    pthread_mutex_unlock(&listener.lock);
    return listens;
}

/* ---- Lines ---- */

struct line {
    char text[WEFT_LOG_LINE_BYTES];
    size_t length;
};

static void compose(struct line *line, weft_log_level_t level, const char *message) {
    static const char *const names[] = {"warning", "info", "trace"};
    struct utsname host = {0};
    uname(&host);
    size_t used = (size_t)snprintf(line->text, sizeof line->text, "weft %s:%d %s: ", host.nodename, getpid(),
                                   names[level]);
    used += weft_text_escape((struct weft_text){message, strlen(message)}, line->text + used,
                             sizeof line->text - used);
    line->text[used] = '\n';
    line->length = used + 1;
}

static void write_line(weft_log_level_t level, const char *message) {
    struct line line, warning;
    struct weft_log_trouble trouble;
    compose(&line, level, message);
    bool is_filed = weft_log_file_append(line.text, line.length, &trouble);
    if (*trouble.text && weft_log_is_new(weft_hash_text(0, trouble.text))) {
        compose(&warning, WEFT_LOG_WARN, trouble.text);
        weft_write_whole(STDERR_FILENO, warning.text, warning.length);
    }
    if (!is_filed) weft_write_whole(STDERR_FILENO, line.text, line.length);
}

static void deliver(weft_log_level_t level, const char *message) {
    int saved_errno = errno;
    if (!tell_listener(level, message)) write_line(level, message);
    errno = saved_errno;
}

void weft_log(weft_log_level_t level, const char *format, ...) {
    if (level == WEFT_LOG_INFO && is_hushed) level = WEFT_LOG_TRACE;
    if (!weft_log_wants(level)) return;
    char message[WEFT_LOG_LINE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    deliver(level, message);
}

/* Takes no lock, which a fork could leave held. With the table full, a repeat is better than silence. */
bool weft_log_is_new(uint64_t hash) {
    static _Atomic uint64_t given[256];
    hash |= 1;
    for (size_t i = 0; i < WEFT_LENGTH(given); i++) {
        uint64_t found = 0;
        if (atomic_compare_exchange_strong(&given[i], &found, hash)) return true;
        if (found == hash) return false;
    }
    return true;
}

void weft_warn_once(const char *format, ...) {
    char message[WEFT_LOG_LINE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    if (weft_log_is_new(weft_hash_text(0, message))) deliver(WEFT_LOG_WARN, message);
}
