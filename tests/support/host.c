#include "support/memory.h"

bool on_gpu(void) {
    return false;
}

int device_for(const struct rank *self) {
    (void)self;
    return WEFT_ON_HOST;
}

void *own_stream(void) {
    return NULL;
}

void wait_for_stream(void) {
}

void *mirror_open(void *memory, size_t bytes) {
    (void)bytes;
    return memory;
}

void mirror_close(void *mirror) {
    (void)mirror;
}

void mirror_write(void *mirror, const void *memory, size_t bytes) {
    (void)mirror, (void)memory, (void)bytes;
}

void mirror_read(void *memory, const void *mirror, size_t bytes) {
    (void)memory, (void)mirror, (void)bytes;
}

const char *basic_settings(void) {
    return NULL;
}
