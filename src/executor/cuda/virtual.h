/* CUDA's virtual memory, which peers map: by a descriptor within a node, and by a fabric handle beyond it. A
 * mapping holds its memory, whatever the owner does. All calls need the GPU to be current. */
#ifndef WEFT_EXECUTOR_CUDA_VIRTUAL_H
#define WEFT_EXECUTOR_CUDA_VIRTUAL_H

#include "control/control.h"
#include "executor/cuda/runtime.h"

/* Zeroed is none. */
struct weft_virtual {
    char *start;
    size_t bytes;
    CUmemGenericAllocationHandle
        handle; /* or 0. Peers may need it to be held, to import by a fabric handle. */
};

/* It rounds up to the driver's grain. With `for_fabric` it tries for memory that other nodes can map too. */
weft_status_t weft_virtual_create(int device, size_t bytes, bool for_fabric, struct weft_virtual *memory);

/* The handle stays the caller's. */
weft_status_t weft_virtual_map(int device, CUmemGenericAllocationHandle handle, size_t bytes,
                               struct weft_virtual *memory);
void weft_virtual_unmap(struct weft_virtual *memory);

/* Whether a fabric handle can be made and opened again. */
weft_status_t weft_virtual_try_fabric(int device);

/* What peers need to get a handle. Plain data, and zeroed if there is nothing to get. */
struct weft_ticket {
    uint64_t bytes;
    uint64_t key; /* of a descriptor, or 0 */
    uint64_t has_fabric;
    CUmemFabricHandle fabric;
};

/* `types` are those of CUmemAllocationHandleType. */
weft_status_t weft_ticket_for_handle(CUmemGenericAllocationHandle handle, unsigned types, size_t bytes,
                                     struct weft_ticket *ticket);

/* For the whole mapping around an address, whoever made it. Its start goes to *start. */
weft_status_t weft_ticket_for_address(const void *address, bool for_fabric, struct weft_ticket *ticket,
                                      char **start);

/* Once all peers have redeemed it, or never will. */
void weft_ticket_withdraw(struct weft_ticket *ticket);

struct weft_issuer {
    struct weft_control *control;
    int rank;
    bool is_on_this_node;
};

weft_status_t weft_ticket_redeem(const struct weft_ticket *ticket, struct weft_issuer issuer,
                                 CUmemGenericAllocationHandle *handle);
weft_status_t weft_ticket_map(const struct weft_ticket *ticket, struct weft_issuer issuer, int device,
                              struct weft_virtual *memory);

#endif
