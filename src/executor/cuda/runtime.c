#include "executor/cuda/runtime.h"

#include "executor/cuda/gpu.h"

#include <pthread.h>

weft_status_t weft_cuda_status(cudaError_t error, const char *action) {
    if (error == cudaSuccess) return WEFT_OK;
    cudaGetLastError(); /* or the program would take it for its own */
    return weft_fail(error == cudaErrorMemoryAllocation ? WEFT_OUT_OF_MEMORY : WEFT_SYSTEM_ERROR,
                     "CUDA cannot %s: %s (%s)", action, cudaGetErrorString(error), cudaGetErrorName(error));
}

struct weft_driver weft_driver;
static const char *missing_call;

static void find_call(const char *name, void **call) {
    enum cudaDriverEntryPointQueryResult result;
#if CUDART_VERSION >= 12050
    enum { CUDA_12_1 = 12010 };
    cudaError_t error = cudaGetDriverEntryPointByVersion(name, call, CUDA_12_1, cudaEnableDefault, &result);
#else
    cudaError_t error = cudaGetDriverEntryPoint(name, call, cudaEnableDefault, &result);
#endif
    if (error != cudaSuccess || result != cudaDriverEntryPointSuccess) missing_call = name;
}

#define FIND(name) find_call(#name, (void **)&weft_driver.name);

static void find_calls(void){WEFT_DRIVER_CALLS(FIND)}

CUdevice weft_driver_device(int ordinal) {
    CUdevice device = ordinal;
    weft_driver.cuDeviceGet(&device, ordinal);
    return device;
}

bool weft_device_has(int ordinal, CUdevice_attribute feature) {
    int value = 0;
    return weft_driver.cuDeviceGetAttribute(&value, feature, weft_driver_device(ordinal)) == CUDA_SUCCESS &&
           value;
}

/* It is the context that is put back: selecting device 0 for a thread that had none would create one there.
 * So would changing its capture mode outside the visit. */
weft_status_t weft_cuda_visit(int device, struct weft_cuda_visit *visit) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_calls);
    *visit = (struct weft_cuda_visit){.mode = cudaStreamCaptureModeRelaxed};
    visit->knows_context = !missing_call && weft_driver.cuCtxGetCurrent(&visit->context) == CUDA_SUCCESS;
    weft_status_t status = weft_cuda_status(cudaSetDevice(device), "select the GPU");
    visit->is_relaxed = status == WEFT_OK && cudaThreadExchangeStreamCaptureMode(&visit->mode) == cudaSuccess;
    if (status != WEFT_OK || !missing_call) return status;
    return weft_fail(WEFT_SYSTEM_ERROR, "the NVIDIA driver lacks %s; update it", missing_call);
}

void weft_cuda_end_visit(struct weft_cuda_visit *visit) {
    if (visit->is_relaxed) cudaThreadExchangeStreamCaptureMode(&visit->mode);
    if (visit->knows_context) weft_driver.cuCtxSetCurrent(visit->context);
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
