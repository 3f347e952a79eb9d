/* The library of such a build finds no GPU, so none of those that refuse is reached. */
#include "cli/device.h"

static weft_status_t refuse(const void *unused) {
    (void)unused;
    return weft_fail(WEFT_INVALID_USAGE, "this program was built without CUDA");
}

int device_cuda_version(void) {
    return 0;
}

weft_status_t device_open(int device, void **stream) {
    (void)device;
    return refuse(stream);
}

weft_status_t device_copy(void *to, const void *from, size_t bytes, void *stream) {
    (void)to, (void)from, (void)bytes;
    return refuse(stream);
}

weft_status_t device_wait(void *stream) {
    return refuse(stream);
}

weft_status_t device_begin_capture(void *stream) {
    return refuse(stream);
}

weft_status_t device_end_capture(void *stream, void **graph) {
    (void)graph;
    return refuse(stream);
}

weft_status_t device_replay(void *graph, int times, void *stream) {
    (void)graph, (void)times;
    return refuse(stream);
}
