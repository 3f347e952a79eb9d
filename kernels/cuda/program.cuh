/* A block's own copy of its lane's program. */
#ifndef WEFT_KERNELS_CUDA_PROGRAM_CUH
#define WEFT_KERNELS_CUDA_PROGRAM_CUH

#include "kernels/cuda/ports.cuh"

DEVICE const weft_gpu_end &end_of(const weft_gpu_move &move, unsigned index) {
    return ((const weft_gpu_end *)(&move + 1))[index];
}

DEVICE const uint32_t *load_program(const weft_gpu_run &run, const weft_gpu_lane &lane) {
    uint32_t *program = run.programs + lane.first_word;
    if (__syncthreads_and(*program != 0)) return program;
    for (unsigned i = threadIdx.x; i < lane.words; i += blockDim.x)
        program[i] = run.programs_on_host[lane.first_word + i];
    __syncthreads();
    return program;
}

#endif
