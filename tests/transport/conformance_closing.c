/* Closing an endpoint in the middle of things, as Weft does to a rail that fails. */
#include "conformance.h"

#include <string.h>
#include <sys/mman.h>

enum { FLOOD = 24, ERASED = 0x5a };

static struct site *const a = &sites[0], *const b = &sites[1], *const bystander = &sites[2];

/* Offers more than sockets hold, without looking at what becomes of it. */
static void flood(struct site *from, const struct site *to) {
    size_t unused = HALF_BYTES - WEFT_TRANSPORT_WRITE_BYTES;
    weft_write_t write = {.peer = from->peers[to - sites],
                          .source = from->memory + unused,
                          .region = &from->region,
                          .bytes = WEFT_TRANSPORT_WRITE_BYTES,
                          .address = to->region.address + HALF_BYTES + unused,
                          .key = to->region.key,
                          .immediate = UINT32_MAX,
                          .context = from};
    for (int i = 0; i < FLOOD; i++) {
        plugin->write(from->endpoint, &write);
        plugin->send(from->endpoint, write.peer, "flood", 5, from);
        if (i % 8 == 0) poll_sites();
    }
}

static void open_for_trouble(void) {
    open_sites(3);
    greet(a, b);
    greet(a, bystander);
    a->expects_failures = b->expects_failures = true;
}

static void close_promptly(struct site *site) {
    double began = now();
    close_site(site);
    assert_true(now() - began < patience() / 10);
}

/* The protection catches the CPU, and the pattern a NIC. */
static void expect_memory_left_alone(const struct site *closed) {
    memset(closed->memory, ERASED, 2 * HALF_BYTES);
    assert_int_equal(mprotect(closed->memory, 2 * HALF_BYTES, PROT_NONE), 0);
    flood(a, closed);
    poll_sites_for(patience() / 200);
    assert_int_equal(mprotect(closed->memory, 2 * HALF_BYTES, PROT_READ), 0);
    assert_true(closed->memory[0] == ERASED &&
                !memcmp(closed->memory, closed->memory + 1, 2 * HALF_BYTES - 1));
}

CASE(close_comes_under_a_peers_writes) {
    open_for_trouble();
    flood(a, b);
    close_promptly(b);
    expect_memory_left_alone(b);
    close_promptly(a);
}

CASE(close_comes_with_writes_in_flight) {
    open_for_trouble();
    a->is_stalled = true;
    flood(b, a);
    close_promptly(b);
    a->is_stalled = false;
    expect_memory_left_alone(b);
    close_promptly(a);
}

CASE(close_waits_for_no_silent_peer) {
    open_for_trouble();
    b->is_stalled = true;
    flood(a, b);
    close_promptly(a);
    close_promptly(b);
}

CASE(close_comes_during_first_contact) {
    open_sites(2);
    a->expects_failures = b->expects_failures = b->is_stalled = true;
    flood(a, b);
    close_promptly(a);
    b->is_stalled = false;
    poll_sites_for(patience() / 400);
    close_promptly(b);
}

/* The peer keeps its endpoint, with whatever is stuck there. */
CASE(close_and_open_make_a_new_peer) {
    open_for_trouble();
    for (int round = 0; round < 3; round++) {
        weft_endpoint_info_t old = b->info;
        flood(a, b);
        close_promptly(b);
        open_site(b, false);
        assert_memory_not_equal(b->info.address, old.address, sizeof old.address);
        introduce(a, b);
        start(plan_write(a, b, 100000, 1, 1));
        start(plan_write(b, a, 100000, 1, 2));
        greet(a, b);
        greet(a, bystander);
        b->expects_failures = true;
    }
}

int test_closing(void) {
    const struct CMUnitTest closing[] = {
        ON_BENCH(close_comes_under_a_peers_writes), ON_BENCH(close_comes_with_writes_in_flight),
        ON_BENCH(close_waits_for_no_silent_peer),   ON_BENCH(close_comes_during_first_contact),
        ON_BENCH(close_and_open_make_a_new_peer),
    };
    return cmocka_run_group_tests(closing, NULL, NULL);
}
