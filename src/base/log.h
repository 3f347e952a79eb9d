/* Lines on standard error, filtered by WEFT_DEBUG. */
#ifndef WEFT_BASE_LOG_H
#define WEFT_BASE_LOG_H

#include "base/status.h"

enum weft_log_level { WEFT_LOG_WARN, WEFT_LOG_INFO, WEFT_LOG_TRACE };

/* For the whole process; weft_settings_read() calls it. */
void weft_log_set_level(enum weft_log_level level);

/* Writes one whole line, with control characters escaped. */
void weft_log(enum weft_log_level level, const char *format, ...) WEFT_PRINTF(2, 3);

/* A warning, unless this process has already given the same one. */
void weft_warn_once(const char *format, ...) WEFT_PRINTF(1, 2);

#endif
