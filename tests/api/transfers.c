/* Sends and receives. */
#include "api/message.h"
#include "api/trial.h"
#include "support/job.h"

#include <netinet/in.h>

static const size_t sizes[] = {0, 1, 112, 113, 16 * KIB, 16 * KIB + 1, 32 * KIB + 1, 300001, 3 * MIB + 5};

static void shifts(struct rank *self) {
    for (int distance = 0; distance < self->nranks; distance++)
        for (size_t i = 0; i < LENGTH(sizes); i++) check_shift(self->comm, distance, sizes[i], i);
}

static void ping_pong(struct rank *self) {
    for (size_t i = 0; i < 2 * LENGTH(sizes); i++)
        (self->rank == (int)i % 2 ? send_message : receive_message)(self->comm, !self->rank, 0, sizes[i / 2],
                                                                    i);
}

static void tags_choose_and_keep_order(struct rank *self) {
    enum { MESSAGES = 3 * LENGTH(sizes) };
    struct buffer sent[MESSAGES];
    if (self->rank == 0) {
        EXPECT_OK(weft_group_start());
        for (size_t i = 0; i < MESSAGES; i++) {
            sent[i] = outgoing(sizes[i / 3], i);
            EXPECT_OK(send_buffer(self->comm, &sent[i], 1, INT32_MAX - (int)i % 3));
        }
        EXPECT_OK(weft_group_end());
        for (size_t i = 0; i < MESSAGES; i++) message_finish(&sent[i]);
        return;
    }
    for (int tag = 2; tag >= 0; tag--)
        for (size_t i = (size_t)tag; i < MESSAGES; i += 3)
            receive_message(self->comm, 0, INT32_MAX - tag, sizes[i / 3], i);
}

static void any_source_fills_the_envelope(struct rank *self) {
    enum { ROOM = 400000 };
    if (self->rank > 0) {
        for (int tag = 0; tag < 8; tag++) send_message(self->comm, 0, tag, sizes[tag], (uint64_t)self->rank);
        return;
    }
    int next_tag[MAX_RANKS] = {0};
    for (int i = 0; i < 8 * (self->nranks - 1); i++) {
        weft_envelope_t envelope = {.size = sizeof envelope};
        struct buffer got = incoming(ROOM, 0, 0);
        EXPECT_OK(weft_recv_tagged(got.data, ROOM, WEFT_UINT8, WEFT_ANY_SOURCE, WEFT_ANY_TAG, &envelope,
                                   self->comm, NULL));
        EXPECT(envelope.tag == next_tag[envelope.source]++ && envelope.bytes == sizes[envelope.tag]);
        write_block(
            &(struct call){BROADCAST, WEFT_UINT8, .count = envelope.bytes, .seed = (uint64_t)envelope.source},
            0, 0, got.expected);
        message_finish(&got);
    }
}

/* Far more than the receiver's budget, and the first message that it wants is the last. */
static void many_early_messages(struct rank *self) {
    enum { MESSAGES = 400, BYTES = 3000 };
    static _Thread_local struct buffer sent[MESSAGES];
    for (int round = 0; round < 3; round++) {
        if (self->rank == 1) {
            for (int i = MESSAGES - 1; i >= 0; i--)
                receive_message(self->comm, 0, i, i % 7 ? BYTES : 0, (uint64_t)i);
            continue;
        }
        EXPECT_OK(weft_group_start());
        for (int i = 0; i < MESSAGES; i++) {
            sent[i] = outgoing(i % 7 ? BYTES : 0, (uint64_t)i);
            EXPECT_OK(send_buffer(self->comm, &sent[i], 1, i));
        }
        EXPECT_OK(weft_group_end());
        for (int i = 0; i < MESSAGES; i++) message_finish(&sent[i]);
    }
}

/* The sends overfill their channel, so they end only if the receiver drains it while in the collective. */
static void small_sends_pass_a_collective(struct rank *self) {
    for (int round = 0; round < 10; round++) {
        for (int i = 0; i < 40 && self->rank == 0; i++) send_message(self->comm, 1, 0, 2000, (uint64_t)i);
        check_call(self->comm, plain_call(ALL_REDUCE, 10, 0));
        for (int i = 0; i < 40 && self->rank == 1; i++) receive_message(self->comm, 0, 0, 2000, (uint64_t)i);
    }
}

/* The last message brings in the others, which use nearly all of the budget. */
static void early_messages_return_their_budget(struct rank *self) {
    for (int i = 0; i <= 120 && self->rank == 0; i++) send_message(self->comm, 1, i, 2000, 0);
    for (int i = 120; i >= 0 && self->rank == 1; i--) receive_message(self->comm, 0, i, 2000, 0);
    meet(self);
    for (int i = 0; i < 2 && self->rank == 0; i++) send_message(self->comm, 1, 0, 16 * KIB, 0);
    meet(self);
    for (int i = 0; i < 2 && self->rank == 1; i++) receive_message(self->comm, 0, 0, 16 * KIB, 0);
}

static void messages_outlive_their_sender(struct rank *self) {
    EXPECT_OK(weft_barrier(self->comm, NULL));
    if (self->rank == 0) {
        for (int i = 0; i < 3; i++) send_message(self->comm, 1, i, 5000, 0);
        leave(self);
    }
    meet(self);
    for (int i = 2; i >= 0 && self->rank == 1; i--) receive_message(self->comm, WEFT_ANY_SOURCE, i, 5000, 0);
}

/* The sender makes no further call until the receiver has everything. */
static void a_finished_send_needs_no_more_of_its_sender(struct rank *self) {
    check_shift(self->comm, 1, 1, 0);
    for (int fd = 3; fd < 256; fd++) {
        int protocol = 0;
        getsockopt(fd, SOL_SOCKET, SO_PROTOCOL, &protocol, &(socklen_t){sizeof protocol});
        for (int i = 0; i < 2 && protocol == IPPROTO_TCP; i++)
            setsockopt(fd, SOL_SOCKET, i ? SO_RCVBUF : SO_SNDBUF, &(int){4096}, sizeof(int));
    }
    for (int messages = 1; messages <= 24; messages++) {
        meet(self);
        if (self->rank == 1) sleep_us(10000);
        for (int i = 0; i < messages; i++)
            (self->rank ? receive_message : send_message)(self->comm, !self->rank, 0, 4000, 0);
    }
    meet(self);
}

/* With the budget used up, even an empty message waits for a grant, which the receiver must see off. */
static void an_empty_receive_sees_its_grant_off(struct rank *self) {
    for (int i = 0; i < 16 && self->rank == 0; i++) send_message(self->comm, 1, 1, 16 * KIB - 64, 0);
    for (int i = 0; i < 10; i++) {
        (self->rank ? receive_message : send_message)(self->comm, !self->rank, 0, 0, 0);
        meet(self);
    }
}

static void a_receiver_may_leave_at_once(struct rank *self) {
    (self->rank ? receive_message : send_message)(self->comm, !self->rank, 0, 8, 0);
}

static void wrong_length_is_a_mismatch(struct rank *self) {
    struct buffer buffer = self->rank == 0 ? outgoing(MIB, 0) : incoming(MIB - 1, 0, 0);
    EXPECT_ERROR(self->rank == 0 ? send_buffer(self->comm, &buffer, 1, 0)
                                 : receive_buffer(self->comm, &buffer, 0, 0),
                 WEFT_MISMATCH, "1048576 bytes");
    message_finish(&buffer);
}

int main(int argc, char **argv) {
    static const struct job jobs[] = {
        JOB(shifts, "a"),
        JOB(shifts, "aaa", .threads = true),
        JOB(shifts, "aab"),
        JOB(shifts, "abc", .unruly = true),
        JOB(shifts, "aa", .settings = "WEFT_SINGLE_COPY=off"),
        JOB(ping_pong, "aa"),
        JOB(ping_pong, "ab"),
        JOB(tags_choose_and_keep_order, "aa"),
        JOB(tags_choose_and_keep_order, "ab", .unruly = true),
        JOB(any_source_fills_the_envelope, "aaabbc"),
        JOB(many_early_messages, "aa", .threads = true),
        JOB(many_early_messages, "ab", .unruly = true),
        JOB(small_sends_pass_a_collective, "aa"),
        JOB(small_sends_pass_a_collective, "ab"),
        JOB(early_messages_return_their_budget, "aa", .settings = "WEFT_TIMEOUT=10"),
        JOB(messages_outlive_their_sender, "aa"),
        JOB(messages_outlive_their_sender, "ab"),
        JOB(a_finished_send_needs_no_more_of_its_sender, "ab"),
        JOB(an_empty_receive_sees_its_grant_off, "ab", .unruly = true),
        JOB(a_receiver_may_leave_at_once, "ab", .unruly = true, .settings = "UNRULY_DELAY_MS=200"),
        JOB(shifts, "ab", .settings = "FI_NET_STAGING_SBUF_SIZE=9000"),
        JOB(wrong_length_is_a_mismatch, "aa"),
        JOB(wrong_length_is_a_mismatch, "ab"),
    };
    return run_jobs(jobs, LENGTH(jobs), argc, argv);
}
