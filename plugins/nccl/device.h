#ifndef WEFT_NCCL_DEVICE_H
#define WEFT_NCCL_DEVICE_H

#include "abi.h"

/* Succeeds if the program's buffers are host memory: WEFT_DEVICE says so, or CUDA shows it no device.
 * Otherwise they may be device pointers, which a host communicator must not touch. */
ncclResult_t nccl_require_host(const char *function);

#endif
