#include "executor/cuda/arena.h"

#include "base/process.h"
#include "channel/memory.h"
#include "executor/cuda/spares.h"

#include <cuda.h>
#include <stdlib.h>
#include <unistd.h>

/* ---- The driver's virtual memory ---- */

/* clang-format off */
#define DRIVER_CALLS(X)                                                                           \
    X(cuMemGetAllocationGranularity) X(cuMemCreate) X(cuMemRelease) X(cuMemAddressReserve)        \
    X(cuMemAddressFree) X(cuMemMap) X(cuMemUnmap) X(cuMemSetAccess)                               \
    X(cuMemExportToShareableHandle) X(cuMemImportFromShareableHandle)
/* clang-format on */

#define DECLARE(name) __typeof__(&(name)) name; /* NOLINT(bugprone-macro-parentheses) */
#define FIND(name) driver.complete &= weft_cuda_find(#name, (void **)&driver.name);

static struct {
    DRIVER_CALLS(DECLARE)
    bool complete;
    uint64_t process;
} driver;

static void find_calls(void) {
    driver.complete = true;
    DRIVER_CALLS(FIND)
    driver.process = weft_random(); /* a forked child cannot use CUDA, so it needs no other */
}

/* Takes the handle over: the mapping holds the memory from now on. */
static bool map_virtual(int device, CUmemGenericAllocationHandle handle, size_t bytes,
                        struct weft_import *import) {
    CUmemAccessDesc access = {{CU_MEM_LOCATION_TYPE_DEVICE, device}, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUdeviceptr start = 0;
    bool reserved = driver.cuMemAddressReserve(&start, bytes, 0, 0, 0) == CUDA_SUCCESS;
    bool mapped = reserved && driver.cuMemMap(start, bytes, 0, handle, 0) == CUDA_SUCCESS;
    driver.cuMemRelease(handle);
    if (mapped && driver.cuMemSetAccess(start, bytes, &access, 1) == CUDA_SUCCESS) {
        *import = (struct weft_import){(char *)start, .virtual_bytes = bytes};
        return true;
    }
    if (mapped) driver.cuMemUnmap(start, bytes);
    if (reserved) driver.cuMemAddressFree(start, bytes);
    return false;
}

static bool create_virtual(int device, size_t bytes, struct weft_arena *arena) {
    CUmemAllocationProp kind = {CU_MEM_ALLOCATION_TYPE_PINNED, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
                                .location = {CU_MEM_LOCATION_TYPE_DEVICE, device}};
    CUmemGenericAllocationHandle handle = 0;
    size_t grain = 0;
    int fd = -1;
    if (!driver.complete ||
        driver.cuMemGetAllocationGranularity(&grain, &kind, CU_MEM_ALLOC_GRANULARITY_MINIMUM) != CUDA_SUCCESS)
        return false;
    arena->card.bytes = (bytes + grain - 1) / grain * grain;
    if (driver.cuMemCreate(&handle, arena->card.bytes, &kind, 0) != CUDA_SUCCESS) return false;
    if (driver.cuMemExportToShareableHandle(&fd, handle, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0) !=
        CUDA_SUCCESS)
        fd = -1;
    fd = weft_fd_adopt(fd);
    if (!map_virtual(device, handle, arena->card.bytes, &arena->own)) return weft_fd_close(fd), false;
    if (fd >= 0 && weft_memory_offer(fd, &arena->card.key) == WEFT_OK) return true;
    weft_import_close(&arena->own);
    return false;
}

static weft_status_t import_virtual(int device, struct weft_control *control, int peer,
                                    const struct weft_arena_card *card, struct weft_import *import) {
    CUmemGenericAllocationHandle handle = 0;
    int fd = -1;
    weft_status_t status = weft_control_import_memory(control, peer, card->key, &fd);
    if (status != WEFT_OK) return status;
    bool imported = driver.complete && driver.cuMemImportFromShareableHandle(
                                           &handle, (void *)(intptr_t)fd,
                                           CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR) == CUDA_SUCCESS;
    weft_fd_close(fd);
    return imported && map_virtual(device, handle, card->bytes, import)
               ? WEFT_OK
               : weft_fail(WEFT_SYSTEM_ERROR, "the driver cannot map its memory");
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
    if (card->process != driver.process) {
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

weft_status_t weft_arena_create(int device, size_t bytes, struct weft_arena *arena) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_calls);
    arena->card.process = driver.process;
    weft_status_t status = weft_cuda_status(
        cudaDeviceGetPCIBusId(arena->card.address, sizeof arena->card.address, device), "locate the GPU");
    return status != WEFT_OK || create_virtual(device, bytes, arena) ? status
                                                                     : create_plain(device, bytes, arena);
}

void weft_arena_stop_offering(struct weft_arena *arena) {
    if (arena->card.key) weft_memory_withdraw(arena->card.key);
    arena->card.key = 0;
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

weft_status_t weft_arena_import(int device, struct weft_control *control, int peer,
                                const struct weft_arena_card *card, struct weft_import *import) {
    if (!may_reach(device, card->address))
        return weft_fail(WEFT_SYSTEM_ERROR, "its GPU allows no peer access");
    return card->key ? import_virtual(device, control, peer, card, import)
                     : import_plain(device, card, import);
}

void weft_import_close(struct weft_import *import) {
    if (import->virtual_bytes) {
        driver.cuMemUnmap((CUdeviceptr)import->start, import->virtual_bytes);
        driver.cuMemAddressFree((CUdeviceptr)import->start, import->virtual_bytes);
    } else if (!import->plain) {
        if (import->start) cudaIpcCloseMemHandle(import->start);
    } else if (--import->plain->users == 0) {
        weft_spare_return(import->plain->memory);
        free(import->plain);
    }
    *import = (struct weft_import){0};
}
