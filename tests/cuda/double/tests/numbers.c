/* A kernel's arithmetic and conversions give the bits that the same source gives on the host. */
#include "checks.h"

enum { THREADS = 64, PAIRS = 1 << 16 };

TEST(the_device_calculates_as_the_host_does) {
    uint32_t *inputs = pinned_words(2 * PAIRS), *results = pinned_words(PAIRS * RESULTS);
    for (size_t i = 0; i < PAIRS; i++) {
        /* Every bfloat16, which has the zeros, the infinities and the ties of the 8-bit formats. */
        inputs[2 * i + 1] = (uint32_t)i << 16;
        inputs[2 * i] = (uint32_t)i * 0x9e3779b1; /* and every 16-bit pattern in the low half */
    }
    assert_cuda(
        launch(calculate, PAIRS / THREADS, THREADS, NULL, (struct job){.to = results, .from = inputs}));
    assert_cuda(cudaDeviceSynchronize());
    for (size_t i = 0; i < PAIRS; i++) {
        uint32_t expected[RESULTS] = {0}, a = inputs[2 * i], b = inputs[2 * i + 1],
                 *got = &results[i * RESULTS];
        calculate_on_host(a, b, expected);
        for (int j = 0; j < RESULTS; j++)
            if (got[j] != expected[j])
                fail_msg("result %d of %x and %x is %x, not %x", j, a, b, got[j], expected[j]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_device_calculates_as_the_host_does)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
