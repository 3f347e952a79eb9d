#include "kernels.h"

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#include <math.h>

static __device__ uint32_t load_acquire(const uint32_t *word) {
    uint32_t value;
    asm volatile("ld.acquire.sys.u32 %0, [%1];" : "=r"(value) : "l"(word) : "memory");
    return value;
}

KERNEL(add) {
    job.to[blockIdx.x * blockDim.x + threadIdx.x] += job.value;
}

KERNEL(await_flag) {
    while (load_acquire(job.flag) < job.value) __nanosleep(20);
}

KERNEL(meet) {
    atomicAdd(job.flag, 1);
    while (load_acquire(job.flag) < job.value && !load_acquire(job.from)) __nanosleep(20);
}

KERNEL(copy_vector) {
    *(uint4 *)job.to = *(const uint4 *)job.from;
}

KERNEL(produce) {
    job.to[threadIdx.x] = job.value;
    __syncthreads();
    if (threadIdx.x == 0) asm volatile("st.release.sys.u32 [%0], 1;" ::"l"(job.flag) : "memory");
}

KERNEL(consume) {
    if (threadIdx.x == 0)
        while (!load_acquire(job.flag)) __nanosleep(20);
    __syncthreads();
    job.to[threadIdx.x] = job.from[threadIdx.x];
}

KERNEL(vote) {
    __shared__ uint32_t outcomes[3];
    bool below = threadIdx.x < job.value;
    uint32_t all = __syncthreads_and(below), any = __syncthreads_or(below),
             count = __syncthreads_count(below);
    if (threadIdx.x == blockDim.x - 1) outcomes[0] = all != 0, outcomes[1] = any != 0, outcomes[2] = count;
    __syncthreads();
    if (threadIdx.x < 3) job.to[threadIdx.x] = outcomes[threadIdx.x];
}

#define LOAD_SUM(form, sum, address)                                  \
    asm volatile("multimem.ld_reduce" form " {%0, %1, %2, %3}, [%4];" \
                 : "=r"(sum.x), "=r"(sum.y), "=r"(sum.z), "=r"(sum.w) \
                 : "l"(address)                                       \
                 : "memory")

KERNEL(switch_sum) {
    uint4 sum;
    switch (job.value) {
    case SUM_F32: LOAD_SUM(".relaxed.sys.global.add.v4.f32", sum, job.from); break;
    case SUM_F16: LOAD_SUM(".weak.global.add.acc::f32.v4.f16x2", sum, job.from); break;
    case SUM_BF16: LOAD_SUM(".add.acc::f32.v4.bf16x2", sum, job.from); break;
    default: LOAD_SUM(".add.v4.f16x2", sum, job.from);
    }
    *(uint4 *)job.to = sum;
}

KERNEL(switch_store) {
    asm volatile("multimem.st.global.v4.f32 [%0], {%1, %1, %1, %1};" ::"l"(job.to), "r"(job.value)
                 : "memory");
}

KERNEL(switch_post) {
    __threadfence_system();
    asm volatile("multimem.st.relaxed.sys.v4.f32 [%0], {%1, %1, %1, %1};" ::"l"(job.to), "r"(job.value)
                 : "memory");
    if (!job.flag) return;
    __threadfence_system();
    *(volatile uint32_t *)job.flag = 1;
}

KERNEL(switch_relay) {
    uint4 sum;
    if (threadIdx.x == 0)
        while (!load_acquire(job.flag)) __nanosleep(20);
    __syncthreads();
    asm volatile("fence.proxy.alias;" ::: "memory");
    LOAD_SUM(".add.v4.f32", sum, job.from + 4 * threadIdx.x);
    asm volatile("fence.proxy.alias;" ::: "memory");
    ((uint4 *)job.to)[threadIdx.x] = sum;
    __syncthreads();
    if (threadIdx.x == 0) asm volatile("st.release.sys.u32 [%0], 1;" ::"l"(job.flag + 1) : "memory");
}

#ifndef FOR_TRANSLATION
KERNEL(untranslated) {
}
#endif

template <typename To, typename From> static __host__ __device__ To bits(From from) {
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
}

static __host__ __device__ uint32_t word(float value) {
    return value != value ? 0x7fffffff : bits<uint32_t>(value);
}

static __host__ __device__ uint32_t fold(uint64_t value) {
    return (uint32_t)value + 3 * (uint32_t)(value >> 32);
}

/* The host's compiler and NVIDIA's conversions in software are the oracle for the same source as PTX. */
static __host__ __device__ __forceinline__ void results_of(uint32_t a, uint32_t b, uint32_t *out) {
    float x = bits<float>(a), y = bits<float>(b);
    uint64_t wide = (uint64_t)a << 32 | b;
    unsigned __int128 huge = (unsigned __int128)wide * (wide ^ a) + ((unsigned __int128)b << 60);
    *out++ = a * b + 7;
    *out++ = a / (b | 1) + a % 1000;
    *out++ = (int32_t)a / 7 + (int32_t)a % (int32_t)(b >> 9 | 1);
    *out++ = fold((int64_t)wide / 11) ^ fold(wide % (a | 1));
    *out++ = fold((int64_t)(int32_t)a * (int32_t)b);
    *out++ = fold(huge) ^ fold(huge >> 64);
    *out++ = ((int32_t)a >> (b & 31)) ^ fold(wide << (a & 63));
    *out++ = a << (b & 31) | a >> (-b & 31);
    *out++ = (int8_t)(a >> 8) * (int16_t)b;
    *out++ = (int32_t)a < (int32_t)b ? a : b;
    *out++ = (a & 0xff00) << 8 | b >> 24 | (b & 0xff) << 8;
    *out++ = word(x + y);
    *out++ = word(x * y);
    *out++ = word(x / y);
    *out++ = word(fmaf(x, y, 1.5f));
    *out++ = word((float)((double)x * y - 0.1));
    *out++ = word((float)wide) ^ word((float)(int32_t)a);
    *out++ = (x < y) | (x != y) << 1 | !(x >= y) << 2 | (x == x) << 3;
    *out++ = fabsf(x) < 2e9f ? (int32_t)x : 0;
    *out++ = __half_as_ushort(__float2half_rn(x));
    *out++ = __bfloat16_as_ushort(__float2bfloat16_rn(x));
    *out++ = word(__half2float(__ushort_as_half(a)));
    *out++ = word(__bfloat162float(__ushort_as_bfloat16(a)));
    *out++ = bits<uint32_t>(__floats2half2_rn(x, y));
    *out++ = __nv_cvt_float2_to_fp8x2({x, y}, __NV_SATFINITE, __NV_E4M3);
    *out++ = __nv_cvt_float2_to_fp8x2({x, y}, __NV_SATFINITE, __NV_E5M2);
    *out++ = word(__half2float(__nv_cvt_fp8_to_halfraw(a, __NV_E4M3)));
    *out++ = word(__half2float(__nv_cvt_fp8_to_halfraw(a, __NV_E5M2)));
}

KERNEL(calculate) {
    uint32_t index = blockIdx.x * blockDim.x + threadIdx.x;
    results_of(job.from[2 * index], job.from[2 * index + 1], job.to + index * RESULTS);
}

void calculate_on_host(uint32_t a, uint32_t b, uint32_t *results) {
    results_of(a, b, results);
}

void add_with_chevrons(job job, unsigned threads, cudaStream_t stream) {
    add<<<1, threads, 0, stream>>>(job);
}
