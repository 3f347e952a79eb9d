/* Ranks under a real CPU quota, in a control group that the test makes below its own. */
#include "containers/common.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static char group[PATH_MAX];

static bool write_to_group(const char *name, const char *text) {
    char path[2 * PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", group, name);
    FILE *file = fopen(path, "r+e");
    return file && (fputs(text, file) >= 0) + (fclose(file) == 0) == 2;
}

/* A line of /proc/self/cgroup is ID:CONTROLLERS:PATH. Of the default period, 80 ms is 0.8 of a CPU. */
static bool make_group_below(char *line) {
    strsep(&line, ":");
    const char *controllers = strsep(&line, ":"), *path = strsep(&line, "\n");
    if (!path || (*controllers && strcmp(controllers, "cpu") != 0 && strncmp(controllers, "cpu,", 4) != 0))
        return false;
    snprintf(group, sizeof group, "/sys/fs/cgroup%s%s/weft-test-%d", *controllers ? "/cpu" : "", path,
             getpid());
    if (mkdir(group, 0700) != 0) return false;
    if (write_to_group(*controllers ? "cpu.cfs_quota_us" : "cpu.max", "80000")) return true;
    rmdir(group);
    return false;
}

static bool make_group(void) {
    FILE *groups = fopen("/proc/self/cgroup", "re");
    bool made = false;
    for (char line[PATH_MAX]; groups && !made && fgets(line, sizeof line, groups);)
        made = make_group_below(line);
    if (groups) fclose(groups);
    return made;
}

static bool enter_group(void) {
    return write_to_group("cgroup.procs", "0");
}

static void a_quota_crowds_ranks_that_have_a_cpu_each(struct rank *self) {
    EXPECT(enter_group());
    keep_log();
    rejoin(self, "WEFT_DEBUG=info");
    EXPECT(any_has_logged(self, "ranks outnumber CPUs"));
    check_traffic(self, NO_RANKS);
}

int main(int argc, char **argv) {
    static const struct job jobs[] = {JOB(a_quota_crowds_ranks_that_have_a_cpu_each, "aa", .unjoined = true)};
    cpu_set_t cpus;
    if (sched_getaffinity(0, sizeof cpus, &cpus) != 0 || CPU_COUNT(&cpus) < 2 || !make_group())
        return skip_because("this needs two CPUs, and the right to make a control group with a quota");
    int status = is_possible(enter_group) ? run_jobs(jobs, LENGTH(jobs), argc, argv)
                                          : skip_because("no process may enter the control group");
    rmdir(group);
    return status;
}
