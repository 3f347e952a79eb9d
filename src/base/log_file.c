#include "base/log_file.h"

#include "base/process.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statfs.h>
#include <sys/utsname.h>
#include <unistd.h>

/* ---- What is known ---- */

/* Never changed or freed, since another thread may be reading it. */
struct name {
    struct name *earlier;
    char *directory; /* of a relative pattern; else NULL */
    char pattern[];
};

static _Atomic(struct name *) current;
static atomic_int launchers_rank = -1, offered_rank = -1;

static void forget_rank(void) {
    offered_rank = -1;
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, forget_rank);
}

/* The innermost launcher comes first. */
static int ask_launcher(void) {
    static const char *const variables[] = {"WEFT_RANK", "RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK",
                                            "SLURM_PROCID"};
    for (size_t i = 0; i < WEFT_LENGTH(variables); i++) {
        const char *text = getenv(variables[i]);
        char *end = NULL;
        long rank = text ? strtol(text, &end, 10) : -1;
        if (rank >= 0 && rank < WEFT_MAX_RANKS && end != text && *end == '\0') return (int)rank;
    }
    return -1;
}

void weft_log_file_set(const char *pattern) {
    if (*pattern) launchers_rank = ask_launcher();
    struct name *earlier = current;
    if (strcmp(earlier ? earlier->pattern : "", pattern) == 0) return;
    size_t bytes = strlen(pattern) + 1;
    struct name *name = malloc(sizeof *name + bytes);
    if (!name) return;
    memcpy(name->pattern, pattern, bytes);
    name->directory = *pattern == '/' ? NULL : getcwd(NULL, 0);
    do name->earlier = earlier;
    while (!atomic_compare_exchange_weak(&current, &earlier, name));
}

void weft_log_file_offer_rank(int rank) {
    atomic_compare_exchange_strong(&offered_rank, &(int){-1}, rank);
}

/* ---- The path ---- */

struct path {
    char text[PATH_MAX + 1]; /* so that one which is cut short is too long to open */
    bool is_of_one_host;
};

#define extend(path, ...) weft_append((path)->text, sizeof(path)->text, __VA_ARGS__)

static void extend_by_host(struct path *path) {
    struct utsname host = {0};
    uname(&host);
    extend(path, "%.*s", (int)strcspn(host.nodename, "./"), host.nodename);
}

/* Returns false if it needs a rank that is not yet known. */
static bool expand(const struct name *name, struct path *path) {
    int rank = launchers_rank >= 0 ? launchers_rank : offered_rank;
    if (name->directory) extend(path, "%s/", name->directory);
    for (const char *next = name->pattern; *next; next++) {
        int placeholder = next[0] == '%' && next[1] && strchr("hpr%", next[1]) ? *++next : 0;
        if (placeholder == 'r' && rank < 0) return false;
        path->is_of_one_host |= placeholder == 'h' || placeholder == 'r';
        switch (placeholder) {
        case 'h': extend_by_host(path); break;
        case 'p': extend(path, "%d", getpid()); break;
        case 'r': extend(path, "%d", rank); break;
        default: extend(path, "%c", *next);
        }
    }
    return true;
}

/* ---- Writing ---- */

/* These are not opened anew: in a file that they are redirected to, two offsets would overwrite each other.
 */
static int find_standard_stream(const char *path) {
    if (strcmp(path, "/dev/stdout") == 0) return STDOUT_FILENO;
    return strcmp(path, "/dev/stderr") == 0 ? STDERR_FILENO : -1;
}

/* It does not wait for a pipe's reader. */
static int open_to_append(const char *path) {
    return open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NOCTTY | O_NONBLOCK, 0666);
}

static bool is_on_nfs(int fd) {
    struct statfs system;
    return fstatfs(fd, &system) == 0 && system.f_type == NFS_SUPER_MAGIC;
}

/* On NFS, the lines that two hosts append to one file can overwrite each other. */
static int open_for_this_host(struct path *path, struct weft_log_trouble *trouble) {
    int fd = open_to_append(path->text);
    if (fd < 0 || path->is_of_one_host || !is_on_nfs(fd)) return fd;
    close(fd);
    extend(path, ".");
    extend_by_host(path);
    snprintf(
        trouble->text, sizeof trouble->text,
        "WEFT_DEBUG_FILE is on NFS, where hosts cannot share a file, so this one logs to %.800s; put %%h "
        "or %%r in the name",
        path->text);
    return open_to_append(path->text);
}

bool weft_log_file_append(const char *line, size_t length, struct weft_log_trouble *trouble) {
    const struct name *name = current;
    struct path path = {0};
    *trouble->text = '\0';
    if (!name || !*name->pattern || !expand(name, &path)) return false;
    int stream = find_standard_stream(path.text),
        fd = stream >= 0 ? stream : open_for_this_host(&path, trouble);
    bool is_written = fd >= 0 && weft_write_whole(fd, line, length);
    if (fd >= 0 && stream < 0 && close(fd) != 0 && errno != EINTR) is_written = false;
    if (!is_written)
        snprintf(trouble->text, sizeof trouble->text,
                 "WEFT_DEBUG_FILE: cannot write to %.800s: %m; the log goes to standard error instead",
                 path.text);
    return is_written;
}
