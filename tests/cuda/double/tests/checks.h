/* What the double's tests have in common. */
#ifndef DOUBLE_TESTS_CHECKS_H
#define DOUBLE_TESTS_CHECKS_H

#include "kernels.h"

#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <sys/types.h>

#include <cmocka.h>

#define assert_cuda(call) assert_int_equal(call, 0)
#define TEST(name) static void name(__attribute__((unused)) void **state)

/* Zeroed words on the current device, or pinned. */
uint32_t *device_words(size_t count);
uint32_t *pinned_words(size_t count);
uint32_t read_word(const uint32_t *word);
void set_flag(uint32_t *flag);
cudaStream_t new_stream(unsigned flags);
cudaError_t launch(void (*kernel)(void), unsigned blocks, unsigned threads, cudaStream_t stream,
                   struct job job);
void load_kernels(void);
/* Holds the stream up until the returned flag is set. */
uint32_t *hold(cudaStream_t stream);
/* Long enough for what is not held up to happen. */
void linger(void);
/* Starts a thread that lingers first. */
pthread_t set_flag_later(uint32_t *flag);

/* Runs the function in a new process, which aborts if a check fails. The caller must not have used CUDA. */
pid_t spawn(void (*function)(void **state), void *state);
int wait_status(pid_t child);
/* In such a process: skips the test unless the machine has what it needs. */
void need(bool present);
void assert_passed(int status);
/* A test whose state is a function to run in a process of its own. */
void run_isolated(void **state);
#define isolated_test(function) \
    { #function, run_isolated, NULL, NULL, (void *)(function) }

#endif
