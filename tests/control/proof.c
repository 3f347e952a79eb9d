#include "control/proof.h"
#include "support/unit.h"

/* The key 00..0f over the messages of bytes 00, 01, ..., as in the algorithm's paper and OpenSSL's `mac`
 * command. */
static void siphash_gives_the_known_answers(void **state) {
    (void)state;
    struct weft_key key = {{UINT64_C(0x0706050403020100), UINT64_C(0x0f0e0d0c0b0a0908)}};
    uint8_t message[24];
    for (size_t i = 0; i < sizeof message; i++) message[i] = (uint8_t)i;
    assert_int_equal(weft_siphash(key, message, 0), UINT64_C(0x726fdb47dd0e0e31));
    assert_int_equal(weft_siphash(key, message, 15), UINT64_C(0xa129ca6149be45e5));
    assert_int_equal(weft_siphash(key, message, 24), UINT64_C(0xb8ad50c6f649af94));
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(siphash_gives_the_known_answers)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
