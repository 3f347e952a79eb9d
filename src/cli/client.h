/* What weft-bench, `weft tune` and `weft doctor` share as users of the library. */
#ifndef WEFT_CLI_CLIENT_H
#define WEFT_CLI_CLIENT_H

#include "base/status.h"

/* Passes on a call's status, with its message: the library keeps those apart from this program's. */
weft_status_t weft_from_library(weft_status_t status);

/* Waits for the calls on a stream, if there is one and `status` is good. Only then do their failures show. */
weft_status_t weft_finish_calls(weft_comm_t comm, void *stream, weft_status_t status);

/* A node's ranks take its GPUs in turn, and each opens a stream on its own. `gpus` is the value of -g: 0 asks
 * for host memory, more for a GPU, and less for a GPU if there is one. The stream stays as it is on the host.
 */
weft_status_t weft_take_device(int gpus, int *device, void **stream);

#endif
