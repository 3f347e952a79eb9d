#ifndef WEFT_NCCL_DEVICE_H
#define WEFT_NCCL_DEVICE_H

#include "abi.h"

/* The current GPU, or WEFT_ON_HOST where the process can use none. */
ncclResult_t nccl_choose_device(const char *function, int *device);

#endif
