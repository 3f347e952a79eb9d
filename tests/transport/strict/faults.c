/* The control function. */
#include "engine.h"

#include <string.h>

static void apply(struct strict_command command, struct nic *nic) {
    switch (command.action) {
    case STRICT_COUNT: break;
    case STRICT_FAIL:
        nic->failure = command;
        nic->transmits_since_failing = 0;
        break;
    case STRICT_CUT: nic->cut = true; break;
    case STRICT_REFUSE_MEMORY: nic->refuses_memory = true; break;
    case STRICT_MEND:
        nic->cut = nic->refuses_memory = false;
        nic->failure.every = 0;
        break;
    case STRICT_HOLD: nic->holding = true; break;
    case STRICT_RELEASE:
        nic->holding = false;
        engine_resume(&held_writes);
        break;
    }
}

static void add_counters(struct strict_counters *sum, const struct strict_counters *more) {
    enum { COUNT = sizeof *sum / sizeof(uint64_t) };
    uint64_t sums[COUNT], terms[COUNT];
    memcpy(sums, sum, sizeof sums);
    memcpy(terms, more, sizeof terms);
    for (int i = 0; i < COUNT; i++) sums[i] += terms[i];
    memcpy(sum, sums, sizeof sums);
}

int strict_control(struct strict_command command, struct strict_counters *counters) {
    settings_read();
    if (command.nic < STRICT_EVERY_NIC || command.nic >= settings.nics || command.action > STRICT_RELEASE)
        return -1;
    if (command.action == STRICT_FAIL && (command.every < 1 || command.err < 1)) return -1;
    struct strict_counters sum = {0};
    lock();
    for (int nic = 0; nic < settings.nics; nic++) {
        if (command.nic != nic && command.nic != STRICT_EVERY_NIC) continue;
        apply(command, &nics[nic]);
        add_counters(&sum, &nics[nic].counters);
    }
    unlock();
    if (counters) *counters = sum;
    return 0;
}
