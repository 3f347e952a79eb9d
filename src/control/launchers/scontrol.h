/* Asking Slurm's controller. Its library changes its ABI with each release, so this runs scontrol. */
#ifndef WEFT_CONTROL_LAUNCHERS_SCONTROL_H
#define WEFT_CONTROL_LAUNCHERS_SCONTROL_H

#include "control/launchers/family.h"

/* A node's NodeAddr, if one comes before the deadline and a fault in `cancel`, which may be NULL. */
bool weft_scontrol_address(const char *node, int64_t deadline, const struct weft_fault *cancel,
                           char address[WEFT_HOST_BYTES]);

#endif
