#include "sweep/rounds.h"

#include "support/job.h"
#include "support/memory.h"
#include "sweep/calls.h"
#include "sweep/holdings.h"
#include "sweep/trap.h"

#include <err.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SHALLOW = 2, DEEP = 16 };

static struct {
    atomic_bool is_released[MAX_RANKS];
    struct holdings usual[MAX_RANKS];
    atomic_int cases, findings;
} * shared;

struct sweep {
    struct rank *self;
    struct scene scene;
    int victim;
    struct aim aim;
};

void rounds_create(void) {
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED) err(EXIT_FAILURE, "mmap");
}

int count_cases(void) {
    return shared->cases;
}

/* The sweep goes on, so that one run shows all that is wrong. */
static void complain(const struct sweep *sweep, const char *finding, const char *message) {
    fprintf(stderr, "with rank %d as the victim, rank %d %s%s\n", sweep->victim, sweep->self->rank, finding,
            message);
    trap_explain();
    shared->findings++;
}

/* ---- Ranks that cannot be told ---- */

static atomic_bool is_playing;
static bool plays_victim;

bool is_victim(void) {
    return plays_victim;
}

void release(int rank) {
    shared->is_released[rank] = true;
}

static void *abort_if_released(void *is_released) {
    for (; is_playing; sleep_us(1000))
        if (*(atomic_bool *)is_released) weft_abort_all();
    return NULL;
}

/* ---- One round ---- */

static weft_status_t play(const struct sweep *sweep, struct round *round) {
    pthread_t watcher;
    is_playing = true;
    EXPECT(pthread_create(&watcher, NULL, abort_if_released, &shared->is_released[round->self->rank]) == 0);
    weft_status_t status = sweep->scene.play(round);
    is_playing = false;
    pthread_join(watcher, NULL);
    EXPECT(status == WEFT_OK || !round->made);
    return status;
}

static weft_status_t add_up(const struct sweep *sweep, weft_comm_t comm) {
    int rank = 0, nranks = 0;
    EXPECT_OK(weft_comm_rank(comm, &rank));
    EXPECT_OK(weft_comm_count(comm, &nranks));
    int32_t sum = 1 << rank, *mirror = mirror_open(&sum, sizeof sum);
    mirror_write(mirror, &sum, sizeof sum);
    weft_status_t status = weft_all_reduce(mirror, mirror, 1, WEFT_INT32, WEFT_SUM, comm, own_stream());
    mirror_read(&sum, mirror, sizeof sum);
    mirror_close(mirror);
    if (status == WEFT_OK && on_gpu()) status = weft_comm_check(comm);
    if (status == WEFT_OK && sum != (1 << nranks) - 1) complain(sweep, "got a wrong sum", "");
    return status;
}

/* A refusal whose message no other failure has. */
static void clear_message(char *message, size_t bytes) {
    EXPECT_ERROR(weft_comm_destroy(NULL), WEFT_INVALID_ARGUMENT, "");
    snprintf(message, bytes, "%s", weft_last_error());
}

/* Returns whether the trap has sprung. */
static bool run_round(const struct sweep *sweep, bool has_trap) {
    struct round round = {.self = sweep->self};
    char no_message[128];
    describe("preparing");
    shared->is_released[round.self->rank] = false;
    if (sweep->scene.prepare) sweep->scene.prepare(&round);
    clear_message(no_message, sizeof no_message);
    meet(round.self);
    plays_victim = has_trap && round.self->rank == sweep->victim;
    if (plays_victim) trap_set(sweep->aim);
    has_spoken = false;
    weft_status_t status = play(sweep, &round);
    if (round.made) status = add_up(sweep, round.made);
    const char *message = weft_last_error();
    if (status != WEFT_OK && (!*message || strcmp(message, no_message) == 0))
        complain(sweep, "failed without a message: ", weft_status_string(status));
    if (status == WEFT_TIMED_OUT || status == WEFT_INTERNAL_ERROR || status == WEFT_MISMATCH)
        complain(sweep, "was not told the cause: ", message);
    if (status != WEFT_OK && !(has_trap && trap_has_sprung())) FAIL("it fails though no call did");

    /* Until here, no rank has learnt of a failure only because another has left. */
    meet(round.self);
    if (round.made) EXPECT_OK(weft_comm_destroy(round.made));
    if (round.parent) EXPECT_OK(weft_comm_destroy(round.parent));
    trap_lift();
    meet(round.self);
    bool has_sprung = has_trap && trap_has_sprung();
    shared->cases += has_sprung && plays_victim;
    return has_sprung;
}

static void look_for_leaks(const struct sweep *sweep) {
    struct holdings *usual = &shared->usual[sweep->self->rank];
    if (holds_only(*usual)) return;
    complain(sweep, "has leaked", "");
    *usual = count_holdings();
}

/* ---- Many rounds ---- */

static void run_until_no_call_is_left(struct sweep *sweep, int first) {
    bool has_sprung = true;
    for (sweep->aim.nth = first; has_sprung; sweep->aim.nth += first != 0) {
        has_sprung = run_round(sweep, true);
        look_for_leaks(sweep);
    }
}

/* Threads race, so counting calls may miss a place. Places are therefore tried too, and as a rule alone. */
static void sweep_warm(struct sweep *sweep) {
    run_round(sweep, false);
    shared->usual[sweep->self->rank] = count_holdings();
    uint64_t salt = sweep->aim.salt;
    for (sweep->victim = 0; sweep->victim < sweep->self->nranks; sweep->victim++) {
        if (testing_long()) sweep->aim.salt = salt + (sweep->victim > 0);
        if (testing_long()) run_until_no_call_is_left(sweep, 1);
        run_until_no_call_is_left(sweep, 0);
    }
}

/* What a process does only once. After a failure of that, its next try must work. */
static void try_cold(struct sweep *sweep) {
    if (!run_round(sweep, true)) return;
    run_round(sweep, false);
    look_for_leaks(sweep);
}

static void run_in_child(struct sweep *sweep, void (*work)(struct sweep *)) {
    int status = 0;
    fflush(NULL);
    pid_t child = fork();
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        work(sweep);
        exit(EXIT_SUCCESS); /* the leak checker runs now */
    }
    EXPECT(child > 0 && waitpid(child, &status, 0) == child);
    if (status == 0) return;
    trap_explain();
    FAIL("its process ended with wait status %#x", status);
}

static void sweep_cold(struct sweep *sweep) {
    sweep->victim = sweep->aim.nth = 0;
    do {
        if (sweep->self->rank == 0)
            run_in_child(sweep, try_cold);
        else
            try_cold(sweep);
        meet(sweep->self);
    } while (trap_has_sprung());
}

void sweep(struct rank *self, struct scene scene) {
    struct sweep sweep = {self, scene, 0, {.depth = testing_long() ? DEEP : SHALLOW}};
    int earlier_findings = shared->findings, earlier_cases = shared->cases;
    if (testing_long()) sweep.aim.salt = 2 * (uint64_t)earlier_cases;
    /* Rank 0's own process has to stay cold. */
    if (self->rank == 0)
        run_in_child(&sweep, sweep_warm);
    else
        sweep_warm(&sweep);
    /* Each new process that loads libfabric takes about a second. */
    if (testing_long() || !strchr(self->job->layout, 'b')) sweep_cold(&sweep);
    if (self->rank == 0) printf("%d cases\n", shared->cases - earlier_cases);
    if (shared->findings > earlier_findings) FAIL("%d findings", shared->findings - earlier_findings);
}
