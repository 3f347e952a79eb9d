#include "checks.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LINGER_MICROSECONDS = 50000, PATIENCE_SECONDS = 60, SKIPPED = 77 };

/* Or ThreadSanitizer would wait a second at each exit, for the streams' threads. */
__attribute__((visibility("default"))) const char *__tsan_default_options(void);
const char *__tsan_default_options(void) {
    return "atexit_sleep_ms=0";
}

uint32_t *device_words(size_t count) {
    void *words = NULL;
    assert_cuda(cudaMalloc(&words, count * sizeof(uint32_t)));
    assert_cuda(cudaMemset(words, 0, count * sizeof(uint32_t)));
    assert_cuda(cudaStreamSynchronize(NULL));
    return words;
}

uint32_t *pinned_words(size_t count) {
    void *words = NULL;
    assert_cuda(cudaHostAlloc(&words, count * sizeof(uint32_t), cudaHostAllocMapped | cudaHostAllocPortable));
    memset(words, 0, count * sizeof(uint32_t));
    return words;
}

uint32_t read_word(const uint32_t *word) {
    uint32_t value;
    assert_cuda(cudaMemcpy(&value, word, sizeof value, cudaMemcpyDeviceToHost));
    return value;
}

void set_flag(uint32_t *flag) { // NOLINT(readability-non-const-parameter)
    __atomic_store_n(flag, 1, __ATOMIC_RELEASE);
}

cudaStream_t new_stream(unsigned flags) {
    cudaStream_t stream;
    assert_cuda(cudaStreamCreateWithFlags(&stream, flags));
    return stream;
}

cudaError_t launch(void (*kernel)(void), unsigned blocks, unsigned threads, cudaStream_t stream,
                   struct job job) {
    return cudaLaunchKernel((void *)kernel, (dim3){blocks, 1, 1}, (dim3){threads, 1, 1}, (void *[]){&job}, 0,
                            stream);
}

void load_kernels(void) {
    void (*kernels[])(void) = {add, await_flag, meet, produce, consume};
    struct cudaFuncAttributes attributes;
    for (size_t i = 0; i < sizeof kernels / sizeof *kernels; i++)
        assert_cuda(cudaFuncGetAttributes(&attributes, (void *)kernels[i]));
}

uint32_t *hold(cudaStream_t stream) {
    uint32_t *flag = pinned_words(1);
    assert_cuda(launch(await_flag, 1, 1, stream, (struct job){.flag = flag, .value = 1}));
    return flag;
}

void linger(void) {
    usleep(LINGER_MICROSECONDS);
}

static void *linger_and_set(void *flag) {
    linger();
    set_flag(flag);
    return NULL;
}

pthread_t set_flag_later(uint32_t *flag) {
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, linger_and_set, flag), 0);
    return thread;
}

pid_t spawn(void (*function)(void **state), void *state) {
    fflush(NULL);
    pid_t child = fork();
    assert_true(child >= 0);
    if (child > 0) return child;
    setenv("CMOCKA_TEST_ABORT", "1", 1);
    signal(SIGSEGV, SIG_DFL);
    alarm(PATIENCE_SECONDS);
    function(&state);
    exit(0);
}

int wait_status(pid_t child) {
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    return status;
}

void need(bool present) {
    if (!present) exit(SKIPPED);
}

void assert_passed(int status) {
    if (WIFEXITED(status) && WEXITSTATUS(status) == SKIPPED) skip();
    assert_int_equal(status, 0);
}

void run_isolated(void **state) {
    assert_passed(wait_status(spawn((void (*)(void **)) * state, NULL)));
}
