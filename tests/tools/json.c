/* Strings in the tools' JSON. */
#include "cli/json.h"

#include "support/unit.h"

static void any_bytes_become_a_valid_string(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"", "\"\""},
        {"a\"b\\", "\"a\\\"b\\\\\""},
        {"\n\x1b\x7f\xc2\x9b", "\"\\u000a\\u001b\\u007f\\u009b\""},
        {"é€😀", "\"é€😀\""},
        {"\xe2\x82", "\"\\ufffd\\ufffd\""},                       /* cut short */
        {"\xc0\xaf", "\"\\ufffd\\ufffd\""},                       /* longer than need be */
        {"\xed\xa0\x80", "\"\\ufffd\\ufffd\\ufffd\""},            /* a surrogate */
        {"\xf4\x90\x80\x80", "\"\\ufffd\\ufffd\\ufffd\\ufffd\""}, /* beyond Unicode */
    };
    for (size_t i = 0; i < WEFT_LENGTH(cases); i++) {
        char written[64];
        FILE *out = fmemopen(written, sizeof written, "w");
        weft_json_text(out, cases[i][0]);
        fclose(out);
        assert_string_equal(written, cases[i][1]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(any_bytes_become_a_valid_string)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
