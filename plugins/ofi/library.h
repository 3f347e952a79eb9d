/* libfabric, loaded on first use. Most of its calls go through its objects' tables; these are the rest. */
#ifndef WEFT_OFI_LIBRARY_H
#define WEFT_OFI_LIBRARY_H

#include "compat.h"

#include <stdbool.h>
#include <weft/transport.h>

struct ofi_library {
    __typeof__(fi_version) *version;
    __typeof__(fi_getinfo) *getinfo;
    __typeof__(fi_dupinfo) *dupinfo;
    __typeof__(fi_freeinfo) *freeinfo;
    __typeof__(fi_fabric) *fabric;
    __typeof__(fi_strerror) *strerror;
    uint32_t api;           /* the version to ask for */
    bool tcp_is_unbuffered; /* so that a transmit that has completed is in the kernel's hands */
};

/* Call it between ofi_enter and ofi_leave. NULL, with the cause in the options' `error`, on failure. */
const struct ofi_library *ofi_library_load(const weft_endpoint_options_t *options);

#endif
