/* Multicast within a process and between two, as CUDA documents it. */
#include "team.h"

TEST(a_store_reaches_every_member) {
    struct team team = form_team(2);
    store_on(1, team.multicast[1] + 8, 7);
    for (int device = 0; device < 2; device++) {
        assert_cuda(cudaSetDevice(device));
        assert_int_equal(read_word(team.memory[device] + 11), 7);
    }
}

TEST(a_load_sums_every_member) {
    static const struct {
        enum sum_kind kind;
        uint32_t terms[2], sum;
    } cases[] = {
        {SUM_F32, {0x3f800000, 0x40000000}, 0x40400000},
        {SUM_F32, {0x7f800000, 0xff800000}, 0x7fffffff},
        {SUM_F16, {0x3c007c00, 0x4000fc00}, 0x42007fff},
        {SUM_BF16, {0x7f803f80, 0xff804000}, 0x7fff4040},
    };
    struct team team = form_team(2);
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        for (int device = 0; device < 2; device++)
            fill_vector(team.memory[device], device, cases[i].terms[device]);
        assert_int_equal(sum_on(0, team.multicast[0], cases[i].kind), cases[i].sum);
    }
}

TEST(a_device_joins_once) {
    need_multicast(2);
    handle_t object = create_object(2, 0);
    assert_cuda(DRIVER(cuMulticastAddDevice)(object, 0));
    assert_int_not_equal(DRIVER(cuMulticastAddDevice)(object, 0), 0);
}

TEST(only_whole_pages_of_shareable_memory_bind_to_a_shareable_object) {
    need_multicast(2);
    handle_t object = create_object(2, DESCRIPTOR), memory = create(0, 2 * page(), DESCRIPTOR);
    for (int device = 0; device < 2; device++) assert_cuda(DRIVER(cuMulticastAddDevice)(object, device));
    assert_int_not_equal(DRIVER(cuMulticastBindMem)(object, 0, create(0, page(), 0), 0, page(), 0), 0);
    assert_int_not_equal(DRIVER(cuMulticastBindMem)(object, 0, memory, 4096, page(), 0), 0);
    assert_int_not_equal(DRIVER(cuMulticastBindMem)(object, 0, memory, 0, 2 * page(), 0), 0);
    assert_int_not_equal(DRIVER(cuMulticastBindAddr)(object, 0, (uintptr_t)device_words(page()), page(), 0),
                         0);
    assert_cuda(DRIVER(cuMulticastBindMem)(object, 0, memory, 0, page(), 0));
}

TEST(a_member_binds_other_memory_after_unbinding) {
    struct team team = form_team(2);
    assert_cuda(DRIVER(cuMulticastUnbind)(team.object, 1, 0, page()));
    fill_vector(team.memory[0], 0, bits_of(1));
    fill_vector(bind_new_page(team.object, 1, 0), 1, bits_of(4));
    assert_int_equal(sum_on(0, team.multicast[0], SUM_F32), bits_of(5));
}

static CUmemAllocationHandleType shared_as; /* set before the processes start */

static void take_part(int socket, int device) {
    if (shared_as == FABRIC) need_fabric();
    need_multicast(2);
    handle_t object = device ? receive_handle(socket, shared_as) : create_object(2, shared_as);
    if (device == 0) send_handle(socket, object, shared_as);
    assert_cuda(DRIVER(cuMulticastAddDevice)(object, device));
    meet_peer(socket);
    uint32_t *memory = bind_new_page(object, device, shared_as), *multicast = map(object, device, page());
    fill_vector(memory, device, bits_of(device ? 2 : 1));
    meet_peer(socket);
    assert_int_equal(sum_on(device, multicast, SUM_F32), bits_of(3));
    store_on(device, multicast + (device ? 4 : 8), 9);
    meet_peer(socket);
    assert_int_equal(read_word(memory + (device ? 8 : 4)), 9);
    assert_cuda(DRIVER(cuMemUnmap)((uintptr_t)multicast, page()));
    assert_cuda(DRIVER(cuMulticastUnbind)(object, device, 0, page()));
    assert_cuda(DRIVER(cuMemRelease)(object));
}

static void lead(void **socket) {
    take_part(*(int *)*socket, 0);
}

static void follow(void **socket) {
    take_part(*(int *)*socket, 1);
}

TEST(processes_share_an_object_by_descriptor) {
    shared_as = DESCRIPTOR;
    run_pair(lead, follow);
}

TEST(processes_share_an_object_by_fabric_handle) {
    shared_as = FABRIC;
    run_pair(lead, follow);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        isolated_test(a_store_reaches_every_member),
        isolated_test(a_load_sums_every_member),
        isolated_test(a_device_joins_once),
        isolated_test(only_whole_pages_of_shareable_memory_bind_to_a_shareable_object),
        isolated_test(a_member_binds_other_memory_after_unbinding),
        cmocka_unit_test(processes_share_an_object_by_descriptor),
        cmocka_unit_test(processes_share_an_object_by_fabric_handle),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
