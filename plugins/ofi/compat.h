/* What libfabric gained after 1.17, so that a plugin built on old headers uses it where the library has it.
 */
#ifndef WEFT_OFI_COMPAT_H
#define WEFT_OFI_COMPAT_H

#include <assert.h>
#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>

/* The newest API that the plugin asks for, whatever the headers' is. */
#define OFI_NEWEST_API FI_VERSION(1, 20)

/* Selects the layout of fi_info. The library allocates those, and the plugin uses no later field. */
#define OFI_INFO_SYMBOLS "FABRIC_1.3"

#define OFI_DMABUF_API FI_VERSION(1, 20)
#define OFI_MR_DMABUF (1ULL << 40)

enum { OFI_OPT_CUDA_API_PERMITTED = 10, OFI_OPT_SHARED_MEMORY_PERMITTED = 11 };

struct ofi_dmabuf {
    int fd;
    uint64_t offset;
    size_t len;
    void *base_addr;
};

/* A newer library reads and writes these structs past their old ends. Clear `room` before use. */
union ofi_mr_attr {
    char room[256];
    struct fi_mr_attr known;
};

union ofi_cq_err_entry {
    char room[256];
    struct fi_cq_err_entry known;
};

#define OFI_HEADERS_HAVE(major, minor) \
    (FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION) >= FI_VERSION(major, minor))
#define OFI_SAME_FIELD(field) (offsetof(struct ofi_dmabuf, field) == offsetof(struct fi_mr_dmabuf, field))

static_assert(sizeof(union ofi_mr_attr) > sizeof(struct fi_mr_attr), "no room to grow");
static_assert(sizeof(union ofi_cq_err_entry) > sizeof(struct fi_cq_err_entry), "no room to grow");
#if OFI_HEADERS_HAVE(1, 18)
static_assert((int)OFI_OPT_CUDA_API_PERMITTED == (int)FI_OPT_CUDA_API_PERMITTED, "differs from libfabric");
#endif
#if OFI_HEADERS_HAVE(1, 20)
static_assert(OFI_MR_DMABUF == FI_MR_DMABUF,
              "differs from libfabric"); /* NOLINT(misc-redundant-expression) */
static_assert(sizeof(struct ofi_dmabuf) == sizeof(struct fi_mr_dmabuf) && OFI_SAME_FIELD(fd) &&
                  OFI_SAME_FIELD(offset) && OFI_SAME_FIELD(len) && OFI_SAME_FIELD(base_addr),
              "differs from libfabric");
static_assert(offsetof(struct fi_mr_attr, dmabuf) == offsetof(struct fi_mr_attr, mr_iov), "not one union");
#endif
#if OFI_HEADERS_HAVE(1, 21)
static_assert((int)OFI_OPT_SHARED_MEMORY_PERMITTED == (int)FI_OPT_SHARED_MEMORY_PERMITTED,
              "differs from libfabric");
#endif

#endif
