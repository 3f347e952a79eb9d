/* For tests that call CUDA themselves. */
#ifndef TESTS_CUDA_GPU_H
#define TESTS_CUDA_GPU_H

#include "support/job.h"
#include "support/memory.h"

#include <cuda_runtime_api.h>

void expect_cuda(const char *file, int line, const char *call, cudaError_t error);

#define EXPECT_CUDA(call) expect_cuda(__FILE__, __LINE__, #call, call)

#endif
