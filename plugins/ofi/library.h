/* libfabric, loaded on first use. Most of its calls go through its objects' own tables; these are the rest.
 */
#ifndef WEFT_OFI_LIBRARY_H
#define WEFT_OFI_LIBRARY_H

#include <rdma/fabric.h>
#include <rdma/fi_errno.h>
#include <stdbool.h>

struct ofi_library {
    __typeof__(fi_version) *version;
    __typeof__(fi_getinfo) *getinfo;
    __typeof__(fi_dupinfo) *dupinfo;
    __typeof__(fi_freeinfo) *freeinfo;
    __typeof__(fi_fabric) *fabric;
    __typeof__(fi_strerror) *strerror;
    bool tcp_is_unbuffered; /* so that a transmit that has completed is in the kernel's hands */
};

/* NULL, with the cause in `error`, if it cannot be loaded. The process's signal handlers stay as they were.
 */
const struct ofi_library *ofi_library_load(char *error);

/* The best provider for a rank at this address, to be freed with `freeinfo`; or NULL, with the cause. */
struct fi_info *ofi_choose_provider(const struct ofi_library *library, const char *ip_address, char *error);

#endif
