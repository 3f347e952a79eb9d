/* Ranks with few descriptors to spare, from none up to enough. */
#include "containers/common.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/resource.h>

/* With fewer than ENOUGH_TO_TELL, a rank cannot arrive, or cannot then make a link to any peer. */
enum { ENOUGH_TO_TELL = 7, MOST_SPARE = 200 };

/* Weft finds this one, so the limit is as good as hard, though the test can lift it again. ThreadSanitizer
 * calls it before it has started. */
/* NOLINTNEXTLINE(readability-inconsistent-*): the header's names are reserved */
__attribute__((visibility("default"), no_sanitize("thread"))) int setrlimit(__rlimit_resource_t resource,
                                                                            const struct rlimit *limit) {
    return resource == RLIMIT_NOFILE ? (errno = EPERM, -1) : prlimit(0, resource, limit, NULL);
}

static void set_limit(struct rlimit limit) {
    EXPECT(prlimit(0, RLIMIT_NOFILE, &limit, NULL) == 0);
}

static rlim_t limit_that_leaves(int spare) {
    int fd = 0;
    for (; fcntl(fd, F_GETFD) >= 0 || spare-- > 0; fd++) continue;
    return (rlim_t)fd;
}

/* Each step may be the first to need one more: joining, a channel's first use, and a loan. */
static weft_status_t work(struct rank *self, weft_unique_id_t id, struct pool *memory) {
    struct trial trial;
    weft_status_t status = weft_comm_init_rank(&self->comm, self->nranks - 1, id, self->rank);
    if (status != WEFT_OK) return status;
    memory->used = 0;
    trial_prepare(&trial, self->comm, plain_call(ALL_TO_ALL, 20000, 0), memory);
    status = trial_issue(&trial);
    (status == WEFT_OK ? trial_finish : trial_discard)(&trial);
    return status == WEFT_OK ? weft_barrier(self->comm, NULL) : status;
}

/* Collective. */
static bool is_true_of_any(const struct rank *self, bool own) {
    bool any = false;
    for (int rank = 0; rank < self->nranks; rank++) {
        bool theirs = own;
        share(self, rank, &theirs, sizeof theirs);
        any |= theirs;
    }
    return any;
}

/* A rank that is mute, or a rendezvous that cannot answer, has no way to tell the others why. */
static void expect_clear_error(bool peer_is_mute, bool root_is_limited) {
    const char *message = weft_last_error();
    if (strstr(message, "ulimit -n") || (root_is_limited && strstr(message, "rendezvous"))) return;
    if (peer_is_mute && (strstr(message, "not arrived") || strstr(message, "died or left"))) return;
    FAIL("the error does not name the limit");
}

static bool works_with(struct rank *self, unsigned limited, int spare, struct pool *memory) {
    struct rlimit usual;
    weft_unique_id_t id;
    int root = self->nranks - 1;
    if (self->rank == root) EXPECT_OK(weft_get_unique_id(&id));
    EXPECT(getrlimit(RLIMIT_NOFILE, &usual) == 0);
    if (includes(limited, self->rank)) set_limit((struct rlimit){limit_that_leaves(spare), usual.rlim_max});
    share(self, root, &id, sizeof id);
    weft_status_t status = self->rank == root ? WEFT_OK : work(self, id, memory);
    describe("with %d descriptors to spare", spare);
    bool peer_is_mute = spare < ENOUGH_TO_TELL && !includes(limited, self->rank) && !includes(limited, root);
    if (status != WEFT_OK) expect_clear_error(peer_is_mute, includes(limited, root));
    bool failed = is_true_of_any(self, status != WEFT_OK);
    leave(self);
    set_limit(usual);
    return !failed;
}

/* Weft's are all close-on-exec. libfabric 1.17's are not, and with none to spare the plugin cannot find its
 * strays. */
static int count_own_descriptors(void) {
    int count = 0;
    for (int fd = 0; fd < 2 * MOST_SPARE; fd++) count += fcntl(fd, F_GETFD) == FD_CLOEXEC;
    return count;
}

/* The job's last process only makes the ids. A rendezvous that nobody came to keeps its socket. */
static void sweep(struct rank *self, unsigned limited, int least) {
    struct pool memory = {.bytes = MIB};
    EXPECT_OK(weft_mem_alloc((void **)&memory.memory, memory.bytes));
    int most = self->rank == self->nranks - 1 ? INT_MAX : count_own_descriptors(), spare = least;
    while (!works_with(self, limited, spare, &memory)) EXPECT(++spare < MOST_SPARE);
    EXPECT(spare > least && count_own_descriptors() <= most);
    EXPECT_OK(weft_mem_free(memory.memory));
}

static void all_ranks_are_short(struct rank *self) {
    sweep(self, (1U << (self->nranks - 1)) - 1, 0);
}

/* The others wait for WEFT_TIMEOUT for a rank that cannot arrive. */
static int fewest_spare(void) {
    return testing_long() ? 0 : ENOUGH_TO_TELL;
}

static void the_first_rank_is_short(struct rank *self) {
    sweep(self, 1, fewest_spare());
}

static void the_last_rank_is_short(struct rank *self) {
    sweep(self, 1U << (self->nranks - 2), fewest_spare());
}

static void the_rendezvous_is_short(struct rank *self) {
    sweep(self, 1U << (self->nranks - 1), 0);
}

/* Ranks connect on first use, by when the program may have taken all that were left. */
static void descriptors_run_out_after_joining(struct rank *self) {
    struct rlimit usual;
    EXPECT(getrlimit(RLIMIT_NOFILE, &usual) == 0);
    for (int limited = 0; limited < self->nranks; limited++) {
        rejoin(self, NULL);
        meet(self);
        if (self->rank == limited) set_limit((struct rlimit){limit_that_leaves(0), usual.rlim_max});
        meet(self);
        weft_status_t status = try_call(self->comm, plain_call(BROADCAST, 1, 0));
        if (status == WEFT_OK) status = weft_barrier(self->comm, NULL);
        EXPECT(status != WEFT_OK && status != WEFT_TIMED_OUT);
        expect_clear_error(false, false);
        meet(self);
        set_limit(usual);
    }
}

#define SWEEP(body, layout, ...) \
    JOB(body, layout, .unjoined = true, .settings = "WEFT_TIMEOUT=5", __VA_ARGS__)

int main(int argc, char **argv) {
    static const struct job jobs[] = {
        SWEEP(all_ranks_are_short, "aaaa"),
        SWEEP(all_ranks_are_short, "aabb", .long_only = true),
        SWEEP(the_first_rank_is_short, "aaaa", .long_only = true),
        SWEEP(the_first_rank_is_short, "aabb"),
        SWEEP(the_last_rank_is_short, "abbb", .long_only = true),
        SWEEP(the_rendezvous_is_short, "aaaa", .long_only = true),
        JOB(descriptors_run_out_after_joining, "ab", .unjoined = true, .settings = "WEFT_TIMEOUT=10"),
    };
    return run_jobs(jobs, LENGTH(jobs), argc, argv);
}
