/* A job whose settings have STRICT_NICS runs on the strict fabric, which stands for EFA. */
#ifndef TESTS_SUPPORT_FABRIC_H
#define TESTS_SUPPORT_FABRIC_H

#include "transport/strict/strict.h"

/* Before the plugin loads. */
void load_strict_fabric(void);

/* These act on this process's NICs, and return the counters of the one named. */
struct strict_counters command_nic(struct strict_command command);

static inline struct strict_counters act_on_nic(enum strict_action action, int nic) {
    return command_nic((struct strict_command){.action = action, .nic = nic});
}

static inline struct strict_counters count_nic(int nic) {
    return act_on_nic(STRICT_COUNT, nic);
}

#endif
