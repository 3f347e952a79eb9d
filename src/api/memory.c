#include "channel/memory.h"

#include "api/comm.h"

weft_status_t weft_mem_alloc(void **pointer, size_t bytes) {
    if (!pointer) return weft_refuse_null("the pointer for the memory");
    *pointer = NULL;
    return bytes > 0 ? weft_memory_allocate(bytes, pointer) : WEFT_OK;
}

weft_status_t weft_mem_alloc_on(void **pointer, size_t bytes, int device) {
    if (!pointer || bytes == 0 || device == WEFT_ON_HOST) return weft_mem_alloc(pointer, bytes);
    *pointer = NULL;
    if (device == WEFT_ON_CURRENT_GPU && weft_gpu_current(&device) != WEFT_OK) return WEFT_INVALID_USAGE;
    return weft_gpu_allocate(device, bytes, pointer);
}

weft_status_t weft_mem_free(void *pointer) {
    return !pointer || weft_gpu_free(pointer) ? WEFT_OK : weft_memory_free(pointer);
}
