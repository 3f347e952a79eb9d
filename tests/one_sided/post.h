/* A rank's agent with one window, and checks of what lands in it.
 *
 * The window is on the rank's GPU if the program has one, unless TEST_HOST_RANK names the rank. It is from
 * weft_mem_alloc_on() if TEST_LIBRARY_MEMORY is set. */
#ifndef TESTS_ONE_SIDED_POST_H
#define TESTS_ONE_SIDED_POST_H

#include "support/job.h"

#include <sys/types.h>
#include <weft/one_sided.h>

enum { CALLER, OWNER, THIRD };
enum direction { WRITE, READ };

#define BOTH_WAYS (WEFT_PEERS_READ | WEFT_PEERS_WRITE)
#define PAGE (16 * KIB)

#define ALONE(function, ...) JOB(function, __VA_ARGS__, .unjoined = true)
#define COSTLY(...) LESSER_JOB(__VA_ARGS__, .unjoined = true)

#define LIBRARY "TEST_LIBRARY_MEMORY=1"
#define EFA(nics) "STRICT_NICS=" #nics

struct post {
    const struct rank *self;
    int device;
    weft_agent_t agent;
    weft_window_t window;
    size_t bytes;
    char *allocation, *memory; /* the window is at the second */
    char *copy, *plain;        /* on the host: for checks, and behind a window that is not the library's */
    weft_descriptor_t descriptors[MAX_RANKS];
    pid_t pids[MAX_RANKS];
};

/* Collective. */
struct post open_post(const struct rank *self, size_t bytes);

/* It destroys the agent, unless that is NULL by then. */
void close_post(struct post *post);

/* Makes the window hold the bytes of a seed, or checks that it does. */
void fill_window(const struct post *post, uint64_t seed);
void expect_window(const struct post *post, uint64_t seed);

struct list {
    weft_piece_t *pieces; /* to be freed */
    size_t count;
};

/* Pieces of `least` to `most` bytes at random places. None overlaps another, on either side. */
struct list draw_pieces(size_t window_bytes, size_t least, size_t most, uint64_t seed);

/* The window held `own`, and has been the destination of these pieces from one that holds `peers`. */
void expect_landed(const struct post *post, enum direction direction, struct list list, uint64_t own,
                   uint64_t peers);

/* The notification may be NULL. */
weft_request_t start_transfer(const struct post *post, enum direction direction,
                              const weft_descriptor_t *remote, struct list list, const char *notification);

/* All of the window, at the same offsets. */
weft_request_t start_whole(const struct post *post, enum direction direction, int peer,
                           const char *notification);

void expect_notification(const struct post *post, const char *text);
void expect_no_notification(const struct post *post);

/* Collective: the caller transfers the pieces with the owner, and the destination checks them. */
void check_transfer(const struct post *post, enum direction direction, struct list list, uint64_t seed);

/* The same in both directions, with pieces that are drawn. */
void check_pieces(const struct post *post, size_t least, size_t most, uint64_t seed);

#endif
