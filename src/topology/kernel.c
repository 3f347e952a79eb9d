/* What Linux says of a rank: which machine and network it is on, and how much CPU time it may use. */
#include "base/hash.h"
#include "topology/line.h"
#include "topology/probes.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>

/* Names a namespace or a control group in the same way from inside any container. 0 if there is none. */
static uint64_t inode(const char *directory, const char *name) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", directory, name);
    struct stat status;
    return stat(path, &status) == 0 ? status.st_ino : 0;
}

void weft_probe_identity(const char *root, const char *hostid, struct weft_place *place) {
    struct weft_line boot_id = weft_read_line(root, "proc/sys/kernel/random/boot_id");
    struct utsname host = {0};
    uname(&host);
    place->machine = weft_hash_text(0, *boot_id.text ? boot_id.text : host.nodename);

    /* Ranks pass memory over Unix sockets, which stay within the calling thread's network namespace. */
    uint64_t network = inode(root, "proc/thread-self/ns/net");
    if (network == 0) network = inode(root, "proc/self/ns/net");
    place->node = weft_hash_text(weft_hash(place->machine, network), hostid);
}

/* In CPUs rounded up, or 0. Version 2 keeps "QUOTA PERIOD" in one file, with "max" for no limit; version 1
 * has a file for each, and -1. */
static int32_t group_quota(const char *group) {
    struct weft_line quota_line = weft_read_line(group, "cpu.max"), period_line;
    const char *period_text = strchr(quota_line.text, ' ');
    if (!period_text) {
        quota_line = weft_read_line(group, "cpu.cfs_quota_us");
        period_line = weft_read_line(group, "cpu.cfs_period_us");
        period_text = period_line.text;
    }
    long long quota = strtoll(quota_line.text, NULL, 10);
    long long period = strtoll(period_text, NULL, 10);
    if (quota <= 0 || period <= 0) return 0;
    long long cpus = (quota - 1) / period + 1;
    return cpus > INT32_MAX ? 0 : (int32_t)cpus;
}

/* A container may have its own group mounted as the top. The longer paths are then missing, and the walk
 * still ends at the right directory. */
static void walk_up(const char *root, const char *mount, const char *path, struct weft_place *place) {
    char group[PATH_MAX];
    snprintf(group, sizeof group, "%s%s%s", root, mount, path);
    size_t top = strlen(root) + strlen(mount);
    for (;;) {
        int32_t quota = group_quota(group);
        /* Of equal limits the higher group's binds first, since more ranks share it. */
        if (quota != 0 && (place->cpu_quota == 0 || quota <= place->cpu_quota)) {
            place->cpu_quota = quota;
            place->quota_group = inode(group, ".");
        }
        char *slash = strrchr(group, '/');
        if (!slash || (size_t)(slash - group) < top) return;
        *slash = '\0';
    }
}

static bool lists_cpu(char *controllers) {
    while (controllers)
        if (strcmp(strsep(&controllers, ","), "cpu") == 0) return true;
    return false;
}

void weft_probe_quota(const char *root, struct weft_place *place) {
    place->cpu_quota = 0;
    place->quota_group = 0;
    char list[PATH_MAX];
    snprintf(list, sizeof list, "%s/proc/self/cgroup", root);
    FILE *groups = fopen(list, "re");
    if (!groups) return;
    /* Each line is ID:CONTROLLERS:PATH. Version 2's has no controllers. */
    for (char line[PATH_MAX]; fgets(line, sizeof line, groups);) {
        line[strcspn(line, "\n")] = '\0';
        char *path = line;
        strsep(&path, ":");
        char *controllers = strsep(&path, ":");
        if (!path) continue;
        if (controllers[0] == '\0')
            walk_up(root, "/sys/fs/cgroup", path, place);
        else if (lists_cpu(controllers))
            walk_up(root, "/sys/fs/cgroup/cpu", path, place);
    }
    fclose(groups);
}
