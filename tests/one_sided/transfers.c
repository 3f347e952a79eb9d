/* Transfers that succeed or are refused, on the host and on GPUs. */
#include "one_sided/post.h"
#include "support/fabric.h"
#include "support/memory.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The largest has more slices than the network has lanes. */
static size_t window_bytes(void) {
    return (on_gpu() ? 256 * KIB : SANITIZED && !testing_long() ? 2 * MIB : 10 * MIB) + 5;
}

static void pieces_of_all_kinds(struct rank *self) {
    struct post post = open_post(self, window_bytes());
    check_pieces(&post, PAGE, PAGE, 0);
    check_pieces(&post, 0, on_gpu() ? 3000 : 100, 1);
    check_pieces(&post, 1, post.bytes / 6, 2);
    check_pieces(&post, post.bytes - 4, post.bytes, 3);
    close_post(&post);
}

static void pages(struct rank *self) {
    struct post post = open_post(self, window_bytes());
    check_pieces(&post, PAGE, PAGE, 0);
    close_post(&post);
}

static void more_than_a_slice(struct rank *self) {
    struct post post = open_post(self, MIB + 100 * KIB);
    check_pieces(&post, post.bytes, post.bytes, 0);
    close_post(&post);
}

/* A transfer of half the last cache is stored past it, and the job's settings make that cache small. */
static void pieces_larger_than_the_cache(struct rank *self) {
    struct post post = open_post(self, 2 * MIB);
    check_pieces(&post, PAGE, PAGE, 0);
    check_pieces(&post, 1, 3000, 1);
    close_post(&post);
}

static void nics_write_each_page_in_place(struct rank *self) {
    struct post post = open_post(self, window_bytes());
    struct list list = draw_pieces(post.bytes, PAGE, PAGE, 0);
    check_transfer(&post, WRITE, list, 0);
    struct strict_counters counters = count_nic(STRICT_EVERY_NIC);
    EXPECT(self->rank == OWNER || counters.writes >= list.count);
    EXPECT(self->rank == CALLER || !on_gpu() || counters.bytes_landed_in_gpu >= list.count * PAGE);
    free(list.pieces);
    close_post(&post);
}

/* Each write overlaps the last, and reads come between them. */
static void transfers_keep_their_order(struct rank *self) {
    enum { COUNT = 24, STEP = 1000 };
    struct post post = open_post(self, 128 * KIB);
    weft_piece_t pieces[COUNT];
    weft_request_t requests[COUNT];
    char text[16];
    for (size_t i = 0; i < COUNT; i++) {
        pieces[i] = (weft_piece_t){i, i * STEP, i % 3 == 2 ? 0 : i % 3 ? 2 * STEP : 40 * KIB};
        snprintf(text, sizeof text, "%zu", i);
        if (self->rank == CALLER)
            requests[i] = start_transfer(&post, pieces[i].bytes ? WRITE : READ, &post.descriptors[OWNER],
                                         (struct list){&pieces[i], 1}, text);
        else
            expect_notification(&post, text);
    }
    if (self->rank == OWNER) expect_landed(&post, WRITE, (struct list){pieces, COUNT}, OWNER, CALLER);
    close_post(&post);
    for (size_t i = 0; i < COUNT && self->rank == CALLER; i++) EXPECT_OK(weft_wait(requests[i]));
}

struct errand {
    const struct post *post;
    int peer;
    weft_piece_t piece;
    pthread_t thread;
};

static void *run_errand(void *argument) {
    struct errand *errand = argument;
    const struct post *post = errand->post;
    EXPECT_OK(weft_wait(start_transfer(post, WRITE, &post->descriptors[errand->peer],
                                       (struct list){&errand->piece, 1}, "mine")));
    return NULL;
}

/* Each from a thread of its own, and to itself too. The sources lie behind the destinations. */
static void all_write_to_all(struct rank *self) {
    const size_t share_bytes = 40 * KIB, half = (size_t)self->nranks * share_bytes;
    struct post post = open_post(self, 2 * half);
    struct errand errands[MAX_RANKS];
    weft_piece_t pieces[MAX_RANKS];
    fill_window(&post, 0);
    meet(self);
    for (int rank = 0; rank < self->nranks; rank++)
        pieces[rank] = (weft_piece_t){half + (size_t)rank, (size_t)rank * share_bytes, share_bytes};
    for (int peer = 0; peer < self->nranks; peer++) {
        errands[peer] = (struct errand){&post, peer, .piece = pieces[self->rank]};
        EXPECT(pthread_create(&errands[peer].thread, NULL, run_errand, &errands[peer]) == 0);
    }
    for (int peer = 0; peer < self->nranks; peer++) expect_notification(&post, "mine");
    for (int peer = 0; peer < self->nranks; peer++) pthread_join(errands[peer].thread, NULL);
    expect_landed(&post, WRITE, (struct list){pieces, (size_t)self->nranks}, 0, 0);
    close_post(&post);
}

/* ---- Refusals ---- */

static weft_descriptor_t share_window(const struct post *post, unsigned access, weft_window_t *window) {
    weft_descriptor_t descriptor = {{0}};
    if (post->self->rank == OWNER) {
        EXPECT_OK(weft_window_register(post->agent, post->memory, post->bytes, access, window));
        EXPECT_OK(weft_window_export(*window, &descriptor));
    }
    share(post->self, OWNER, &descriptor, sizeof descriptor);
    return descriptor;
}

static void a_refusal_ends_one_transfer(struct rank *self) {
    struct post post = open_post(self, 256 * KIB);
    struct list all = {&(weft_piece_t){0, 0, post.bytes}, 1};
    weft_window_t window = NULL, unused = NULL;
    weft_descriptor_t stale = share_window(&post, BOTH_WAYS, &window);
    fill_window(&post, 7);
    meet(self);
    if (self->rank == CALLER) EXPECT_OK(weft_wait(start_transfer(&post, READ, &stale, all, NULL)));
    meet(self);
    EXPECT_OK(weft_window_deregister(window));
    fill_window(&post, (uint64_t)self->rank);
    weft_descriptor_t readable = share_window(&post, WEFT_PEERS_READ, &unused),
                      writable = share_window(&post, WEFT_PEERS_WRITE, &unused);
    if (self->rank == CALLER) {
        weft_request_t requests[] = {start_transfer(&post, WRITE, &stale, all, "no"),
                                     start_transfer(&post, READ, &stale, all, "no"),
                                     start_transfer(&post, WRITE, &readable, all, "no"),
                                     start_transfer(&post, READ, &writable, all, "no"),
                                     start_transfer(&post, WRITE, &readable, (struct list){0}, "yes")};
        EXPECT_ERROR(weft_wait(requests[0]), WEFT_INVALID_ARGUMENT, "the descriptor is stale");
        EXPECT_ERROR(weft_wait(requests[1]), WEFT_INVALID_ARGUMENT, "a read from the agent at 127.0.0.1:");
        EXPECT_ERROR(weft_wait(requests[2]), WEFT_INVALID_ARGUMENT, "without WEFT_PEERS_WRITE");
        EXPECT_ERROR(weft_wait(requests[3]), WEFT_INVALID_ARGUMENT, "without WEFT_PEERS_READ");
        EXPECT_OK(weft_wait(requests[4]));
    } else {
        expect_notification(&post, "yes");
    }
    expect_window(&post, (uint64_t)self->rank);
    check_pieces(&post, PAGE, PAGE, 0);
    close_post(&post);
}

#define EXPECT_REFUSED(call, words) EXPECT_ERROR(call, WEFT_INVALID_ARGUMENT, words)

static void check_bad_transfers(const struct post *post) {
    weft_descriptor_t good = post->descriptors[0], damaged = good;
    weft_request_t request;
    weft_window_t window = post->window;
    size_t end = post->bytes;
    weft_piece_t local[] = {{0, 0, 1}, {end, 0, 1}}, remote = {0, end - 1, 2}, wrapping = {0, SIZE_MAX, 2};
    EXPECT_REFUSED(weft_write(window, &good, local, 2, NULL, &request), "piece 1, of 1 bytes at offset 4096");
    EXPECT(!request);
    EXPECT_REFUSED(weft_read(window, &good, &remote, 1, NULL, &request), "outside the peer's window of 4096");
    EXPECT_REFUSED(weft_write(window, &good, &wrapping, 1, NULL, &request), "outside the peer's window");
    EXPECT_REFUSED(weft_write(window, &good, NULL, 1, NULL, &request), "the pieces are NULL");
    EXPECT_REFUSED(weft_write(window, &good, local, WEFT_MAX_PIECES + 1, NULL, &request), "a transfer takes");
    EXPECT_REFUSED(weft_write(NULL, &good, NULL, 0, NULL, &request), "the window is NULL");
    EXPECT_REFUSED(weft_write(window, NULL, NULL, 0, NULL, &request), "the descriptor is NULL");
    EXPECT_REFUSED(weft_write(window, &good, NULL, 0, NULL, NULL), "the request is NULL");
    weft_transfer_options_t options = {sizeof options, "", WEFT_MAX_NOTIFICATION_BYTES + 1, NULL};
    EXPECT_REFUSED(weft_write(window, &good, NULL, 0, &options, &request), "the limit is 1024");
    options.size = 0;
    EXPECT_REFUSED(weft_write(window, &good, NULL, 0, &options, &request), "start from the initializer");
    for (size_t i = 0; i < sizeof damaged.bytes; damaged = good, i++) {
        damaged.bytes[i] ^= 1;
        EXPECT_REFUSED(weft_read(window, &damaged, NULL, 0, NULL, &request), "or not whole");
    }
}

static void bad_arguments_are_named(struct rank *self) {
    struct post post = open_post(self, 4096);
    weft_agent_t agent;
    weft_window_t window;
    char text[WEFT_MAX_NOTIFICATION_BYTES];
    size_t bytes = 0;
    check_bad_transfers(&post);
    EXPECT_REFUSED(weft_agent_create(&agent, &(weft_agent_options_t){sizeof(weft_agent_options_t), -3}),
                   "is -3");
    EXPECT_REFUSED(weft_window_register(post.agent, NULL, 1, 0, &window), "the buffer is NULL");
    EXPECT_REFUSED(weft_window_register(post.agent, post.memory, 1, 4, &window), "the access is 4");
    EXPECT_REFUSED(weft_window_register(post.agent, (void *)4096, 1, 0, &window), "is not all");
    EXPECT_REFUSED(weft_window_register(post.agent, post.memory, (size_t)1 << 50, 0, &window), "is not all");
    EXPECT_REFUSED(weft_window_register(post.agent, (void *)"constant", 8, WEFT_PEERS_WRITE, &window),
                   "is read-only");
    EXPECT_REFUSED(weft_agent_receive(post.agent, -1, text, &bytes), "not 0 or more");
    EXPECT_OK(weft_agent_receive(post.agent, 0.001, text, &bytes));
    EXPECT_OK(weft_descriptor_bytes(post.descriptors, &bytes));
    EXPECT(bytes == 4096);
    expect_no_notification(&post);
    close_post(&post);
}

#define SMALL_CACHE "HWLOC_SYNTHETIC=l3:1(size=262144)pu:2"

int main(int argc, char **argv) {
    static const struct job on_host[] = {
        COSTLY(pieces_of_all_kinds, "aa"),
        ALONE(pieces_of_all_kinds, "aa", .settings = LIBRARY, .threads = true),
        ALONE(pieces_of_all_kinds, "ab"),
        ALONE(pieces_of_all_kinds, "ab", .unruly = true, .long_only = true),
        COSTLY(pieces_of_all_kinds, "ab", .settings = EFA(3)),
        ALONE(pieces_of_all_kinds, "ab", .settings = EFA(1) " STRICT_GENERATION=p4d", .long_only = true),
        ALONE(pieces_of_all_kinds, "ab", .settings = "WEFT_PROVIDER=tcp;ofi_rxm", .long_only = true),
        ALONE(pieces_of_all_kinds, "ab", .settings = "WEFT_SOCKET_IFNAME=lo,lo", .long_only = true),
        COSTLY(pieces_larger_than_the_cache, "aa", .settings = SMALL_CACHE),
        COSTLY(pieces_larger_than_the_cache, "aa", .settings = SMALL_CACHE " " LIBRARY),
        ALONE(pages, "aa", .threads = true),
        COSTLY(pages, "ab", .settings = EFA(1) " STRICT_CQ=512"),
        ALONE(nics_write_each_page_in_place, "ab", .settings = EFA(1)),
        ALONE(transfers_keep_their_order, "aa"),
        ALONE(transfers_keep_their_order, "ab", .settings = EFA(2)),
        ALONE(all_write_to_all, "aa", .threads = true),
        COSTLY(all_write_to_all, "aab"),
        ALONE(a_refusal_ends_one_transfer, "aa", .settings = LIBRARY),
        ALONE(a_refusal_ends_one_transfer, "ab"),
        ALONE(bad_arguments_are_named, "a"),
    };
    static const struct job on_gpus[] = {
        COSTLY(pieces_of_all_kinds, "aa", .settings = LIBRARY),
        COSTLY(pieces_of_all_kinds, "aa"),
        COSTLY(pieces_of_all_kinds, "ab", .settings = EFA(2) " STRICT_FLUSH=on CUDA_DOUBLE_C2C=on"),
        COSTLY(more_than_a_slice, "ab"),
        ALONE(pages, "aa", .settings = LIBRARY, .threads = true),
        COSTLY(pages, "aa", .settings = LIBRARY " CUDA_DOUBLE_PEER_ACCESS=off"),
        COSTLY(pages, "aa", .settings = LIBRARY " TEST_HOST_RANK=0"),
        COSTLY(pages, "ab", .settings = EFA(1) " STRICT_HMEM=off"),
        COSTLY(nics_write_each_page_in_place, "ab", .settings = EFA(1) " STRICT_HMEM=dmabuf " LIBRARY),
        COSTLY(nics_write_each_page_in_place, "ab",
               .settings = EFA(1) " STRICT_HMEM=address TEST_HOST_RANK=0"),
        COSTLY(a_refusal_ends_one_transfer, "aa", .settings = LIBRARY),
        ALONE(bad_arguments_are_named, "a"),
    };
    return on_gpu() ? run_jobs(on_gpus, LENGTH(on_gpus), argc, argv)
                    : run_jobs(on_host, LENGTH(on_host), argc, argv);
}
