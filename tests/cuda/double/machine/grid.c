#include "machine/grid.h"

#include "machine/aliases.h"
#include "machine/device.h"
#include "machine/support.h"

#include <inttypes.h>
#include <sched.h>
#include <string.h>
#include <time.h>

enum { ROUNDS_IN_A_TURN = 64, YIELDS_BEFORE_SLEEP = 64, SLEEP_NANOSECONDS = 50000, FIBERS_KEPT = 512 };

/* A GPU's clock is not the one that the host times things by. ThreadSanitizer would see clock_gettime() write
 * to the stack, which the fibers share. */
u64 ptx_nanoseconds(void) {
    struct timespec now;
    timespec_get(&now, TIME_UTC);
    return (u64)now.tv_sec * 1000000000 + (u64)now.tv_nsec;
}

void grid_fault(struct thread *thread, cudaError_t error, const char *what, u64 address) {
    struct grid *grid = thread->block->grid;
    fiber_switch(grid->own_fiber);
    complain("%s, block %u, thread %u on device %d: %s (0x%" PRIx64 ")", grid->launch.name,
             thread->visible.block[0], thread->visible.thread[0], grid->launch.device, what, address);
    devices[grid->launch.device].fault = (int)error;
    longjmp(grid->on_fault, 1);
}

void ptx_trap(struct ptx_thread *self) {
    grid_fault((struct thread *)self, cudaErrorLaunchFailure, "trap", 0);
}

static void locate(u32 place[3], u32 extent[3], u64 index, dim3 shape) {
    extent[0] = shape.x, extent[1] = shape.y, extent[2] = shape.z;
    for (int axis = 0; axis < 3; index /= extent[axis++]) place[axis] = (u32)(index % extent[axis]);
}

static bool become_resident(struct device *device) {
    int resident = device->resident_blocks;
    while (resident < settings.resident_blocks)
        if (atomic_compare_exchange_weak(&device->resident_blocks, &resident, resident + 1)) return true;
    return false;
}

static void start_block(struct grid *grid, struct block *block) {
    static _Atomic uint16_t blocks_started;
    for (u32 i = 0; i < grid->block_size; i++) {
        struct thread *thread = &block->threads[i];
        *thread = (struct thread){.block = block, .kept = thread->kept, .fiber = thread->fiber};
        locate(thread->visible.thread, thread->visible.threads, i, grid->launch.threads);
        locate(thread->visible.block, thread->visible.blocks, grid->started, grid->launch.blocks);
    }
    memset(block->shared, GARBAGE, grid->launch.kernel->shared_size);
    block->resident = true;
    block->unfenced = 0;
    block->running = grid->block_size;
    block->domain = blocks_started++ | 0x8000; /* apart from the devices' numbers */
    grid->started++;
    sanitizer_acquire(&block->end_key); /* the last block here used the same shared memory */
    sanitizer_release(&block->start_key);
}

static enum ptx_reason run_thread(struct grid *grid, struct block *block, struct thread *thread) {
    const struct ptx_kernel *kernel = grid->launch.kernel;
    const struct ptx_pause *pause = &kernel->pauses[thread->pause];
    for (u32 i = 0; i < pause->count; i++) grid->registers[pause->kept[i]] = thread->kept[i];
    fiber_switch(thread->fiber);
    if (thread->pause == 0) sanitizer_acquire(&block->start_key);
    if (thread->state == THREAD_PAST_BARRIER)
        sanitizer_acquire(&block->barrier_keys[(block->barriers - 1) % 2]);

    thread->pause = kernel->run(&thread->visible, grid->registers, thread->pause);

    pause = &kernel->pauses[thread->pause];
    if (pause->reason == PTX_BARRIER) sanitizer_release(&block->barrier_keys[block->barriers % 2]);
    if (pause->reason == PTX_EXIT) sanitizer_release(&block->end_key);
    fiber_switch(grid->own_fiber);
    for (u32 i = 0; i < pause->count; i++) thread->kept[i] = grid->registers[pause->kept[i]];
    return pause->reason;
}

static void open_barrier(struct grid *grid, struct block *block) {
    u32 tally = 0;
    for (u32 i = 0; i < grid->block_size; i++) tally += block->threads[i].visible.vote;
    for (struct thread *thread = block->threads; thread < block->threads + grid->block_size; thread++) {
        if (thread->state == THREAD_DONE) continue;
        thread->state = THREAD_PAST_BARRIER;
        thread->visible.vote = thread->fence_scope = 0;
        thread->visible.tally = tally;
    }
    if (settings.strict) aliases_pass_barrier(block);
    block->waiting = 0;
    block->barriers++;
}

/* Runs each thread that can run to its next pause, and tells whether all can go on. The order turns round
 * at each barrier, so that a kernel cannot depend on it. */
static bool run_round(struct grid *grid, struct block *block) {
    bool slept = false;
    for (u32 i = 0; i < grid->block_size; i++) {
        struct thread *thread = &block->threads[block->barriers % 2 ? grid->block_size - 1 - i : i];
        if (thread->state == THREAD_AT_BARRIER || thread->state == THREAD_DONE) continue;
        switch (run_thread(grid, block, thread)) {
        case PTX_SLEEP: thread->state = THREAD_READY, slept = true; break;
        case PTX_BARRIER: thread->state = THREAD_AT_BARRIER, block->waiting++; break;
        case PTX_EXIT: thread->state = THREAD_DONE, block->running--; break;
        }
    }
    if (slept || block->running == 0) return false;
    open_barrier(grid, block);
    return true;
}

static void take_turn(struct grid *grid, struct block *block) {
    struct device *device = &devices[grid->launch.device];
    if (!block->resident) {
        if (grid->started == grid->block_count || !become_resident(device)) return;
        start_block(grid, block);
    }
    for (int round = 0; round < ROUNDS_IN_A_TURN && run_round(grid, block);) round++;
    if (block->running > 0) return;
    block->resident = false;
    device->resident_blocks--;
    grid->finished++;
}

static void run_blocks(struct grid *grid) {
    for (u64 idle = 0; grid->finished < grid->block_count && !devices[grid->launch.device].fault;) {
        u64 before = grid->stores + grid->finished;
        for (u32 i = 0; i < grid->place_count; i++) take_turn(grid, &grid->places[i]);
        idle = grid->stores + grid->finished == before ? idle + 1 : 0;
        if (idle > YIELDS_BEFORE_SLEEP)
            nanosleep(&(struct timespec){.tv_nsec = SLEEP_NANOSECONDS}, NULL);
        else if (idle > 0)
            sched_yield();
    }
}

/* With too few fibers, threads of a block share them, which hides only races between those threads. */
static void open_place(struct grid *grid, u32 index, const struct fibers *fibers) {
    const struct ptx_kernel *kernel = grid->launch.kernel;
    struct block *block = &grid->places[index];
    size_t share = fibers->count / grid->place_count;
    block->grid = grid;
    block->threads = zeroed(grid->block_size * sizeof *block->threads);
    block->kept = zeroed(sizeof *block->kept * grid->block_size * kernel->most_kept);
    block->shared = zeroed(kernel->shared_size);
    for (size_t i = 0; i < grid->block_size; i++) {
        block->threads[i].kept = block->kept + i * kernel->most_kept;
        block->threads[i].fiber = share ? fibers->all[index * share + i % share] : NULL;
    }
}

static void close_place(struct grid *grid, struct block *block) {
    sanitizer_acquire(&block->end_key);
    if (block->resident) devices[grid->launch.device].resident_blocks--;
    free(block->threads);
    free(block->kept);
    free(block->shared);
}

static void run_until_fault(struct grid *grid) {
    if (setjmp(grid->on_fault) == 0) run_blocks(grid);
}

void grid_run(const struct launch *launch, char *parameters, struct fibers *fibers) {
    struct grid grid = {.launch = *launch, .own_fiber = fiber_current()};
    grid.parameters = parameters;
    grid.block_size = launch->threads.x * launch->threads.y * launch->threads.z;
    grid.block_count = (u64)launch->blocks.x * launch->blocks.y * launch->blocks.z;
    grid.place_count = (u32)settings.resident_blocks;
    if (grid.block_count < grid.place_count) grid.place_count = (u32)grid.block_count;
    grid.registers = zeroed(launch->kernel->registers * sizeof *grid.registers);
    grid.places = zeroed(grid.place_count * sizeof *grid.places);
    fibers_grow(fibers, (size_t)grid.place_count * (grid.block_size > 1 ? 2 : 1),
                (size_t)grid.place_count * grid.block_size);
    for (u32 i = 0; i < grid.place_count; i++) open_place(&grid, i, fibers);
    run_until_fault(&grid);
    for (u32 i = 0; i < grid.place_count; i++) close_place(&grid, &grid.places[i]);
    fibers_shrink(fibers, FIBERS_KEPT);
    free(grid.places);
    free(grid.registers);
}
