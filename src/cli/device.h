/* A GPU's stream, buffers and graphs, for the tools. A build without CUDA has a version that refuses. */
#ifndef WEFT_CLI_DEVICE_H
#define WEFT_CLI_DEVICE_H

#include "base/status.h"

/* Of the runtime in this build, such as 13000, or 0 if it has none. */
int device_cuda_version(void);

/* Makes the GPU current, and a stream on it. */
weft_status_t device_open(int device, void **stream);

/* Either way, and waits for it. */
weft_status_t device_copy(void *to, const void *from, size_t bytes, void *stream);
weft_status_t device_wait(void *stream);

/* What is enqueued between these two becomes a graph, which device_replay() launches so often and then frees.
 */
weft_status_t device_begin_capture(void *stream);
weft_status_t device_end_capture(void *stream, void **graph);
weft_status_t device_replay(void *graph, int times, void *stream);

#endif
