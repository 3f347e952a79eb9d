#include "support/stock.h"

#include <dirent.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* With `target`, only the links that lead to something of that prefix. */
static int count_entries(const char *path, const char *target) {
    DIR *directory = opendir(path);
    if (!directory) abort();
    int count = 0;
    for (const struct dirent *entry; (entry = readdir(directory));) {
        char link[32] = "";
        if (*entry->d_name == '.') continue;
        count += !target || (readlinkat(dirfd(directory), entry->d_name, link, sizeof link - 1) > 0 &&
                             strncmp(link, target, strlen(target)) == 0);
    }
    closedir(directory);
    return count;
}

static int count_mappings(void) {
    FILE *maps = fopen("/proc/self/maps", "re");
    if (!maps) abort();
    int count = 0;
    for (char line[512]; fgets(line, sizeof line, maps);) count += strstr(line, "memfd:weft") != NULL;
    fclose(maps);
    return count;
}

static struct stock count_all(void) {
    return (struct stock){count_entries("/proc/self/fd", NULL), count_entries("/proc/self/fd", "socket:"),
                          count_entries("/proc/self/task", NULL), count_mappings()};
}

static void *do_nothing(void *unused) {
    return unused;
}

/* ThreadSanitizer starts a thread of its own with a process's first other one. */
static void start_a_first_thread(void) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, do_nothing, NULL) != 0) abort();
    pthread_join(thread, NULL);
}

struct stock take_stock(void) {
    start_a_first_thread();
    return count_all();
}

const char *find_leak(struct stock before) {
    struct stock now = count_all();
    for (int i = 0; i < 3000 && now.threads > before.threads; i++) usleep(1000), now = count_all();
    if (now.threads > before.threads) return "threads";
    if (now.descriptors > before.descriptors) return "descriptors";
    return now.mappings > before.mappings ? "mappings" : NULL;
}
