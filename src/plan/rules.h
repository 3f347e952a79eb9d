/* What WEFT_ALGO or NCCL_ALGO asks for. */
#ifndef WEFT_PLAN_RULES_H
#define WEFT_PLAN_RULES_H

#include "base/settings.h"
#include "plan/registry.h"

enum { WEFT_MOST_RULES = 64 };

struct weft_rule {
    unsigned collectives; /* a bit for each */
    const char *name;     /* as in the registry; NULL leaves the choice to the planner */
    size_t least, most;   /* bytes */
};

struct weft_rules {
    int count;
    struct weft_rule rules[WEFT_MOST_RULES]; /* the first that can apply does */
    uint64_t excluded;                       /* by NCCL_ALGO: a bit for each place in the registry */
};

/* A fault in WEFT_ALGO is WEFT_INVALID_ARGUMENT; one in NCCL_ALGO is a warning. */
weft_status_t weft_rules_parse(const struct weft_settings *settings, struct weft_rules *rules);

#endif
