#include "errors.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static _Thread_local char last_message[NCCL_MESSAGE_BYTES];

/* Many clients print only the result code, and their users know to set NCCL_DEBUG for the rest. */
static void log_message(const char *message) {
    if (!getenv("NCCL_DEBUG")) return;
    char line[4 * NCCL_MESSAGE_BYTES];
    size_t length = 0;
    for (const unsigned char *c = (const unsigned char *)message; *c; c++) {
        if (*c < ' ' || *c == 0x7f)
            length += (size_t)snprintf(line + length, sizeof line - length, "\\x%02x", *c);
        else
            line[length++] = (char)*c;
    }
    fprintf(stderr, "weft: %.*s\n", (int)length, line);
}

ncclResult_t nccl_fail(ncclResult_t result, const char *format, ...) {
    char message[NCCL_MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    /* A client that polls a broken communicator gets one line. */
    if (strcmp(message, last_message) != 0) log_message(message);
    memcpy(last_message, message, strlen(message) + 1);
    return result;
}

static ncclResult_t translate(weft_status_t status) {
    switch (status) {
    case WEFT_OK: return ncclSuccess;
    case WEFT_INVALID_ARGUMENT: return ncclInvalidArgument;
    case WEFT_INVALID_USAGE:
    case WEFT_MISMATCH: return ncclInvalidUsage;
    case WEFT_OUT_OF_MEMORY:
    case WEFT_SYSTEM_ERROR: return ncclSystemError;
    case WEFT_PEER_FAILED:
    case WEFT_TIMED_OUT:
    case WEFT_DROPPED:
    case WEFT_NO_MAJORITY:
    case WEFT_ABORTED: return ncclRemoteError;
    case WEFT_INTERNAL_ERROR: break;
    }
    return ncclInternalError;
}

ncclResult_t nccl_result(weft_status_t status) {
    return status == WEFT_OK ? ncclSuccess : nccl_fail(translate(status), "%s", weft_last_error());
}

void nccl_failure_keep(struct nccl_failure *failure, ncclResult_t result) {
    if (result == ncclSuccess || failure->result != ncclSuccess) return;
    failure->result = result;
    memcpy(failure->message, last_message, sizeof last_message);
}

ncclResult_t nccl_failure_report(const struct nccl_failure *failure) {
    if (failure->result != ncclSuccess) memcpy(last_message, failure->message, sizeof last_message);
    return failure->result;
}

const char *ncclGetLastError(ncclComm_t comm) {
    (void)comm;
    return last_message;
}

const char *ncclGetErrorString(ncclResult_t result) {
#define HINT " (NCCL_DEBUG=WARN prints the cause)"
    switch (result) {
    case ncclSuccess: return "no error";
    case ncclUnhandledCudaError: return "CUDA error" HINT;
    case ncclSystemError: return "system error" HINT;
    case ncclInternalError: return "internal error" HINT;
    case ncclInvalidArgument: return "invalid argument" HINT;
    case ncclInvalidUsage: return "invalid usage" HINT;
    case ncclRemoteError: return "a rank failed, timed out or aborted" HINT;
    case ncclInProgress: return "in progress";
    case ncclTimeout: return "timed out";
    }
    return "unknown result code";
}
