/* A rail fails, and calls go on over the others with the right results. */
#include "api/matrix.h"
#include "api/message.h"
#include "api/trial.h"
#include "support/fabric.h"
#include "support/job.h"
#include "support/log.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>

enum { NIC = 1, UNRESPONSIVE = 13 };

static void check_traffic(const struct rank *self, uint64_t seed) {
    check_call(self->comm, plain_call(ALL_REDUCE, 150 * KIB, seed));
    check_collectives(self->comm, 100, seed);
    check_shift(self->comm, 1, 300 * KIB, seed);
}

static void *cut_in_mid_transfer(void *unused) {
    uint64_t start = count_nic(NIC).bytes_written;
    while (count_nic(NIC).bytes_written < start + MIB) sleep_us(100);
    act_on_nic(STRICT_CUT, NIC);
    return unused;
}

static void go_on_until_it_is_back(const struct rank *self) {
    uint64_t before = count_nic(NIC).bytes_written;
    for (bool is_back = false; !is_back;) {
        check_call(self->comm, plain_call(ALL_REDUCE, 100 * KIB, 0));
        is_back = count_nic(NIC).bytes_written > before + MIB;
        share(self, 0, &is_back, sizeof is_back);
    }
}

static void a_cut_rail_is_left_and_taken_back(struct rank *self) {
    pthread_t cutter;
    check_traffic(self, 0);
    keep_log();
    if (self->rank == 0) EXPECT(pthread_create(&cutter, NULL, cut_in_mid_transfer, NULL) == 0);
    check_call(self->comm, plain_call(ALL_REDUCE, 2 * MIB, 1));
    if (self->rank == 0) pthread_join(cutter, NULL);
    check_traffic(self, 2);
    EXPECT(self->rank > 0 || count_nic(NIC).lost > 0);
    act_on_nic(STRICT_MEND, NIC);
    go_on_until_it_is_back(self);
    check_traffic(self, 3);
    EXPECT(any_has_logged(self, "stops using rail 1 (rdmap1s0) to rank"));
    EXPECT(!any_has_logged(self, "rail 0"));
    EXPECT(count_nic(NIC).endpoints_opened > 1);
}

/* The held writes are for cells and slots that hold other calls' data by the time of their release. */
static void late_writes_land_nowhere(struct rank *self) {
    for (int large = 0; large < 2; large++) {
        check_traffic(self, 0);
        go_on_until_it_is_back(self);
        uint64_t held = count_nic(NIC).held;
        if (self->rank == 1) act_on_nic(STRICT_HOLD, NIC);
        meet(self);
        check_call(self->comm, plain_call(ALL_REDUCE, large ? 150 * KIB : 100, 1));
        check_collectives(self->comm, 100, 1);
        for (uint64_t i = 0; i < 140; i++) {
            if (i == 130) act_on_nic(STRICT_RELEASE, NIC);
            check_call(self->comm, plain_call(ALL_REDUCE, large && i > 125 ? 150 * KIB : 100, 2 + i));
        }
        struct strict_counters counters = count_nic(NIC);
        EXPECT(self->rank == 0 || (counters.held > held && counters.refused > 0));
    }
}

static void errors_are_survived_and_named(struct rank *self) {
    keep_log();
    if (self->rank == 1)
        command_nic((struct strict_command){STRICT_FAIL, NIC, 7, ECONNABORTED, UNRESPONSIVE});
    for (uint64_t i = 0; i < 6; i++) check_traffic(self, i);
    EXPECT(any_has_logged(self, "rank 1 stops using rail 1 (rdmap1s0) to rank"));
    EXPECT(any_has_logged(self, "connection abort"));
}

static void pass_message(const struct rank *self, int from, uint64_t seed) {
    (self->rank == from ? send_message : receive_message)(self->comm, !self->rank, 0, 8, seed);
}

static void broadcast_eight(const struct rank *self) {
    for (uint64_t i = 0; i < 8; i++) check_call(self->comm, plain_call(BROADCAST, 2, i));
}

/* At the fence, the broadcasts have arrived at rank 1, which has yet to use them. */
static void what_has_arrived_is_not_sent_again(struct rank *self) {
    broadcast_eight(self);
    if (self->rank == 0) broadcast_eight(self);
    for (int i = 0; i < 40; i++) pass_message(self, i % 2, 0);
    uint64_t writes = count_nic(STRICT_EVERY_NIC).writes;
    if (self->rank == 1) command_nic((struct strict_command){STRICT_FAIL, NIC, 1, EIO, UNRESPONSIVE});
    while (count_nic(NIC).endpoints_opened == 1) {
        if (self->rank == 1) pass_message(self, 1, 1);
        sleep_us(20000);
    }
    meet(self);
    if (self->rank == 1) broadcast_eight(self);
    sleep_us(100000);
    EXPECT(self->rank == 1 || count_nic(STRICT_EVERY_NIC).writes == writes);
    meet(self);
}

static atomic_bool calm;

static void *wreak_havoc(void *seed) {
    for (uint64_t state = *(uint64_t *)seed; !calm;) {
        int nic = draw_below(&state, 3), action = draw_below(&state, 3);
        command_nic((struct strict_command){action == 0   ? STRICT_CUT
                                            : action == 1 ? STRICT_HOLD
                                                          : STRICT_FAIL,
                                            nic, 1 + draw_below(&state, 5), EIO, UNRESPONSIVE});
        sleep_us(draw_below(&state, 60000));
        act_on_nic(action == 1 ? STRICT_RELEASE : STRICT_MEND, nic);
        sleep_us(50000 + draw_below(&state, 100000));
    }
    return NULL;
}

static void rails_come_and_go(struct rank *self) {
    pthread_t thread;
    uint64_t seed = derive(5, (uint64_t)self->rank);
    EXPECT(pthread_create(&thread, NULL, wreak_havoc, &seed) == 0);
    for (int i = 0; i < repeats(16); i++) check_traffic(self, (uint64_t)i);
    calm = true;
    pthread_join(thread, NULL);
    EXPECT(count_nic(STRICT_EVERY_NIC).endpoints_opened > 3);
}

/* The peers have no channels yet, or none with each other, when the rail fails. */
static void a_rail_is_dead_from_the_start(struct rank *self) {
    if (self->rank < 2) (self->rank ? receive_message : send_message)(self->comm, !self->rank, 0, MIB, 0);
    meet(self);
    check_traffic(self, 0);
}

static void a_rank_may_leave_while_a_rail_is_cut(struct rank *self) {
    for (int i = 0; i < 4; i++) pass_message(self, 0, 0);
    meet(self);
    if (self->rank == 1) act_on_nic(STRICT_CUT, NIC);
    meet(self);
    for (uint64_t i = 0; i < 4; i++) pass_message(self, 0, i);
}

static void a_nic_that_refuses_memory_is_left(struct rank *self) {
    keep_log();
    if (self->rank == 1) act_on_nic(STRICT_REFUSE_MEMORY, NIC);
    meet(self);
    check_traffic(self, 0);
    EXPECT(any_has_logged(self, "cannot register memory (see ulimit -l) with rdmap1s0"));
    rejoin(self, NULL); /* the plugin has buffers of its own, so now the NIC does not even open */
    check_traffic(self, 1);
    act_on_nic(STRICT_MEND, NIC);
    go_on_until_it_is_back(self);
}

/* ---- What is no rail's fault, and what no rail can mend ---- */

static void a_late_rank_costs_no_rail(struct rank *self) {
    check_traffic(self, 0);
    if (self->rank == 1) sleep_us(1500000);
    check_traffic(self, 1);
    EXPECT(count_nic(STRICT_EVERY_NIC).endpoints_opened == 2);
}

static void checks_do_not_put_off_the_timeout(struct rank *self) {
    EXPECT_ERROR(weft_barrier(self->comm, NULL), WEFT_TIMED_OUT, "which is alive");
}

/* Ranks 1 and 2 keep breaking the rail between them, and rank 0 has to reopen its own each time. */
static void fences_do_not_put_off_the_timeout(struct rank *self) {
    check_traffic(self, 0);
    meet(self);
    weft_status_t status = self->rank == 0 ? weft_barrier(self->comm, NULL) : WEFT_OK;
    if (self->rank == 1) command_nic((struct strict_command){STRICT_FAIL, NIC, 9, EIO, UNRESPONSIVE});
    for (char byte = 0; status == WEFT_OK; sleep_us(2000))
        status = self->rank == 1 ? weft_send(&byte, 1, WEFT_INT8, 2, self->comm, NULL)
                                 : weft_recv(&byte, 1, WEFT_INT8, 1, self->comm, NULL);
    EXPECT_ERROR(status, WEFT_TIMED_OUT, "rank 0 is in");
}

static void a_death_is_no_rails_fault(struct rank *self) {
    check_traffic(self, 0);
    keep_log();
    meet(self);
    if (self->rank == 2) die_after(self, 30000);
    weft_status_t status = WEFT_OK;
    while (status == WEFT_OK) status = try_call(self->comm, plain_call(ALL_REDUCE, 100 * KIB, 0));
    EXPECT_ERROR(status, WEFT_PEER_FAILED, "rank 2 (host");
    EXPECT(count_nic(STRICT_EVERY_NIC).endpoints_opened == 2);
}

static void silence_is_put_down_to_the_security_group(struct rank *self) {
    EXPECT(weft_barrier(self->comm, NULL) != WEFT_OK);
    weft_status_t status = weft_comm_check(self->comm);
    EXPECT_ERROR(status, status == WEFT_PEER_FAILED ? status : WEFT_SYSTEM_ERROR, "security group");
}

/* Pings get through, so each rail is back at once. */
static void rails_that_carry_no_writes_are_given_up(struct rank *self) {
    act_on_nic(STRICT_HOLD, STRICT_EVERY_NIC);
    meet(self);
    EXPECT_ERROR(weft_barrier(self->comm, NULL), WEFT_SYSTEM_ERROR, "or any other rail");
}

#define EFA(nics) "STRICT_NICS=" #nics " WEFT_RAIL_TIMEOUT=200ms"
#define SOON " WEFT_PEER_TIMEOUT=2"

int main(int argc, char **argv) {
    static const struct job jobs[] = {
        JOB(a_cut_rail_is_left_and_taken_back, "ab", .settings = EFA(2) " WEFT_RAIL_TIMEOUT=1"),
        LESSER_JOB(a_cut_rail_is_left_and_taken_back, "abc",
                   .settings = EFA(3) " WEFT_RAIL_TIMEOUT=1 WEFT_ALGO=ring"),
        JOB(late_writes_land_nowhere, "ab", .settings = EFA(2)),
        JOB(what_has_arrived_is_not_sent_again, "ab", .settings = "STRICT_NICS=2"),
        JOB(errors_are_survived_and_named, "abc", .settings = EFA(2)),
        LESSER_JOB(all_sizes, "aab", .settings = EFA(3) " STRICT_FAIL=0:50:5:13,2:31:103:8"),
        JOB(rails_come_and_go, "abc", .settings = EFA(3)),
        JOB(rails_come_and_go, "abab", .settings = EFA(3) " STRICT_GENERATION=p4d", .long_only = true),
        LESSER_JOB(a_rail_is_dead_from_the_start, "abcd", .settings = EFA(2) " STRICT_CUT=0"),
        JOB(a_nic_that_refuses_memory_is_left, "ab", .settings = EFA(2)),
        JOB(a_rank_may_leave_while_a_rail_is_cut, "ab", .settings = EFA(2)),
        JOB(a_late_rank_costs_no_rail, "abc", .settings = EFA(2) " WEFT_RAIL_TIMEOUT=600ms"),
        LESSER_JOB(a_late_rank_costs_no_rail, "ab",
                   .settings = EFA(2) " WEFT_RAIL_TIMEOUT=600ms STRICT_GENERATION=p4d"),
        JOB(checks_do_not_put_off_the_timeout, "ab",
            .settings = EFA(2) " WEFT_TIMEOUT=2 WEFT_PEER_TIMEOUT=0 STRICT_SILENT=mute"),
        JOB(fences_do_not_put_off_the_timeout, "abc",
            .settings = "STRICT_NICS=2 WEFT_RAIL_TIMEOUT=100ms WEFT_TIMEOUT=3"),
        JOB(a_death_is_no_rails_fault, "abc", .settings = "STRICT_NICS=2"),
        JOB(silence_is_put_down_to_the_security_group, "ab", .settings = EFA(1) SOON " STRICT_SILENT=on"),
        LESSER_JOB(silence_is_put_down_to_the_security_group, "ab",
                   .settings = EFA(1) SOON " STRICT_SILENT=mute"),
        LESSER_JOB(silence_is_put_down_to_the_security_group, "ab",
                   .settings = EFA(4) SOON " STRICT_SILENT=on"),
        JOB(silence_is_put_down_to_the_security_group, "ab", .settings = EFA(2) SOON " STRICT_SILENT=mute"),
        JOB(rails_that_carry_no_writes_are_given_up, "ab", .settings = EFA(2)),
    };
    return run_jobs(jobs, LENGTH(jobs), argc, argv);
}
