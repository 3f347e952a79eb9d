/* Descriptors that pass between the ranks of a node. A failure leaves its cause in errno too. */
#ifndef WEFT_CHANNEL_PASSING_H
#define WEFT_CHANNEL_PASSING_H

#include "control/control.h"

/* Sends this process one of its own. A rank whose sandbox forbids that would leave its peers unanswered. */
weft_status_t weft_try_passing(int fd);

/* weft_control_import_memory(), with the likely causes of an answer that brings nothing. */
weft_status_t weft_import_memory(struct weft_control *control, int peer, uint64_t key, int *fd);

#endif
