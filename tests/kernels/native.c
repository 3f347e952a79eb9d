/* The reference against values worked out from the formats' definitions, and this CPU's sets against it. */
#include "kernels/compare.h"

#include "support/unit.h"

struct example {
    weft_type_t type;
    weft_op_t op;
    int nranks;
    uint64_t inputs[5], result;
};

static const struct example examples[] = {
    {WEFT_INT8, WEFT_SUM, 2, {0x7f, 1}, 0x80},
    {WEFT_INT8, WEFT_AVG, 3, {0x80, 0x80, 0xff}, 0xab}, /* -257 / 3, toward zero */
    {WEFT_INT8, WEFT_MIN, 2, {0x80, 1}, 0x80},
    {WEFT_UINT8, WEFT_MIN, 2, {0x80, 1}, 1},
    {WEFT_UINT32, WEFT_PROD, 2, {0x10001, 0x10001}, 0x20001},
    {WEFT_UINT64, WEFT_AVG, 2, {UINT64_MAX, UINT64_MAX - 2}, UINT64_MAX - 1},
    {WEFT_INT32, WEFT_BXOR, 3, {1, 3, 4}, 6},
    {WEFT_FLOAT16, WEFT_SUM, 2, {0x6800, 0x3c00}, 0x6800},         /* 2048 + 1 ties to even */
    {WEFT_FLOAT16, WEFT_SUM, 3, {0x6800, 0x3c00, 0x3c00}, 0x6801}, /* rounded once */
    {WEFT_FLOAT16, WEFT_SUM, 2, {0x7bff, 0x7bff}, 0x7c00},
    {WEFT_FLOAT16, WEFT_AVG, 2, {0x7bff, 0x7bff}, 0x7bff},
    {WEFT_FLOAT16, WEFT_SUM, 2, {0x0001, 0x03ff}, 0x0400},
    {WEFT_BFLOAT16, WEFT_AVG, 3, {0x7f7f, 0x7f7f, 0x7f7f}, 0x7f7f},
    {WEFT_BFLOAT16, WEFT_MAX, 2, {0xffc1, 0x3f80}, 0x7fff},
    {WEFT_FLOAT32, WEFT_MIN, 2, {0, 0x80000000}, 0x80000000},
    {WEFT_FLOAT32, WEFT_MAX, 2, {0x80000000, 0}, 0},
    {WEFT_FLOAT32, WEFT_SUM, 2, {0x7f800000, 0xff800000}, 0x7fffffff},
    {WEFT_FLOAT32, WEFT_AVG, 2, {0x7f7fffff, 0x7f7fffff}, 0x7f7fffff},
    {WEFT_FLOAT32, WEFT_AVG, 2, {0x7f800000, 0}, 0x7f800000},
    /* (2^24 + 1) + (1 + 1) is 2^24 + 2; from left to right it would be 2^24. */
    {WEFT_FLOAT32, WEFT_SUM, 4, {0x4b800000, 0x3f800000, 0x3f800000, 0x3f800000}, 0x4b800001},
    {WEFT_FLOAT8_E4M3, WEFT_SUM, 2, {0x7e, 0x7e}, 0x7e},
    {WEFT_FLOAT8_E4M3, WEFT_SUM, 2, {0xff, 0x38}, 0x7f},
    {WEFT_FLOAT8_E4M3, WEFT_PROD, 2, {0x3c, 0xc0}, 0xc4}, /* 1.5 * -2 */
    {WEFT_FLOAT8_E5M2, WEFT_SUM, 2, {0xfb, 0xfb}, 0xfb},
    {WEFT_FLOAT8_E5M2, WEFT_SUM, 2, {0x7c, 0x3c}, 0x7b},
};

static void reference_gives_known_results(void **state) {
    (void)state;
    for (const struct example *example = examples; example < examples + LENGTH(examples); example++) {
        const void *sources[LENGTH(example->inputs)];
        for (size_t i = 0; i < LENGTH(sources); i++) sources[i] = &example->inputs[i];
        uint64_t result = 0;
        struct weft_reduction reduction = {example->type, example->op, example->nranks,
                                           weft_partial_bytes(example->type, example->op, false)};
        struct weft_operands operands = {sources,
                                         (uint8_t[LENGTH(sources)]){WEFT_RAW},
                                         (void *[]){&result},
                                         example->nranks,
                                         1,
                                         WEFT_FINAL,
                                         false};
        weft_kernels_scalar.combiner (&reduction)(&reduction, &operands, 1);
        if (result != example->result)
            fail_msg("example %d gives %llx", (int)(example - examples), (unsigned long long)result);
    }
}

static void compare_set(enum weft_simd simd) {
    const struct weft_kernels *kernels = weft_kernels_for(simd);
    if (!kernels) skip();
    assert_int_equal(count_differences(kernels), 0);
}

static void avx2_matches_reference(void **state) {
    (void)state;
    compare_set(WEFT_SIMD_AVX2);
}

static void avx512_matches_reference(void **state) {
    (void)state;
    compare_set(WEFT_SIMD_AVX512);
}

static void neon_matches_reference(void **state) {
    (void)state;
    compare_set(WEFT_SIMD_NEON);
}

static void widest_set_is_chosen(void **state) {
    (void)state;
    const struct weft_kernels *avx2 = weft_kernels_for(WEFT_SIMD_AVX2),
                              *avx512 = weft_kernels_for(WEFT_SIMD_AVX512),
                              *neon = weft_kernels_for(WEFT_SIMD_NEON);
    assert_false(avx2 && neon);
    assert_ptr_equal(weft_best_kernels(), neon ? neon : avx512 ? avx512 : avx2 ? avx2 : &weft_kernels_scalar);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reference_gives_known_results), cmocka_unit_test(avx2_matches_reference),
        cmocka_unit_test(avx512_matches_reference), cmocka_unit_test(neon_matches_reference),
        cmocka_unit_test(widest_set_is_chosen)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
