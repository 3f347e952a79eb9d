/* What the driver's calls have in common. The library does not export them: a program asks the runtime. */
#ifndef DOUBLE_DRIVER_DRIVER_H
#define DOUBLE_DRIVER_DRIVER_H

#include "machine/space.h"
#include "runtime/entry.h"

#include <cuda.h>

#define PASS(call)                                 \
    do {                                           \
        CUresult passed = (call);                  \
        if (passed != CUDA_SUCCESS) return passed; \
    } while (0)

#define EXPECT(condition, error)        \
    do {                                \
        if (!(condition)) return error; \
    } while (0)

/* The errors that entering gives have the same numbers in both interfaces. */
#define ENTER_DRIVER()                                                            \
    __attribute__((cleanup(runtime_leave))) cudaError_t entered = driver_enter(); \
    EXPECT(entered == cudaSuccess, (CUresult)entered)

#define ENTER_VMM() \
    ENTER_DRIVER(); \
    EXPECT(settings.vmm, CUDA_ERROR_NOT_SUPPORTED)

static inline bool is_whole_pages(size_t size) {
    return size > 0 && size % PAGE_BYTES == 0;
}

static inline CUresult check_location(const CUmemLocation *location) {
    EXPECT(location->type == CU_MEM_LOCATION_TYPE_DEVICE, CUDA_ERROR_NOT_SUPPORTED);
    return device_exists(location->id) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

/* Whether this process may share memory in all of those ways. */
CUresult handle_check_types(unsigned long long types);
CUresult handle_create(CUmemGenericAllocationHandle *handle, struct label label);

#endif
