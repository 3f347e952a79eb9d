/* chaos_rounds FIRST_SEED ROUNDS [PREFIX OF NAMESPACES]. A seed fixes a round's plan, though not its timing.
 */
#include "chaos/chaos.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

/* libfabric 1.17 never frees its description of a TCP endpoint or connection. */
__attribute__((visibility("default"))) const char *__lsan_default_suppressions(void);
const char *__lsan_default_suppressions(void) {
    return "leak:libfabric.so";
}

/* Loading takes 0.3 s, which workers would otherwise spend in each round, and nearly all blows at a start
 * would hit. */
static void load_libfabric(void) {
    setenv("IPATH_NO_BACKTRACE", "1", 1);
    setenv("HFI_NO_BACKTRACE", "1", 1);
    dlopen("libfabric.so.1", RTLD_NOW);
}

static void print_tally(const struct tally *tally) {
    static const char *const acts[] = {"kills", "stops", "aborts", "cuts"};
    static const char *const outcomes[] = {
        "ran on",       "finished",        "were killed",           "aborted a shrink", "did not start",
        "were dropped", "had no majority", "timed out in a shrink", "were not needed"};
    for (int act = 0; act < ACTS; act++)
        printf("%s: %d in a start, %d at work, %d in a shrink, %d in a grow\n", acts[act],
               tally->blows[act][STARTING], tally->blows[act][WORKING], tally->blows[act][SHRINKING],
               tally->blows[act][GROWING]);
    printf("workers shrank %d times and grew %d times", tally->shrinks, tally->grows);
    for (int outcome = 0; outcome < OUTCOMES; outcome++)
        if (tally->outcomes[outcome]) printf("; %d %s", tally->outcomes[outcome], outcomes[outcome]);
    putchar('\n');
}

int main(int argc, char **argv) {
    uint64_t first = argc > 2 ? strtoull(argv[1], NULL, 10) : 0,
             rounds = argc > 2 ? strtoull(argv[2], NULL, 10) : 0;
    const char *hosts = argc > 3 ? argv[3] : NULL;
    if (rounds == 0)
        return fputs("usage: chaos_rounds FIRST_SEED ROUNDS [PREFIX OF NAMESPACES]\n", stderr), 2;
    load_libfabric();
    struct tally tally = {0};
    int failed = 0;
    for (uint64_t seed = first; seed < first + rounds; seed++) {
        struct plan plan = make_plan(seed, hosts != NULL);
        failed += !run_round(&plan, hosts, &tally);
    }
    print_tally(&tally);
    printf("%d of %ju rounds failed\n", failed, (uintmax_t)rounds);
    return failed > 0;
}
