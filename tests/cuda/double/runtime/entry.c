#include "runtime/entry.h"

#include "machine/multicast.h"
#include "machine/space.h"

_Thread_local int current_device;
_Thread_local bool context_is_bound;
_Thread_local cudaError_t last_error;
static bool forked;

/* CUDA does not survive a fork. */
static void note_fork(void) {
    forked = true;
    runtime_reset_lock();
}

cudaError_t runtime_start(void) {
    runtime_lock();
    if (!space_start) {
        settings_read();
        space_open();
        pthread_atfork(NULL, NULL, note_fork);
    }
    runtime_unlock();
    if (forked) return cudaErrorInitializationError;
    return settings.devices ? cudaSuccess : cudaErrorNoDevice;
}

cudaError_t driver_enter(void) {
    cudaError_t error = runtime_start();
    runtime_lock();
    if (error) return error;
    multicast_catch_up();
    return has_context() ? (cudaError_t)devices[current_device].fault : cudaSuccess;
}

cudaError_t runtime_enter(void) {
    context_is_bound = true;
    return driver_enter();
}

void runtime_leave(const cudaError_t *entered) {
    (void)entered;
    runtime_unlock();
}

cudaError_t cudaPeekAtLastError(void) {
    return last_error;
}

cudaError_t cudaGetLastError(void) {
    cudaError_t error = last_error;
    last_error = cudaSuccess;
    return error;
}
