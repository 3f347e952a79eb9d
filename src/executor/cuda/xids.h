/* A GPU's XID events, for the message of a failure.
 *
 * A sick driver may never return from a call. So only a thread of its own calls NVML, one for each GPU that
 * the process uses, and nobody waits long for that. Any thread may call these. */
#ifndef WEFT_EXECUTOR_CUDA_XIDS_H
#define WEFT_EXECUTOR_CUDA_XIDS_H

#include "topology/health.h"

struct weft_xid_watch;

/* By PCI address. NULL, which the others accept, if memory or threads are short. */
struct weft_xid_watch *weft_xid_watch_open(const char *address);
void weft_xid_watch_close(struct weft_xid_watch *watch);

struct weft_gpu_news {
    char uuid[NVML_TEXT_BYTES]; /* empty if NVML has not told */
    struct weft_xids xids;
};

/* As of now, or else the latest that the driver gave. The wait is 100 ms at most, and there is none for a
 * driver that is overdue already. */
struct weft_gpu_news weft_xid_watch_ask(struct weft_xid_watch *watch);

#endif
