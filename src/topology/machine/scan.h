/* Values as hwloc, NCCL, NVML and sysfs write them, in any locale. */
#ifndef WEFT_TOPOLOGY_MACHINE_SCAN_H
#define WEFT_TOPOLOGY_MACHINE_SCAN_H

#include "topology/machine.h"

enum { WEFT_PCI_BYTES = sizeof((struct weft_part){0}.pci) };

/* These skip spaces, and move `*text` past what they take. They return false if it is not there. */
bool weft_scan_char(const char **text, char wanted);
bool weft_scan_hex(const char **text, unsigned *value); /* of 32 bits, with or without 0x */
bool weft_scan_whole(const char **text, uint64_t *value);

bool weft_is_blank(const char *text);

/* The number that `text` starts with, as in "32.0 GT/s"; 0 if it has none, as in "Unknown" or "-1". */
double weft_leading_number(const char *text);

/* Writes a PCI address in the form "0000:53:00.0". If `text` is none, `pci` is left empty. */
bool weft_read_address(const char *text, char pci[WEFT_PCI_BYTES]);

/* Words of 32 bits between commas, the highest first. Bits beyond the mask wrap round, as in a rank's. */
bool weft_read_mask(const char *text, uint64_t mask[WEFT_CPU_MASK_WORDS]);

#endif
