/* What the parts of gpu_speed share. It knows a library only through NCCL's ABI, so it times Weft and NCCL
 * alike. */
#ifndef TESTS_GPU_SPEED_H
#define TESTS_GPU_SPEED_H

#include "plugins/nccl/abi.h"

#include <cuda_runtime_api.h>
#include <stdbool.h>

/* ---- library.c ---- */

/* clang-format off */
#define NCCL_CALLS(X)                                                                   \
    X(GetVersion) X(GetErrorString) X(GetLastError) X(GetUniqueId) X(CommInitRank)      \
    X(CommDestroy) X(CommGetAsyncError) X(MemAlloc) X(RedOpCreatePreMulSum)             \
    X(AllReduce) X(ReduceScatter) X(Send) X(Recv) X(GroupStart) X(GroupEnd)
/* clang-format on */
#define DECLARE_CALL(name) __typeof__(nccl##name) *(name);

extern struct nccl_calls {
    NCCL_CALLS(DECLARE_CALL)
    DECLARE_CALL(CommWindowRegister) /* NULL before NCCL 2.27 */
} nccl;

void load_library(const char *path);

/* These end the process at once, since other ranks' kernels may wait for this rank. */
_Noreturn void give_up(const char *what, const char *why);
void require_cuda(const char *call, cudaError_t error);
void require_nccl(const char *call, ncclResult_t result);

#define CUDA(call) require_cuda(#call, call)
#define NCCL(call) require_nccl(#call, nccl.call)

/* ---- work.c ---- */

struct rank {
    int rank, nranks;
    ncclComm_t comm;
    cudaStream_t stream;
    void *input, *output;
    size_t count; /* of float32 in each */
    weft_op_t doubling;
};

struct work {
    const char *name;
    void (*enqueue)(const struct rank *self);
    float (*expected)(const struct rank *self, size_t index);
};

/* Or NULL. */
const struct work *find_work(const char *name);

/* Fills the input and spoils the output. */
void write_buffers(const struct rank *self);
void check_output(const struct rank *self, const struct work *work);

#endif
