#include "support/board.h"
#include "support/fabric.h"
#include "support/memory.h"

#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static struct board *board;
static int process_leader;
static _Thread_local const struct rank *current; /* NULL on a thread that a body started */

static int current_rank(void) {
    return current ? current->rank : process_leader;
}

void fail_rank(const char *file, int line, const char *format, ...) {
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    /* Later failures tend to follow from the first, whose exit ends the job. */
    if (atomic_exchange(&board->failed, true))
        for (;;) pause();
    snprintf(board->failure, sizeof board->failure, "%s:%d: rank %d: %s\n  last error: %s", file, line,
             current_rank(), text, weft_last_error());
    _exit(EXIT_FAILURE);
}

static bool mentions(const char *message, const char *words) {
    char alternatives[256], *rest = alternatives;
    snprintf(alternatives, sizeof alternatives, "%s", words);
    while (rest)
        if (strcasestr(message, strsep(&rest, "|"))) return true;
    return false;
}

void expect_status(const char *file, int line, const char *call, weft_status_t got, weft_status_t wanted,
                   const char *words) {
    if (got != wanted)
        fail_rank(file, line, "%s gave \"%s\", not \"%s\"", call, weft_status_string(got),
                  weft_status_string(wanted));
    if (got != WEFT_OK && !(*weft_last_error() && mentions(weft_last_error(), words)))
        fail_rank(file, line, "the message of %s does not mention \"%s\"", call, words);
}

void describe(const char *format, ...) {
    struct seat *seat = &board->seats[current_rank()];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(seat->doing, sizeof seat->doing, format, arguments);
    va_end(arguments);
    /* Relaxed: an order between ranks here would hide the library's races from ThreadSanitizer. */
    atomic_fetch_add_explicit(&board->cases, 1, memory_order_relaxed);
}

void meet(const struct rank *self) {
    int meeting = ++board->seats[self->rank].meetings;
    for (int peer = 0; peer < self->nranks; peer++)
        while (board->seats[peer].meetings < meeting && !board->seats[peer].doomed) sleep_us(200);
}

void share(const struct rank *self, int from, void *data, size_t bytes) {
    EXPECT(bytes <= sizeof board->parcel);
    if (self->rank == from) memcpy(board->parcel, data, bytes);
    meet(self);
    if (self->rank != from) memcpy(data, board->parcel, bytes);
    meet(self);
}

weft_unique_id_t share_id(const struct rank *self) {
    weft_unique_id_t id = {{0}};
    if (self->rank == 0) EXPECT_OK(weft_get_unique_id(&id));
    share(self, 0, &id, sizeof id);
    return id;
}

static bool is_setting(const char *entry) {
    if (strncmp(entry, "WEFT_DEBUG=", strlen("WEFT_DEBUG=")) == 0) return false;
    return strncmp(entry, "WEFT_", strlen("WEFT_")) == 0 || strncmp(entry, "NCCL_", strlen("NCCL_")) == 0;
}

static void clear_settings(void) {
    for (size_t i = 0; environ[i];) {
        if (!is_setting(environ[i])) {
            i++;
            continue;
        }
        char name[256];
        snprintf(name, sizeof name, "%.*s", (int)strcspn(environ[i], "="), environ[i]);
        EXPECT(unsetenv(name) == 0);
    }
}

static void apply_settings(const char *settings) {
    if (!settings || !*settings) return;
    char copy[512], *rest = copy;
    snprintf(copy, sizeof copy, "%s", settings);
    while (rest) {
        char *value = strsep(&rest, " ");
        const char *name = strsep(&value, "=");
        EXPECT(value && setenv(name, value, 1) == 0);
    }
}

static void set_environment(const struct job *job, int rank, const char *settings) {
    clear_settings();
    /* The timeout is shorter than the harness's limit, because Weft's account of a hang says more. */
    apply_settings("WEFT_SOCKET_IFNAME=lo WEFT_TIMEOUT=60 WEFT_TRACE_DIR=off");
    apply_settings(basic_settings());
    setenv("WEFT_HOSTID", (char[]){job->layout[rank], '\0'}, 1);
    if (job->unruly) {
        setenv("WEFT_TRANSPORT", "unruly", 1);
        setenv("WEFT_PLUGIN_PATH", BUILD_DIRECTORY "/tests/plugins", 1);
    }
    apply_settings(job->settings);
    apply_settings(settings);
}

void configure(const struct rank *self, const char *settings) {
    meet(self);
    if (leads_process(self->job, self->rank)) set_environment(self->job, self->rank, settings);
    meet(self);
}

void rejoin(struct rank *self, const char *settings) {
    leave(self);
    describe("joining with \"%s\"", settings ? settings : "");
    configure(self, settings);
    EXPECT_OK(
        weft_comm_init_rank_on(&self->comm, self->nranks, share_id(self), self->rank, device_for(self)));
}

void leave(struct rank *self) {
    if (self->comm) EXPECT_OK(weft_comm_destroy(self->comm));
    self->comm = NULL;
}

void die(const struct rank *self) {
    board->seats[self->rank].doomed = true;
    kill(getpid(), SIGKILL);
    for (;;) pause();
}

static struct timespec from_microseconds(int microseconds) {
    return (struct timespec){microseconds / 1000000, microseconds % 1000000 * 1000L};
}

void die_after(const struct rank *self, int microseconds) {
    board->seats[self->rank].doomed = true;
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    struct itimerspec when = {.it_value = from_microseconds(microseconds)};
    EXPECT(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
    EXPECT(timer_settime(timer, 0, &when, NULL) == 0);
}

weft_status_t await_failure(const struct rank *self) {
    while (weft_comm_check(self->comm) == WEFT_OK) sleep_us(2000);
    return weft_comm_check(self->comm);
}

static void await_state(int pid, const char *state) {
    char path[32], line[256] = "";
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    for (; !strstr(line, state); sleep_us(500)) {
        FILE *file = fopen(path, "re");
        EXPECT(file && fgets(line, sizeof line, file));
        fclose(file);
    }
}

void await_stop(int pid) {
    await_state(pid, ") T ");
}

void await_sleep(int thread) {
    await_state(thread, ") S ");
}

void sleep_us(int microseconds) {
    struct timespec left = from_microseconds(microseconds);
    while (nanosleep(&left, &left) != 0) continue;
}

void *allocate(size_t bytes) {
    void *memory = malloc(bytes ? bytes : 1);
    EXPECT(memory);
    return memory;
}

static bool long_run;

/* Read once, before any rank's thread can change the environment. */
__attribute__((constructor)) static void read_test_long(void) {
    const char *value = getenv("TEST_LONG");
    long_run = value && strcmp(value, "1") == 0;
}

bool testing_long(void) {
    return long_run;
}

int repeats(int usual) {
    if (long_run) return SANITIZED ? 2 * usual : 8 * usual;
    return SANITIZED ? (usual + 3) / 4 : usual;
}

bool leads_process(const struct job *job, int rank) {
    return !job->threads || strchr(job->layout, job->layout[rank]) == job->layout + rank;
}

static void *run_rank(void *argument) {
    struct rank *self = argument;
    current = self;
    if (!self->job->unjoined) rejoin(self, NULL);
    describe("starting");
    self->job->body(self);
    describe("leaving");
    leave(self);
    describe("done");
    return NULL;
}

void run_process(const struct job *job, struct board *shared, int leader) {
    board = shared;
    process_leader = leader;
    set_environment(job, leader, NULL);
    if (job->settings && strstr(job->settings, "STRICT_NICS")) load_strict_fabric();

    struct rank ranks[MAX_RANKS];
    pthread_t threads[MAX_RANKS];
    int nranks = (int)strlen(job->layout), nthreads = 0;
    for (int rank = leader; rank < nranks; rank++) {
        ranks[rank] = (struct rank){.rank = rank, .nranks = nranks, .job = job};
        if (job->threads && rank != leader && job->layout[rank] == job->layout[leader])
            EXPECT(pthread_create(&threads[nthreads++], NULL, run_rank, &ranks[rank]) == 0);
    }
    run_rank(&ranks[leader]);
    while (nthreads > 0) pthread_join(threads[--nthreads], NULL);
    exit(EXIT_SUCCESS); /* not _exit(): the sanitizers report at exit */
}
