/* When an endpoint over TCP closes, libfabric 1.17 forgets the connections that it has accepted but not yet
 * read. They are known by the address of its listener.
 *
 * The search looks at descriptors that other threads may be closing, which does no harm. It makes its system
 * calls directly, or a program under ThreadSanitizer would report each as a race. */
#include "endpoint.h"

#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static int option_of(int fd, int name) {
    int value = 0;
    return syscall(SYS_getsockopt, fd, SOL_SOCKET, name, &value, &(socklen_t){sizeof value}) == 0 ? value
                                                                                                  : -1;
}

static bool is_connection_at(int fd, const struct ofi_listener *listener) {
    struct sockaddr_storage address = {0};
    socklen_t bytes = sizeof address;
    return syscall(SYS_getsockname, fd, &address, &bytes) == 0 && bytes == listener->bytes &&
           memcmp(&address, &listener->address, bytes) == 0 && option_of(fd, SO_TYPE) == SOCK_STREAM &&
           option_of(fd, SO_ACCEPTCONN) == 0;
}

/* Or 0. */
static ino_t inode_of(int fd) {
    struct stat status = {0};
    return syscall(SYS_fstat, fd, &status) == 0 && S_ISSOCK(status.st_mode) ? status.st_ino : 0;
}

struct ofi_accepted ofi_list_accepted(const struct ofi_listener *listener) {
    static const char pattern[] = "/proc/self/fd/*";
    struct ofi_accepted found = {0};
    glob_t names;
    if (listener->bytes == 0 || glob(pattern, GLOB_NOSORT, NULL, &names) != 0) return found;
    found.sockets = calloc(names.gl_pathc, sizeof *found.sockets);
    for (size_t i = 0; found.sockets && i < names.gl_pathc; i++) {
        int fd = (int)strtol(names.gl_pathv[i] + strlen(pattern) - 1, NULL, 10);
        ino_t inode = inode_of(fd);
        if (inode && is_connection_at(fd, listener))
            found.sockets[found.count++] = (struct ofi_socket){fd, inode};
    }
    globfree(&names);
    return found;
}

/* An earlier listener on that port may have left connections, which are somebody else's. */
void ofi_note_listener(struct ofi_listener *listener, const void *address, size_t bytes) {
    if (bytes > sizeof listener->address) return;
    memcpy(&listener->address, address, listener->bytes = bytes);
    struct ofi_accepted earlier = ofi_list_accepted(listener);
    if (!earlier.sockets || earlier.count > 0) listener->bytes = 0;
    free(earlier.sockets);
}

void ofi_close_strays(struct ofi_accepted accepted) {
    for (size_t i = 0; i < accepted.count; i++)
        if (inode_of(accepted.sockets[i].fd) == accepted.sockets[i].inode) close(accepted.sockets[i].fd);
    free(accepted.sockets);
}
