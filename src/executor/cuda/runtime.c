#include "executor/cuda/runtime.h"

#include "base/log.h"
#include "executor/cuda/gpu.h"

#include <cuda.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

weft_status_t weft_cuda_status(cudaError_t error, const char *action) {
    if (error == cudaSuccess) return WEFT_OK;
    cudaGetLastError(); /* or the program would take it for its own */
    return weft_fail(error == cudaErrorMemoryAllocation ? WEFT_OUT_OF_MEMORY : WEFT_SYSTEM_ERROR,
                     "CUDA cannot %s: %s (%s)", action, cudaGetErrorString(error), cudaGetErrorName(error));
}

bool weft_cuda_find(const char *name, void **call) {
    enum { CUDA_12 = 12000 };
    enum cudaDriverEntryPointQueryResult result;
    return cudaGetDriverEntryPointByVersion(name, call, CUDA_12, cudaEnableDefault, &result) == cudaSuccess &&
           result == cudaDriverEntryPointSuccess;
}

static __typeof__(&cuCtxGetCurrent) get_context;
static __typeof__(&cuCtxSetCurrent) set_context;

static void find_context_calls(void) {
    if (!weft_cuda_find("cuCtxGetCurrent", (void **)&get_context) ||
        !weft_cuda_find("cuCtxSetCurrent", (void **)&set_context))
        set_context = NULL;
}

/* It is the context that is put back: selecting device 0 for a thread that had none would create one there.
 */
weft_status_t weft_cuda_visit(int device, struct weft_cuda_visit *visit) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_context_calls);
    *visit = (struct weft_cuda_visit){.mode = cudaStreamCaptureModeRelaxed};
    cudaThreadExchangeStreamCaptureMode(&visit->mode);
    visit->knows_context = set_context && get_context(&visit->context) == CUDA_SUCCESS;
    return weft_cuda_status(cudaSetDevice(device), "select the communicator's GPU");
}

void weft_cuda_end_visit(struct weft_cuda_visit *visit) {
    if (visit->knows_context) set_context(visit->context);
    cudaThreadExchangeStreamCaptureMode(&visit->mode);
}

weft_status_t weft_gpu_count(int *count) {
    int driver = 0;
    cudaError_t error = cudaGetDeviceCount(count);
    if (error == cudaSuccess) return WEFT_OK;
    *count = 0;
    cudaDriverGetVersion(&driver);
    weft_status_t status = weft_cuda_status(error, "list its devices");
    if (driver == 0 || error == cudaErrorNoDevice || error == cudaErrorStubLibrary) return WEFT_OK;
    if (error != cudaErrorInsufficientDriver) return status;
    return weft_fail(
        WEFT_SYSTEM_ERROR,
        "the NVIDIA driver is for CUDA %d.%d, but Weft was built with CUDA %d.%d; update the driver",
        driver / 1000, driver % 1000 / 10, CUDART_VERSION / 1000, CUDART_VERSION % 1000 / 10);
}

weft_status_t weft_gpu_current(int *device) {
    return weft_cuda_status(cudaGetDevice(device), "tell the current GPU");
}

static atomic_bool has_allocated;

weft_status_t weft_gpu_allocate(int device, size_t bytes, void **pointer) {
    struct weft_cuda_visit visit;
    weft_status_t status = weft_cuda_visit(device, &visit);
    if (status == WEFT_OK) status = weft_cuda_status(cudaMalloc(pointer, bytes), "allocate memory");
    weft_cuda_end_visit(&visit);
    if (status == WEFT_OK) has_allocated = true;
    return status;
}

bool weft_gpu_free(void *pointer) {
    struct cudaPointerAttributes attributes;
    return has_allocated && cudaPointerGetAttributes(&attributes, pointer) == cudaSuccess &&
           attributes.type == cudaMemoryTypeDevice &&
           weft_cuda_status(cudaFree(pointer), "free memory") == WEFT_OK;
}

/* Addresses may have a domain of four digits or of eight. */
static bool same_address(const char *a, const char *b) {
    char *a_rest = NULL, *b_rest = NULL;
    return strtoul(a, &a_rest, 16) == strtoul(b, &b_rest, 16) && *a_rest && strcasecmp(a_rest, b_rest) == 0;
}

static int find_gpu(const struct weft_machine *machine, const char *address) {
    int gpu = machine->ngpus - 1;
    while (gpu >= 0 && !same_address(machine->parts[machine->gpus[gpu].part].pci, address)) gpu--;
    return gpu;
}

weft_status_t weft_gpu_place(int device, const struct weft_settings *settings, struct weft_place *place) {
    int count = 0;
    char address[32];
    struct weft_machine machine = {0};
    weft_status_t status = weft_gpu_count(&count);
    if (status == WEFT_OK && device >= count)
        return weft_fail(WEFT_INVALID_ARGUMENT, "the device is %d, but this process sees %d GPUs", device,
                         count);
    if (status == WEFT_OK)
        status = weft_cuda_status(cudaDeviceGetPCIBusId(address, sizeof address, device), "locate the GPU");
    if (status == WEFT_OK)
        status = weft_machine_detect(*settings->topo_file ? settings->topo_file : settings->nccl_topo_file,
                                     &machine);
    if (status != WEFT_OK) return status;
    int gpu = find_gpu(&machine, address);
    if (gpu >= 0) weft_place_attach(place, &machine, gpu);
    weft_machine_free(&machine);
    if (gpu >= 0) return WEFT_OK;
    weft_log(WEFT_LOG_INFO, "hwloc does not show the GPU at %s, so it is taken to be alone on PCIe", address);
    const char *bus = strchr(address, ':');
    weft_place_attach_unseen(
        place, bus ? (int)(strtoul(address, NULL, 16) % 256 << 8 | strtoul(bus + 1, NULL, 16)) : device);
    return WEFT_OK;
}
