/* A buffer between guard bytes, with an image of what it should come to hold. */
#ifndef TESTS_API_BUFFER_H
#define TESTS_API_BUFFER_H

#include "support/rank.h"

enum { GUARD_BYTES = 128 };

/* Memory that buffers are cut from, one after another. */
struct pool {
    unsigned char *memory;
    size_t bytes, used;
};

struct buffer_source {
    bool shared;       /* from weft_mem_alloc(), not malloc() */
    struct pool *pool; /* in place of either, if not NULL */
    size_t misalignment;
};

/* Zeroed is closed. */
struct buffer {
    unsigned char *data, *expected;
    size_t bytes;
    struct buffer_source source;
    unsigned char *allocation;
    unsigned char *mirror; /* of `data`, where the library is to find it */
};

/* Data and image start as the same filler. */
struct buffer buffer_open(size_t bytes, struct buffer_source source);

/* Copies the data to its mirror. It accepts a closed buffer. */
void buffer_upload(const struct buffer *buffer);

/* These accept a closed buffer, and read the mirror back first. `what` names it in a failure. */
void buffer_check(const struct buffer *buffer, const char *what);
void buffer_check_guards(const struct buffer *buffer, const char *what);

/* Fills data and image with other filler, so that a peer that still reads or writes the data is found out. */
void buffer_scribble(struct buffer *buffer);

/* Overwrites the data first. */
void buffer_close(struct buffer *buffer);

#endif
