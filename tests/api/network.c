/* Which NICs carry a job's data, and what they are asked to hold. */
#include "api/matrix.h"
#include "api/message.h"
#include "api/trial.h"
#include "support/fabric.h"
#include "support/job.h"
#include "support/log.h"

#include <sched.h>
#include <stdlib.h>

static void large_messages_are_striped(struct rank *self) {
    uint64_t before[4];
    check_collectives(self->comm, 8, 0);
    check_shift(self->comm, 1, 100 * KIB, 0);
    sleep_us(100000); /* for the letters that open the later rails */
    check_shift(self->comm, 1, 100 * KIB, 0);
    for (int nic = 0; nic < 4; nic++) before[nic] = count_nic(nic).bytes_written;
    check_shift(self->comm, 1, MIB, 1);
    for (int nic = 0; nic < 4; nic++) EXPECT((count_nic(nic).bytes_written - before[nic]) / KIB == 256);
}

static void small_messages_take_turns(struct rank *self) {
    for (uint64_t i = 0; i < 200; i++) check_call(self->comm, plain_call(ALL_REDUCE, 2, i));
    for (int nic = 0; nic < 4; nic++) EXPECT(count_nic(nic).writes >= 25);
}

static unsigned opened_nics(int count) {
    unsigned opened = 0;
    for (int nic = 0; nic < count; nic++) opened |= (unsigned)(count_nic(nic).endpoints_opened > 0) << nic;
    return opened;
}

static void a_rank_takes_its_numa_nodes_nics(struct rank *self) {
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    CPU_SET(0, &cpus);
    EXPECT(sched_setaffinity(0, sizeof cpus, &cpus) == 0);
    rejoin(self, "WEFT_TOPO_FILE=" SOURCE_DIRECTORY "/tests/topology/server.xml");
    EXPECT(opened_nics(4) == 0xa);
    check_collectives(self->comm, 200 * KIB, 0);
}

static weft_status_t join_with(struct rank *self, const char *settings) {
    leave(self);
    configure(self, settings);
    return weft_comm_init_rank(&self->comm, self->nranks, share_id(self), self->rank);
}

static void settings_choose_the_nics(struct rank *self) {
    EXPECT_ERROR(join_with(self, "WEFT_RAILS=mlx5"), WEFT_INVALID_ARGUMENT,
                 "this host has rdmap0s0, rdmap1s0");
    EXPECT_ERROR(join_with(self, "WEFT_PROVIDER=verbs"), WEFT_SYSTEM_ERROR, "verbs");
    EXPECT_OK(join_with(self, "WEFT_RAILS==rdmap2s0"));
    EXPECT(opened_nics(4) == 0x4);
    EXPECT_OK(join_with(self, "WEFT_RAILS=^rdmap0,rdmap3"));
    EXPECT(opened_nics(4) == 0x6);
    check_collectives(self->comm, 200 * KIB, 0);
}

static void ranks_with_fewer_rails_are_planned_around(struct rank *self) {
    keep_log();
    EXPECT_OK(join_with(self, self->rank == 1 ? "WEFT_RAILS=^rdmap0" : NULL));
    EXPECT(any_has_logged(self, "using 2 of this rank's 3 rails, since rank 1"));
    check_collectives(self->comm, 200 * KIB, 0);
    EXPECT(count_nic(self->rank == 1 ? 0 : 2).open_registrations[STRICT_HOST] == 0);
}

static void networks_must_be_alike(struct rank *self) {
    EXPECT_ERROR(join_with(self, self->rank == 1 ? "WEFT_PROVIDER=efa" : NULL), WEFT_MISMATCH, "efa-direct");
}

#define WITH_EFA "WEFT_TOPO_FILE=" SOURCE_DIRECTORY "/tests/topology/server.xml"

static void falling_back_to_tcp_is_loud(struct rank *self) {
    keep_log();
    rejoin(self, WITH_EFA " WEFT_PROVIDER=tcp");
    EXPECT(!any_has_logged(self, "FALLING BACK"));
    keep_log();
    rejoin(self, WITH_EFA);
    EXPECT(any_has_logged(self, "FALLING BACK TO TCP"));
}

/* ---- Memory ---- */

static uint64_t registrations(void) {
    return count_nic(STRICT_EVERY_NIC).registrations[STRICT_HOST];
}

static uint64_t open_registrations(void) {
    return count_nic(STRICT_EVERY_NIC).open_registrations[STRICT_HOST];
}

static void check_exchange(const struct rank *self, size_t count, struct pool *pool) {
    struct trial trial;
    trial_prepare(&trial, self->comm, plain_call(ALL_TO_ALL, count, count), pool);
    EXPECT_OK(trial_issue(&trial));
    trial_finish(&trial);
}

/* A copy would show as the registration of a slot. */
static void registered_buffers_are_used_in_place(struct rank *self) {
    struct pool pool = {allocate(8 * MIB), .bytes = 8 * MIB};
    weft_registration_t registration;
    check_exchange(self, 1, NULL);
    sleep_us(100000);
    check_exchange(self, 1, NULL);
    uint64_t unregistered = open_registrations();
    EXPECT_OK(weft_comm_register(self->comm, pool.memory, pool.bytes, &registration));
    uint64_t before = registrations();
    check_exchange(self, 100 * KIB, &pool);
    EXPECT(registrations() == before);
    EXPECT_OK(weft_comm_deregister(self->comm, registration));
    EXPECT(open_registrations() == unregistered);
    check_exchange(self, 100 * KIB, &pool);
    EXPECT(registrations() > before);
    free(pool.memory);
}

static void a_registration_outlives_a_failure(struct rank *self) {
    static char buffer[MIB];
    weft_registration_t registration;
    EXPECT_OK(weft_comm_register(self->comm, buffer, sizeof buffer, &registration));
    meet(self);
    EXPECT_OK(weft_comm_abort(self->comm));
    EXPECT_OK(weft_comm_deregister(self->comm, registration));
    EXPECT(open_registrations() == 0);
}

/* The send may end on the news that the receiver is leaving, before the ends of its writes show. */
static void a_receiver_that_leaves_holds_no_buffer(struct rank *self) {
    static char buffer[MIB];
    for (int i = 0; i < repeats(60); i++) {
        weft_registration_t registration;
        rejoin(self, NULL);
        check_shift(self->comm, 1, 100 * KIB, 0);
        EXPECT_OK(weft_comm_register(self->comm, buffer, MIB, &registration));
        EXPECT_OK(self->rank ? weft_recv(buffer, MIB, WEFT_INT8, 0, self->comm, NULL)
                             : weft_send(buffer, MIB, WEFT_INT8, 1, self->comm, NULL));
        if (self->rank == 1) continue;
        uint64_t closed = registrations() - open_registrations();
        EXPECT_OK(weft_comm_deregister(self->comm, registration));
        EXPECT(registrations() - open_registrations() == closed + 2);
    }
}

/* Eight lanes to each of five peers want 80 slots at the least. */
static void the_pool_keeps_64_slots(struct rank *self) {
    enum { ENDPOINT = 1, RINGS = 8 * 5, SLOTS = 64 };
    if (self->rank == 0) sleep_us(300000);
    check_call(self->comm, plain_call(ALL_REDUCE, 256 * KIB, 0));
    EXPECT(self->rank == 0 || registrations() > ENDPOINT + RINGS + SLOTS);
    EXPECT(open_registrations() <= ENDPOINT + RINGS + SLOTS);
    meet(self); /* a message to a rank that has left may keep its slot a while */
}

static void memory_grows_with_the_peers_in_use(struct rank *self) {
    uint64_t alone = open_registrations();
    meet(self); /* a receiver that is early makes its peer open the channel */
    if (self->rank < 2) (self->rank ? receive_message : send_message)(self->comm, !self->rank, 0, 8, 0);
    meet(self);
    EXPECT(open_registrations() == alone + (self->rank < 2));
}

/* The strict fabric aborts if a completion queue overruns. */
static void a_late_rank_is_not_flooded(struct rank *self) {
    for (int round = 0; round < 2; round++) {
        struct call call = plain_call(GATHER, 16 * KIB, (uint64_t)round);
        if (self->rank == 0) sleep_us(300000 * round);
        check_call(self->comm, call);
    }
}

#define EFA(nics) "STRICT_NICS=" #nics " STRICT_SEED=" #nics

int main(int argc, char **argv) {
    static const struct job jobs[] = {
        JOB(all_sizes, "ab", .settings = EFA(1)),
        LESSER_JOB(all_sizes, "abc", .settings = EFA(4)),
        JOB(all_sizes, "aabb", .settings = EFA(2) " STRICT_TX=8", .threads = true),
        LESSER_JOB(all_sizes, "ab", .settings = EFA(2) " STRICT_GENERATION=p4d"),
        JOB(all_sizes, "aab", .settings = EFA(32), .long_only = true),
        LESSER_JOB(all_algorithms, "abc", .settings = EFA(2)),
        LESSER_JOB(hierarchical_algorithms, "aabb", .settings = EFA(3)),
        LESSER_JOB(all_types_and_operators, "abb", .settings = EFA(2)),
        JOB(all_sizes, "abc", .settings = "WEFT_SOCKET_IFNAME=lo,lo,lo"),
        LESSER_JOB(all_sizes, "ab", .settings = "WEFT_PROVIDER=shm"),
        JOB(all_sizes, "ab", .settings = "WEFT_PROVIDER=udp;ofi_rxd WEFT_SOCKET_IFNAME=lo,lo",
            .long_only = true),
        JOB(large_messages_are_striped, "ab", .settings = EFA(4)),
        JOB(small_messages_take_turns, "ab", .settings = EFA(4)),
        JOB(a_rank_takes_its_numa_nodes_nics, "ab", .unjoined = true,
            .settings = EFA(4) " STRICT_PCI=0000:90:03.0,0000:10:03.0,0000:90:04.0,0000:10:04.0"),
        JOB(settings_choose_the_nics, "ab", .settings = EFA(4), .unjoined = true),
        JOB(ranks_with_fewer_rails_are_planned_around, "abc", .settings = EFA(3), .unjoined = true),
        JOB(networks_must_be_alike, "ab", .settings = EFA(1), .unjoined = true),
        JOB(falling_back_to_tcp_is_loud, "ab", .unjoined = true),
        JOB(registered_buffers_are_used_in_place, "abc",
            .settings = EFA(2) " WEFT_ALGO=direct WEFT_SLICE_BYTES=1M"),
        JOB(a_registration_outlives_a_failure, "ab", .settings = EFA(2)),
        JOB(a_receiver_that_leaves_holds_no_buffer, "ab", .settings = EFA(2) " STRICT_GENERATION=p4d"),
        JOB(the_pool_keeps_64_slots, "abcdef",
            .settings = EFA(1) " WEFT_ALGO=one_shot WEFT_LANES=8 WEFT_SLICE_BYTES=64K"),
        JOB(memory_grows_with_the_peers_in_use, "abcd", .settings = EFA(1)),
        JOB(a_late_rank_is_not_flooded, "abcdef",
            .settings = EFA(1) " STRICT_CQ=2048 WEFT_LANES=8 WEFT_SLICE_BYTES=64"),
    };
    return run_jobs(jobs, LENGTH(jobs), argc, argv);
}
