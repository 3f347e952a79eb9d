/* Telling whether a rank's buffers are read in place. */
#ifndef TESTS_CUDA_LOANS_H
#define TESTS_CUDA_LOANS_H

#include "api/message.h"
#include "cuda/gpu.h"

/* Rank 0 sends to the last rank, which is late. A copy fits the channel, but a loan has to wait. */
static inline void expect_lending(struct rank *self, bool lends) {
    enum { BYTES = 20000 };
    int last = self->nranks - 1;
    struct buffer buffer = self->rank == last ? incoming(BYTES, BYTES, 0) : outgoing(BYTES, 0);
    if (self->rank == 0) EXPECT_OK(send_buffer(self->comm, &buffer, last, 0));
    if (self->rank == 0 && !lends) wait_for_stream();
    if (self->rank == 0 && lends) {
        sleep_us(200000);
        EXPECT(cudaStreamQuery(own_stream()) == cudaErrorNotReady);
    }
    meet(self);
    if (self->rank == last) EXPECT_OK(receive_buffer(self->comm, &buffer, 0, 0));
    message_finish(&buffer);
}

#endif
