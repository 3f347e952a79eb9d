#include "base/hash.h"
#include "base/log.h"
#include "base/text.h"
#include "topology/probes.h"

#include <float.h>
#include <sched.h>
#include <string.h>

_Static_assert(sizeof(struct weft_place) == (WEFT_CPU_MASK_WORDS + 7) * sizeof(uint64_t) +
                                                WEFT_NETWORK_LEVELS * sizeof(uint32_t) +
                                                sizeof(struct weft_attachment),
               "a place is sent as it is, so it must have no padding");

static bool is_number(int32_t number) {
    return number >= -1 && number <= 1 << 24; /* sums and small multiples of these do not overflow */
}

static bool is_rate(float rate) {
    return rate >= 0 && rate <= FLT_MAX;
}

bool weft_place_is_sound(const struct weft_place *place) {
    const struct weft_attachment *own = &place->attachment;
    bool sound = place->l2_bytes > 0 && place->l3_bytes > 0 && place->cpu_quota >= 0 &&
                 is_number(place->numa) && is_number(own->gpu) && is_number(own->rail) &&
                 own->uplinks_to_rail >= 0 && own->uplinks_to_rail <= own->nuplinks &&
                 own->nuplinks <= WEFT_MOST_UPLINKS && is_rate(own->switch_rate) && is_rate(own->rail_rate) &&
                 is_rate(own->rail_latency) && is_rate(own->rail_burst);
    for (int i = 0; i < WEFT_MESH_GPUS; i++) sound &= is_rate(own->peer_rates[i]);
    for (int i = 0; i < WEFT_MOST_UPLINKS; i++)
        sound &= is_number(own->uplinks[i].part) && is_rate(own->uplinks[i].rate);
    return sound;
}

void weft_place_locate(struct weft_place *place, const char *path) {
    static const char separators[] = "/.,;: \t\r\n";
    memset(place->switches, 0, sizeof place->switches);
    for (int level = 0; *(path += strspn(path, separators)); level += level < WEFT_NETWORK_LEVELS - 1) {
        uint64_t name = place->switches[level]; /* the last level takes all that are left */
        for (; *path && !strchr(separators, *path); path++)
            name = weft_hash(name, (uint8_t)weft_lower(*path));
        place->switches[level] = (uint32_t)name | 1;
    }
}

/* Host memory has no use for the file's GPUs, but its NICs tell a rate where the kernel does not. */
static weft_status_t attach_to_network(const struct weft_settings *settings, const char *ip_address,
                                       struct weft_place *place) {
    struct weft_interface interface = weft_probe_interface(ip_address);
    struct weft_machine machine = {0};
    weft_status_t status = *settings->topo_file ? weft_machine_read(settings->topo_file, &machine) : WEFT_OK;
    if (status != WEFT_OK) return weft_fail(status, "WEFT_TOPO_FILE: %s", weft_error_text());
    if (*settings->nccl_topo_file && weft_machine_read(settings->nccl_topo_file, &machine) != WEFT_OK)
        weft_warn_once("ignoring NCCL_TOPO_FILE: %s", weft_error_text());
    place->attachment =
        weft_host_attachment(interface.rate > 0 ? interface.rate : weft_fastest_nic(&machine));
    place->attachment.rail_burst = interface.burst;
    weft_machine_free(&machine);
    weft_place_locate(place, settings->network_path);
    return WEFT_OK;
}

weft_status_t weft_place_detect(const struct weft_settings *settings, const char *ip_address,
                                struct weft_place *place) {
    *place = (struct weft_place){0};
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
    return attach_to_network(settings, ip_address, place);
}
