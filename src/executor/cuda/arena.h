/* One allocation on a GPU, which peers map: as virtual memory where there is that, and otherwise by legacy
 * IPC, or by its plain address within the process. All calls need the GPU to be current. */
#ifndef WEFT_EXECUTOR_CUDA_ARENA_H
#define WEFT_EXECUTOR_CUDA_ARENA_H

#include "executor/cuda/virtual.h"

#include <string.h>

/* What peers need to map it. Plain data. */
struct weft_arena_card {
    uint64_t process;
    uint64_t bytes;
    struct weft_ticket ticket;
    struct weft_plain_arena *plain; /* within the process, if there is no ticket */
    cudaIpcMemHandle_t handle;
    char address[32]; /* its GPU's, on PCI */
};

static inline bool weft_arena_card_is_sound(const struct weft_arena_card *card, size_t least_bytes) {
    return (card->plain ? card->bytes : card->ticket.bytes) >= least_bytes &&
           memchr(card->address, '\0', sizeof card->address);
}

/* A mapping, of this rank's own or of a peer's. Zeroed is none. */
struct weft_import {
    char *start;
    struct weft_virtual virtual;
    struct weft_plain_arena *plain;
};

struct weft_arena {
    struct weft_import own;
    struct weft_arena_card card;
};

/* It starts zeroed, and is to be closed after a failure too. Its contents are undefined. */
weft_status_t weft_arena_create(int device, size_t bytes, bool for_fabric, struct weft_arena *arena);

/* Once all peers have mapped it, or never will. */
void weft_arena_stop_offering(struct weft_arena *arena);

/* A plain arena then lasts until the process ends, since nothing tells when its peers are done with it. */
void weft_arena_keep_for_good(struct weft_arena *arena);

/* The peer must keep its arena open meanwhile. A failure means only that the two need another way. */
weft_status_t weft_arena_import(int device, struct weft_issuer issuer, const struct weft_arena_card *card,
                                struct weft_import *import);

/* Peers' mappings stay valid when their owner's is closed, except under legacy IPC. */
void weft_import_close(struct weft_import *import);

#endif
