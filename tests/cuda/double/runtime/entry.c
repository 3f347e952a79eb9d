#include "runtime/entry.h"

#include "machine/sanitizer.h"
#include "machine/space.h"

_Thread_local int current_device;
_Thread_local cudaError_t last_error;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool forked;

void runtime_lock(void) {
    sanitizer_hide_accesses(true);
    sanitizer_hide_ordering(true);
    pthread_mutex_lock(&lock);
    sanitizer_hide_ordering(false);
}

void runtime_unlock(void) {
    sanitizer_hide_ordering(true);
    pthread_mutex_unlock(&lock);
    sanitizer_hide_ordering(false);
    sanitizer_hide_accesses(false);
}

void runtime_wait(pthread_cond_t *condition) {
    sanitizer_hide_ordering(true);
    pthread_cond_wait(condition, &lock);
    sanitizer_hide_ordering(false);
}

/* CUDA does not survive a fork. */
static void note_fork(void) {
    forked = true;
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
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

cudaError_t runtime_enter(void) {
    cudaError_t error = runtime_start();
    runtime_lock();
    return error ? error : (cudaError_t)devices[current_device].fault;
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
