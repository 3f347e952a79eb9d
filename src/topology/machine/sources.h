/* What can add to a draft. After a failure, the draft is only fit to be freed. */
#ifndef WEFT_TOPOLOGY_MACHINE_SOURCES_H
#define WEFT_TOPOLOGY_MACHINE_SOURCES_H

#include "topology/machine/draft.h"
#include "topology/machine/xml.h"

/* Either format. `origin` names the text in messages, and the text may be changed. */
weft_status_t weft_read_text(const char *origin, char *text, size_t length, struct weft_draft *draft);
weft_status_t weft_read_file(const char *file, struct weft_draft *draft);

weft_status_t weft_read_nccl(const struct weft_xml *xml, struct weft_draft *draft);
weft_status_t weft_read_hwloc(const struct weft_xml *xml, struct weft_draft *draft);

/* The second half of weft_read_hwloc(), once the devices are in the draft. */
weft_status_t weft_read_hwloc_links(const struct weft_xml *xml, struct weft_draft *draft);

/* GPUs, their NVLinks and their cliques. It adds nothing where NVML is missing or does not start. */
weft_status_t weft_ask_nvml(struct weft_draft *draft);

/* The rates and states of the draft's NICs, from /sys under `root`, which is "" for the real one. */
void weft_ask_sysfs(const char *root, struct weft_draft *draft);

/* Rearranges and completes a detected machine as a file describes it. */
weft_status_t weft_overlay(struct weft_draft *detected, const struct weft_draft *file);

#endif
