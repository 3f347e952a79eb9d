/* Weft's declarations against NVIDIA's header. */
#include "facts.h"
#include "nccl/abi.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

static void all_facts_agree(void **state) {
    (void)state;
    int compared = 0;
    for (const struct fact *theirs = nvidias_facts; theirs->name; theirs++, compared++) {
        const struct fact *ours = wefts_facts;
        while (strcmp(ours->name, theirs->name) != 0) ours++;
        if (ours->value != theirs->value)
            fail_msg("%s is %lld, but %lld in nccl.h", ours->name, ours->value, theirs->value);
    }
    print_message("%d facts agree\n", compared);
    assert_true(compared > 40);
    assert_int_equal(NCCL_API_MAGIC, nvidias_magic());
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(all_facts_agree)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
