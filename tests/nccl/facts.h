#ifndef TESTS_NCCL_FACTS_H
#define TESTS_NCCL_FACTS_H

struct fact {
    const char *name; /* NULL ends a list */
    long long value;
};

/* NVIDIA's has only those of its version. */
extern const struct fact wefts_facts[], nvidias_facts[];

/* What NCCL_CONFIG_INITIALIZER puts there. */
unsigned nvidias_magic(void);

#endif
