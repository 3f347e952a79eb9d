/* How a test injects faults into the strict fabric, and reads its counters. */
#ifndef STRICT_STRICT_H
#define STRICT_STRICT_H

#include <stdint.h>

enum { STRICT_EVERY_NIC = -1 };

enum strict_action {
    STRICT_COUNT, /* changes nothing */
    STRICT_FAIL,  /* every k-th transmit from now on ends in an error; every other of those is delivered */
    STRICT_CUT,   /* whatever would leave or arrive is lost, without a completion */
    STRICT_REFUSE_MEMORY, /* registrations fail */
    STRICT_MEND,          /* ends those three */
    STRICT_HOLD,          /* writes that arrive wait, neither placed nor completed */
    STRICT_RELEASE,       /* they land soon after, if their endpoint is still open and their key valid */
};

enum strict_memory { STRICT_HOST, STRICT_GPU_BY_DMABUF, STRICT_GPU_BY_ADDRESS, STRICT_MEMORY_KINDS };

struct strict_counters {
    uint64_t writes, bytes_written, sends, reads; /* as posted */
    uint64_t bytes_landed_in_gpu;
    uint64_t registrations[STRICT_MEMORY_KINDS], open_registrations[STRICT_MEMORY_KINDS];
    uint64_t endpoints_opened;
    uint64_t held, landed_late,
        refused;           /* the last two add up to the first once a release has run its course */
    uint64_t failed, lost; /* transmits by STRICT_FAIL, and packets by STRICT_CUT */
};

struct strict_command {
    enum strict_action action;
    int nic;
    int every, err, prov_errno; /* of STRICT_FAIL; `err` is positive, as in a completion */
};

/* Acts on a NIC of this process, and fills `counters` unless it is NULL: for STRICT_EVERY_NIC, with sums. Any
 * thread may call it at any time. Returns 0, or -1 if there is no such NIC or action. */
typedef int strict_control_fn(struct strict_command command, struct strict_counters *counters);
strict_control_fn strict_control;

#endif
