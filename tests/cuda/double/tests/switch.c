/* What the double makes of multicast where CUDA's documents leave it free, and its planted failures. */
#include "team.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static struct team team_holding(uint32_t first, uint32_t second, uint32_t third) {
    struct team team = form_team(3);
    uint32_t words[] = {first, second, third};
    for (int device = 0; device < 3; device++) fill_vector(team.memory[device], device, words[device]);
    return team;
}

TEST(the_order_of_a_sum_depends_on_who_asks) {
    struct team team = team_holding(bits_of(1e9F), bits_of(1), bits_of(-1e9F)); /* 0 in the devices' order */
    assert_int_equal(sum_on(1, team.multicast[1], SUM_F32), bits_of(1));
    assert_int_equal(sum_on(0, team.multicast[0], SUM_F32), bits_of(0));
}

TEST(only_a_wide_accumulator_rounds_once) {
    struct team team = team_holding(0x3c00, 0x6800, 0x3c00); /* 1 + 2048 + 1 */
    assert_int_equal(sum_on(0, team.multicast[0], SUM_F16), 0x6801);
    assert_int_equal(sum_on(0, team.multicast[0], SUM_F16_NARROWLY), 0x6800);
}

TEST(each_kind_of_address_has_its_own_instructions) {
    struct team team = form_team(3);
    assert_int_equal(cudaMemset(team.multicast[0], 0, 4), cudaErrorInvalidValue);
    assert_int_equal(run_on(0, add, (struct job){.to = team.multicast[0]}), cudaErrorIllegalAddress);
    assert_int_equal(run_on(1, switch_store, (struct job){.to = team.memory[1]}), cudaErrorIllegalAddress);
    assert_int_equal(run_on(2, switch_store, (struct job){.to = team.multicast[2] + 2}),
                     cudaErrorMisalignedAddress);
}

static handle_t object_of(int added) {
    handle_t object = create_object(2, DESCRIPTOR);
    for (int device = 0; device < added; device++) assert_cuda(DRIVER(cuMulticastAddDevice)(object, device));
    return object;
}

TEST(every_member_must_have_bound_the_page) {
    handle_t object = object_of(2);
    bind_new_page(object, 0, DESCRIPTOR);
    assert_int_equal(run_on(0, switch_store, (struct job){.to = map(object, 0, page())}),
                     cudaErrorIllegalAddress);
}

TEST(neither_strangers_nor_second_bindings_get_in) {
    struct team team = form_team(2);
    CUmemAccessDesc access = {{CU_MEM_LOCATION_TYPE_DEVICE, 2}, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    assert_int_not_equal(DRIVER(cuMulticastAddDevice)(team.object, 2), 0);
    assert_int_not_equal(DRIVER(cuMemSetAccess)((uintptr_t)team.multicast[0], page(), &access, 1), 0);
    for (int device = 1; device <= 2; device++)
        assert_int_not_equal(
            DRIVER(cuMulticastBindMem)(team.object, 0, create(device, page(), 0), 0, page(), 0), 0);
}

TEST(an_unbound_range_is_gone_only_for_its_owner) {
    struct team team = team_holding(bits_of(1), bits_of(2), bits_of(4));
    assert_cuda(DRIVER(cuMulticastUnbind)(team.object, 1, 0, page()));
    assert_cuda(DRIVER(cuMemUnmap)((uintptr_t)team.memory[1] - page(), 2 * page()));
    assert_int_equal(sum_on(0, team.multicast[0], SUM_F32), bits_of(7));
    assert_int_equal(run_on(1, switch_store, (struct job){.to = team.multicast[1]}), cudaErrorIllegalAddress);
}

/* When the survivor first has a chance to see the other's binding. Set before the processes start. */
static enum { IN_A_CALL, IN_A_KERNEL, TOO_LATE } seen;

static void bind_and_leave(void **state) {
    int socket = *(int *)*state;
    handle_t object = receive_handle(socket, DESCRIPTOR);
    meet_peer(socket);
    fill_vector(bind_new_page(object, 1, DESCRIPTOR), 1, bits_of(2));
    meet_peer(socket);
    meet_peer(socket);
    assert_cuda(DRIVER(cuMulticastUnbind)(object, 1, 0, page()));
    assert_cuda(DRIVER(cuMemRelease)(object));
}

static void survive(void **state) {
    int socket = *(int *)*state;
    handle_t object = object_of(2);
    uint32_t *multicast = map(object, 0, page()), *sum = pinned_words(4), *flags = pinned_words(2);
    fill_vector(bind_new_page(object, 0, DESCRIPTOR), 0, bits_of(1));
    send_handle(socket, object, DESCRIPTOR);
    assert_cuda(launch(switch_relay, 1, 1, NULL, (struct job){.to = sum, .from = multicast, .flag = flags}));
    meet_peer(socket);
    meet_peer(socket);
    if (seen == IN_A_CALL) assert_int_equal(cudaStreamQuery(NULL), cudaErrorNotReady);
    if (seen == IN_A_KERNEL) set_flag(&flags[0]);
    while (seen == IN_A_KERNEL && !__atomic_load_n(&flags[1], __ATOMIC_ACQUIRE)) linger();
    meet_peer(socket);
    assert_int_equal(read(socket, &(char){0}, 1), 0);
    set_flag(&flags[0]);
    assert_cuda(cudaDeviceSynchronize());
    if (seen == TOO_LATE) return;
    assert_int_equal(sum[0], bits_of(3));
    assert_int_equal(sum_on(0, multicast, SUM_F32), bits_of(3));
}

TEST(a_bound_range_outlives_its_process) {
    for (seen = IN_A_CALL; seen <= TOO_LATE; seen++) run_pair(bind_and_leave, survive);
}

TEST(bind_early) {
    DRIVER(cuMulticastBindMem)(object_of(1), 0, create(0, page(), DESCRIPTOR), 0, page(), 0);
}

TEST(map_early) {
    CUdeviceptr start;
    DRIVER(cuMemAddressReserve)(&start, page(), 0, 0, 0);
    DRIVER(cuMemMap)(start, page(), 0, object_of(1), 0);
}

TEST(unbind_nothing) {
    DRIVER(cuMulticastUnbind)(object_of(2), 0, 0, page());
}

TEST(what_would_block_or_is_undefined_aborts) {
    void (*mistakes[])(void **) = {bind_early, map_early, unbind_nothing};
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    for (size_t i = 0; i < sizeof mistakes / sizeof *mistakes; i++) {
        int status = wait_status(spawn(mistakes[i], NULL));
        assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT);
    }
}

TEST(multicast_is_newer_than_cuda_12_0) {
    void *function;
    enum cudaDriverEntryPointQueryResult found;
    assert_cuda(cudaGetDriverEntryPointByVersion("cuMulticastCreate", &function, 12000, 0, &found));
    assert_int_equal(found, cudaDriverEntryPointVersionNotSufficent);
}

TEST(multicast_can_be_off) {
    setenv("CUDA_DOUBLE_MULTICAST", "off", 1);
    assert_false(attribute_of(CU_DEVICE_ATTRIBUTE_MULTICAST_SUPPORTED, 0));
    assert_int_equal(
        DRIVER(cuMulticastCreate)(&(handle_t){0}, &(CUmulticastObjectProp){2, granularity(), 0, 0}),
        CUDA_ERROR_NOT_SUPPORTED);
}

TEST(binding_can_fail_on_one_device) {
    setenv("CUDA_DOUBLE_SWITCH_FAULT", "bind:1", 1);
    handle_t object = object_of(2);
    bind_new_page(object, 0, DESCRIPTOR);
    assert_int_equal(DRIVER(cuMulticastBindMem)(object, 0, create(1, page(), DESCRIPTOR), 0, page(), 0),
                     CUDA_ERROR_ILLEGAL_STATE);
}

TEST(sums_can_fail_on_one_device) {
    setenv("CUDA_DOUBLE_SWITCH_FAULT", "sum:1", 1);
    struct team team = team_holding(bits_of(1), bits_of(1), bits_of(1));
    assert_int_equal(sum_on(0, team.multicast[0], SUM_F32), bits_of(3));
    assert_int_equal(sum_on(1, team.multicast[1], SUM_F32), bits_of(2));
}

TEST(stores_can_miss_one_device) {
    setenv("CUDA_DOUBLE_SWITCH_FAULT", "store:2", 1);
    struct team team = team_holding(0, 0, 0);
    store_on(0, team.multicast[0], 7);
    assert_int_equal(read_word(team.memory[1]), 7);
    assert_int_equal(read_word(team.memory[2]), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        isolated_test(the_order_of_a_sum_depends_on_who_asks),
        isolated_test(only_a_wide_accumulator_rounds_once),
        isolated_test(each_kind_of_address_has_its_own_instructions),
        isolated_test(every_member_must_have_bound_the_page),
        isolated_test(neither_strangers_nor_second_bindings_get_in),
        isolated_test(an_unbound_range_is_gone_only_for_its_owner),
        cmocka_unit_test(a_bound_range_outlives_its_process),
        cmocka_unit_test(what_would_block_or_is_undefined_aborts),
        isolated_test(multicast_is_newer_than_cuda_12_0),
        isolated_test(multicast_can_be_off),
        isolated_test(binding_can_fail_on_one_device),
        isolated_test(sums_can_fail_on_one_device),
        isolated_test(stores_can_miss_one_device),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
