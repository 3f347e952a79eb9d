/* Preloaded, it spoils the first byte of every broadcast. */
#include <dlfcn.h>
#include <weft/weft.h>

weft_status_t weft_broadcast(const void *input, void *output, size_t count, weft_type_t type, int root,
                             weft_comm_t comm, void *stream) {
    __typeof__(weft_broadcast) *real = dlsym(RTLD_NEXT, "weft_broadcast");
    weft_status_t status = real(input, output, count, type, root, comm, stream);
    *(char *)output ^= 1;
    return status;
}
