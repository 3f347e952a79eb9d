#include "bench.h"

#include "base/clock.h"
#include "cli/client.h"
#include "cli/device.h"
#include "cli/launch.h"

#include <stdlib.h>
#include <string.h>

enum {
    MOST_ITERATIONS = 2000,
    MOST_GPU_ITERATIONS = 100,
    LEAST_ITERATIONS = 10,
    BYTES_PER_SIZE = 128 << 20,
    PAGE_BYTES = 4096
};

struct bench {
    const struct options *options;
    struct call call;   /* as the library gets it */
    struct call shadow; /* the same on the host, where data is made and checked */
    char *buffers[2], *device_buffers[2];
    int64_t *total; /* where the library can reach it */
    struct report report;
};

static weft_status_t enqueue(const struct call *call, int times) {
    weft_status_t status = WEFT_OK;
    for (int i = 0; i < times && status == WEFT_OK; i++) status = call->benchmark->call(call);
    return weft_from_library(status);
}

static weft_status_t finish(const struct call *call, weft_status_t status) {
    return weft_finish_calls(call->comm, call->stream, status);
}

weft_status_t repeat_call(const struct call *call, int times) {
    return finish(call, enqueue(call, times));
}

static weft_status_t sum_over_ranks(const struct bench *bench, int64_t *value) {
    const struct call *call = &bench->call;
    int64_t *total = call->stream ? bench->total : value;
    weft_status_t status = call->stream ? device_copy(total, value, sizeof *value, call->stream) : WEFT_OK;
    if (status == WEFT_OK)
        status = finish(call, weft_from_library(weft_all_reduce(total, total, 1, WEFT_INT64, WEFT_SUM,
                                                                call->comm, call->stream)));
    return status == WEFT_OK && call->stream ? device_copy(value, total, sizeof *value, call->stream)
                                             : status;
}

static void place_buffers(struct call *call, char *const *buffers, bool in_place) {
    const struct benchmark *benchmark = call->benchmark;
    size_t own = (size_t)call->rank * call->count * weft_type_bytes(call->type);
    call->input =
        buffers[in_place] + (in_place && benchmark->split_output && !benchmark->split_input ? own : 0);
    call->output = buffers[1] + (in_place && benchmark->split_input && !benchmark->split_output ? own : 0);
}

static weft_status_t write_input(const struct bench *bench) {
    weft_status_t status = WEFT_OK;
    fill_input(&bench->shadow);
    for (int i = 0; i < 2 && bench->call.stream && status == WEFT_OK; i++)
        status = device_copy(bench->device_buffers[i], bench->buffers[i], bytes_of(&bench->call),
                             bench->call.stream);
    return status;
}

static weft_status_t check(struct bench *bench, int64_t *wrong) {
    const struct call *call = &bench->call;
    *wrong = bench->options->checks > 0 ? 0 : -1;
    for (int i = 0; i < bench->options->checks; i++) {
        memset(bench->buffers[1], 0xa5, bytes_of(call));
        weft_status_t status = write_input(bench);
        if (status == WEFT_OK) status = repeat_call(call, 1);
        if (status == WEFT_OK && call->stream)
            status = device_copy(bench->buffers[1], bench->device_buffers[1], bytes_of(call), call->stream);
        if (status != WEFT_OK) return status;
        int64_t found = count_wrong(&bench->shadow);
        if (found < 0) return weft_fail_memory("the check");
        *wrong += found;
    }
    return *wrong < 0 ? WEFT_OK : sum_over_ranks(bench, wrong);
}

weft_status_t time_calls(const struct call *call, int iterations, int replays, int64_t *elapsed) {
    void *graph = NULL;
    weft_status_t status = replays ? device_begin_capture(call->stream) : WEFT_OK;
    if (status == WEFT_OK && replays) status = enqueue(call, iterations);
    if (status == WEFT_OK && replays) status = device_end_capture(call->stream, &graph);
    if (status == WEFT_OK) status = finish(call, weft_from_library(weft_barrier(call->comm, call->stream)));
    int64_t start = weft_now();
    if (status == WEFT_OK)
        status =
            finish(call, replays ? device_replay(graph, replays, call->stream) : enqueue(call, iterations));
    *elapsed = (weft_now() - start) / (replays ? replays : 1);
    return status;
}

/* The time is that of calls back to back, averaged over the ranks, as in nccl-tests. */
static weft_status_t measure(struct bench *bench, struct measurement *measured, const char **algorithm) {
    const struct options *options = bench->options;
    const struct call *call = &bench->call;
    size_t suited = BYTES_PER_SIZE / (bytes_of(call) + 1) + LEAST_ITERATIONS,
           most = call->stream ? MOST_GPU_ITERATIONS : MOST_ITERATIONS;
    int iterations = options->iterations > 0 ? options->iterations : (int)(suited < most ? suited : most);
    int64_t elapsed = 0;
    weft_status_t status = write_input(bench);
    if (status == WEFT_OK)
        status = repeat_call(call, options->warmups >= 0 ? options->warmups : iterations / 10 + 1);
    if (status == WEFT_OK) status = time_calls(call, iterations, options->replays, &elapsed);
    if (status == WEFT_OK && options->replays)
        status = repeat_call(call, 1); /* the barrier was the last to be issued */
    if (!call->benchmark->unplanned) weft_comm_last_algorithm(call->comm, algorithm);
    if (status == WEFT_OK) status = sum_over_ranks(bench, &elapsed);
    *measured = (struct measurement){true, (double)elapsed / call->nranks / iterations / WEFT_MICROSECOND, 0};
    return status == WEFT_OK ? check(bench, &measured->wrong) : status;
}

static weft_status_t sweep_sizes(struct bench *bench) {
    const struct options *options = bench->options;
    struct call *call = &bench->call;
    weft_status_t status = WEFT_OK;
    for (size_t bytes = options->least_bytes; bytes <= options->most_bytes && status == WEFT_OK;) {
        struct measurement measured[2] = {0};
        const char *algorithm = "";
        call->count = bytes / blocks_of(call) / weft_type_bytes(call->type);
        for (int rank = 0; rank < call->nranks; rank++) call->counts[rank] = call->count;
        for (int in_place = 0; in_place <= !call->benchmark->never_in_place && status == WEFT_OK;
             in_place++) {
            bench->shadow = *call;
            place_buffers(&bench->shadow, bench->buffers, in_place);
            place_buffers(call, call->stream ? bench->device_buffers : bench->buffers, in_place);
            status = measure(bench, &measured[in_place], &algorithm);
        }
        if (status == WEFT_OK) report_row(&bench->report, call, algorithm, measured);
        bytes = options->step_bytes ? bytes + options->step_bytes
                : bytes > 0         ? bytes * (size_t)options->factor
                                    : 1;
    }
    return status;
}

static weft_status_t sweep(struct bench *bench) {
    weft_status_t status = WEFT_OK;
    for (int type = 0; type < WEFT_TYPES; type++)
        for (int op = 0; op < (weft_type_is_integer(type) ? WEFT_OPS : WEFT_BAND) && status == WEFT_OK;
             op++) {
            bench->call.type = type;
            bench->call.op = op;
            if ((bench->options->types >> type & 1) && (bench->options->ops >> op & 1))
                status = sweep_sizes(bench);
        }
    return status;
}

static weft_status_t allocate(const struct options *options, char **buffer) {
    size_t bytes = (options->most_bytes / PAGE_BYTES + 1) * PAGE_BYTES;
    void *memory = NULL;
    weft_status_t status =
        options->library_memory ? weft_from_library(weft_mem_alloc(&memory, bytes)) : WEFT_OK;
    *buffer = options->library_memory ? memory : aligned_alloc(PAGE_BYTES, bytes);
    return *buffer || status != WEFT_OK ? status : weft_fail_memory("the buffers; lower -e");
}

static weft_status_t choose_device(struct bench *bench, int *device) {
    const struct options *options = bench->options;
    weft_status_t status = weft_take_device(options->gpus, device, &bench->call.stream);
    if (status != WEFT_OK) return status;
    if (*device == WEFT_ON_HOST)
        return options->replays > 0
                   ? weft_fail(WEFT_INVALID_USAGE, "-G needs a GPU, and this run is on host memory")
                   : WEFT_OK;
    void *memory[3] = {0};
    for (int i = 0; i < 3 && status == WEFT_OK; i++)
        status = weft_from_library(
            weft_mem_alloc_on(&memory[i], (i < 2 ? options->most_bytes : 0) + sizeof(int64_t), *device));
    bench->device_buffers[0] = memory[0], bench->device_buffers[1] = memory[1], bench->total = memory[2];
    return status;
}

static weft_status_t set_up(struct bench *bench) {
    const struct options *options = bench->options;
    struct call *call = &bench->call;
    int nnodes = 0, device = WEFT_ON_HOST;
    weft_status_t status = choose_device(bench, &device);
    if (status == WEFT_OK) status = weft_from_library(weft_comm_init_from_env_on(&call->comm, device));
    if (status != WEFT_OK) return status;
    weft_comm_rank(call->comm, &call->rank);
    weft_comm_count(call->comm, &call->nranks);
    weft_comm_node_count(call->comm, &nnodes);
    if (options->root >= call->nranks)
        return weft_fail(WEFT_INVALID_ARGUMENT, "-r is %d, not a rank from 0 to %d", options->root,
                         call->nranks - 1);
    call->counts = calloc((size_t)call->nranks, sizeof *call->counts);
    if (!call->counts) return weft_fail_memory("the counts");
    for (int i = 0; i < 2 && status == WEFT_OK; i++) status = allocate(options, &bench->buffers[i]);
    weft_registration_t registration; /* it ends with the communicator */
    for (int i = 0; i < 2 && status == WEFT_OK && call->stream && options->registered; i++)
        status = weft_from_library(
            weft_comm_register(call->comm, bench->device_buffers[i], options->most_bytes, &registration));
    return status == WEFT_OK && call->rank == 0
               ? report_open(&bench->report, call->nranks, nnodes, call->stream)
               : status;
}

static int run_rank(void *argument) {
    const struct options *options = argument;
    struct bench bench = {
        options, {.benchmark = options->benchmark, .root = options->root}, .report.options = options};
    weft_status_t status = set_up(&bench);
    if (status == WEFT_OK) status = sweep(&bench);
    if (report_close(&bench.report, status == WEFT_OK) != WEFT_OK) status = WEFT_SYSTEM_ERROR;
    if (status == WEFT_OK && bench.report.wrong > 0)
        status = weft_fail(WEFT_INTERNAL_ERROR, "some results were wrong");
    if (status != WEFT_OK) weft_complain("weft-bench", EXIT_FAILURE);
    if (bench.call.comm) weft_comm_destroy(bench.call.comm);
    for (int i = 0; i < 2; i++)
        options->library_memory ? (void)weft_mem_free(bench.buffers[i]) : free(bench.buffers[i]);
    for (int i = 0; i < 2; i++) weft_mem_free(bench.device_buffers[i]);
    weft_mem_free(bench.total);
    free(bench.call.counts);
    return status == WEFT_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}

int main(int argc, char **argv) {
    struct options options;
    if (argc > 1 && strcmp(argv[1], "moe") == 0) return moe_command(argc - 1, argv + 1);
    if (argc > 1 && strcmp(argv[1], "limits") == 0) return time_limits(argc - 1, argv + 1);
    if (argc > 1 && strcmp(argv[1], "pages") == 0) return time_pages(argc - 1, argv + 1);
    if (parse_options(argc, argv, &options) != WEFT_OK) return weft_complain("weft-bench", WEFT_EXIT_USAGE);
    if (options.help) {
        print_usage();
        return EXIT_SUCCESS;
    }
    if (options.gpus > 1 && options.nranks == 0) options.nranks = options.gpus;
    return weft_join_or_launch((struct weft_launch){"weft-bench", options.nranks, options.nnodes, true,
                                                    run_rank, &options, .joins = false},
                               options.most_bytes);
}
