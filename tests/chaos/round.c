/* The supervisor of one round: it ends stops, makes cuts, and judges. */
#include "chaos/chaos.h"

#include <netinet/in.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { HANG_US = 45000000, AFTERMATH_US = 20000 };

struct round {
    const struct plan *plan;
    const char *hosts;
    struct board *board;
    pid_t pids[MOST_WORKERS]; /* 0 once reaped */
    int running;
    bool is_cut;
    const char *complaint;
};

int64_t now_us(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

/* A bound socket that does not listen keeps the port from others, yet lets rank 0 take it. */
static int hold_port(int *port) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) != 0 ||
        bind(fd, (struct sockaddr *)&address, sizeof address) != 0 ||
        getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof address}) != 0)
        abort();
    *port = ntohs(address.sin_port);
    return fd;
}

static void set_cut(struct round *round, bool is_cut) {
    char script[] = SOURCE_DIRECTORY "/tests/chaos/cut", mask[16];
    snprintf(mask, sizeof mask, "%u", round->plan->cut_off);
    char *arguments[] = {script, (char *)round->hosts, mask,
                         !is_cut                    ? "heal"
                         : round->plan->cut_rejects ? "reject"
                                                    : "drop",
                         NULL};
    pid_t pid = 0;
    int status = -1;
    if (posix_spawn(&pid, arguments[0], NULL, NULL, arguments, environ) != 0 ||
        waitpid(pid, &status, 0) != pid || status != 0)
        round->complaint = "nftables failed";
    round->is_cut = is_cut;
}

static void follow_blow(struct round *round, int index) {
    const struct blow *blow = &round->plan->blows[index];
    if (round->board->blows[index] != ARMED) return;
    int64_t since = now_us() - round->board->due[index];
    bool lasts = blow->act == STOP || blow->act == CUT;
    if (blow->act == CUT && since >= 0 && !round->is_cut) set_cut(round, true);
    if (since < (lasts ? blow->lasts_us : 0) + AFTERMATH_US) return;
    if (blow->act == CUT) set_cut(round, false);
    if (blow->act == STOP && round->pids[blow->victim]) kill(round->pids[blow->victim], SIGCONT);
    if (blow->act != STOP || since >= blow->lasts_us + 3 * AFTERMATH_US) round->board->blows[index] = OVER;
}

/* A timer may go off late, after its stop should have ended. */
static void wake_if_forgotten(const struct round *round, int worker) {
    bool is_held = false;
    for (int i = 0; i < round->plan->nblows; i++)
        is_held |= round->plan->blows[i].act == STOP && round->plan->blows[i].victim == worker &&
                   round->board->blows[i] == ARMED;
    if (!is_held) kill(round->pids[worker], SIGCONT);
}

static bool is_victim(const struct round *round, int worker, enum act act) {
    bool is = false;
    for (int i = 0; i < round->plan->nblows; i++)
        is |= round->plan->blows[i].victim == worker && round->plan->blows[i].act == act &&
              round->board->blows[i] != WAITING;
    return is;
}

static void reap(struct round *round, int worker) {
    int status = 0;
    if (!round->pids[worker] || waitpid(round->pids[worker], &status, WNOHANG | WUNTRACED) <= 0) return;
    if (WIFSTOPPED(status)) {
        wake_if_forgotten(round, worker);
        return;
    }
    round->pids[worker] = 0;
    round->running--;
    round->board->unfinished -= worker < round->plan->nranks;
    if (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL && is_victim(round, worker, KILL))
        round->board->workers[worker].outcome = KILLED;
    else if (status != 0)
        round->complaint = WIFSIGNALED(status) ? "a worker crashed" : "a worker found a fault";
}

static void watch(struct round *round) {
    for (int64_t start = now_us(); round->running > 0 && !round->complaint; sleep_us(1000)) {
        for (int i = 0; i < round->plan->nblows; i++) follow_blow(round, i);
        for (int worker = 0; worker < round->plan->nworkers; worker++) reap(round, worker);
        if (now_us() - start > HANG_US) round->complaint = "the job hangs";
    }
    for (int worker = 0; worker < round->plan->nworkers; worker++)
        if (round->pids[worker]) kill(round->pids[worker], SIGKILL), waitpid(round->pids[worker], NULL, 0);
    if (round->is_cut) set_cut(round, false);
}

/* ---- Judging ---- */

/* Each communicator that has worked must have come of the one before. */
static bool is_one_lineage(const struct round *round) {
    unsigned spare = 1U << round->plan->nranks, before = ~0U;
    bool has_had_spare = false;
    for (int epoch = 0; epoch < MOST_EPOCHS; epoch++) {
        unsigned members = round->board->members[epoch];
        if (members & ~(before | (has_had_spare ? 0 : spare))) return false;
        has_had_spare |= (members & spare) != 0;
        if (members) before = members;
    }
    return true;
}

/* Where no rank is ever silent, those that were not struck all finish, or all fail to start. */
static const char *judge_the_unharmed(const struct round *round) {
    const struct plan *plan = round->plan;
    int started = 0, unharmed = 0;
    if (has_act(plan, STOP) || has_act(plan, CUT)) return NULL;
    for (int worker = 0; worker < plan->nranks; worker++) {
        enum outcome outcome = round->board->workers[worker].outcome;
        if (is_victim(round, worker, KILL) || is_victim(round, worker, ABORT)) continue;
        unharmed++;
        started += round->board->workers[worker].started;
        if (outcome != FINISHED && !strikes_a_rendezvous(plan)) return "an unharmed rank did not finish";
    }
    return started == 0 || started == unharmed ? NULL : "some ranks started, and others did not";
}

static void report(const struct round *round) {
    static const char *const phases[] = {"starting", "working", "shrinking", "growing"};
    printf("FAILED: %s\n", round->complaint);
    print_plan(round->plan);
    for (int worker = 0; worker < round->plan->nworkers; worker++)
        printf("  worker %d: outcome %d, while %s; %s\n", worker, round->board->workers[worker].outcome,
               phases[round->board->workers[worker].phase], round->board->workers[worker].last_error);
    for (int epoch = 0; epoch < MOST_EPOCHS; epoch++)
        if (round->board->members[epoch])
            printf("  epoch %d: workers of mask %x\n", epoch, round->board->members[epoch]);
}

static void count(const struct round *round, struct tally *tally) {
    const struct plan *plan = round->plan;
    for (int worker = 0; worker < plan->nworkers; worker++) {
        tally->outcomes[round->board->workers[worker].outcome]++;
        tally->shrinks += round->board->workers[worker].shrinks;
        tally->grows += round->board->workers[worker].grows;
    }
    for (int i = 0; i < plan->nblows; i++)
        tally->blows[plan->blows[i].act][plan->blows[i].phase] += round->board->blows[i] != WAITING;
}

bool run_round(const struct plan *plan, const char *hosts, struct tally *tally) {
    struct round round = {
        plan, hosts,
        mmap(NULL, sizeof *round.board, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0),
        .running = plan->nworkers};
    if (round.board == MAP_FAILED) abort();
    int held = hold_port(&round.board->port);
    if (hosts) round.board->port = 29500; /* nothing else runs there */
    round.board->unfinished = plan->nranks;
    fflush(stdout);
    for (int worker = 0; worker < plan->nworkers; worker++) {
        round.pids[worker] = fork();
        if (round.pids[worker] < 0) abort();
        if (round.pids[worker] == 0)
            prctl(PR_SET_PDEATHSIG, SIGKILL), run_worker(plan, hosts, round.board, worker);
    }
    watch(&round);
    if (!round.complaint && !is_one_lineage(&round)) round.complaint = "two sets of ranks have carried on";
    if (!round.complaint) round.complaint = judge_the_unharmed(&round);
    if (round.complaint) report(&round);
    count(&round, tally);
    close(held);
    munmap(round.board, sizeof *round.board);
    return !round.complaint;
}
