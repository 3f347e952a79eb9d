#include "api/message.h"

#include "api/call.h"
#include "support/memory.h"

#include <string.h>

struct buffer incoming(size_t room, size_t bytes, uint64_t seed) {
    struct buffer buffer = buffer_open(room, (struct buffer_source){.misalignment = seed % 3});
    write_block(&(struct call){BROADCAST, WEFT_UINT8, .count = bytes, .seed = seed}, 0, 0, buffer.expected);
    return buffer;
}

struct buffer outgoing(size_t bytes, uint64_t seed) {
    struct buffer buffer = incoming(bytes, bytes, seed);
    memcpy(buffer.data, buffer.expected, bytes);
    buffer_upload(&buffer);
    return buffer;
}

void message_finish(struct buffer *buffer) {
    buffer_check(buffer, "message");
    buffer_close(buffer);
}

weft_status_t send_buffer(weft_comm_t comm, const struct buffer *buffer, int peer, int tag) {
    return weft_send_tagged(buffer->mirror, buffer->bytes, WEFT_UINT8, peer, tag, comm, own_stream());
}

weft_status_t receive_buffer(weft_comm_t comm, struct buffer *buffer, int peer, int tag) {
    return weft_recv_tagged(buffer->mirror, buffer->bytes, WEFT_UINT8, peer, tag, NULL, comm, own_stream());
}

void send_message(weft_comm_t comm, int peer, int tag, size_t bytes, uint64_t seed) {
    describe("sending %zu bytes to %d with tag %d, seed %llu", bytes, peer, tag, (unsigned long long)seed);
    struct buffer buffer = outgoing(bytes, seed);
    EXPECT_OK(send_buffer(comm, &buffer, peer, tag));
    message_finish(&buffer);
}

void receive_message(weft_comm_t comm, int peer, int tag, size_t bytes, uint64_t seed) {
    describe("receiving %zu bytes from %d with tag %d, seed %llu", bytes, peer, tag,
             (unsigned long long)seed);
    struct buffer buffer = incoming(bytes, bytes, seed);
    EXPECT_OK(receive_buffer(comm, &buffer, peer, tag));
    message_finish(&buffer);
}

void check_shift(weft_comm_t comm, int distance, size_t bytes, uint64_t seed) {
    int rank, nranks;
    EXPECT_OK(weft_comm_rank(comm, &rank));
    EXPECT_OK(weft_comm_count(comm, &nranks));
    int to = (rank + distance) % nranks, from = (rank + nranks - distance % nranks) % nranks;
    describe("shifting %zu bytes by %d, seed %llu", bytes, distance, (unsigned long long)seed);
    struct buffer sent = outgoing(bytes, derive(seed, (uint64_t)rank));
    struct buffer received = incoming(bytes, bytes, derive(seed, (uint64_t)from));
    EXPECT_OK(weft_group_start());
    EXPECT_OK(weft_send(sent.mirror, bytes, WEFT_UINT8, to, comm, own_stream()));
    EXPECT_OK(weft_recv(received.mirror, bytes, WEFT_UINT8, from, comm, own_stream()));
    EXPECT_OK(weft_group_end());
    message_finish(&sent);
    message_finish(&received);
}
