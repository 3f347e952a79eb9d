/* What every call of the runtime begins and ends with. */
#ifndef DOUBLE_RUNTIME_ENTRY_H
#define DOUBLE_RUNTIME_ENTRY_H

#include "machine/device.h"
#include "machine/lock.h"
#include "machine/support.h"

#include <cuda_runtime_api.h>

extern _Thread_local int current_device;
extern _Thread_local bool context_is_bound;
extern _Thread_local cudaError_t last_error;

static inline bool has_context(void) {
    return context_is_bound || !settings.strict;
}

/* Starts the runtime if need be, and tells whether it works in this process. */
cudaError_t runtime_start(void);
/* Also takes the lock, whatever it returns, and fails if a kernel on the current device has. */
cudaError_t driver_enter(void);
/* The same, after giving the thread a context. */
cudaError_t runtime_enter(void);
void runtime_leave(const cudaError_t *entered);

/* Keeps an error for cudaGetLastError, and returns it. */
static inline cudaError_t report(cudaError_t error) {
    if (error != cudaSuccess && error != cudaErrorNotReady) last_error = error;
    return error;
}

#define TRY(call)                                       \
    do {                                                \
        cudaError_t tried = (call);                     \
        if (tried != cudaSuccess) return report(tried); \
    } while (0)

#define REQUIRE(condition, error) TRY((condition) ? cudaSuccess : (error))

/* Holds the lock until the function returns. */
#define ENTER_RUNTIME()                                                            \
    __attribute__((cleanup(runtime_leave))) cudaError_t entered = runtime_enter(); \
    TRY(entered)

#endif
