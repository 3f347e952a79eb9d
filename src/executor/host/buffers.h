/* Registering buffers with a communicator's network. Any thread may call these. */
#ifndef WEFT_EXECUTOR_HOST_BUFFERS_H
#define WEFT_EXECUTOR_HOST_BUFFERS_H

#include "executor/host/progress.h"

/* Large messages to and from other nodes then use the buffer in place. *number is 0 if there is no network,
 * and after a failure, which leaves the communicator usable. */
weft_status_t weft_register_buffer(struct weft_progress *progress, struct weft_buffer buffer,
                                   uintptr_t *number);

/* Afterwards no NIC holds the buffer, unless a call is still using it. 0 is accepted. */
void weft_deregister_buffer(struct weft_progress *progress, uintptr_t number);

#endif
