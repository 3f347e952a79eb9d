#include "team.h"

#include <string.h>

void need_multicast(int members) {
    int count;
    assert_cuda(cudaGetDeviceCount(&count));
    need(count >= members);
    for (int device = members - 1; device >= 0; device--) {
        assert_cuda(cudaSetDevice(device));
        need(attribute_of(CU_DEVICE_ATTRIBUTE_MULTICAST_SUPPORTED, device));
    }
}

size_t page(void) {
    size_t size;
    CUmulticastObjectProp properties = {.numDevices = 2, .size = granularity()};
    assert_cuda(DRIVER(cuMulticastGetGranularity)(&size, &properties, CU_MULTICAST_GRANULARITY_MINIMUM));
    return size;
}

handle_t create_object(int members, unsigned types) {
    handle_t object;
    assert_cuda(
        DRIVER(cuMulticastCreate)(&object, &(CUmulticastObjectProp){(unsigned)members, page(), types, 0}));
    return object;
}

uint32_t *bind_new_page(handle_t object, int device, unsigned types) {
    handle_t memory = create(device, 2 * page(), types);
    uint32_t *second = map(memory, device, 2 * page()) + page() / sizeof *second;
    if (device % 2)
        assert_cuda(DRIVER(cuMulticastBindMem)(object, 0, memory, page(), page(), 0));
    else
        assert_cuda(DRIVER(cuMulticastBindAddr)(object, 0, (uintptr_t)second, page(), 0));
    assert_cuda(DRIVER(cuMemRelease)(memory));
    return second;
}

struct team form_team(int members) {
    need_multicast(members);
    struct team team = {.object = create_object(members, 0)};
    for (int device = 0; device < members; device++)
        assert_cuda(DRIVER(cuMulticastAddDevice)(team.object, device));
    for (int device = 0; device < members; device++) {
        team.memory[device] = bind_new_page(team.object, device, 0);
        team.multicast[device] = map(team.object, device, page());
    }
    return team;
}

void fill_vector(uint32_t *vector, int device, uint32_t word) {
    uint32_t words[] = {word, word, word, word};
    assert_cuda(cudaSetDevice(device));
    assert_cuda(cudaMemcpy(vector, words, sizeof words, cudaMemcpyHostToDevice));
    assert_cuda(cudaDeviceSynchronize());
}

cudaError_t run_on(int device, void (*kernel)(void), struct job job) {
    assert_cuda(cudaSetDevice(device));
    assert_cuda(launch(kernel, 1, 1, NULL, job));
    return cudaDeviceSynchronize();
}

uint32_t sum_on(int device, uint32_t *multicast, enum sum_kind kind) {
    assert_cuda(cudaSetDevice(device));
    uint32_t *sum = pinned_words(4);
    assert_cuda(run_on(device, switch_sum, (struct job){.to = sum, .from = multicast, .value = kind}));
    return sum[3];
}

void store_on(int device, uint32_t *multicast, uint32_t word) {
    assert_cuda(run_on(device, switch_store, (struct job){.to = multicast, .value = word}));
}

uint32_t bits_of(float number) {
    uint32_t bits;
    memcpy(&bits, &number, sizeof bits);
    return bits;
}
