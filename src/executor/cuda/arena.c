#include "executor/cuda/arena.h"

#include "base/process.h"
#include "executor/cuda/spares.h"

#include <stdlib.h>

static uint64_t this_process;

static void name_process(void) {
    this_process = weft_random(); /* a forked child cannot use CUDA, so it needs no other */
}

/* ---- Plain allocations ---- */

/* The last rank of the process to let go of it returns it. */
struct weft_plain_arena {
    atomic_int users;
    struct weft_plain_arena *next_kept;
    struct weft_spare *memory;
};

static weft_status_t create_plain(int device, size_t bytes, struct weft_arena *arena) {
    struct weft_plain_arena *plain = malloc(sizeof *plain);
    if (!plain) return weft_fail_memory("a GPU's arena");
    *plain = (struct weft_plain_arena){.users = 1};
    weft_status_t status = weft_spare_take(device, bytes, &plain->memory);
    if (status != WEFT_OK) return free(plain), status;
    arena->own = (struct weft_import){plain->memory->start, .plain = plain};
    arena->card.plain = plain;
    arena->card.bytes = bytes;
    if (cudaIpcGetMemHandle(&arena->card.handle, arena->own.start) != cudaSuccess) cudaGetLastError();
    return WEFT_OK;
}

static weft_status_t import_plain(int device, const struct weft_arena_card *card,
                                  struct weft_import *import) {
    if (card->process != this_process) {
        void *start = NULL;
        weft_status_t status = weft_cuda_status(
            cudaIpcOpenMemHandle(&start, card->handle, cudaIpcMemLazyEnablePeerAccess), "open its memory");
        if (status == WEFT_OK) import->start = start;
        return status;
    }
    cudaError_t error = card->plain->memory->device == device
                            ? cudaSuccess
                            : cudaDeviceEnablePeerAccess(card->plain->memory->device, 0);
    if (error == cudaErrorPeerAccessAlreadyEnabled) cudaGetLastError();
    if (error != cudaSuccess && error != cudaErrorPeerAccessAlreadyEnabled)
        return weft_cuda_status(error, "reach its GPU");
    card->plain->users++;
    *import = (struct weft_import){card->plain->memory->start, .plain = card->plain};
    return WEFT_OK;
}

/* ---- Both ---- */

static bool create_virtual(int device, size_t bytes, bool for_fabric, struct weft_arena *arena) {
    struct weft_import *own = &arena->own;
    if (weft_virtual_create(device, bytes, for_fabric, &own->virtual) != WEFT_OK) return false;
    arena->card.bytes = own->virtual.bytes;
    if (weft_ticket_for_address(own->virtual.start, for_fabric, &arena->card.ticket, &own->start) == WEFT_OK)
        return true;
    weft_import_close(own);
    return false;
}

weft_status_t weft_arena_create(int device, size_t bytes, bool for_fabric, struct weft_arena *arena) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, name_process);
    arena->card.process = this_process;
    weft_status_t status = weft_cuda_status(
        cudaDeviceGetPCIBusId(arena->card.address, sizeof arena->card.address, device), "locate the GPU");
    return status != WEFT_OK || create_virtual(device, bytes, for_fabric, arena)
               ? status
               : create_plain(device, bytes, arena);
}

void weft_arena_stop_offering(struct weft_arena *arena) {
    weft_ticket_withdraw(&arena->card.ticket);
}

void weft_arena_keep_for_good(struct weft_arena *arena) {
    static _Atomic(struct weft_plain_arena *) kept; /* for leak checkers */
    struct weft_plain_arena *plain = arena->own.plain;
    if (!plain) return;
    plain->users++;
    plain->next_kept = atomic_exchange(&kept, plain);
}

/* A GPU that this process does not see may be in reach all the same, which only trying shows. */
static bool may_reach(int device, const char *address) {
    int other = -1, can = 1;
    if (cudaDeviceGetByPCIBusId(&other, address) != cudaSuccess ||
        (other != device && cudaDeviceCanAccessPeer(&can, device, other) != cudaSuccess))
        cudaGetLastError();
    return can;
}

weft_status_t weft_arena_import(int device, struct weft_issuer issuer, const struct weft_arena_card *card,
                                struct weft_import *import) {
    if (issuer.is_on_this_node && !may_reach(device, card->address))
        return weft_fail(WEFT_SYSTEM_ERROR, "its GPU allows no peer access");
    if (issuer.is_on_this_node && card->plain) return import_plain(device, card, import);
    weft_status_t status = weft_ticket_map(&card->ticket, issuer, device, &import->virtual);
    import->start = import->virtual.start;
    return status;
}

void weft_import_close(struct weft_import *import) {
    if (import->virtual.start) {
        weft_virtual_unmap(&import->virtual);
    } else if (!import->plain) {
        if (import->start) cudaIpcCloseMemHandle(import->start);
    } else if (--import->plain->users == 0) {
        weft_spare_return(import->plain->memory);
        free(import->plain);
    }
    *import = (struct weft_import){0};
}
