#include "channel/memory.h"

#include "api/comm.h"

weft_status_t weft_mem_alloc(void **pointer, size_t bytes) {
    if (!pointer) return weft_refuse_null("the pointer for the memory");
    *pointer = NULL;
    return bytes > 0 ? weft_memory_allocate(bytes, pointer) : WEFT_OK;
}

weft_status_t weft_mem_free(void *pointer) {
    return pointer ? weft_memory_free(pointer) : WEFT_OK;
}
