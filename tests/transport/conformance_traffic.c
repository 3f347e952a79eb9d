/* Writes, messages, regions, sleep, threads and fork. */
#include "conformance.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static struct site *const a = &sites[0], *const b = &sites[1];

CASE(writes_of_all_sizes_at_odd_offsets) {
    open_sites(2);
    uint32_t immediate = 0;
    for (size_t bytes = 2; bytes < WEFT_TRANSPORT_WRITE_BYTES / 2; bytes *= 2)
        for (size_t gap = 0; gap < 3; gap++) start(plan_write(a, b, bytes - 1 + gap, gap, immediate++));
    start(plan_write(a, b, WEFT_TRANSPORT_WRITE_BYTES, 1, immediate++));
    start(plan_write(b, a, WEFT_TRANSPORT_WRITE_BYTES - 1, 0, immediate));
    finish();
}

CASE(immediates_keep_all_bits) {
    open_sites(2);
    for (int bit = 0; bit < 32; bit++) start(plan_write(a, b, 8, 0, UINT32_C(1) << bit));
    start(plan_write(a, b, 8, 0, 0));
    start(plan_write(a, b, 8, 0, UINT32_MAX));
    finish();
}

CASE(messages_of_all_sizes) {
    open_sites(2);
    for (size_t bytes = 1; bytes <= WEFT_TRANSPORT_MESSAGE_BYTES; bytes++) start(plan_message(a, b, bytes));
    finish();
}

static struct transfer *plan_mixed(struct site *from, struct site *to, uint32_t number) {
    return number % 2 ? plan_message(from, to, 8 + number % 100)
                      : plan_write(from, to, 1 + number * 37 % 2000, number % 3, number);
}

/* As many as `wanted`, if the site has room for the writes among them. */
static uint32_t allowed(const struct site *site, uint32_t wanted) {
    size_t most = site->info.most_arrivals;
    return most > 0 && most < wanted ? (uint32_t)most : wanted;
}

static bool starts_soon(struct transfer *transfer) {
    for (double end = now() + 0.02; now() < end; poll_sites())
        if (try_to_start(transfer) == WEFT_TRANSPORT_OK) return true;
    return false;
}

/* The receiver does not poll until the sender can go no further. */
CASE(a_refusal_does_nothing_and_passes) {
    open_sites(2);
    greet(a, b);
    b->is_stalled = true;
    for (uint32_t number = 0; number < allowed(b, 2000); number++) {
        struct transfer *transfer = plan_mixed(a, b, number);
        if (starts_soon(transfer)) continue;
        b->is_stalled = false;
        start(transfer);
    }
    b->is_stalled = false;
    finish();
}

CASE(several_peers_with_many_in_flight) {
    open_sites(MOST_SITES);
    uint32_t number = 0;
    for (uint32_t round = 0; round < allowed(a, 300) / (MOST_SITES - 1); round++, number++)
        for (int from = 0; from < MOST_SITES; from++)
            for (int to = 0; to < MOST_SITES; to++)
                if (from != to) start(plan_mixed(&sites[from], &sites[to], number++));
    finish();
}

static bool ends_soon(const struct transfer *transfer) {
    for (double end = now() + 0.02; !transfer->ends && now() < end;) poll_sites();
    return transfer->ends;
}

/* Once the path is full, a plugin may be tempted to keep small writes in a buffer and call them sent. */
CASE(what_is_sent_arrives_without_the_sender) {
    open_sites(2);
    greet(a, b);
    b->is_stalled = true;
    const struct transfer *sent[2000];
    struct transfer *last = NULL;
    bool has_started = true;
    uint32_t count = 0;
    while (count < allowed(b, LENGTH(sent))) {
        last = plan_write(a, b, 2000, 0, count);
        has_started = starts_soon(last);
        if (!has_started || !ends_soon(last)) break;
        sent[count++] = last;
    }
    a->is_stalled = true;
    b->is_stalled = false;
    for (uint32_t i = 0; i < count; i++) POLL_UNTIL(sent[i]->arrivals);
    a->is_stalled = false;
    if (!has_started) start(last);
    finish();
}

CASE(writes_from_any_memory_if_it_says_so) {
    static uint8_t unregistered[100000];
    open_sites(2);
    if (!a->info.writes_from_any_memory) skip();
    struct transfer *transfer = plan_write(a, b, sizeof unregistered, 1, 0);
    transfer->source = memcpy(unregistered, transfer->source, sizeof unregistered);
    transfer->is_unregistered = true;
    start(transfer);
    finish();
}

/* Replaces the region by one that starts within a page. Its address is adjusted to stand for byte 0 still. */
static void register_again(struct site *site, size_t skipped) {
    weft_region_t old = site->region;
    weft_memory_t memory = {sizeof memory, site->memory + skipped, 2 * HALF_BYTES - skipped, -1, -1};
    assert_int_equal(plugin->register_memory(site->endpoint, &memory, &site->region), WEFT_TRANSPORT_OK);
    plugin->deregister_memory(site->endpoint, &old);
    site->region.address -= skipped;
}

CASE(regions_overlap_and_come_and_go) {
    open_sites(2);
    for (size_t skipped = 1; skipped < 10000; skipped += 4001) {
        register_again(a, skipped);
        register_again(b, skipped + 2);
        start(plan_write(a, b, 20000, skipped, 0));
        finish();
    }
}

CASE(an_endpoint_for_a_gpu_takes_host_memory_too) {
    open_site(a, true);
    open_site(b, true);
    introduce(a, b);
    assert_true(!a->info.takes_gpu_memory || plugin->flush);
    for (uint32_t number = 0; number < 8; number++) start(plan_mixed(a, b, number));
    finish();
}

/* ---- Sleep ---- */

CASE(descriptors_wake_both_ends) {
    open_sites(2);
    b->sleeps = true;
    start(plan_message(a, b, 8));
    finish();
    a->sleeps = true;
    for (uint32_t number = 0; number < 8; number++) {
        start(number % 4 < 2 ? plan_mixed(a, b, number) : plan_mixed(b, a, number));
        finish();
    }
    start(plan_write(a, b, WEFT_TRANSPORT_WRITE_BYTES, 0, 0));
    finish();
}

static bool can_rest(struct site *site) {
    int count = plugin->prepare_sleep(site->endpoint, site->descriptors, MOST_DESCRIPTORS);
    return count == WEFT_SLEEP_BLIND || (count >= 0 && poll(site->descriptors, (nfds_t)count, 10) == 0);
}

CASE(an_idle_endpoint_lets_weft_rest) {
    open_sites(2);
    greet(a, b);
    POLL_UNTIL(can_rest(a));
}

/* ---- Threads and fork ---- */

enum { ROUNDS = 20 };

/* cmocka's checks belong to the main thread, so this only counts. */
struct errand {
    struct site *site, *peer;
    int started, ended, arrived, failed;
};

static void exchange(struct errand *errand) {
    struct site *site = errand->site;
    weft_write_t write = {site->peers[errand->peer - sites], site->memory,     &site->region, 1000,
                          .key = errand->peer->region.key,   .context = errand};
    for (double end = now() + patience();
         (errand->ended < ROUNDS || errand->arrived < ROUNDS) && now() < end;) {
        write.address = errand->peer->region.address + HALF_BYTES + (uint64_t)errand->started * write.bytes;
        if (errand->started < ROUNDS)
            errand->started += plugin->write(site->endpoint, &write) == WEFT_TRANSPORT_OK;
        weft_event_t event;
        if (plugin->poll(site->endpoint, &event, 1) == 0) {
            usleep(50);
            continue;
        }
        errand->ended += event.kind == WEFT_EVENT_SENT;
        errand->arrived += event.kind == WEFT_EVENT_WRITTEN;
        errand->failed += event.kind == WEFT_EVENT_FAILED;
    }
}

/* One end's last SENT may need polls at the other, so the first to finish waits for the second. */
static void *exchange_and_linger(void *argument) {
    static _Atomic int finished;
    struct errand *errand = argument;
    exchange(errand);
    weft_event_t event;
    for (finished++; finished % 2 != 0; usleep(50))
        errand->failed += plugin->poll(errand->site->endpoint, &event, 1);
    return NULL;
}

CASE(endpoints_move_to_threads_that_run_together) {
    open_sites(2);
    greet(a, b);
    struct errand errands[] = {{.site = a, .peer = b}, {.site = b, .peer = a}};
    pthread_t threads[LENGTH(errands)];
    for (size_t i = 0; i < LENGTH(errands); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, exchange_and_linger, &errands[i]), 0);
    for (size_t i = 0; i < LENGTH(errands); i++) pthread_join(threads[i], NULL);
    for (size_t i = 0; i < LENGTH(errands); i++) {
        assert_int_equal(errands[i].failed, 0);
        assert_int_equal(errands[i].ended, ROUNDS);
        assert_int_equal(errands[i].arrived, ROUNDS);
    }
    greet(a, b);
}

/* The child lives on during the traffic, so that the parent's pages are shared with it when they change. */
CASE(fork_does_not_disturb_traffic) {
    open_sites(2);
    for (uint32_t i = 0; i < 4; i++) start(plan_write(a, b, 100000, 1, i));
    int lifeline[2], status;
    assert_int_equal(pipe(lifeline), 0);
    pid_t child = fork();
    if (child == 0) {
        close(lifeline[1]);
        _exit((int)read(lifeline[0], &status, 1));
    }
    for (uint32_t i = 4; i < 12; i++) start(plan_mixed(a, b, i));
    finish();
    start(plan_write(b, a, 100000, 1, 0));
    finish();
    close(lifeline[0]);
    close(lifeline[1]);
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    greet(a, b);
}

int test_traffic(void) {
    const struct CMUnitTest traffic[] = {
        ON_BENCH(writes_of_all_sizes_at_odd_offsets),
        ON_BENCH(immediates_keep_all_bits),
        ON_BENCH(messages_of_all_sizes),
        ON_BENCH(a_refusal_does_nothing_and_passes),
        ON_BENCH(several_peers_with_many_in_flight),
        ON_BENCH(what_is_sent_arrives_without_the_sender),
        ON_BENCH(writes_from_any_memory_if_it_says_so),
        ON_BENCH(regions_overlap_and_come_and_go),
        ON_BENCH(an_endpoint_for_a_gpu_takes_host_memory_too),
        ON_BENCH(descriptors_wake_both_ends),
        ON_BENCH(an_idle_endpoint_lets_weft_rest),
        ON_BENCH(endpoints_move_to_threads_that_run_together),
        ON_BENCH(fork_does_not_disturb_traffic),
    };
    return cmocka_run_group_tests(traffic, NULL, NULL);
}
