/* For tests in which rank 1 says what no sound rank would, and rank 0 must name it. */
#ifndef TESTS_PEERS_INSIDE_H
#define TESTS_PEERS_INSIDE_H

#include "api/comm.h"
#include "api/message.h"
#include "api/trial.h"
#include "support/job.h"

enum { VICTIM, FORGER };

static inline struct weft_mesh *mesh_of(const struct rank *self) {
    return &self->comm->progress.engine.mesh;
}

/* The status of a call to the library is a failure that names the forger, and has these words. */
void expect_rejection(weft_status_t status, const char *words);

/* The same for a call to the test's own copy of the lower layers, which has a message of its own. */
void expect_inner_error(weft_status_t status, weft_status_t wanted, const char *words);

/* Until the communicator has failed. */
weft_status_t await_fault(const struct rank *self);

#endif
