/* What a job's body can use: checks, and ways to reach the other ranks that do not go through Weft. */
#ifndef TESTS_SUPPORT_RANK_H
#define TESTS_SUPPORT_RANK_H

#include <stdbool.h>
#include <stdint.h>
#include <weft/weft.h>

#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))
#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)

enum { MAX_RANKS = 16 };

struct rank {
    int rank, nranks;
    weft_comm_t comm; /* destroyed after the body, unless it is NULL by then */
    const struct job *job;
};

/* ---- Checks. A failed one ends the job. Any thread may make them. ---- */

_Noreturn void fail_rank(const char *file, int line, const char *format, ...) PRINTF_LIKE(3);
void expect_status(const char *file, int line, const char *call, weft_status_t got, weft_status_t wanted,
                   const char *words);

#define FAIL(...) fail_rank(__FILE__, __LINE__, __VA_ARGS__)
#define EXPECT(condition) ((condition) ? (void)0 : FAIL("expected %s", #condition))
#define EXPECT_OK(call) expect_status(__FILE__, __LINE__, #call, call, WEFT_OK, "")

/* The message must hold `words` in any case, or one of the alternatives that | separates. */
#define EXPECT_ERROR(call, status, words) expect_status(__FILE__, __LINE__, #call, call, status, words)

/* Names the case in hand, for the report of a failure. It also restarts the limit on hanging. */
void describe(const char *format, ...) PRINTF_LIKE(1);

/* ---- Between ranks. All living ranks call these together. ---- */

void meet(const struct rank *self);

/* Copies up to 256 bytes from one rank to the others. */
void share(const struct rank *self, int from, void *data, size_t bytes);

/* A new id, made by rank 0. */
weft_unique_id_t share_id(const struct rank *self);

/* Sets the environment to the job's, with `settings` on top. */
void configure(const struct rank *self, const char *settings);

/* Destroys self->comm, if any, and joins a new one under configure(settings). */
void rejoin(struct rank *self, const char *settings);

/* ---- On one rank ---- */

/* Destroys self->comm, if any. */
void leave(struct rank *self);

/* Has SIGKILL end this rank's process, at once or while it goes on, without failing the job. */
_Noreturn void die(const struct rank *self);
void die_after(const struct rank *self, int microseconds);

/* Waits until self->comm is broken, and returns the cause. */
weft_status_t await_failure(const struct rank *self);

/* Waits until a rank's process, which stops itself with SIGSTOP, has done so. */
void await_stop(int pid);

/* Waits until the thread with this id from gettid() blocks. */
void await_sleep(int thread);

void sleep_us(int microseconds);

/* Never NULL. */
void *allocate(size_t bytes);

/* How often to repeat: `usual`, fewer times under a sanitizer, more with TEST_LONG=1. */
int repeats(int usual);
bool testing_long(void);

/* A seeded stream of random words; equal states give equal streams. */
static inline uint64_t draw(uint64_t *state) {
    *state = *state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    uint64_t word = (*state ^ (*state >> 32)) * UINT64_C(0x9e3779b97f4a7c15);
    return word ^ (word >> 31);
}

static inline int draw_below(uint64_t *state, size_t limit) {
    return (int)(draw(state) % limit);
}

/* A seed for one part of a case. */
static inline uint64_t derive(uint64_t seed, uint64_t part) {
    uint64_t state = draw(&seed) + part;
    return draw(&state);
}

#endif
