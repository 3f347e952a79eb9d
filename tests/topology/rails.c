/* Which NICs each GPU gets, and how fast they are together. */
#include "topology/sample.h"

/* The samples are laid out as trees. */
// clang-format off

static void neighbours_split_their_nics_in_runs(void **state) {
    (void)state;
    struct weft_machine *machine = read_sample(SYSTEM(CPU(0,
        SWITCH("10:00.0", 2.5, GPU("11:00.0") GPU("12:00.0")
               EFA("13:00.0", 0xefa1) EFA("14:00.0", 0xefa1) EFA("15:00.0", 0xefa1) EFA("16:00.0", 0xefa1))
        SWITCH("20:00.0", 32, EFA("21:00.0", 0xefa1)))));
    assert_rails(machine, "0,1 2,3");
    assert_rate(machine->gpus[0].rails_rate, 25); /* and not the switch's uplink */
    assert_false(guessed(machine, "flat"));
}

static void too_few_nics_are_shared_evenly(void **state) {
    (void)state;
    assert_rails(read_sample(SYSTEM(
        CPU(0, GPU("11:00.0") GPU("12:00.0") GPU("13:00.0") GPU("14:00.0")
               EFA("15:00.0", 0xefa0) EFA("16:00.0", 0xefa0))
        CPU(1, GPU("21:00.0") GPU("22:00.0") EFA("23:00.0", 0xefa0)))), "0 1 0 1 2 2");
}

static void a_far_gpu_gets_its_own_rail_but_takes_nobodys_nearest(void **state) {
    (void)state;
    struct weft_machine *machine = read_sample(SYSTEM(
        CPU(0, GPU("01:00.0"))
        CPU(1, SWITCH("10:00.0", 32, GPU("11:00.0") GPU("12:00.0") INFINIBAND("13:00.0", 32))
               SWITCH("20:00.0", 8, INFINIBAND("21:00.0", 32) INFINIBAND("22:00.0", 32)))));
    assert_rails(machine, "1 0 2");
    assert_rate(machine->gpus[0].rails_rate, 15.75);
    assert_rate(machine->gpus[1].rails_rate, 50);
}

static void management_nics_are_no_rails(void **state) {
    (void)state;
    assert_rails(read_sample(SYSTEM(CPU(0,
        SWITCH("10:00.0", 32, GPU("11:00.0") INFINIBAND("12:00.0", 2.5) INFINIBAND("13:00.0", 32))))), "1");
    assert_rails(read_sample(SYSTEM(CPU(0,
        SWITCH("10:00.0", 32, GPU("11:00.0") INFINIBAND("12:00.0", 16)) EFA("20:00.0", 0xefa3)))), "1");
}

static void shared_limits_cap_the_rails(void **state) {
    (void)state;
    const struct weft_machine *machine = read_sample(SYSTEM(CPU(0,
        GPU("11:00.0") GPU("12:00.0") INFINIBAND("13:00.0", 8) INFINIBAND("13:00.1", 8))));
    assert_rate(machine->gpus[0].rails_rate, 15.75 / 2);
    machine = read_sample(SYSTEM(CPU(0,
        SWITCH("10:00.0", 32, GPU("11:00.0") EFA("12:00.0", 0xefa3) EFA("13:00.0", 0xefa3)))));
    assert_rate(machine->gpus[0].rails_rate, 63);
    machine = read_sample(SYSTEM(CPU(0,
        SWITCH("10:00.0", 32, GPU_WITH("11:00.0", 0x2941, "") EFA("12:00.0", 0xefa3) EFA("13:00.0", 0xefa3)))));
    assert_rate(machine->gpus[0].rails_rate, 50);
}

static void without_rdma_there_is_still_a_rate(void **state) {
    (void)state;
    const struct weft_machine *machine = read_sample(SYSTEM(
        CPU(0, GPU("11:00.0") "<nic><net name='eth0' speed='40000' port='0' gdr='0'/></nic>")
        CPU(1, GPU("21:00.0") "<nic><net name='eth0' speed='40000' port='0' gdr='0'/></nic>")));
    assert_int_equal(machine->nnics, 1);
    assert_rails(machine, "0 0");
    assert_rate(machine->gpus[1].rails_rate, 5);
    assert_true(guessed(machine, "over Ethernet"));

    machine = read_sample(SYSTEM(CPU(0, GPU("11:00.0"))));
    assert_rails(machine, "");
    assert_rate(machine->gpus[0].rails_rate, 1.25);
    assert_true(guessed(machine, "No NIC"));
}

// clang-format on

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(neighbours_split_their_nics_in_runs),
        cmocka_unit_test(too_few_nics_are_shared_evenly),
        cmocka_unit_test(a_far_gpu_gets_its_own_rail_but_takes_nobodys_nearest),
        cmocka_unit_test(management_nics_are_no_rails),
        cmocka_unit_test(shared_limits_cap_the_rails),
        cmocka_unit_test(without_rdma_there_is_still_a_rate)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
