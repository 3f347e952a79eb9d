#ifndef WEFT_CLI_METRICS_EFA_H
#define WEFT_CLI_METRICS_EFA_H

#include <stdio.h>

/* The hardware counters of the EFA devices in `sysfs`, which is usually "/sys". Those that cannot be read are
 * left out. */
void weft_write_efa(FILE *out, const char *sysfs);

#endif
