#include "speed.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

struct nccl_calls nccl;

void give_up(const char *what, const char *why) {
    fprintf(stderr, "gpu_speed: %s: %s\n", what, why);
    _Exit(EXIT_FAILURE);
}

void require_cuda(const char *call, cudaError_t error) {
    if (error != cudaSuccess) give_up(call, cudaGetErrorString(error));
}

void require_nccl(const char *call, ncclResult_t result) {
    if (result == ncclSuccess) return;
    const char *details = nccl.GetLastError(NULL);
    give_up(call, details && *details ? details : nccl.GetErrorString(result));
}

static void *find_call(void *library, const char *name) {
    void *call = dlsym(library, name);
    if (!call) give_up(name, "the library lacks it; NCCL 2.19 or later is needed");
    return call;
}

void load_library(const char *path) {
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!library) give_up("cannot load the library", dlerror());
#define FIND_CALL(name) nccl.name = find_call(library, "nccl" #name);
    NCCL_CALLS(FIND_CALL)
    nccl.CommWindowRegister = dlsym(library, "ncclCommWindowRegister");
}
