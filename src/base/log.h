/* The log: lines that WEFT_DEBUG lets through go to the user's callback, or else to WEFT_DEBUG_FILE, or else
 * to standard error. Any thread may log, under any lock. errno and the thread's last error are kept. */
#ifndef WEFT_BASE_LOG_H
#define WEFT_BASE_LOG_H

#include "base/status.h"

#include <stdbool.h>
#include <stdint.h>

/* A line is one write of less than PIPE_BUF, so the lines of ranks that share a pipe do not mix. */
enum { WEFT_LOG_LINE_BYTES = 2048 };

/* For the whole process; weft_settings_read() calls it. */
void weft_log_set_level(weft_log_level_t level);
bool weft_log_wants(weft_log_level_t level);

/* As weft_set_log_callback(). Returns false if the callback itself calls it. */
bool weft_log_set_callback(weft_log_callback_t callback, void *context);

/* Writes one whole line, with control characters escaped. */
void weft_log(weft_log_level_t level, const char *format, ...) WEFT_PRINTF(2, 3);

/* A warning, unless this process has already given the same one. */
void weft_warn_once(const char *format, ...) WEFT_PRINTF(1, 2);

/* Whether this process has not asked about this hash before. */
bool weft_log_is_new(uint64_t hash);

/* While this thread is hushed, its lines of info count as trace. That is for steps in which every rank and
 * every communicator would say the same. */
void weft_log_hush(bool hushed);

#endif
