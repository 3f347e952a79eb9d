/* NCCL's binary interface, as libnccl.so.2 serves it. docs/nccl.md gives the behaviour.
 *
 * It has two parts so that a test can put NVIDIA's header in the place of the first, and have the compiler
 * compare the second with it. */
#ifndef WEFT_NCCL_ABI_H
#define WEFT_NCCL_ABI_H

#include "types.h"

#include "calls.h"

#endif
