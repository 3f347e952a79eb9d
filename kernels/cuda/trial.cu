/* The switch's self-test. It waits for nobody: the hosts meet before it and after it. */
#include "kernels/cuda/switch.cuh"

template <class F> DEVICE void try_type(const weft_gpu_trial &trial, int number) {
    int offset = number * WEFT_GPU_TRIAL_BYTES;
    pass_switch<F>((const uint4 *)(trial.terms + offset), nullptr, (uint4 *)(trial.sums + offset),
                   WEFT_GPU_TRIAL_BYTES);
}

extern "C" __global__ void weft_trial(const __grid_constant__ weft_gpu_trial trial) {
    fence_aliases();
    try_type<Float32>(trial, 0);
    try_type<Float16>(trial, 1);
    try_type<BFloat16>(trial, 2);
    fence_aliases();
}

const void *weft_gpu_trial_kernel(void) {
    return (const void *)weft_trial;
}
