/* A rank that computes checked sums, and shrinks and grows as a training loop would. */
#include "chaos/chaos.h"
#include "support/stock.h"

#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { MOST_ELEMENTS = 150000, LEAST_STEPS = 6, TRIES_TO_SHRINK = 2, POISON = 0x5a };

struct worker {
    const struct plan *plan;
    struct board *board;
    int number, epoch;
    weft_comm_t comm;
    bool has_shrunk;
    int naborters;
    pthread_t aborters[MOST_BLOWS];
    uint32_t *buffers[MOST_EPOCHS]; /* an input and then an output; poisoned once a call on them has failed */
};

static const size_t buffer_bytes = sizeof(uint32_t) * 2 * MOST_ELEMENTS;

static void require(const struct worker *self, bool condition, const char *what) {
    if (condition) return;
    printf("worker %d, in epoch %d: %s (last error: %s)\n", self->number, self->epoch, what,
           weft_last_error());
    fflush(stdout);
    _exit(EXIT_FAILURE);
}

static weft_status_t note(const struct worker *self, weft_status_t status) {
    char *text = self->board->workers[self->number].last_error;
    if (status != WEFT_OK)
        snprintf(text, sizeof self->board->workers->last_error, "%s: %s", weft_status_string(status),
                 weft_last_error());
    require(self, status == WEFT_OK || *weft_last_error(), "a failure has no message");
    require(self,
            status != WEFT_MISMATCH && status != WEFT_INTERNAL_ERROR && status != WEFT_INVALID_USAGE &&
                status != WEFT_INVALID_ARGUMENT,
            "a failure has the wrong status");
    require(self, status != WEFT_TIMED_OUT || strikes_a_rendezvous(self->plan),
            "a failure showed only at WEFT_TIMEOUT");
    return status;
}

/* ---- Blows ---- */

static void *abort_later(void *blow) {
    sleep_us(((const struct blow *)blow)->delay_us);
    weft_abort_all();
    return NULL;
}

static void arm(struct worker *self, const struct blow *blow) {
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL,
                             .sigev_signo = blow->act == KILL ? SIGKILL : SIGSTOP};
    struct itimerspec when = {.it_value.tv_nsec = blow->delay_us * 1000L};
    if (blow->act == ABORT)
        require(self,
                pthread_create(&self->aborters[self->naborters++], NULL, abort_later, (void *)blow) == 0,
                "no thread");
    else if (blow->act != CUT)
        require(self,
                timer_create(CLOCK_MONOTONIC, &event, &timer) == 0 &&
                    timer_settime(timer, 0, &when, NULL) == 0,
                "no timer");
}

static void enter(struct worker *self, enum phase phase) {
    struct board *board = self->board;
    board->workers[self->number].phase = phase;
    for (int i = 0; i < self->plan->nblows; i++) {
        const struct blow *blow = &self->plan->blows[i];
        if (blow->victim != self->number || blow->phase != phase || board->blows[i] != WAITING) continue;
        board->due[i] = now_us() + blow->delay_us;
        board->blows[i] = ARMED;
        arm(self, blow);
    }
}

static bool is_calm(const struct worker *self) {
    bool calm = true;
    for (int i = 0; i < self->plan->nblows; i++) calm &= self->board->blows[i] != ARMED;
    return calm;
}

/* ---- Work ---- */

static uint32_t term(int worker, uint64_t seed, size_t i) {
    return (uint32_t)seed * (2U << worker) + (uint32_t)i * (uint32_t)(worker + 1);
}

/* Every second epoch has library memory. Peers read that in place, and with WEFT_SINGLE_COPY the other too.
 */
static uint32_t *take_buffer(struct worker *self) {
    void *buffer = NULL;
    require(self, self->epoch < MOST_EPOCHS, "the job shrinks without end");
    if (self->buffers[self->epoch]) return self->buffers[self->epoch];
    if (self->epoch % 2 == self->number % 2)
        require(self, weft_mem_alloc(&buffer, buffer_bytes) == WEFT_OK, "no memory");
    return self->buffers[self->epoch] = buffer ? buffer : allocate(buffer_bytes);
}

static weft_status_t sum_and_check(const struct worker *self, unsigned members, int step) {
    uint64_t seed = derive(self->plan->seed, (uint64_t)self->epoch << 32 | (uint64_t)step);
    size_t count = 1 + (size_t)draw_below(&seed, step % 3 ? MOST_ELEMENTS : 40);
    uint32_t *input = self->buffers[self->epoch], *output = input + MOST_ELEMENTS, first = 0, stride = 0;
    for (size_t i = 0; i < count; i++) input[i] = term(self->number, seed, i);
    weft_status_t status = weft_all_reduce(input, output, count, WEFT_UINT32, WEFT_SUM, self->comm, NULL);
    for (int worker = 0; worker < MOST_WORKERS; worker++)
        if (members >> worker & 1) first += term(worker, seed, 0), stride += term(worker, 0, 1);
    bool is_right = true;
    for (size_t i = 0; i < count && status == WEFT_OK; i++)
        is_right &= output[i] == first + (uint32_t)i * stride;
    require(self, is_right, "a call succeeded with a wrong sum");
    return status;
}

/* No two communicators may work in one epoch. */
static weft_status_t find_members(const struct worker *self, unsigned *members) {
    unsigned own = 1U << self->number, known = 0;
    weft_status_t status = weft_all_reduce(&own, members, 1, WEFT_UINT32, WEFT_BOR, self->comm, NULL);
    if (status == WEFT_OK &&
        !atomic_compare_exchange_strong(&self->board->members[self->epoch], &known, *members))
        require(self, known == *members, "two sets of ranks have carried on");
    return status;
}

enum { GO_ON = 1, GROW = 2 };

static bool reserves_spare(const struct worker *self) {
    int rank = 0;
    weft_comm_rank(self->comm, &rank);
    if (rank != 0 || !self->has_shrunk || self->plan->nworkers == self->plan->nranks ||
        self->board->invitation.state != EMPTY)
        return false;
    self->board->invitation.state = RESERVED;
    return true;
}

/* Until a failure, or until all agree to end or to grow. */
static weft_status_t work(struct worker *self, bool *grows) {
    unsigned members = 0, wishes = GO_ON;
    uint32_t *buffer = take_buffer(self);
    weft_status_t status = find_members(self, &members);
    for (int step = 0; status == WEFT_OK && wishes == GO_ON; step++) {
        if (step == 1) enter(self, WORKING);
        status = sum_and_check(self, members, step);
        wishes = (step < LEAST_STEPS || !is_calm(self) ? GO_ON : 0) | (reserves_spare(self) ? GROW : 0);
        if (status == WEFT_OK)
            status = weft_all_reduce(&wishes, &wishes, 1, WEFT_UINT32, WEFT_BOR, self->comm, NULL);
    }
    memset(buffer, POISON, buffer_bytes);
    *grows = status == WEFT_OK && (wishes & GROW);
    return note(self, status);
}

/* ---- Starting, shrinking and growing ---- */

static void move_on(struct worker *self, weft_comm_t next) {
    weft_comm_destroy(self->comm);
    self->comm = next;
    self->epoch++;
}

static weft_status_t shrink(struct worker *self) {
    weft_comm_t shrunk = NULL;
    weft_status_t status = WEFT_NO_MAJORITY;
    enter(self, SHRINKING);
    for (int i = 0; i < TRIES_TO_SHRINK && status == WEFT_NO_MAJORITY; i++)
        status = note(self, weft_comm_shrink(self->comm, NULL, 0, &shrunk));
    if (status != WEFT_OK) return status;
    move_on(self, shrunk);
    self->has_shrunk = true;
    self->board->workers[self->number].shrinks++;
    return WEFT_OK;
}

static void post(const struct worker *self, struct notice *notice, int nranks) {
    require(self, weft_get_unique_id(&notice->id) == WEFT_OK, "no id");
    notice->nranks = nranks;
    notice->epoch = self->epoch + 1;
    notice->state = POSTED;
}

/* A failure leaves the job as it was, or broken, which its next call shows. */
static void grow(struct worker *self) {
    struct notice *invitation = &self->board->invitation;
    int rank = 0, nranks = 0;
    weft_comm_t grown = NULL;
    weft_comm_rank(self->comm, &rank);
    weft_comm_count(self->comm, &nranks);
    enter(self, GROWING);
    if (rank == 0) post(self, invitation, nranks + 1);
    if (note(self, weft_comm_grow(self->comm, nranks + 1, rank == 0 ? &invitation->id : NULL, WEFT_SAME_RANK,
                                  &grown)) != WEFT_OK)
        return;
    move_on(self, grown);
    self->board->workers[self->number].grows++;
}

static enum outcome join_as_spare(struct worker *self) {
    const struct notice *invitation = &self->board->invitation;
    for (; invitation->state != POSTED; sleep_us(500))
        if (self->board->unfinished == 0) return NOT_NEEDED;
    self->epoch = invitation->epoch;
    enter(self, GROWING);
    return note(self, weft_comm_init_rank(&self->comm, invitation->nranks, invitation->id,
                                          invitation->nranks - 1)) == WEFT_OK
               ? RUNNING
               : NOT_NEEDED;
}

static enum outcome start(struct worker *self) {
    const struct plan *plan = self->plan;
    struct notice *notice = &self->board->start;
    if (self->number >= plan->nranks) return join_as_spare(self);
    if (plan->meets_by_address) {
        char root[32];
        snprintf(root, sizeof root, "%s:%d", plan->has_hosts ? "192.0.2.1" : "127.0.0.1", self->board->port);
        setenv("WEFT_ROOT", root, 1);
    }
    if (self->number == 0) post(self, notice, plan->nranks);
    unsetenv("WEFT_ROOT");
    while (notice->state != POSTED) sleep_us(200);
    enter(self, STARTING);
    return note(self, weft_comm_init_rank(&self->comm, plan->nranks, notice->id, self->number)) == WEFT_OK
               ? RUNNING
               : NEVER_STARTED;
}

static enum outcome live(struct worker *self) {
    enum outcome outcome = start(self);
    self->board->workers[self->number].started = outcome == RUNNING;
    while (outcome == RUNNING) {
        bool grows = false;
        weft_status_t status = work(self, &grows);
        if (status == WEFT_OK && !grows) return FINISHED;
        if (status == WEFT_OK)
            grow(self);
        else
            status = shrink(self);
        if (status == WEFT_ABORTED) return ABORTED;
        if (status == WEFT_TIMED_OUT) return TIMED_OUT;
        if (status != WEFT_OK) return status == WEFT_NO_MAJORITY ? OUTVOTED : DROPPED;
    }
    return outcome;
}

/* ---- The process ---- */

static void settle_in(const struct worker *self, const char *hosts) {
    const struct plan *plan = self->plan;
    char text[128];
    snprintf(text, sizeof text, "node%d", plan->nodes[self->number]);
    setenv("WEFT_HOSTID", text, 1);
    setenv("WEFT_SOCKET_IFNAME", hosts ? "eth0" : "lo", 1);
    setenv("WEFT_TIMEOUT", strikes_a_rendezvous(plan) ? "2" : "60", 1);
    setenv("WEFT_PEER_TIMEOUT", has_act(plan, STOP) || has_act(plan, CUT) ? "0.4" : "60", 1);
    setenv("WEFT_SINGLE_COPY", plan->single_copy ? "on" : "off", 1);
    setenv("WEFT_TOKEN", "chaos", 1);
    if (!hosts) return;
    snprintf(text, sizeof text, "/run/netns/%s-%d", hosts, plan->nodes[self->number] + 1);
    int fd = open(text, O_RDONLY | O_CLOEXEC);
    require(self, fd >= 0 && setns(fd, CLONE_NEWNET) == 0, "cannot enter its namespace");
    close(fd);
}

static void check_and_free_buffers(const struct worker *self) {
    for (int epoch = 0; epoch < MOST_EPOCHS; epoch++) {
        const unsigned char *bytes = (const unsigned char *)self->buffers[epoch];
        if (!bytes) continue;
        require(self, *bytes == POISON && memcmp(bytes, bytes + 1, buffer_bytes - 1) == 0,
                "a buffer was written after its call had returned");
        if (epoch % 2 == self->number % 2)
            weft_mem_free(self->buffers[epoch]);
        else
            free(self->buffers[epoch]);
    }
}

void run_worker(const struct plan *plan, const char *hosts, struct board *board, int worker) {
    struct worker self = {plan, board, worker, .epoch = 0};
    settle_in(&self, hosts);
    struct stock stock = take_stock();
    enum outcome outcome = live(&self);
    if (self.comm) weft_comm_destroy(self.comm);
    board->workers[worker].outcome = outcome;
    while (self.naborters > 0) pthread_join(self.aborters[--self.naborters], NULL);

    /* A stopped peer may yet wake, and write. */
    for (int i = 0; i < plan->nblows; i++)
        while (plan->blows[i].act == STOP && board->blows[i] == ARMED) sleep_us(2000);
    check_and_free_buffers(&self);
    const char *leak = find_leak(stock);
    require(&self, !leak, leak ? leak : "");
    exit(EXIT_SUCCESS); /* not _exit(): the sanitizers report at exit */
}
