/* Plays one way of making a communicator again and again, each time with another call failing on one rank. */
#ifndef TESTS_SWEEP_ROUNDS_H
#define TESTS_SWEEP_ROUNDS_H

#include "support/rank.h"

struct round {
    struct rank *self;
    weft_comm_t parent, made; /* destroyed once all ranks are through, unless they are NULL */
    weft_unique_id_t id;
};

struct scene {
    void (*prepare)(struct round *round); /* with nothing failing; it may be NULL */
    weft_status_t (*play)(struct round *round);
};

/* Before any fork. */
void rounds_create(void);

/* Each rank is in turn the one whose calls fail. */
void sweep(struct rank *self, struct scene scene);

/* Whether it is this rank's turn. */
bool is_victim(void);

/* This rank has failed with no way to tell that one, which would wait for WEFT_TIMEOUT. It aborts instead. */
void release(int rank);

/* How many rounds have had a call fail. */
int count_cases(void);

#endif
