/* Hydra, MPICH's mpiexec, which speaks PMI-1 in lines on an inherited socket that MPI may use too. */
#include "base/hash.h"
#include "base/wait.h"
#include "control/launchers/family.h"
#include "control/launchers/store.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { LINE_BYTES = 1024 };

static const int64_t patience_at_exit = 5 * WEFT_SECOND;

static _Atomic int proxy = -1;
static _Atomic pid_t client; /* which a forked child is not */
static bool has_succeeded;

/* Once PMI_FD is closed, any file may get its number. Hydra's is half of a pair that another process made. */
static bool leads_to_proxy(int fd) {
    struct sockaddr_un peer = {0};
    struct ucred maker;
    socklen_t length = sizeof peer;
    return getpeername(fd, (struct sockaddr *)&peer, &length) == 0 && peer.sun_family == AF_UNIX &&
           length == sizeof peer.sun_family &&
           getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &maker, &(socklen_t){sizeof maker}) == 0 &&
           maker.pid != getpid();
}

static void note_exit(int status, void *unused) {
    (void)unused;
    has_succeeded = status == EXIT_SUCCESS;
}

/* Hydra kills all ranks when one that has spoken to it exits without "finalize", which is right only after a
 * failure. It hangs up on that word, so this is a destructor: MPI's own exit handlers come first. */
__attribute__((destructor)) static void take_leave(void) {
    static const char request[] = "cmd=finalize\n";
    if (!has_succeeded || client != getpid() || !leads_to_proxy(proxy)) return;
    if (send(proxy, request, strlen(request), MSG_NOSIGNAL) < 0) return;
    /* Hydra fails if it cannot deliver its answer. */
    char reply[LINE_BYTES];
    if (weft_poll_until(&(struct pollfd){.fd = proxy, .events = POLLIN}, 1, weft_now() + patience_at_exit))
        recv(proxy, reply, sizeof reply, MSG_DONTWAIT);
}

static weft_status_t fail_to_ask(void) {
    if (errno != EPIPE && errno != ECONNRESET) return weft_fail_errno("cannot talk to Hydra on PMI_FD");
    return weft_fail(WEFT_INVALID_USAGE,
                     "Hydra has hung up on PMI_FD, as it does after a rank's first program; set WEFT_ROOT");
}

/* The wait ends with the proxy at the latest, and the caller of weft_store_pass_id() does not share it. */
static weft_status_t ask(const char *request, char reply[LINE_BYTES]) {
    if (send(proxy, request, strlen(request), MSG_NOSIGNAL) < 0) return fail_to_ask();
    for (size_t length = 0; length < LINE_BYTES;) {
        weft_poll_until(&(struct pollfd){.fd = proxy, .events = POLLIN}, 1, WEFT_NEVER);
        ssize_t got = recv(proxy, reply + length, LINE_BYTES - length, MSG_DONTWAIT);
        if (got == 0) errno = ECONNRESET;
        if (got <= 0) return fail_to_ask();
        length += (size_t)got;
        if (reply[length - 1] != '\n') continue;
        reply[length - 1] = '\0';
        return WEFT_OK;
    }
    return weft_fail(WEFT_SYSTEM_ERROR, "Hydra's answer on PMI_FD is too long");
}

/* `name` is such as " rc=". The value is empty if the reply lacks it. */
static void read_field(const char *reply, const char *name, char value[WEFT_STORE_BYTES]) {
    const char *found = strstr(reply, name), *start = found ? found + strlen(name) : "";
    snprintf(value, WEFT_STORE_BYTES, "%.*s", (int)strcspn(start, " "), start);
}

static bool reports_success(const char *reply) {
    char code[WEFT_STORE_BYTES];
    read_field(reply, " rc=", code);
    return !*code || strcmp(code, "0") == 0;
}

static weft_status_t find_proxy(void) {
    int fd = -1;
    weft_status_t status = weft_read_number("PMI_FD", 0, INT_MAX, &fd);
    if (status != WEFT_OK) return status;
    if (!leads_to_proxy(fd))
        return weft_fail(WEFT_INVALID_USAGE,
                         "descriptor %d (PMI_FD) no longer leads to Hydra: MPI_Finalize or a wrapper has "
                         "closed it; set WEFT_ROOT",
                         fd);
    proxy = fd;
    if (client) return WEFT_OK;
    if (on_exit(note_exit, NULL) != 0) return weft_fail_memory("an exit handler");
    client = getpid();
    return WEFT_OK;
}

static weft_status_t open_store(uint64_t *job) {
    weft_status_t status = find_proxy();
    if (status != WEFT_OK) return status;
    char reply[LINE_BYTES], name[WEFT_STORE_BYTES];
    status = ask("cmd=get_my_kvsname\n", reply);
    if (status != WEFT_OK) return status;
    read_field(reply, " kvsname=", name);
    *job = weft_hash_text(0, name);
    return WEFT_OK;
}

static weft_status_t publish(const char *key, const char *value) {
    char request[LINE_BYTES], reply[LINE_BYTES];
    snprintf(request, sizeof request, "cmd=publish_name service=%s port=%s\n", key, value);
    weft_status_t status = ask(request, reply);
    if (status != WEFT_OK || reports_success(reply)) return status;
    return weft_fail(WEFT_SYSTEM_ERROR, "Hydra will not publish a name (%.200s); set WEFT_ROOT", reply);
}

static weft_status_t look_up(const char *key, char value[WEFT_STORE_BYTES]) {
    char request[LINE_BYTES], reply[LINE_BYTES];
    snprintf(request, sizeof request, "cmd=lookup_name service=%s\n", key);
    weft_status_t status = ask(request, reply);
    if (status == WEFT_OK) read_field(reports_success(reply) ? reply : "", " port=", value);
    return status;
}

static weft_status_t make_id(const struct weft_launcher *launcher, const struct weft_settings *settings,
                             const struct weft_fault *cancel, weft_unique_id_t *id) {
    static const struct weft_store store = {"Hydra", open_store, publish, look_up};
    return weft_store_pass_id(&store, launcher->rank, settings, cancel, id);
}

static weft_status_t find_root(const struct weft_settings *settings, struct weft_launcher *launcher) {
    (void)settings;
    launcher->passes_ids = true;
    launcher->make_id = make_id;
    return weft_read_number("PMI_FD", 0, INT_MAX, &(int){0});
}

/* Not by PMI_RANK, which `srun --mpi=pmi2` sets too. */
static bool is_present(const struct weft_settings *settings) {
    (void)settings;
    return weft_is_set("MPI_LOCALRANKID");
}

const struct weft_family weft_hydra = {
    .name = "Hydra",
    .rank = "PMI_RANK",
    .size = "PMI_SIZE",
    .local_rank = "MPI_LOCALRANKID",
    .is_present = is_present,
    .find_root = find_root,
};
