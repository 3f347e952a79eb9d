/* Small kernels for testing the double. To C, each is a function whose address cudaLaunchKernel takes. */
#ifndef DOUBLE_TESTS_KERNELS_H
#define DOUBLE_TESTS_KERNELS_H

#include <cuda_runtime_api.h>
#include <stdint.h>

#ifdef __CUDACC__
#define KERNEL(name) extern "C" __global__ void name(const __grid_constant__ job job)
#define HOST extern "C"
#else
#define KERNEL(name) void name(void)
#define HOST
#endif

struct job {
    uint32_t *to, *from, *flag;
    uint32_t value;
};

enum { RESULTS = 32 };
enum sum_kind { SUM_F32, SUM_F16, SUM_BF16, SUM_F16_NARROWLY };

KERNEL(add);         /* each thread adds `value` to its word of `to` */
KERNEL(await_flag);  /* until the flag is at least `value` */
KERNEL(meet);        /* each block counts itself in the flag and waits for `value`, or for from[0] */
KERNEL(copy_vector); /* 16 bytes */
KERNEL(produce);     /* fills `to` with `value`, then releases the flag */
KERNEL(consume);     /* acquires the flag, then copies `from` to `to` */
KERNEL(vote);        /* on whether a thread's index is below `value`: all, any, how many */
KERNEL(calculate);   /* RESULTS words for each pair of words in `from` */
KERNEL(untranslated);

/* These move 16 bytes at a multicast address. */
KERNEL(switch_sum);   /* of `from` into `to`; `value` is the kind */
KERNEL(switch_store); /* of `value` to `to` */
KERNEL(switch_post);  /* a fence and a relaxed store to `to`; then, given a flag, the same to that */
KERNEL(switch_relay); /* acquires flag[0], sums for each thread, then releases flag[1] */

HOST void calculate_on_host(uint32_t a, uint32_t b, uint32_t *results);
HOST void add_with_chevrons(struct job job, unsigned threads, cudaStream_t stream);

#endif
