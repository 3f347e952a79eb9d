/* Prints the version of the NCCL that it reaches in each of the ways that clients use, or 0 for none. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

int ncclGetVersion(int *version);

static int version_by(int (*get_version)(int *)) {
    int version = 0;
    return get_version && get_version(&version) == 0 ? version : 0;
}

static int version_at(const char *name) {
    void *library = name ? dlopen(name, RTLD_NOW) : NULL;
    return library ? version_by((int (*)(int *))dlsym(library, "ncclGetVersion")) : 0;
}

int main(void) {
    printf("linked %d, libnccl.so.2 %d, libnccl.so %d, vLLM %d, SGLang %d\n", version_by(ncclGetVersion),
           version_at("libnccl.so.2"), version_at("libnccl.so"), version_at(getenv("VLLM_NCCL_SO_PATH")),
           version_at(getenv("SGLANG_NCCL_SO_PATH")));
    return 0;
}
