/* The simulator against NCCL's published times, where the file of those is at hand. */
#include "bench/model/model.h"

#include "support/job.h"
#include "support/unit.h"

#include <unistd.h>

static void large_sizes_are_within_a_quarter(void **state) {
    (void)state;
    static struct weft_point points[WEFT_MOST_POINTS];
    int count = 0;
    assert_ok(weft_compare_published(PUBLISHED, 4096 * MIB, points, &count));
    assert_true(count > 0);
    for (const struct weft_point *point = points; point < points + count; point++) {
        double ratio = point->simulated_us / point->published_us;
        if (ratio < 0.75 || ratio > 1.25 || point->simulated_us < point->wire_bound_us ||
            point->published_us < point->wire_bound_us)
            fail_msg("%s on %d nodes, %zu bytes: published %g, simulated %g, wires %g us", point->system,
                     point->nnodes, point->bytes, point->published_us, point->simulated_us,
                     point->wire_bound_us);
    }
}

int main(void) {
    if (access(PUBLISHED, R_OK) != 0) return puts("skipped: there is no " PUBLISHED), EXIT_SKIPPED;
    const struct CMUnitTest tests[] = {cmocka_unit_test(large_sizes_are_within_a_quarter)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
