/* What the ledger of a communicator on a GPU says, as the tools would copy it. */
#include "api/comm.h"
#include "api/exchange.h"
#include "api/layer.h"
#include "cuda/gpu.h"
#include "executor/cuda/state.h"
#include "observe/report.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* ---- Reading ---- */

/* The proxy takes a moment. A condition that never holds ends the job as a hang. */
#define AWAIT(condition)                     \
    do {                                     \
        describe("awaiting %s", #condition); \
        while (!(condition)) sleep_us(500);  \
    } while (0)

/* By how much a time may be early. Under load it may be late by any amount. */
static const int64_t slack = WEFT_MILLISECOND;

static const struct weft_ledger *ledger_of(const struct rank *self) {
    return self->comm->progress.engine.recorder.ledger;
}

static const struct weft_entry *collective(const struct rank *self, int64_t number) {
    return &ledger_of(self)->collectives[number % WEFT_LEDGER_CALLS];
}

static const struct weft_entry *transfer(const struct rank *self, int64_t number) {
    return &ledger_of(self)->transfers[number % WEFT_LEDGER_CALLS];
}

static const struct weft_kind *kind_of(const struct rank *self, const struct weft_entry *entry) {
    return &ledger_of(self)->kinds[entry->kind % WEFT_LEDGER_KINDS];
}

static int64_t count_timed(const struct weft_kind *kind) {
    int64_t calls = 0;
    for (int i = 0; i < WEFT_BUCKETS; i++) calls += kind->buckets[i];
    return calls;
}

static void await_counts(const struct weft_kind *kind, int64_t calls, int64_t bytes) {
    AWAIT(count_timed(kind) >= calls);
    EXPECT(count_timed(kind) == calls && kind->calls == calls && kind->bytes == bytes);
}

/* A tool that never rests, for ThreadSanitizer. */
struct onlooker {
    const struct rank *self;
    pthread_t thread;
    atomic_bool stops;
};

static void *take_reports(void *argument) {
    struct onlooker *onlooker = argument;
    do {
        struct weft_report *report = weft_report_take(ledger_of(onlooker->self), onlooker->self->nranks, 16);
        EXPECT(report);
        const struct weft_entry *entries = weft_report_collectives(report);
        for (int i = 0; i < report->ncollectives + report->ntransfers; i++)
            EXPECT(entries[i].ended <= 0 || (entries[i].began > 0 && entries[i].began <= entries[i].ended &&
                                             entries[i].ended <= report->now));
        free(report);
        sleep_us(200);
    } while (!onlooker->stops);
    return NULL;
}

static void start_looking(struct onlooker *onlooker, const struct rank *self) {
    *onlooker = (struct onlooker){.self = self};
    EXPECT(pthread_create(&onlooker->thread, NULL, take_reports, onlooker) == 0);
}

static void stop_looking(struct onlooker *onlooker) {
    onlooker->stops = true;
    pthread_join(onlooker->thread, NULL);
}

/* ---- Calls ---- */

/* The first takes the quick kernel where all ranks reach each other, and the second several blocks. */
enum { FEW = 64, MANY = 20000 };

static void sum(const struct rank *self, void *buffer, size_t count) {
    EXPECT_OK(weft_all_reduce(buffer, buffer, count, WEFT_INT32, WEFT_SUM, self->comm, own_stream()));
}

static void pass_on(const struct rank *self, char *buffer, size_t bytes) {
    EXPECT_OK(weft_group_start());
    EXPECT_OK(weft_send(buffer, bytes, WEFT_INT8, (self->rank + 1) % self->nranks, self->comm, own_stream()));
    EXPECT_OK(weft_recv(buffer + bytes, bytes, WEFT_INT8, (self->rank + self->nranks - 1) % self->nranks,
                        self->comm, own_stream()));
    EXPECT_OK(weft_group_end());
}

static void calls_are_counted_and_timed(struct rank *self) {
    struct onlooker onlooker;
    char *buffer = mirror_open(NULL, MIB);
    int64_t start = weft_now();
    start_looking(&onlooker, self);
    for (int i = 0; i < 3; i++) sum(self, buffer, MANY), pass_on(self, buffer, 100);
    sum(self, buffer, 0);
    EXPECT(collective(self, 4)->ended == WEFT_UNTIMED && kind_of(self, collective(self, 4))->calls == 1);

    const struct weft_kind *kind = kind_of(self, collective(self, 1));
    await_counts(kind, 3, (int64_t)3 * MANY * 4);
    EXPECT(strcmp(kind->collective.text, "all_reduce") == 0 && *kind->algorithm.text);
    await_counts(&ledger_of(self)->kinds[WEFT_KIND_SEND], 3, 300);
    await_counts(&ledger_of(self)->kinds[WEFT_KIND_RECEIVE], 3, 300);
    EXPECT(ledger_of(self)->head.transfers == 6);
    int64_t before = start - slack, time = 0;
    for (int64_t number = 1; number <= 3; number++) {
        const struct weft_entry *call = collective(self, number), *send = transfer(self, 2 * number - 1);
        EXPECT(before <= call->began && call->began < call->ended && call->ended <= send->began);
        EXPECT(send->kind == WEFT_KIND_SEND && send->peer == (self->rank + 1) % self->nranks &&
               send->bytes == 100);
        before = send->ended;
        time += call->ended - call->began;
    }
    EXPECT(kind->time == time);
    stop_looking(&onlooker);
    mirror_close(buffer);
}

static void the_gpu_is_named(struct rank *self) {
    struct cudaDeviceProp properties;
    EXPECT_CUDA(cudaGetDeviceProperties(&properties, device_for(self)));
    const char *name = ledger_of(self)->head.gpu_uuid.text;
    const unsigned char *uuid = (const unsigned char *)properties.uuid.bytes;
    char part[32];
    snprintf(part, sizeof part, "%02x%02x-%02x%02x-%02x%02x-%02x", uuid[4], uuid[5], uuid[6], uuid[7],
             uuid[8], uuid[9], uuid[10]);
    EXPECT(strlen(name) == 40 && strncmp(name, "GPU-", 4) == 0 && strstr(name, part) == name + 13);
}

/* Each is several launches. */
static void a_routed_call_is_one_call(struct rank *self) {
    struct exchange exchange;
    struct design design = plain_design(1);
    design.most_tokens = 4;
    check_layer(self, design);
    exchange_open(&exchange, self, 3, 2);
    exchange_fill(&exchange, 1);
    EXPECT_OK(exchange_issue(&exchange));
    exchange_check(&exchange);
    exchange_close(&exchange);
    const struct weft_ledger *ledger = ledger_of(self);
    AWAIT(collective(self, ledger->head.collectives)->ended > 0);
    for (int64_t number = 1; number <= ledger->head.collectives; number++)
        EXPECT(collective(self, number)->ended > 0);
    sleep_us(20000); /* for any launch that would be counted too */
    for (int kind = 0; kind < ledger->head.nkinds; kind++)
        await_counts(&ledger->kinds[kind], ledger->kinds[kind].calls, ledger->kinds[kind].bytes);
}

/* ---- Waits ---- */

/* Rank 0 has enqueued the call behind other work, and rank 1 waits in it. Returns when that work ended. */
static int64_t see_the_wait(struct rank *self, const struct weft_entry *entry, int64_t least_waited) {
    const struct weft_ledger_head *head = &ledger_of(self)->head;
    if (self->rank == 1) {
        AWAIT(head->waiting_since != 0 && head->awaited == 1 + 0 && head->waited >= least_waited);
        EXPECT(!entry ||
               (entry->began != 0 && entry->began <= weft_now() && entry->ended == WEFT_UNFINISHED));
    }
    int64_t released = weft_now();
    if (self->rank == 1) meet(self), released = weft_now(), meet(self);
    wait_for_stream();
    share(self, 1, &released, sizeof released);
    AWAIT((!entry || entry->ended > 0) && head->waiting_since == 0 && head->awaited == 0);
    return released;
}

static void a_late_gpu_shows(struct rank *self) {
    const int64_t delay = 60 * WEFT_MILLISECOND;
    const struct weft_ledger_head *head = &ledger_of(self)->head;
    struct onlooker onlooker;
    char *buffer = mirror_open(NULL, MIB);
    start_looking(&onlooker, self);
    for (int64_t number = 1, start = weft_now(); number <= 2; number++) {
        const struct weft_entry *entry = collective(self, number);
        if (self->rank == 0) hold_stream_for_two_meetings(self);
        sum(self, buffer, number == 1 ? FEW : MANY);
        EXPECT(self->rank == 1 || (entry->began == 0 && entry->ended == WEFT_UNFINISHED));
        int64_t released = see_the_wait(self, entry, head->waited + delay);
        if (self->rank == 0)
            EXPECT(entry->began >= released - slack);
        else
            EXPECT(entry->began < released && entry->ended >= released - slack);
        EXPECT(head->waited <= weft_now() - start + slack); /* though many threads have waited */
    }
    stop_looking(&onlooker);
    mirror_close(buffer);
}

static void a_receive_shows_its_wait(struct rank *self) {
    char *buffer = mirror_open(NULL, 8);
    if (self->rank == 0) hold_stream_for_two_meetings(self);
    EXPECT_OK(self->rank ? weft_recv(buffer, 8, WEFT_INT8, 0, self->comm, own_stream())
                         : weft_send(buffer, 8, WEFT_INT8, 1, self->comm, own_stream()));
    const struct weft_ledger_head *head = &ledger_of(self)->head;
    if (self->rank == 1 && self->job->layout[1] == 'b') AWAIT(head->looks > 0 && head->waiting_since != 0);
    see_the_wait(self, transfer(self, 1), 0);
    EXPECT(head->transfers == 1 && head->waited == 0); /* which is only of collectives */
    mirror_close(buffer);
}

/* ---- Graphs, and a host that is far ahead ---- */

static cudaGraphExec_t end_capture(void) {
    cudaGraph_t graph;
    cudaGraphExec_t replay;
    EXPECT_CUDA(cudaStreamEndCapture(own_stream(), &graph));
    EXPECT_CUDA(cudaGraphInstantiate(&replay, graph, 0));
    EXPECT_CUDA(cudaGraphDestroy(graph));
    return replay;
}

static void replays_count_and_captures_do_not(struct rank *self) {
    char *buffer = mirror_open(NULL, MIB);
    EXPECT_CUDA(cudaStreamBeginCapture(own_stream(), cudaStreamCaptureModeThreadLocal));
    sum(self, buffer, FEW);
    pass_on(self, buffer, 100);
    cudaGraphExec_t replay = end_capture();
    const struct weft_kind *kind = kind_of(self, collective(self, 1));
    EXPECT(collective(self, 1)->ended == WEFT_UNTIMED && transfer(self, 2)->ended == WEFT_UNTIMED);
    EXPECT(kind->calls == 0 && ledger_of(self)->kinds[WEFT_KIND_SEND].calls == 0);

    meet(self);
    if (self->rank == 0) hold_stream_for_two_meetings(self);
    for (int i = 0; i < 3; i++) EXPECT_CUDA(cudaGraphLaunch(replay, own_stream()));
    sum(self, buffer, FEW);
    see_the_wait(self, NULL, WEFT_MILLISECOND);
    await_counts(kind, 4, (int64_t)4 * FEW * 4);
    await_counts(&ledger_of(self)->kinds[WEFT_KIND_SEND], 3, 300);
    await_counts(&ledger_of(self)->kinds[WEFT_KIND_RECEIVE], 3, 300);
    EXPECT(ledger_of(self)->head.collectives == 2 && collective(self, 2)->ended > 0);
    EXPECT_CUDA(cudaGraphExecDestroy(replay));
    mirror_close(buffer);
}

static void wait_for_flag(void *flag) {
    while (!*(atomic_bool *)flag) sleep_us(500);
}

static void the_host_may_be_a_whole_ledger_ahead(struct rank *self) {
    enum { CALLS = WEFT_LEDGER_CALLS + 100 };
    char *buffer = mirror_open(NULL, MIB);
    atomic_bool may_go = false;
    EXPECT_CUDA(cudaLaunchHostFunc(own_stream(), wait_for_flag, &may_go));
    for (int i = 0; i < CALLS; i++) sum(self, buffer, 1);
    may_go = true;
    await_counts(kind_of(self, collective(self, CALLS)), CALLS, (int64_t)4 * CALLS);
    for (int64_t number = CALLS; number > CALLS - WEFT_LEDGER_CALLS + 1; number--)
        EXPECT(collective(self, number - 1)->ended > 0 &&
               collective(self, number - 1)->ended <= collective(self, number)->began);
    wait_for_stream();
    mirror_close(buffer);
}

/* The proxy is held while replays overwrite the lines of two plain calls. */
static void calls_that_the_proxy_missed_are_written_off(struct rank *self) {
    enum { EACH = 32 };
    char *buffer = mirror_open(NULL, MIB);
    EXPECT_CUDA(cudaStreamBeginCapture(own_stream(), cudaStreamCaptureModeThreadLocal));
    for (int i = 0; i < EACH; i++) sum(self, buffer, 1);
    cudaGraphExec_t replay = end_capture();
    pthread_mutex_lock(&self->comm->gpu->nap_lock);
    sleep_us(20000);
    sum(self, buffer, 1);
    pass_on(self, buffer, 1);
    for (int i = 0; i <= WEFT_GPU_LINES / EACH; i++) EXPECT_CUDA(cudaGraphLaunch(replay, own_stream()));
    wait_for_stream();
    pthread_mutex_unlock(&self->comm->gpu->nap_lock);
    AWAIT(collective(self, EACH + 1)->ended != WEFT_UNFINISHED &&
          transfer(self, 2)->ended != WEFT_UNFINISHED);
    sum(self, buffer, 1);
    AWAIT(collective(self, EACH + 2)->ended > 0);
    EXPECT_CUDA(cudaGraphExecDestroy(replay));
    mirror_close(buffer);
}

/* ---- Failures ---- */

enum meeting { NO_CALL, KERNEL_IN_FLIGHT, LATER_CALL, MEETINGS };

static void abort_and_meet_it(struct rank *self, enum meeting meeting) {
    const struct weft_ledger_head *head = &ledger_of(self)->head;
    if (meeting == KERNEL_IN_FLIGHT) EXPECT_OK(weft_barrier(self->comm, own_stream()));
    if (meeting == KERNEL_IN_FLIGHT) AWAIT(collective(self, 2)->began != 0);
    EXPECT_OK(weft_comm_abort(self->comm));
    if (meeting == LATER_CALL) EXPECT_ERROR(weft_barrier(self->comm, own_stream()), WEFT_ABORTED, "rank 0");
    wait_for_stream();
    sleep_us(30000); /* for the proxy to do what it should not */
    EXPECT(meeting != KERNEL_IN_FLIGHT ||
           (collective(self, 2)->ended == WEFT_UNFINISHED && head->waiting_since == 0));
}

static bool take_trace(const char *directory, int rank) {
    char pattern[128];
    glob_t found;
    snprintf(pattern, sizeof pattern, "%s/*-%d.calls", directory, rank);
    bool is_there = glob(pattern, 0, NULL, &found) == 0 && unlink(found.gl_pathv[0]) == 0;
    globfree(&found);
    return is_there;
}

static void a_call_that_meets_a_fault_leaves_a_trace(struct rank *self) {
    char directory[] = "/tmp/weft-test-XXXXXX", setting[64];
    EXPECT(mkdtemp(directory));
    snprintf(setting, sizeof setting, "WEFT_TRACE_DIR=%s", self->rank == 0 ? directory : "off");
    for (enum meeting meeting = 0; meeting < MEETINGS; meeting++) {
        rejoin(self, setting);
        EXPECT_OK(weft_barrier(self->comm, own_stream()));
        wait_for_stream();
        AWAIT(collective(self, 1)->ended > 0 && ledger_of(self)->head.waiting_since == 0);
        meet(self);
        if (self->rank == 0) abort_and_meet_it(self, meeting);
        if (self->rank == 0 && meeting != NO_CALL) AWAIT(take_trace(directory, 0));
        meet(self);
        leave(self);
        EXPECT(!take_trace(directory, 0));
    }
    EXPECT(rmdir(directory) == 0);
}

/* The fault has no trace of its own, since no call has waited yet. */
static void so_does_a_call_that_the_gpu_has_not_reached(struct rank *self) {
    char directory[] = "/tmp/weft-test-XXXXXX", setting[64];
    atomic_bool may_go = false;
    EXPECT(mkdtemp(directory));
    snprintf(setting, sizeof setting, "WEFT_TRACE_DIR=%s", directory);
    rejoin(self, setting);
    EXPECT_CUDA(cudaLaunchHostFunc(own_stream(), wait_for_flag, &may_go));
    sum(self, mirror_open(NULL, 4), 1);
    EXPECT_OK(weft_comm_abort(self->comm));
    AWAIT(take_trace(directory, 0));
    may_go = true;
    wait_for_stream();
    EXPECT(rmdir(directory) == 0);
}

int main(int argc, char **argv) {
    static const struct job jobs[] = {
        JOB(calls_are_counted_and_timed, "aa", .threads = true),
        JOB(calls_are_counted_and_timed, "ab", .long_only = true),
        LESSER_JOB(the_gpu_is_named, "a"),
        LESSER_JOB(a_routed_call_is_one_call, "aa", .threads = true),
        JOB(a_late_gpu_shows, "aa", .threads = true),
        JOB(a_late_gpu_shows, "ab", .long_only = true),
        LESSER_JOB(a_receive_shows_its_wait, "aa", .threads = true),
        JOB(a_receive_shows_its_wait, "ab"),
        JOB(replays_count_and_captures_do_not, "aa", .threads = true),
        LESSER_JOB(the_host_may_be_a_whole_ledger_ahead, "a", "CUDA_DOUBLE_QUEUE_DEPTH=4096"),
        LESSER_JOB(calls_that_the_proxy_missed_are_written_off, "a"),
        LESSER_JOB(a_call_that_meets_a_fault_leaves_a_trace, "aa", .unjoined = true),
        JOB(so_does_a_call_that_the_gpu_has_not_reached, "a", .unjoined = true),
    };
    return run_jobs(jobs, LENGTH(jobs), argc, argv);
}
