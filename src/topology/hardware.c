/* What hwloc knows of the CPUs that a rank runs on. */
#include "base/log.h"
#include "topology/probes.h"
#include "topology/turns.h"

#include <pthread.h>
#include <string.h>

static hwloc_topology_t this_machine;

/* Start-up waits for this, so it leaves out all that no one reads, and I/O devices above all. */
static void load_tree(void) {
    /* With the disallowed CPUs, the tree stays true when the process's cpuset changes. */
    unsigned long flags = HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED | HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING;
#if HWLOC_API_VERSION >= 0x20800
    flags |=
        HWLOC_TOPOLOGY_FLAG_NO_DISTANCES | HWLOC_TOPOLOGY_FLAG_NO_MEMATTRS | HWLOC_TOPOLOGY_FLAG_NO_CPUKINDS;
#endif
    hwloc_topology_t tree = NULL;
    if (hwloc_topology_init(&tree) == 0) {
        hwloc_topology_set_flags(tree, flags);
        hwloc_topology_set_all_types_filter(tree, HWLOC_TYPE_FILTER_KEEP_NONE);
        hwloc_topology_set_type_filter(tree, HWLOC_OBJ_L2CACHE, HWLOC_TYPE_FILTER_KEEP_ALL);
        hwloc_topology_set_type_filter(tree, HWLOC_OBJ_L3CACHE, HWLOC_TYPE_FILTER_KEEP_ALL);
        if (hwloc_topology_load(tree) == 0)
            this_machine = tree;
        else
            hwloc_topology_destroy(tree);
    }
}

static void load_this_machine(void) {
    if (weft_hwloc_enter()) {
        load_tree();
        weft_hwloc_leave();
    }
    if (!this_machine)
        weft_log(WEFT_LOG_WARN, "hwloc cannot read this machine, so its cache sizes are guesses");
}

hwloc_topology_t weft_hardware(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_this_machine);
    return this_machine;
}

static hwloc_obj_t next_object(hwloc_topology_t hardware, hwloc_obj_type_t type, hwloc_obj_t previous) {
    return hardware ? hwloc_get_next_obj_by_type(hardware, type, previous) : NULL;
}

static uint64_t smallest_cache(hwloc_topology_t hardware, hwloc_const_cpuset_t cpus, hwloc_obj_type_t type,
                               uint64_t guess) {
    uint64_t smallest = UINT64_MAX;
    for (hwloc_obj_t cache = NULL; (cache = next_object(hardware, type, cache));) {
        uint64_t bytes = cache->attr->cache.size;
        if (bytes != 0 && bytes < smallest && hwloc_bitmap_intersects(cache->cpuset, cpus)) smallest = bytes;
    }
    return smallest == UINT64_MAX ? guess : smallest;
}

/* Only the nearest domain counts: a memory expander may be local to every CPU and the home of none. */
static int numa_domain(hwloc_topology_t hardware, hwloc_const_cpuset_t cpus) {
    hwloc_obj_t nearest = NULL;
    for (hwloc_obj_t domain = NULL; (domain = next_object(hardware, HWLOC_OBJ_NUMANODE, domain));) {
        if (!hwloc_bitmap_intersects(domain->cpuset, cpus)) continue;
        if (!nearest || hwloc_bitmap_weight(domain->cpuset) < hwloc_bitmap_weight(nearest->cpuset))
            nearest = domain;
    }
    return nearest && hwloc_bitmap_isincluded(cpus, nearest->cpuset) ? (int)nearest->os_index : -1;
}

void weft_probe_cpus(hwloc_topology_t hardware, hwloc_const_cpuset_t cpus, struct weft_place *place) {
    memset(place->cpus, 0, sizeof place->cpus);
    for (int cpu = hwloc_bitmap_first(cpus); cpu >= 0; cpu = hwloc_bitmap_next(cpus, cpu))
        place->cpus[cpu / 64 % WEFT_CPU_MASK_WORDS] |= UINT64_C(1) << (cpu % 64);
    place->numa = numa_domain(hardware, cpus);
    place->l2_bytes = smallest_cache(hardware, cpus, HWLOC_OBJ_L2CACHE, WEFT_GUESSED_L2_BYTES);
    place->l3_bytes = smallest_cache(hardware, cpus, HWLOC_OBJ_L3CACHE, WEFT_GUESSED_L3_BYTES);
}
