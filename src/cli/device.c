#include "cli/device.h"

#include <cuda_runtime_api.h>

static weft_status_t checked(cudaError_t error) {
    return error == cudaSuccess ? WEFT_OK
                                : weft_fail(WEFT_SYSTEM_ERROR, "CUDA: %s", cudaGetErrorString(error));
}

int device_cuda_version(void) {
    return CUDART_VERSION;
}

weft_status_t device_open(int device, void **stream) {
    cudaError_t error = cudaSetDevice(device);
    return checked(error ? error : cudaStreamCreateWithFlags((cudaStream_t *)stream, cudaStreamNonBlocking));
}

weft_status_t device_copy(void *to, const void *from, size_t bytes, void *stream) {
    cudaError_t error = cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream);
    return error ? checked(error) : device_wait(stream);
}

weft_status_t device_wait(void *stream) {
    return checked(cudaStreamSynchronize(stream));
}

weft_status_t device_begin_capture(void *stream) {
    return checked(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
}

weft_status_t device_end_capture(void *stream, void **graph) {
    cudaGraph_t captured = NULL;
    cudaError_t error = cudaStreamEndCapture(stream, &captured);
    if (!error) error = cudaGraphInstantiate((cudaGraphExec_t *)graph, captured, 0);
    if (captured) cudaGraphDestroy(captured);
    return checked(error);
}

weft_status_t device_replay(void *graph, int times, void *stream) {
    cudaError_t error = cudaSuccess;
    for (int i = 0; i < times && !error; i++) error = cudaGraphLaunch(graph, stream);
    if (!error) error = cudaStreamSynchronize(stream);
    cudaGraphExecDestroy(graph);
    return checked(error);
}
