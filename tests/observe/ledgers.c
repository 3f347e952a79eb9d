/* What ranks record, as the tools find it. */
#include "base/process.h"
#include "cli/watch/roll.h"
#include "observe/trace_file.h"
#include "support/job.h"

#include <glob.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static struct weft_report *own_report(void) {
    struct weft_ledgers found;
    EXPECT(weft_ledgers_find(getpid(), &found) == WEFT_OK && found.count == 1);
    struct weft_report *report = weft_ledger_report(found.each, WEFT_LEDGER_CALLS);
    weft_ledgers_close(&found);
    EXPECT(report != NULL);
    return report;
}

struct totals {
    int64_t calls, bytes, estimated_calls;
};

static struct totals totals_of(const struct weft_report *report, const char *collective) {
    struct totals totals = {0};
    for (int i = 0; i < report->head.nkinds; i++) {
        const struct weft_kind *kind = &weft_report_kinds(report)[i];
        if (strcmp(kind->collective.text, collective) != 0) continue;
        totals.calls += kind->calls, totals.bytes += kind->bytes;
        for (int bucket = 0; bucket < WEFT_BUCKETS; bucket++) totals.estimated_calls += kind->buckets[bucket];
    }
    return totals;
}

/* ---- Counters ---- */

static void calls_and_bytes_are_exact(struct rank *self) {
    enum { CALLS = 2500 };
    size_t counts[] = {3, 3}, offsets[] = {0, 3};
    int32_t in[8] = {0}, out[8];
    for (int call = 1; call <= CALLS; call++)
        EXPECT_OK(weft_all_reduce(in, out, (size_t)call % 4, WEFT_INT32, WEFT_SUM, self->comm, NULL));
    EXPECT_OK(weft_all_gather(in, out, 2, WEFT_INT32, self->comm, NULL));
    EXPECT_OK(weft_all_to_all_v(in, counts, offsets, out, counts, offsets, WEFT_INT32, self->comm, NULL));
    EXPECT_OK(self->rank == 0 ? weft_send(in, 5, WEFT_INT32, 1, self->comm, NULL)
                              : weft_recv(in, 5, WEFT_INT32, 0, self->comm, NULL));

    struct weft_report *report = own_report();
    EXPECT(totals_of(report, "all_reduce").calls == CALLS &&
           totals_of(report, "all_reduce").bytes == CALLS / 4 * (4 + 8 + 12));
    EXPECT(totals_of(report, "all_gather").bytes == 16 && totals_of(report, "all_to_all_v").bytes == 24);
    EXPECT(totals_of(report, self->rank == 0 ? "send" : "recv").bytes == 20);
    const struct weft_entry *calls = weft_report_collectives(report);
    EXPECT(report->ncollectives == WEFT_LEDGER_CALLS && calls[WEFT_LEDGER_CALLS - 1].number == CALLS + 2);
    for (int i = 0; i < report->ncollectives; i++)
        EXPECT(calls[i].ended != WEFT_UNFINISHED && calls[i].number == calls->number + i);
    EXPECT(strcmp(weft_collective_text(&calls[WEFT_LEDGER_CALLS - 2]).text, "all_gather(count 2, int32)") ==
           0);
    EXPECT(strcmp(weft_transfer_text(weft_report_transfers(report)).text,
                  self->rank == 0 ? "send(20 bytes, to rank 1, tag 0)"
                                  : "recv(20 bytes, from rank 0, tag 0)") == 0);
    bool has_network = report->head.nnodes > 1;
    EXPECT(report->head.nrails == has_network && report->head.ntallies == has_network);
    EXPECT(!has_network || (report->head.rails->bytes > CALLS &&
                            report->head.rails->bytes == weft_report_tallies(report)->bytes));
    free(report);
}

/* A lone rank never waits, so its estimate lacks only the calls since the last sample. */
static void samples_stand_for_the_other_calls(struct rank *self) {
    enum { CALLS = 2000, LONGEST_STRIDE = 64 };
    int value = 0, timed = 0;
    for (int call = 0; call < CALLS; call++)
        EXPECT_OK(weft_all_reduce(&value, &value, 1, WEFT_INT32, WEFT_SUM, self->comm, NULL));
    struct weft_report *report = own_report();
    for (int i = 0; i < report->ncollectives; i++) timed += weft_report_collectives(report)[i].began != 0;
    EXPECT(timed >= CALLS / LONGEST_STRIDE && timed < CALLS / 2);
    int64_t estimate = totals_of(report, "all_reduce").estimated_calls;
    EXPECT(estimate <= CALLS && estimate > CALLS - LONGEST_STRIDE);
    free(report);
}

/* In a ring, ranks 2 and 3 wait for ranks that are not to blame. */
static void the_late_rank_has_kept_the_others_waiting(struct rank *self) {
    const int64_t enough = 300 * WEFT_MILLISECOND;
    int64_t kept[4] = {0};
    for (int step = 0; kept[0] < enough && kept[1] < enough && kept[2] < enough && kept[3] < enough; step++) {
        struct weft_report *report = own_report();
        kept[self->rank] = report->head.kept_waiting;
        free(report);
        EXPECT(step < 1000);
        if (self->rank == 0) sleep_us(50000);
        EXPECT_OK(weft_all_gather(&kept[self->rank], kept, 1, WEFT_INT64, self->comm, NULL));
    }
    for (int rank = 1; rank < self->nranks; rank++) EXPECT(kept[rank] < kept[0] / 2);
}

static void a_limit_on_files_only_hides_the_ledger(struct rank *self) {
    struct weft_ledgers found;
    struct rlimit limit;
    EXPECT(getrlimit(RLIMIT_FSIZE, &limit) == 0 &&
           setrlimit(RLIMIT_FSIZE, &(struct rlimit){4096, limit.rlim_max}) == 0);
    rejoin(self, NULL);
    EXPECT(setrlimit(RLIMIT_FSIZE, &limit) == 0);
    EXPECT_OK(weft_barrier(self->comm, NULL));
    EXPECT(weft_ledgers_find(getpid(), &found) == WEFT_OK && found.count == 0);
    weft_ledgers_close(&found);
}

static void names_have_a_limit(struct rank *self) {
    char name[WEFT_NAME_BYTES + 1] = "";
    memset(name, 'n', WEFT_NAME_BYTES);
    EXPECT_ERROR(weft_comm_set_name(self->comm, name), WEFT_INVALID_ARGUMENT, "longer than 127");
    EXPECT_ERROR(weft_comm_set_name(self->comm, NULL), WEFT_INVALID_ARGUMENT, "NULL");
    EXPECT_OK(weft_comm_set_name(self->comm, name + 1));
    struct weft_report *report = own_report();
    EXPECT(strcmp(report->head.name.text, name + 1) == 0);
    free(report);
}

/* ---- Files ---- */

static void join_with_directory(struct rank *self, char directory[32]) {
    char setting[64];
    snprintf(directory, 32, "/tmp/weft-test-XXXXXX");
    EXPECT(mkdtemp(directory) != NULL);
    snprintf(setting, sizeof setting, "WEFT_TRACE_DIR=%s", directory);
    rejoin(self, setting);
}

/* Removes it, and returns whether it had a file with these words. */
static bool clear_directory(const char *directory, const char *words) {
    char pattern[64], text[4096] = "";
    glob_t files = {0};
    snprintf(pattern, sizeof pattern, "%s/*", directory);
    FILE *in = glob(pattern, 0, NULL, &files) == 0 ? fopen(*files.gl_pathv, "re") : NULL;
    if (in)
        EXPECT(fread(text, 1, sizeof text - 1, in) > 0 && fclose(in) == 0 && unlink(*files.gl_pathv) == 0);
    globfree(&files);
    EXPECT(rmdir(directory) == 0);
    return in && strstr(text, words);
}

static void a_rank_that_never_came_writes_its_calls_too(struct rank *self) {
    char directory[32];
    join_with_directory(self, directory);
    EXPECT_OK(weft_comm_set_timeout(self->comm, 0.2));
    if (self->rank == 0) EXPECT_ERROR(weft_barrier(self->comm, NULL), WEFT_TIMED_OUT, "late");
    await_failure(self);
    leave(self);
    EXPECT(clear_directory(directory,
                           self->rank == 0 ? "unfinished" : "failure\trank 0 is in collective number 1"));
}

static void an_abort_between_calls_leaves_no_file(struct rank *self) {
    char directory[32];
    join_with_directory(self, directory);
    EXPECT_OK(weft_barrier(self->comm, NULL));
    meet(self);
    if (self->rank == 0) EXPECT_OK(weft_comm_abort(self->comm));
    await_failure(self);
    if (self->rank == 1) EXPECT_ERROR(weft_barrier(self->comm, NULL), WEFT_ABORTED, "rank 0");
    leave(self);
    EXPECT(clear_directory(directory, "barrier()") == (self->rank == 1));
}

static void calls_are_written_on_request(struct rank *self) {
    char directory[32];
    join_with_directory(self, directory);
    EXPECT_OK(weft_barrier(self->comm, NULL));
    EXPECT_ERROR(weft_comm_write_trace(self->comm, "/dev/null/traces"), WEFT_SYSTEM_ERROR,
                 "/dev/null/traces");
    EXPECT_OK(weft_comm_write_trace(self->comm, NULL));
    EXPECT_OK(weft_barrier(self->comm, NULL));
    EXPECT(clear_directory(directory, "collective\t1\t"));
}

/* Each child flushes stdio, as exit() would. */
static void *fork_and_exit(void *stops) {
    while (!*(atomic_bool *)stops) {
        pid_t child = fork();
        if (child == 0) fflush(NULL), _exit(0);
        EXPECT(waitpid(child, NULL, 0) == child);
    }
    return NULL;
}

static void a_fork_adds_nothing_to_a_file(struct rank *self) {
    char directory[32], path[64];
    atomic_bool stops = false;
    pthread_t thread;
    join_with_directory(self, directory);
    for (int call = 0; call < WEFT_LEDGER_CALLS; call++) EXPECT_OK(weft_barrier(self->comm, NULL));
    struct weft_report *report = own_report();
    size_t bytes = 0;
    free(weft_trace_text(report, &bytes));
    snprintf(path, sizeof path, "%s/%016llx-0.calls", directory, (unsigned long long)report->head.id);
    free(report);
    EXPECT(fflush(NULL) == 0 && pthread_create(&thread, NULL, fork_and_exit, &stops) == 0);
    for (int round = 0; round < 20; round++) {
        struct stat file;
        EXPECT_OK(weft_comm_write_trace(self->comm, NULL));
        EXPECT(stat(path, &file) == 0 && (size_t)file.st_size <= bytes + 1); /* its time may gain a digit */
    }
    stops = true;
    EXPECT(pthread_join(thread, NULL) == 0 && clear_directory(directory, "barrier()"));
}

/* ---- Observers ---- */

static bool is_answered(const struct weft_member *member, struct query query) {
    int64_t deadline = weft_now() + 30 * WEFT_SECOND;
    struct frame frame = {FRAME_QUERY, sizeof query};
    int fd = weft_socket_dial(&(union weft_address){member->address});
    EXPECT(weft_socket_send(fd, &frame, sizeof frame, deadline, NULL) &&
           weft_socket_send(fd, &query, sizeof query, deadline, NULL));
    bool is = weft_socket_receive(fd, &frame, sizeof frame, deadline, NULL) && frame.kind == FRAME_REPORT;
    weft_fd_close(fd);
    return is;
}

static void only_a_ledgers_key_gets_a_report(struct rank *self) {
    struct weft_ledgers found;
    int peer = !self->rank;
    EXPECT(weft_ledgers_find(getpid(), &found) == WEFT_OK && found.count == 1);
    const struct weft_ledger *ledger = found.each->ledger;
    const struct weft_member *member = &weft_ledger_members(ledger, self->nranks)[peer];
    uint64_t proof = weft_observer_proof(ledger->key, peer);
    EXPECT(is_answered(member, (struct query){proof, 1}));
    EXPECT(!is_answered(member, (struct query){proof ^ 1, 1}));
    EXPECT(!is_answered(member, (struct query){weft_observer_proof(ledger->key, self->rank), 1}));
    EXPECT(!is_answered(member, (struct query){(uint64_t)ledger->head.id, 1}));
    EXPECT(!is_answered(member, (struct query){proof, WEFT_LEDGER_CALLS + 1}));
    weft_ledgers_close(&found);
    EXPECT_OK(weft_barrier(self->comm, NULL));
}

enum { FEW_DESCRIPTORS = 256 };

/* Returns how many it took. */
static int use_up_descriptors(int copies[FEW_DESCRIPTORS]) {
    int taken = 0;
    EXPECT(setrlimit(RLIMIT_NOFILE, &(struct rlimit){FEW_DESCRIPTORS, FEW_DESCRIPTORS}) == 0);
    while ((copies[taken] = dup(STDERR_FILENO)) >= 0) taken++;
    return taken;
}

static void a_rank_with_no_descriptor_left_answers(struct rank *self) {
    EXPECT_OK(weft_barrier(self->comm, NULL));
    int copies[FEW_DESCRIPTORS], taken = self->rank == 1 ? use_up_descriptors(copies) : 0;
    for (int look = 0; look < 3; look++) {
        meet(self);
        struct weft_roll roll;
        if (self->rank == 0) {
            EXPECT(weft_roll_open(getpid(), &roll) == WEFT_OK);
            EXPECT(weft_roll_call(&roll, 1, weft_now() + 10 * WEFT_SECOND) == WEFT_OK);
            EXPECT(roll.comms->ranks[1].presence == WEFT_PRESENT);
            weft_roll_close(&roll);
        }
        meet(self);
        EXPECT_OK(weft_barrier(self->comm, NULL));
    }
    for (int fd = 0; fd < taken; fd++) close(copies[fd]);
}

/* A rank closes a tool's connection if that is idle for long, or it needs the descriptor. */
static void a_rank_that_hangs_up_is_not_gone(struct rank *self) {
    struct weft_roll roll;
    EXPECT_OK(weft_barrier(self->comm, NULL));
    EXPECT(weft_roll_open(getpid(), &roll) == WEFT_OK);
    const struct weft_seen_rank *peer = &roll.comms->ranks[!self->rank];
    EXPECT(weft_roll_call(&roll, 1, WEFT_NEVER) == WEFT_OK && peer->presence == WEFT_PRESENT);
    EXPECT(shutdown(peer->inquiry.fd, SHUT_WR) == 0);
    EXPECT(weft_roll_call(&roll, 1, WEFT_NEVER) == WEFT_OK && peer->presence == WEFT_PRESENT);
    meet(self);
    if (self->rank == 1) leave(self);
    meet(self);
    if (self->rank == 0)
        EXPECT(weft_roll_call(&roll, 1, WEFT_NEVER) == WEFT_OK && peer->presence == WEFT_GONE);
    weft_roll_close(&roll);
}

/* The reports come to far more than the sockets hold. */
static void a_tool_that_never_reads_is_cut_off(struct rank *self) {
    struct weft_ledgers found;
    for (int call = 0; call < 200; call++) EXPECT_OK(weft_barrier(self->comm, NULL));
    EXPECT(weft_ledgers_find(getpid(), &found) == WEFT_OK && found.count == 1);
    const struct weft_ledger *ledger = found.each->ledger;
    struct {
        struct frame frame;
        struct query query;
    } message = {{FRAME_QUERY, sizeof(struct query)},
                 {weft_observer_proof(ledger->key, !self->rank), WEFT_LEDGER_CALLS}};
    int fd = weft_socket_dial(&(union weft_address){weft_ledger_members(ledger, 2)[!self->rank].address});
    int64_t deadline = weft_now() + 30 * WEFT_SECOND;
    while (weft_socket_send(fd, &message, sizeof message, deadline, NULL)) EXPECT(weft_now() < deadline);
    EXPECT(weft_now() < deadline);
    weft_fd_close(fd);
    weft_ledgers_close(&found);
    EXPECT_OK(weft_barrier(self->comm, NULL));
}

struct watcher {
    atomic_bool stops;
    atomic_int answers; /* from ranks of other processes */
};

static void *watch(void *argument) {
    for (struct watcher *watcher = argument; !watcher->stops; sleep_us(200)) {
        struct weft_roll roll;
        EXPECT(weft_roll_open(getpid(), &roll) == WEFT_OK);
        EXPECT(weft_roll_call(&roll, WEFT_LEDGER_CALLS, weft_now() + WEFT_SECOND) == WEFT_OK);
        for (size_t i = 0; i < roll.ncomms; i++)
            for (int rank = 0; rank < weft_count_seen(&roll.comms[i]); rank++)
                watcher->answers +=
                    !roll.comms[i].ranks[rank].local && roll.comms[i].ranks[rank].latest.report;
        weft_roll_close(&roll);
    }
    return NULL;
}

/* Each rank's control thread copies its ledger for the others' watchers, where ThreadSanitizer sees it. */
static void watching_harms_no_start_and_no_end(struct rank *self) {
    struct watcher watcher = {0};
    pthread_t thread;
    /* Loads the plugins. ThreadSanitizer would take one that lands where a ledger was mapped for a race. */
    rejoin(self, NULL);
    EXPECT(pthread_create(&thread, NULL, watch, &watcher) == 0);
    for (int life = 0; life < 2 + repeats(6); life++) {
        rejoin(self, NULL);
        for (int before = watcher.answers, all_seen = 0; !all_seen;) {
            all_seen = watcher.answers > before;
            EXPECT_OK(weft_comm_set_name(self->comm, all_seen ? "seen" : "not yet seen"));
            EXPECT_OK(weft_all_reduce(&all_seen, &all_seen, 1, WEFT_INT32, WEFT_MIN, self->comm, NULL));
        }
        meet(self);
        if (life % 2) EXPECT_OK(weft_comm_abort(self->comm));
    }
    leave(self);
    watcher.stops = true;
    EXPECT(pthread_join(thread, NULL) == 0);
}

int main(int argc, char **argv) {
    static const struct job jobs[] = {
        JOB(calls_and_bytes_are_exact, "aa"),
        LESSER_JOB(calls_and_bytes_are_exact, "ab"),
        JOB(samples_stand_for_the_other_calls, "a"),
        JOB(the_late_rank_has_kept_the_others_waiting, "aaaa", "WEFT_ALGO=ring WEFT_PEER_TIMEOUT=4"),
        JOB(a_limit_on_files_only_hides_the_ledger, "a", .unjoined = true),
        JOB(names_have_a_limit, "a"),
        JOB(a_rank_that_never_came_writes_its_calls_too, "aa", .unjoined = true),
        JOB(an_abort_between_calls_leaves_no_file, "aa", .unjoined = true),
        JOB(calls_are_written_on_request, "aa", .unjoined = true),
        LESSER_JOB(a_fork_adds_nothing_to_a_file, "a", .unjoined = true),
        JOB(only_a_ledgers_key_gets_a_report, "aa"),
        JOB(a_rank_with_no_descriptor_left_answers, "aa"),
        JOB(a_rank_that_hangs_up_is_not_gone, "aa"),
        LESSER_JOB(a_tool_that_never_reads_is_cut_off, "aa"),
        JOB(watching_harms_no_start_and_no_end, "aab", .unjoined = true),
    };
    return run_jobs(jobs, LENGTH(jobs), argc, argv);
}
