/* NCCL's result codes, and the message behind ncclGetLastError(). */
#ifndef WEFT_NCCL_ERRORS_H
#define WEFT_NCCL_ERRORS_H

#include "abi.h"

enum { NCCL_MESSAGE_BYTES = 1024 };

/* A failure kept for later, or for another thread. Zeroed is none. */
struct nccl_failure {
    ncclResult_t result;
    char message[NCCL_MESSAGE_BYTES];
};

/* Sets this thread's message and returns `result`. */
__attribute__((cold, format(printf, 2, 3))) ncclResult_t nccl_fail(ncclResult_t result, const char *format,
                                                                   ...);

static inline ncclResult_t nccl_refuse_null(const char *function, const char *what) {
    nccl_fail(ncclInvalidArgument, "%s: %s is NULL", function, what);
    return ncclInvalidArgument;
}

static inline ncclResult_t nccl_fail_memory(const char *function) {
    nccl_fail(ncclSystemError, "%s: out of memory", function);
    return ncclSystemError;
}

/* The result for the status of this thread's latest Weft call, whose message it takes over. */
ncclResult_t nccl_result(weft_status_t status);

/* Keeps `result` and this thread's message, unless it is a success or a failure is kept already. */
void nccl_failure_keep(struct nccl_failure *failure, ncclResult_t result);

/* Returns what was kept, with its message made this thread's. */
ncclResult_t nccl_failure_report(const struct nccl_failure *failure);

#endif
