#include "device.h"

#include "errors.h"

#include <dlfcn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { CUDA_SUCCESS = 0, CUDA_ERROR_STUB_LIBRARY = 34, CUDA_ERROR_NO_DEVICE = 100 };

static bool host_is_requested(void) {
    const char *value = getenv("WEFT_DEVICE");
    char word[8];
    return value && sscanf(value + strspn(value, " \t'\""), "%7[a-zA-Z]", word) == 1 &&
           (strcasecmp(word, "host") == 0 || strcasecmp(word, "cpu") == 0);
}

/* Only the driver knows what CUDA_VISIBLE_DEVICES and a container leave visible. Returns its result. */
static int count_devices(int *count) {
    *count = 0;
    void *driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NODELETE);
    if (!driver) return CUDA_SUCCESS;
    int (*init)(unsigned) = (int (*)(unsigned))dlsym(driver, "cuInit");
    int (*get_count)(int *) = (int (*)(int *))dlsym(driver, "cuDeviceGetCount");
    int result = init && get_count ? init(0) : CUDA_ERROR_STUB_LIBRARY;
    if (result == CUDA_SUCCESS) result = get_count(count);
    dlclose(driver);
    return result == CUDA_ERROR_NO_DEVICE || result == CUDA_ERROR_STUB_LIBRARY ? CUDA_SUCCESS : result;
}

/* A build without CUDA must not take a GPU's pointers for the host's. */
static ncclResult_t require_no_gpu(const char *function) {
    static const char advice[] = "this build of Weft serves host memory only; if the program's buffers are "
                                 "host memory, set WEFT_DEVICE=host";
    if (host_is_requested()) return ncclSuccess;
    int count;
    int result = count_devices(&count);
    if (result != CUDA_SUCCESS)
        return nccl_fail(ncclUnhandledCudaError,
                         "%s: the NVIDIA driver cannot list its devices (CUDA error %d). %s", function,
                         result, advice);
    if (count > 0)
        return nccl_fail(ncclInvalidUsage, "%s: an NVIDIA GPU is visible, but %s", function, advice);
    return ncclSuccess;
}

ncclResult_t nccl_choose_device(const char *function, int *device) {
    int count = 0;
    *device = WEFT_ON_HOST;
    ncclResult_t result = nccl_result(weft_device_count(&count));
    if (result != ncclSuccess) return result;
    return count > 0 ? nccl_result(weft_device_current(device)) : require_no_gpu(function);
}
