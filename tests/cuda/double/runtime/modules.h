/* Finding a kernel's translation. */
#ifndef DOUBLE_RUNTIME_MODULES_H
#define DOUBLE_RUNTIME_MODULES_H

#include "machine/ptx.h"

/* Looks in the module that CUDA_DOUBLE_KERNELS names, then in those beside the double. NULL if none has it.
 */
const struct ptx_kernel *modules_find(const char *name);

#endif
