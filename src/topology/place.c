#include "topology/probes.h"

#include <sched.h>

_Static_assert(sizeof(struct weft_place) == (WEFT_CPU_MASK_WORDS + 6) * sizeof(uint64_t),
               "a place is sent as it is, so it must have no padding");

weft_status_t weft_place_detect(const struct weft_settings *settings, struct weft_place *place) {
    /* Not hwloc's binding calls, which answer from the tree where HWLOC_XMLFILE has replaced it. */
    enum { MOST_LINUX_CPUS = 8192 };
    cpu_set_t affinity[MOST_LINUX_CPUS / CPU_SETSIZE] = {0};
    if (sched_getaffinity(0, sizeof affinity, affinity) != 0)
        return weft_fail_errno("cannot read this thread's CPU affinity");

    hwloc_cpuset_t cpus = hwloc_bitmap_alloc();
    bool copied = cpus != NULL;
    for (unsigned cpu = 0; copied && cpu < MOST_LINUX_CPUS; cpu++)
        if (CPU_ISSET_S(cpu, sizeof affinity, affinity)) copied = hwloc_bitmap_set(cpus, cpu) == 0;
    if (copied) weft_probe_cpus(weft_hardware(), cpus, place);
    hwloc_bitmap_free(cpus);
    if (!copied) return weft_fail_memory("a set of CPUs");

    weft_probe_identity("", settings->hostid, place);
    weft_probe_quota("", place);
    return WEFT_OK;
}
