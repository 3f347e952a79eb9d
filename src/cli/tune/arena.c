#include "cli/client.h"
#include "cli/tune/contest.h"
#include "executor/cuda/gpu.h"

#include <stdlib.h>
#include <string.h>

enum { PAGE_BYTES = 4096 };

/* Once all are past the last rendezvous, the next can be at the same root, and so on the same network. */
static weft_status_t join_again(const struct weft_contest_arena *arena, weft_comm_t *comm) {
    weft_status_t status = weft_barrier(arena->meeting, NULL);
    return weft_from_library(status == WEFT_OK ? weft_comm_init_from_env_on(comm, arena->device) : status);
}

/* The library's own cluster is private to it, but this one has the same layout. */
static weft_status_t map_cluster(struct weft_contest_arena *arena, int nranks) {
    struct weft_settings settings;
    struct weft_place own, *all = calloc((size_t)nranks, sizeof own);
    weft_status_t status = all ? weft_settings_read(&settings) : weft_fail_memory("the ranks' places");
    if (status == WEFT_OK) status = weft_place_detect(&settings, "", &own);
    if (status == WEFT_OK && arena->stream) status = weft_gpu_place(arena->device, &settings, &own);
    if (status == WEFT_OK && settings.in_switch == WEFT_OFF) own.attachment.reduces_in_switch = false;
    if (status == WEFT_OK)
        status = weft_from_library(weft_all_gather(&own, all, sizeof own, WEFT_UINT8, arena->meeting, NULL));
    if (status == WEFT_OK) status = weft_cluster_build(all, nranks, settings.deterministic, &arena->cluster);
    if (status == WEFT_OK) status = weft_planner_create(&settings, &arena->planner);
    free(all);
    if (status == WEFT_OK && arena->cluster.any_on_gpus != arena->cluster.on_gpus)
        return weft_fail(WEFT_MISMATCH, "only some ranks have a GPU; -g 0 tunes for host memory");
    return status == WEFT_OK ? weft_planner_survey(arena->planner, &arena->cluster) : status;
}

/* Only a CPU's speed depends on the values, so a GPU's buffer is left as it comes. */
static weft_status_t make_buffer(const struct weft_contest_arena *arena, size_t bytes, void **buffer) {
    if (arena->stream) return weft_from_library(weft_mem_alloc_on(buffer, bytes, arena->device));
    *buffer = aligned_alloc(PAGE_BYTES, bytes);
    if (!*buffer) return weft_fail_memory("the buffers; lower -e");
    memset(*buffer, 0, bytes);
    return WEFT_OK;
}

static void free_buffer(const struct weft_contest_arena *arena, void *buffer) {
    arena->stream ? (void)weft_mem_free(buffer) : free(buffer);
}

weft_status_t weft_arena_open(struct weft_contest_arena *arena, int gpus, size_t most_bytes) {
    unsetenv("WEFT_ALGO");
    unsetenv("NCCL_ALGO");
    unsetenv("WEFT_TUNING_FILE");
    weft_status_t status = weft_take_device(gpus, &arena->device, &arena->stream);
    if (status == WEFT_OK)
        status = weft_from_library(weft_comm_init_from_env_on(&arena->meeting, WEFT_ON_HOST));
    if (status != WEFT_OK) return status;
    int nranks = 0;
    weft_comm_rank(arena->meeting, &arena->rank);
    weft_comm_count(arena->meeting, &nranks);
    if (nranks == 1)
        return weft_fail(WEFT_INVALID_ARGUMENT, "a single rank has no algorithms to choose from");

    if (most_bytes < WEFT_FLOOD_BYTES) most_bytes = WEFT_FLOOD_BYTES;
    size_t bytes = ((most_bytes + (size_t)nranks * sizeof(float)) / PAGE_BYTES + 1) * PAGE_BYTES;
    status = make_buffer(arena, bytes, &arena->input);
    if (status == WEFT_OK) status = make_buffer(arena, bytes, &arena->output);
    if (status == WEFT_OK) status = map_cluster(arena, nranks);
    if (status == WEFT_OK && arena->stream) return join_again(arena, &arena->comm);
    arena->comm = arena->meeting;
    return status;
}

static void dismiss_forced(struct weft_contest_arena *arena) {
    while (arena->nforced > 0) weft_comm_destroy(arena->forced[--arena->nforced].comm);
}

void weft_arena_close(struct weft_contest_arena *arena) {
    dismiss_forced(arena);
    if (arena->comm && arena->comm != arena->meeting) weft_comm_destroy(arena->comm);
    if (arena->meeting) weft_comm_destroy(arena->meeting);
    weft_planner_destroy(arena->planner);
    weft_cluster_free(&arena->cluster);
    free_buffer(arena, arena->input);
    free_buffer(arena, arena->output);
}

weft_status_t weft_arena_force(struct weft_contest_arena *arena, const struct weft_algorithm *algorithm,
                               weft_comm_t *comm) {
    if (arena->nforced > 0 && arena->forced->algorithm->collective != algorithm->collective)
        dismiss_forced(arena);
    for (int i = 0; i < arena->nforced; i++)
        if (arena->forced[i].algorithm == algorithm) return *comm = arena->forced[i].comm, WEFT_OK;
    char rule[64];
    snprintf(rule, sizeof rule, "%s:%s", weft_collective_name(algorithm->collective), algorithm->name);
    weft_status_t status =
        setenv("WEFT_ALGO", rule, 1) == 0 ? join_again(arena, comm) : weft_fail_memory("a setting");
    if (status == WEFT_OK) arena->forced[arena->nforced++] = (struct weft_forced){algorithm, *comm};
    return status;
}
