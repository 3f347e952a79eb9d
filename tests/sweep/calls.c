#include "sweep/calls.h"

#include "support/rank.h"
#include "sweep/holdings.h"
#include "sweep/imports.h"
#include "sweep/trap.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <glob.h>
#include <hwloc.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>
#include <sys/uio.h>
#include <unistd.h>

_Thread_local bool has_spoken;

static ssize_t spoken(ssize_t bytes) {
    has_spoken |= bytes > 0;
    return bytes;
}

/* ---- Calls that fail ---- */

/* It leaves a message for dlerror(). */
static void *no_symbol(void) {
    return dlsym(RTLD_DEFAULT, "what the sweep withholds");
}

/* Name, result of a failure, its errno, parameters, and the real call. A variadic function gets a word. */
// clang-format off
#define FALLIBLE(X) \
    X(malloc, NULL, ENOMEM, (size_t a), note_block(malloc(a))) \
    X(calloc, NULL, ENOMEM, (size_t a, size_t b), note_block(calloc(a, b))) \
    X(realloc, NULL, ENOMEM, (void *a, size_t b), note_block(realloc(a, b))) \
    X(aligned_alloc, NULL, ENOMEM, (size_t a, size_t b), note_block(aligned_alloc(a, b))) \
    X(strdup, NULL, ENOMEM, (char *a), note_block(strdup(a))) \
    X(open_memstream, NULL, ENOMEM, (char **a, size_t *b), open_memstream(a, b)) \
    X(mmap, MAP_FAILED, ENOMEM, (void *a, size_t b, int c, int d, int e, off_t f), \
      note_mapping(mmap(a, b, c, d, e, f), b)) \
    X(madvise, -1, EAGAIN, (void *a, size_t b, int c), madvise(a, b, c)) \
    X(memfd_create, -1, EMFILE, (char *a, unsigned b), memfd_create(a, b)) \
    X(ftruncate, -1, EFBIG, (int a, off_t b), ftruncate(a, b)) \
    X(process_vm_readv, -1, ENOMEM, (pid_t a, void *b, size_t c, void *d, size_t e, size_t f), \
      process_vm_readv(a, b, c, d, e, f)) \
    X(socket, -1, EMFILE, (int a, int b, int c), socket(a, b, c)) \
    X(bind, -1, ENOMEM, (int a, struct sockaddr *b, socklen_t c), bind(a, b, c)) \
    X(listen, -1, EADDRINUSE, (int a, int b), listen(a, b)) \
    X(accept4, -1, ENFILE, (int a, struct sockaddr *b, socklen_t *c, int d), accept4(a, b, c, d)) \
    X(connect, -1, EADDRNOTAVAIL, (int a, struct sockaddr *b, socklen_t c), connect(a, b, c)) \
    X(getsockname, -1, ENOBUFS, (int a, struct sockaddr *b, socklen_t *c), getsockname(a, b, c)) \
    X(getpeername, -1, ENOBUFS, (int a, struct sockaddr *b, socklen_t *c), getpeername(a, b, c)) \
    X(getsockopt, -1, ENOBUFS, (int a, int b, int c, void *d, socklen_t *e), getsockopt(a, b, c, d, e)) \
    X(setsockopt, -1, ENOBUFS, (int a, int b, int c, void *d, socklen_t e), setsockopt(a, b, c, d, e)) \
    X(send, -1, ENOBUFS, (int a, void *b, size_t c, int d), spoken(send(a, b, c, d))) \
    X(sendto, -1, ENOBUFS, (int a, void *b, size_t c, int d, struct sockaddr *e, socklen_t f), \
      sendto(a, b, c, d, e, f)) \
    X(sendmsg, -1, ENOBUFS, (int a, void *b, int c), sendmsg(a, b, c)) \
    X(recv, -1, ENOMEM, (int a, void *b, size_t c, int d), recv(a, b, c, d)) \
    X(recvfrom, -1, ENOMEM, (int a, void *b, size_t c, int d, struct sockaddr *e, socklen_t *f), \
      recvfrom(a, b, c, d, e, f)) \
    X(recvmsg, -1, ENOMEM, (int a, void *b, int c), recvmsg(a, b, c)) \
    X(eventfd, -1, EMFILE, (unsigned a, int b), eventfd(a, b)) \
    X(epoll_create1, -1, EMFILE, (int a), epoll_create1(a)) \
    X(epoll_ctl, -1, ENOSPC, (int a, int b, int c, void *d), epoll_ctl(a, b, c, d)) \
    X(epoll_wait, -1, EINTR, (int a, void *b, int c, int d), epoll_wait(a, b, c, d)) \
    X(poll, -1, ENOMEM, (void *a, nfds_t b, int c), poll(a, b, c)) \
    X(ppoll, -1, ENOMEM, (void *a, nfds_t b, void *c, void *d), ppoll(a, b, c, d)) \
    X(getifaddrs, -1, EMFILE, (void *a), getifaddrs(a)) \
    X(if_nametoindex, 0, EMFILE, (char *a), if_nametoindex(a)) \
    X(getaddrinfo, EAI_MEMORY, ENOMEM, (char *a, char *b, void *c, void *d), getaddrinfo(a, b, c, d)) \
    X(getnameinfo, EAI_MEMORY, ENOMEM, (void *a, socklen_t b, char *c, socklen_t d, char *e, socklen_t f, int g), \
      getnameinfo(a, b, c, d, e, f, g)) \
    X(gethostname, -1, EPERM, (char *a, size_t b), gethostname(a, b)) \
    X(open, -1, EMFILE, (char *a, int b, mode_t c), open(a, b, c)) \
    X(read, -1, EIO, (int a, void *b, size_t c), read(a, b, c)) \
    X(pread, -1, EIO, (int a, void *b, size_t c, off_t d), pread(a, b, c, d)) \
    X(write, -1, EIO, (int a, void *b, size_t c), write(a, b, c)) \
    X(fcntl, -1, EMFILE, (int a, int b, long c), fcntl(a, b, c)) \
    X(ioctl, -1, ENOMEM, (int a, unsigned long b, void *c), ioctl(a, b, c)) \
    X(access, -1, ENOMEM, (char *a, int b), access(a, b)) \
    X(stat, -1, ENOMEM, (char *a, void *b), stat(a, b)) \
    X(fstat, -1, ENOMEM, (int a, void *b), fstat(a, b)) \
    X(realpath, NULL, ENOMEM, (char *a, char *b), realpath(a, b)) \
    X(glob, GLOB_NOSPACE, ENOMEM, (char *a, int b, int (*c)(const char *, int), glob_t *d), glob(a, b, c, d)) \
    X(fopen, NULL, EMFILE, (char *a, char *b), fopen(a, b)) \
    X(fgets, NULL, EIO, (char *a, int b, FILE *c), fgets(a, b, c)) \
    X(fread, 0, EIO, (void *a, size_t b, size_t c, FILE *d), fread(a, b, c, d)) \
    X(dlopen, no_symbol(), ENOMEM, (char *a, int b), dlopen(a, b)) \
    X(dlsym, no_symbol(), ENOMEM, (void *a, char *b), dlsym(a, b)) \
    X(dlvsym, no_symbol(), ENOMEM, (void *a, char *b, char *c), dlvsym(a, b, c)) \
    X(pthread_create, EAGAIN, EAGAIN, (pthread_t *a, void *b, void *(*c)(void *), void *d), \
      pthread_create(a, b, c, d)) \
    X(pthread_setname_np, EMFILE, EMFILE, (pthread_t a, char *b), pthread_setname_np(a, b)) \
    X(sched_getaffinity, -1, EPERM, (pid_t a, size_t b, void *c), sched_getaffinity(a, b, c)) \
    X(sched_setaffinity, -1, EPERM, (pid_t a, size_t b, void *c), sched_setaffinity(a, b, c)) \
    X(getrandom, -1, EAGAIN, (void *a, size_t b, unsigned c), getrandom(a, b, c)) \
    X(getrlimit, -1, EPERM, (int a, void *b), getrlimit(a, b)) \
    X(setrlimit, -1, EPERM, (int a, void *b), setrlimit(a, b)) \
    X(sysinfo, -1, EPERM, (void *a), sysinfo(a)) \
    X(hwloc_bitmap_alloc, NULL, ENOMEM, (void), hwloc_bitmap_alloc()) \
    X(hwloc_bitmap_set, -1, ENOMEM, (void *a, unsigned b), hwloc_bitmap_set(a, b)) \
    X(hwloc_topology_init, -1, ENOMEM, (void *a), hwloc_topology_init(a)) \
    X(hwloc_topology_load, -1, ENOMEM, (void *a), hwloc_topology_load(a)) \
    X(hwloc_topology_export_xmlbuffer, -1, ENOMEM, (void *a, char **b, int *c, unsigned long d), \
      hwloc_topology_export_xmlbuffer(a, b, c, d))
// clang-format on

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define DEFINE(name, failure, error, parameters, call)     \
    static intptr_t fallible_##name parameters {           \
        if (!trap_springs(#name)) return (intptr_t)(call); \
        intptr_t result = (intptr_t)(failure);             \
        errno = error;                                     \
        return result;                                     \
    }
/* NOLINTEND(bugprone-macro-parentheses) */
#define LIST(name, ...) {#name, (any_function *)fallible_##name},

/* Each returns a whole register, which serves for any integer or pointer. */
FALLIBLE(DEFINE)

static const struct {
    const char *name;
    any_function *function;
} substitutes[] = {{"munmap", (any_function *)unmap}, FALLIBLE(LIST)};

/* ---- Calls that are left alone ---- */

static const char *const left_alone[] = {
    /* Given sound arguments, these cannot fail. */
    "mem@(chr|cmp|cpy|mem|move|set)|str!(dup|ndup)|__isoc*|?(v)snprintf|qsort?(_r)|inet_ntop|gai_strerror",
    "fmin|fmax|ilogb|ldexp|nearbyint|__ctype_*|__errno_location|__tls_get_addr",
    "__stack_chk_fail|__*_chk|__asan_*|__ubsan_*",
    "clock_*|getenv|getpid|uname|sysconf|sched_yield|sig@(action|delset|fillset)|dlerror|ferror",
    "pthread_@(mutex_*|rwlock_*|cond_*|once|self|join|timedjoin_np|detach|sigmask)",
    "hwloc_@(get_*|bitmap_@(first|next|weight|intersects|isincluded)|topology_@(set_*|is_thissystem))",
    /* It only looks: at an address, or at a descriptor. */
    "syscall",
    /* These give things back. */
    "free|close|fclose|dlclose|shutdown|freeaddrinfo|freeifaddrs|globfree|__cxa_finalize",
    "hwloc_@(bitmap_free|free_xmlbuffer|topology_destroy)",
    /* These serve only to ask a launcher, which the sweep does without. */
    "pipe2|posix_spawn*|kill|waitpid|on_exit|eventfd_write",
    /* These serve only to write a trace or a log, which it does without too. */
    "fputc|mkostemp|lstat|fstatfs|rename",
    /* These run as the library loads. */
    "__register_atfork|__cxa_atexit|dladdr",
    /* These can fail, but only inside other libraries, whose own calls are not swept. */
    "XML_*|fprintf",
};

#ifndef CUDA_IMPORTS
#define CUDA_IMPORTS ""
#endif

static bool is_left_alone(const char *name) {
    char pattern[256];
    snprintf(pattern, sizeof pattern, " %s ", name);
    if (strstr(CUDA_IMPORTS, pattern)) return true;
    for (size_t i = 0; i < LENGTH(left_alone); i++) {
        snprintf(pattern, sizeof pattern, "@(%s)", left_alone[i]);
        if (fnmatch(pattern, name, FNM_EXTMATCH) == 0) return true;
    }
    return false;
}

static bool knows_all = true;

static any_function *substitute(const char *name) {
    for (size_t i = 0; i < LENGTH(substitutes); i++)
        if (strcmp(substitutes[i].name, name) == 0) return substitutes[i].function;
    if (is_left_alone(name)) return NULL;
    fprintf(stderr, "Weft imports %s: add it to FALLIBLE or to left_alone in %s\n", name, __FILE__);
    knows_all = false;
    return NULL;
}

bool divert_weft(void) {
    divert_imports(dlopen("libweft.so.0", RTLD_NOW | RTLD_NOLOAD), substitute);
    if (HAVE_OFI_PLUGIN)
        divert_imports(dlopen(BUILD_DIRECTORY "/lib/weft/libweft-ofi.so", RTLD_NOW | RTLD_LOCAL), substitute);
    return knows_all;
}
