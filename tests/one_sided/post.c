#include "one_sided/post.h"

#include "support/memory.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int choose_device(const struct rank *self) {
    const char *on_host = getenv("TEST_HOST_RANK");
    return on_host && strtol(on_host, NULL, 10) == self->rank ? WEFT_ON_HOST : device_for(self);
}

/* Its start is not that of a page, or of an allocation. */
static void allocate_window(struct post *post) {
    enum { SKIPPED = 48 };
    void *memory = NULL;
    if (getenv("TEST_LIBRARY_MEMORY")) {
        EXPECT_OK(weft_mem_alloc_on(&memory, SKIPPED + post->bytes, post->device));
    } else {
        memory = post->plain = allocate(SKIPPED + post->bytes);
        if (post->device != WEFT_ON_HOST) memory = mirror_open(memory, SKIPPED + post->bytes);
    }
    post->allocation = memory;
    post->memory = post->allocation + SKIPPED;
}

struct post open_post(const struct rank *self, size_t bytes) {
    struct post post = {self, choose_device(self), .bytes = bytes, .copy = allocate(bytes)};
    allocate_window(&post);
    EXPECT_OK(
        weft_agent_create(&post.agent, &(weft_agent_options_t){sizeof(weft_agent_options_t), post.device}));
    EXPECT_OK(weft_window_register(post.agent, post.memory, bytes, BOTH_WAYS, &post.window));
    EXPECT_OK(weft_window_export(post.window, &post.descriptors[self->rank]));
    post.pids[self->rank] = getpid();
    fill_window(&post, (uint64_t)self->rank);
    for (int rank = 0; rank < self->nranks; rank++) {
        share(self, rank, &post.descriptors[rank], sizeof *post.descriptors);
        share(self, rank, &post.pids[rank], sizeof *post.pids);
    }
    return post;
}

void close_post(struct post *post) {
    if (post->agent) EXPECT_OK(weft_agent_destroy(post->agent));
    if (!post->plain) EXPECT_OK(weft_mem_free(post->allocation));
    if (post->plain && post->device != WEFT_ON_HOST) mirror_close(post->allocation);
    free(post->plain);
    free(post->copy);
}

/* ---- Contents ---- */

static char *contents(size_t bytes, uint64_t seed) {
    uint64_t *words = allocate(bytes + sizeof *words), state = derive(seed, 0);
    for (size_t i = 0; i <= bytes / sizeof *words; i++) words[i] = draw(&state);
    return (char *)words;
}

/* What orders this thread and the agent's goes through other processes, which ThreadSanitizer cannot follow.
 * It does see the agent's lock. */
static void pass_agents_lock(const struct post *post) {
    weft_window_t empty = NULL;
    if (post->agent) EXPECT_OK(weft_window_register(post->agent, NULL, 0, 0, &empty));
    EXPECT_OK(weft_window_deregister(empty));
}

void fill_window(const struct post *post, uint64_t seed) {
    char *wanted = contents(post->bytes, seed);
    post->device == WEFT_ON_HOST ? (void)memcpy(post->memory, wanted, post->bytes)
                                 : mirror_write(post->memory, wanted, post->bytes);
    free(wanted);
    pass_agents_lock(post);
}

void expect_landed(const struct post *post, enum direction direction, struct list list, uint64_t own,
                   uint64_t peers) {
    const char *found = post->device == WEFT_ON_HOST ? post->memory : post->copy;
    if (found == post->copy) mirror_read(post->copy, post->memory, post->bytes);
    char *wanted = contents(post->bytes, own), *source = contents(post->bytes, peers);
    for (size_t i = 0; i < list.count; i++) {
        weft_piece_t piece = list.pieces[i];
        memcpy(wanted + (direction == READ ? piece.local : piece.remote),
               source + (direction == READ ? piece.remote : piece.local), piece.bytes);
    }
    size_t at = memcmp(found, wanted, post->bytes) == 0 ? post->bytes : 0;
    while (at < post->bytes && found[at] == wanted[at]) at++;
    if (at < post->bytes) FAIL("byte %zu of %zu is wrong", at, post->bytes);
    free(wanted);
    free(source);
    pass_agents_lock(post);
}

void expect_window(const struct post *post, uint64_t seed) {
    expect_landed(post, WRITE, (struct list){0}, seed, seed);
}

/* Each piece has a cell of `most` bytes to itself, on each side. Half of the cells stay empty. */
struct list draw_pieces(size_t window_bytes, size_t least, size_t most, uint64_t seed) {
    enum { MOST_CELLS = 10000 };
    size_t cells = window_bytes / most < MOST_CELLS ? window_bytes / most : MOST_CELLS;
    weft_piece_t *pieces = allocate(cells * sizeof *pieces);
    for (size_t i = 0; i < cells; i++) {
        weft_piece_t *one = &pieces[draw_below(&seed, i + 1)], *other = &pieces[draw_below(&seed, i + 1)];
        pieces[i] = (weft_piece_t){0};
        pieces[i].local = one->local, one->local = i * most;
        pieces[i].remote = other->remote, other->remote = i * most;
    }
    for (weft_piece_t *piece = pieces; piece < pieces + cells; piece++) {
        piece->bytes = least + (size_t)draw_below(&seed, most - least + 1);
        piece->local += (size_t)draw_below(&seed, most - piece->bytes + 1);
        piece->remote += (size_t)draw_below(&seed, most - piece->bytes + 1);
    }
    return (struct list){pieces, (cells + 1) / 2};
}

/* ---- Transfers ---- */

weft_request_t start_transfer(const struct post *post, enum direction direction,
                              const weft_descriptor_t *remote, struct list list, const char *notification) {
    weft_transfer_options_t options = {sizeof options, notification, notification ? strlen(notification) : 0,
                                       own_stream()};
    weft_request_t request = NULL;
    EXPECT_OK((direction == READ ? weft_read : weft_write)(post->window, remote, list.pieces, list.count,
                                                           &options, &request));
    return request;
}

weft_request_t start_whole(const struct post *post, enum direction direction, int peer,
                           const char *notification) {
    return start_transfer(post, direction, &post->descriptors[peer],
                          (struct list){&(weft_piece_t){0, 0, post->bytes}, 1}, notification);
}

void expect_notification(const struct post *post, const char *text) {
    char found[WEFT_MAX_NOTIFICATION_BYTES];
    size_t bytes = 0;
    EXPECT_OK(weft_agent_receive(post->agent, 80, found, &bytes));
    if (bytes != strlen(text) || memcmp(found, text, bytes) != 0)
        FAIL("the notification is \"%.*s\", not \"%s\"", (int)bytes, found, text);
}

void expect_no_notification(const struct post *post) {
    char found[WEFT_MAX_NOTIFICATION_BYTES];
    size_t bytes = 1;
    EXPECT_OK(weft_agent_receive(post->agent, 0, found, &bytes));
    EXPECT(bytes == 0);
}

/* Each side goes on by its own news alone, and a source changes as soon as that allows. */
void check_transfer(const struct post *post, enum direction direction, struct list list, uint64_t seed) {
    int rank = post->self->rank;
    uint64_t own = derive(seed, (uint64_t)rank), peers = derive(seed, !rank);
    fill_window(post, own);
    meet(post->self);
    if (rank > OWNER) return;
    if (rank == CALLER)
        EXPECT_OK(weft_wait(start_transfer(post, direction, &post->descriptors[OWNER], list, "moved")));
    else
        expect_notification(post, "moved");
    if ((rank == CALLER) == (direction == READ))
        expect_landed(post, direction, list, own, peers);
    else
        fill_window(post, 0);
}

void check_pieces(const struct post *post, size_t least, size_t most, uint64_t seed) {
    for (enum direction direction = WRITE; direction <= READ; direction++) {
        describe("%s of pieces of %zu to %zu bytes", direction == READ ? "a read" : "a write", least, most);
        struct list list = draw_pieces(post->bytes, least, most, derive(seed, direction));
        check_transfer(post, direction, list, derive(seed, 2 + direction));
        free(list.pieces);
    }
}
