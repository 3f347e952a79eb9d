/* How the strict fabric delivers, and how it fails to. */
#include "rig.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum { WRITES = 512, PIECE = BYTES / WRITES };

static ssize_t write_piece(size_t index, uint64_t key) {
    return fi_writedata(a.ep, a.bytes + index * PIECE, PIECE, fi_mr_desc(a.mr), index, 0,
                        (uintptr_t)b.bytes + index * PIECE, key, new_context());
}

static void writes_arrive_in_disorder(void) {
    open_pair();
    int refusals = 0, overtakings = 0;
    for (size_t i = 0; i < BYTES; i++) a.bytes[i] = (char)(i % 251);
    for (size_t i = 0; i < WRITES; i++)
        while (write_piece(i, fi_mr_key(b.mr)) == -FI_EAGAIN) refusals++;
    for (size_t i = 0; i < WRITES; i++) OK(next_entry(&a).err);
    for (size_t i = 0; i < WRITES; i++) {
        struct fi_cq_err_entry entry = next_entry(&b);
        assert_true(entry.flags & FI_REMOTE_CQ_DATA && entry.len != PIECE);
        overtakings += entry.data != i;
    }
    assert_memory_equal(a.bytes, b.bytes, BYTES);
    assert_true(refusals > 0 && overtakings > 0);
    assert_int_equal(control(STRICT_COUNT, 0).writes, WRITES);
    assert_int_equal(control(STRICT_COUNT, STRICT_EVERY_NIC).bytes_written, BYTES);
}

/* Races with the NIC on purpose. */
__attribute__((no_sanitize("thread"))) static bool erase_if_set(volatile char *byte) {
    if (!*byte) return false;
    *byte = 0;
    return true;
}

static void a_payload_may_land_twice(void) {
    open_pair();
    a.bytes[PIECE - 1] = 1;
    for (int landings = 0; landings < 2;) {
        write_to_b(0, PIECE, 0);
        landings = 0;
        while (fi_cq_read(b.cq, &(struct fi_cq_data_entry){0}, 1) != 1) {
            landings += erase_if_set(&b.bytes[PIECE - 1]);
            usleep(1);
        }
        landings += erase_if_set(&b.bytes[PIECE - 1]);
        next_entry(&a);
    }
}

/* So does this. */
__attribute__((no_sanitize("thread"))) static void set_late(volatile char *byte) {
    *byte = 1;
}

static void a_source_is_read_late(void) {
    open_pair();
    while (!b.bytes[0]) {
        a.bytes[0] = 0;
        write_to_b(0, 1, 0);
        set_late(a.bytes);
        next_entry(&a);
        next_entry(&b);
    }
}

static void a_send_waits_for_a_receive(void) {
    open_pair();
    a.bytes[0] = 7;
    POST(fi_send(a.ep, a.bytes, 8, fi_mr_desc(a.mr), 0, new_context()));
    expect_silence(&a);
    OK(fi_recv(b.ep, b.bytes, 64, fi_mr_desc(b.mr), FI_ADDR_UNSPEC, new_context()));
    assert_int_equal(next_entry(&b).len, 8);
    assert_int_equal(b.bytes[0], 7);
    OK(next_entry(&a).err);
}

static void bad_targets_give_efas_errors(void) {
    open_side(&a, 0);
    open_side(&b, 1);
    introduce(&a, &b);
    write_to_b(0, 8, 0);
    expect_error(&a, FI_ENOTCONN, 14);
    introduce(&b, &a);
    struct fid_mr *closed = register_bytes(&b, BYTES, ANY_ACCESS);
    uint64_t keys[] = {fi_mr_key(closed), fi_mr_key(register_bytes(&b, PIECE - 1, ANY_ACCESS)),
                       fi_mr_key(register_bytes(&b, BYTES, FI_REMOTE_READ))};
    OK(fi_close(&closed->fid));
    for (int i = 0; i < 3; i++) {
        POST(write_piece(0, keys[i]));
        expect_error(&a, FI_EINVAL, 7);
    }
    OK(fi_close(&b.ep->fid));
    write_to_b(0, 8, 0);
    expect_error(&a, FI_ENOTCONN, 9);
}

static void p4d_needs_the_target_to_poll(void) {
    open_pair();
    bool emulated = false;
    OK(fi_getopt(&a.ep->fid, FI_OPT_ENDPOINT, OPT_EFA_EMULATED_WRITE, &emulated, &(size_t){sizeof emulated}));
    assert_true(emulated);
    write_to_b(0, 8, 5);
    expect_silence(&a);
    assert_int_equal(next_entry(&b).data, 5);
    OK(next_entry(&a).err);
}

static void half_of_the_failures_are_delivered(void) {
    open_pair();
    if (!getenv("STRICT_FAIL")) fail_every(0, 2, FI_ECONNABORTED, 13);
    for (int i = 0; i < 8; i++) {
        write_to_b(0, 8, 0);
        expect_error(&a, i % 2 ? FI_ECONNABORTED : 0, i % 2 ? 13 : 0);
    }
    for (int i = 0; i < 6; i++) next_entry(&b);
    expect_silence(&b);
    assert_int_equal(control(STRICT_MEND, 0).failed, 4);
}

static void a_cut_loses_all_until_it_is_mended(void) {
    open_pair();
    for (int nic = 0; nic < 2; nic++) {
        if (nic == 1) control(STRICT_CUT, nic);
        write_to_b(0, 8, 0);
        while (!control(STRICT_COUNT, nic).lost) usleep(100);
        control(STRICT_MEND, nic);
    }
    expect_silence(&a);
    write_to_b(0, 8, 5);
    assert_int_equal(next_entry(&b).data, 5);
    OK(next_entry(&a).err);
}

static void hold_a_write(size_t offset) {
    uint64_t before = control(STRICT_HOLD, 1).held;
    a.bytes[offset] = 1;
    write_to_b(offset, 1, 0);
    while (control(STRICT_COUNT, 1).held == before) usleep(100);
    expect_silence(&a);
    OK(b.bytes[offset]);
}

static void held_writes_land_unless_they_are_fenced(void) {
    open_pair();
    hold_a_write(0);
    control(STRICT_RELEASE, 1);
    OK(next_entry(&a).err);
    hold_a_write(1);
    OK(fi_close(&b.mr->fid));
    control(STRICT_RELEASE, 1);
    expect_error(&a, FI_EINVAL, 7);
    b.mr = register_bytes(&b, BYTES, ANY_ACCESS);
    hold_a_write(2);
    OK(fi_close(&b.ep->fid));
    control(STRICT_RELEASE, 1);
    expect_error(&a, FI_ENOTCONN, 9);
    assert_memory_equal(b.bytes, "\1\0\0", 3);
    assert_int_equal(control(STRICT_COUNT, 1).landed_late, 1);
    assert_int_equal(control(STRICT_COUNT, 1).refused, 2);
}

static void a_security_group_stops_everything(void) {
    open_pair();
    write_to_b(0, 8, 0);
    expect_error(&a, FI_EHOSTUNREACH, 15);
    expect_silence(&b);
}

static void a_mute_network_says_nothing(void) {
    open_pair();
    write_to_b(0, 8, 0);
    usleep(200000);
    expect_silence(&a);
    expect_silence(&b);
}

/* Opens a side, and learns the other process's. */
static uint64_t meet(int socket, struct side *own, struct side *other) {
    open_side(own, 0);
    uint64_t key = fi_mr_key(own->mr);
    assert_int_equal(write(socket, own, sizeof *own), sizeof *own);
    assert_int_equal(read(socket, other, sizeof *other), sizeof *other);
    introduce(own, other);
    assert_int_equal(write(socket, &key, sizeof key), sizeof key);
    assert_int_equal(read(socket, &key, sizeof key), sizeof key);
    return key;
}

static void another_process_answers_unpolled_until_it_dies(void) {
    int sockets[2];
    OK(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets));
    pid_t target = fork();
    if (target == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        meet(sockets[1], &b, &a);
        pause();
    }
    uint64_t key = meet(sockets[0], &a, &b);
    for (size_t i = 0; i < BYTES; i++) a.bytes[i] = (char)(i % 251);
    for (size_t i = 0; i < WRITES; i++) POST(write_piece(i, key));
    for (size_t i = 0; i < WRITES; i++) OK(next_entry(&a).err);
    memset(a.bytes, 0, BYTES);
    POST(fi_read(a.ep, a.bytes, BYTES, fi_mr_desc(a.mr), 0, (uintptr_t)b.bytes, key, new_context()));
    OK(next_entry(&a).err);
    for (size_t i = 0; i < BYTES; i++) assert_int_equal(a.bytes[i], (char)(i % 251));
    kill(target, SIGKILL);
    waitpid(target, NULL, 0);
    for (int i = 0; i < 2; i++) {
        POST(write_piece(0, key));
        expect_error(&a, FI_ENOTCONN, 9);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        PASSES(writes_arrive_in_disorder, ""),
        PASSES(a_payload_may_land_twice, ""),
        PASSES(a_source_is_read_late, ""),
        PASSES(a_send_waits_for_a_receive, ""),
        PASSES(bad_targets_give_efas_errors, ""),
        PASSES(p4d_needs_the_target_to_poll, "STRICT_GENERATION=p4d"),
        PASSES(half_of_the_failures_are_delivered, ""),
        PASSES(half_of_the_failures_are_delivered, "STRICT_FAIL=0:2:103:13"),
        PASSES(a_cut_loses_all_until_it_is_mended, "STRICT_CUT=0"),
        PASSES(held_writes_land_unless_they_are_fenced, ""),
        PASSES(a_security_group_stops_everything, "STRICT_SILENT=on"),
        PASSES(a_mute_network_says_nothing, "STRICT_SILENT=mute"),
        PASSES(another_process_answers_unpolled_until_it_dies, ""),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
