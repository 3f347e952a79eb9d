/* Parts of a node's segment, mapped once in a process however many of its threads are ranks. That saves page
 * tables, and lets ThreadSanitizer check the protocol between such ranks. Any thread may call these. */
#ifndef WEFT_CHANNEL_MAPPING_H
#define WEFT_CHANNEL_MAPPING_H

#include "base/status.h"

#include <stdint.h>

/* `key` names the file that `fd` is open on. */
weft_status_t weft_mapping_open(uint64_t key, int fd, uint64_t offset, size_t bytes, void **start);
void weft_mapping_close(void *start); /* accepts NULL */

#endif
