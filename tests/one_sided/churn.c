/* Transfers race with deregistrations, disconnections and the ends of agents. Memory is freed the moment that
 * it is handed back, so the sanitizers see any later touch. */
#include "one_sided/post.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { CALLERS = 2, PAGES = 8 };

#define BYTES (PAGES * PAGE)

struct market {
    weft_agent_t callers; /* which those threads share */
    pthread_mutex_t lock;
    weft_descriptor_t latest;
    atomic_bool is_over;
    atomic_int successes, seeds;
};

static weft_descriptor_t latest(struct market *market) {
    pthread_mutex_lock(&market->lock);
    weft_descriptor_t descriptor = market->latest;
    pthread_mutex_unlock(&market->lock);
    return descriptor;
}

/* The owner's windows all hold ones, and so does whatever is written to them. */
static bool try_transfer(struct market *market, uint64_t *seed) {
    bool reads = draw_below(seed, 2);
    char *memory = memset(allocate(BYTES), !reads, BYTES);
    weft_descriptor_t descriptor = latest(market);
    weft_piece_t pieces[PAGES];
    weft_window_t window;
    weft_request_t request;
    for (size_t i = 0; i < PAGES; i++) pieces[i] = (weft_piece_t){i * PAGE, (PAGES - 1 - i) * PAGE, PAGE};
    EXPECT_OK(weft_window_register(market->callers, memory, BYTES, 0, &window));
    EXPECT_OK((reads ? weft_read : weft_write)(window, &descriptor, pieces, PAGES, NULL, &request));
    sleep_us(draw_below(seed, 200));
    if (draw_below(seed, 40) == 0) EXPECT_OK(weft_agent_disconnect(market->callers, &descriptor));
    bool deregisters_first = draw_below(seed, 2);
    if (deregisters_first) EXPECT_OK(weft_window_deregister(window));
    weft_status_t status = weft_wait(request);
    EXPECT(status == WEFT_OK || status == WEFT_INVALID_ARGUMENT || status == WEFT_ABORTED ||
           status == WEFT_PEER_FAILED);
    EXPECT(status != WEFT_OK || !memchr(memory, 0, BYTES));
    memset(memory, 0, BYTES);
    if (!deregisters_first) EXPECT_OK(weft_window_deregister(window));
    free(memory);
    return status == WEFT_OK;
}

static void *call(void *argument) {
    struct market *market = argument;
    for (uint64_t seed = (uint64_t)market->seeds++; !market->is_over;)
        atomic_fetch_add_explicit(&market->successes, try_transfer(market, &seed), memory_order_relaxed);
    return NULL;
}

static weft_window_t offer(struct market *market, weft_agent_t owner, char **memory) {
    weft_window_t window;
    *memory = memset(allocate(BYTES), 1, BYTES);
    EXPECT_OK(weft_window_register(owner, *memory, BYTES, BOTH_WAYS, &window));
    pthread_mutex_lock(&market->lock);
    EXPECT_OK(weft_window_export(window, &market->latest));
    pthread_mutex_unlock(&market->lock);
    return window;
}

static void everything_races(struct rank *self) {
    struct market market = {.lock = PTHREAD_MUTEX_INITIALIZER};
    pthread_t threads[CALLERS];
    weft_agent_t owner;
    char *memory;
    uint64_t seed = CALLERS;
    EXPECT_OK(weft_agent_create(&market.callers, NULL));
    if (getenv("TEST_APART")) configure(self, "WEFT_HOSTID=b");
    EXPECT_OK(weft_agent_create(&owner, NULL));
    weft_window_t window = offer(&market, owner, &memory);
    for (int i = 0; i < CALLERS; i++) EXPECT(pthread_create(&threads[i], NULL, call, &market) == 0);
    for (int round = 0; round < repeats(60); round++) {
        describe("round %d", round);
        for (int before = market.successes; market.successes == before;) sleep_us(draw_below(&seed, 500));
        int blow = draw_below(&seed, 8);
        if (blow == 0) EXPECT_OK(weft_agent_disconnect(owner, NULL));
        EXPECT_OK(blow == 1 ? weft_agent_destroy(owner) : weft_window_deregister(window));
        free(memory);
        if (blow == 1) EXPECT_OK(weft_agent_create(&owner, NULL));
        window = offer(&market, owner, &memory);
    }
    market.is_over = true;
    for (int i = 0; i < CALLERS; i++) pthread_join(threads[i], NULL);
    EXPECT_OK(weft_agent_destroy(owner));
    EXPECT_OK(weft_agent_destroy(market.callers));
    free(memory);
}

int main(int argc, char **argv) {
    static const struct job jobs[] = {
        ALONE(everything_races, "a"),
#if HAVE_OFI_PLUGIN
        ALONE(everything_races, "a", .settings = "TEST_APART=1", .long_only = true),
        ALONE(everything_races, "a", .settings = "TEST_APART=1 " EFA(2), .long_only = true),
#endif
    };
    return run_jobs(jobs, LENGTH(jobs), argc, argv);
}
