#include "api/matrix.h"

#include "api/trial.h"
#include "support/memory.h"

#include <stdio.h>
#include <string.h>

const char *const algorithms[ALGORITHMS] = {"ring",     "tree",    "direct",   "one_shot",
                                            "two_shot", "halving", "doubling", "butterfly"};

const char *const hierarchical[HIERARCHICAL] = {"rail_ring",      "rail_tree",       "rail_direct",
                                                "rail_two_shot",  "rail_halving",    "rail_doubling",
                                                "rail_butterfly", "leader_butterfly"};

static void check_sizes(weft_comm_t comm, size_t most, uint64_t seed) {
    static const size_t sizes[] = {0,      1,          7, 112, 113, 1000, 9001, 32 * KIB, 32 * KIB + 8,
                                   150001, MIB + 12345};
    for (size_t i = 0; i < LENGTH(sizes) && sizes[i] <= most; i++)
        check_collectives(comm, sizes[i], derive(seed, i));
}

void all_sizes(struct rank *self) {
    for (int i = 0; i < repeats(on_gpu() ? 1 : 2); i++)
        check_sizes(self->comm, self->nranks > (on_gpu() ? 2 : 5) ? 200 * KIB : 2 * MIB, (uint64_t)i);
}

static void expect_algorithm(const struct rank *self, const char *wanted) {
    const char *name;
    check_call(self->comm, plain_call(strstr(wanted, "direct") ? ALL_TO_ALL : ALL_REDUCE, 100, 0));
    EXPECT_OK(weft_comm_last_algorithm(self->comm, &name));
    if (strcmp(name, wanted) != 0) FAIL("%s ran, not %s", name, wanted);
}

/* Tiny slices on several lanes make long pipelines out of little data. */
static void check_algorithms(struct rank *self, const char *const *names, size_t count) {
    for (size_t i = 0; i < 2 * count; i++) {
        char settings[128];
        bool tiny = i % 2;
        snprintf(settings, sizeof settings, "WEFT_ALGO=%s%s", names[i / 2],
                 tiny ? " WEFT_SLICE_BYTES=256 WEFT_LANES=3" : "");
        rejoin(self, settings);
        expect_algorithm(self, names[i / 2]);
        for (int round = 0; round < repeats(1); round++)
            check_sizes(self->comm,
                        tiny       ? 2 * KIB
                        : on_gpu() ? 10 * KIB
                                   : 200 * KIB,
                        derive(i, (uint64_t)round));
    }
}

void all_algorithms(struct rank *self) {
    check_algorithms(self, algorithms, LENGTH(algorithms));
}

void hierarchical_algorithms(struct rank *self) {
    check_algorithms(self, hierarchical, LENGTH(hierarchical));
}

void all_types_and_operators(struct rank *self) {
    for (int type = 0; type < TYPES; type++)
        for (int op = 0; op < OPS + 2; op++)
            for (enum collective collective = ALL_REDUCE; collective <= REDUCE_SCATTER; collective++) {
                struct call call = {collective,
                                    type,
                                    op < OPS ? op : WEFT_SUM,
                                    op < OPS ? PREMUL_NONE : op - OPS + 1,
                                    .count = 301,
                                    .root = 1,
                                    .seed = derive((uint64_t)type, (uint64_t)op)};
                if (op_suits(call.op, call.type)) check_call(self->comm, call);
            }
}
