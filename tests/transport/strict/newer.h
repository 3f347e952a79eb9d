/* What later versions of libfabric added, under names that no version's headers have. */
#ifndef STRICT_NEWER_H
#define STRICT_NEWER_H

#include <stddef.h>
#include <stdint.h>

enum {
    OPT_CUDA_API_PERMITTED = 10,
    OPT_SHARED_MEMORY_PERMITTED,
    OPT_MAX_MSG_SIZE,
    OPT_MAX_RMA_SIZE = 14,
    OPT_INJECT_MSG_SIZE = 16,
    OPT_INJECT_RMA_SIZE = 18,
    OPT_EFA_EMULATED_READ = -(0xefa << 16) + 1,
    OPT_EFA_EMULATED_WRITE,
};

/* With this flag, a registration's `mr_iov` points to the struct below. */
#define MR_DMABUF (1ULL << 40)

struct mr_dmabuf {
    int fd;
    uint64_t offset;
    size_t len;
    void *base_addr;
};

#endif
