/* The two ends of a message, whose bytes follow from a seed. */
#ifndef TESTS_API_MESSAGE_H
#define TESTS_API_MESSAGE_H

#include "api/buffer.h"

/* A buffer that holds the message, and should go on holding it. */
struct buffer outgoing(size_t bytes, uint64_t seed);

/* A buffer of `room` bytes that should come to start with the message. */
struct buffer incoming(size_t room, size_t bytes, uint64_t seed);

/* Checks and closes either. */
void message_finish(struct buffer *buffer);

weft_status_t send_buffer(weft_comm_t comm, const struct buffer *buffer, int peer, int tag);
weft_status_t receive_buffer(weft_comm_t comm, struct buffer *buffer, int peer, int tag);

/* Blocking and checked. */
void send_message(weft_comm_t comm, int peer, int tag, size_t bytes, uint64_t seed);
void receive_message(weft_comm_t comm, int peer, int tag, size_t bytes, uint64_t seed);

/* In one group, sends to the rank `distance` ahead and receives from the one as far behind. */
void check_shift(weft_comm_t comm, int distance, size_t bytes, uint64_t seed);

#endif
