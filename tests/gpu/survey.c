/* Describes this machine's GPUs: to a reader in lines that begin with #, and to the bundle's script as NAME
 * VALUE. With an argument it only keeps the driver open, until its input ends. */
#include "kernels/cuda/launch.h"

#include <cuda.h>
#include <cuda_runtime_api.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { EXIT_SKIPPED = 77, CUDA_13_0 = 13000 };

/* What holds for all of the GPUs. */
struct facts {
    int multiprocessors, capability;
    bool shareable, multicast, is_double;
};

static void require(cudaError_t error) {
    if (error == cudaSuccess) return;
    printf("# CUDA: %s\n", cudaGetErrorString(error));
    int driver = 0;
    cudaDriverGetVersion(&driver);
    exit(driver == 0 || error == cudaErrorNoDevice || error == cudaErrorStubLibrary ? EXIT_SKIPPED
                                                                                    : EXIT_FAILURE);
}

/* Only the driver tells. */
static bool has_multicast(int device) {
    __typeof__(&cuDeviceGetAttribute) get_attribute = NULL;
    int supported = 0;
    enum cudaDriverEntryPointQueryResult found;
    require(cudaGetDriverEntryPointByVersion("cuDeviceGetAttribute", (void **)&get_attribute, CUDA_13_0,
                                             cudaEnableDefault, &found));
    return get_attribute &&
           get_attribute(&supported, CU_DEVICE_ATTRIBUTE_MULTICAST_SUPPORTED, device) == CUDA_SUCCESS &&
           supported;
}

static void survey_device(int device, struct facts *facts) {
    struct cudaDeviceProp gpu;
    int mode = 0;
    require(cudaGetDeviceProperties(&gpu, device));
    require(cudaDeviceGetAttribute(&mode, cudaDevAttrComputeMode, device));
    int capability = 10 * gpu.major + gpu.minor;
    printf("# GPU %d: %s, sm_%d, %d multiprocessors, %zu MiB\n", device, gpu.name, capability,
           gpu.multiProcessorCount, gpu.totalGlobalMem >> 20);
    if (gpu.multiProcessorCount < facts->multiprocessors) facts->multiprocessors = gpu.multiProcessorCount;
    if (capability < facts->capability) facts->capability = capability;
    facts->shareable &= mode == cudaComputeModeDefault;
    facts->multicast &= has_multicast(device);
    facts->is_double |= strcmp(gpu.name, "CUDA double") == 0;
}

int main(int argc, char **argv) {
    (void)argv;
    int count = 0, driver = 0;
    require(cudaGetDeviceCount(&count));
    require(count > 0 ? cudaDriverGetVersion(&driver) : cudaErrorNoDevice);
    if (argc > 1) {
        while (getchar() != EOF) continue;
        return EXIT_SUCCESS;
    }
    struct facts facts = {INT_MAX, INT_MAX, .shareable = true, .multicast = true};
    for (int device = 0; device < count; device++) survey_device(device, &facts);
    printf("# The driver is for CUDA %d.%d, and Weft was built with %d.%d\n", driver / 1000,
           driver % 1000 / 10, CUDART_VERSION / 1000, CUDART_VERSION % 1000 / 10);
    printf("gpus %d\nmultiprocessors %d\ncapability %d\n", count, facts.multiprocessors, facts.capability);
    printf("shareable %d\nmulticast %d\ndouble %d\n", facts.shareable, facts.multicast, facts.is_double);
    printf("most_blocks %d\n", WEFT_GPU_MOST_BLOCKS);
    return EXIT_SUCCESS;
}
