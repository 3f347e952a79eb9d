/* Ranks that the kernel refuses something: by a seccomp filter of their own, or by the rules of ptrace. */
#include "containers/common.h"
#include "one_sided/post.h"

#include <errno.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

enum { ANY_FLAGS = -1, REFUSE = SECCOMP_RET_ERRNO | EPERM };

/* For this thread and those that it starts. The flags are the call's third argument. */
static bool filter(long call, int flags, unsigned action) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (unsigned)call, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[2])),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (unsigned)flags, 0, flags != ANY_FLAGS),
        BPF_STMT(BPF_RET | BPF_K, action),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){LENGTH(rules), rules}) == 0;
}

/* ---- Reading a peer's memory ---- */

static void reading_a_peer_is_filtered(struct rank *self) {
    if (self->rank != 1) EXPECT(filter(SYS_process_vm_readv, ANY_FLAGS, REFUSE));
    rejoin(self, "WEFT_SINGLE_COPY=on");
    expect_nodes(self, 1);
    check_traffic(self, NO_RANKS);
}

static void drop_the_right_to_trace(void) {
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct rights[_LINUX_CAPABILITY_U32S_3];
    EXPECT(syscall(SYS_capget, &header, rights) == 0);
    rights->effective &= ~CAP_TO_MASK(CAP_SYS_PTRACE);
    EXPECT(syscall(SYS_capset, &header, rights) == 0);
}

static void a_rank_is_not_dumpable(struct rank *self) {
    static char byte;
    pid_t hidden = getpid();
    drop_the_right_to_trace();
    if (self->rank == 0) EXPECT(prctl(PR_SET_DUMPABLE, 0) == 0);
    share(self, 0, &hidden, sizeof hidden);
    struct iovec place = {&byte, 1};
    EXPECT(self->rank == 0 || process_vm_readv(hidden, &place, 1, &place, 1, 0) < 0);
    rejoin(self, "WEFT_SINGLE_COPY=on");
    expect_nodes(self, 1);
    check_traffic(self, NO_RANKS);
    check_traffic(self, ALL_RANKS);
    leave(self);
    EXPECT(prctl(PR_SET_DUMPABLE, 1) == 0); /* for the leak checker */
}

/* ---- Sharing ---- */

/* With no limit on a peer's silence, a request that goes unanswered would hang. */
static void join_without(struct rank *self, int loner, const char *warning) {
    rejoin(self, "WEFT_PEER_TIMEOUT=0");
    EXPECT(any_has_logged(self, warning));
    EXPECT(any_has_logged(self, loner ? "rank 1 does not share" : "rank 0 does not share"));
    EXPECT(!any_has_logged(self, "rank 2 does not share"));
    expect_nodes(self, 2);
}

static void the_first_rank_has_no_memfd(struct rank *self) {
    keep_log();
    if (self->rank == 0) EXPECT(filter(SYS_memfd_create, ANY_FLAGS, SECCOMP_RET_ERRNO | ENOSYS));
    join_without(self, 0, "cannot create");
    check_traffic(self, ALL_RANKS & ~1U);
}

static void a_rank_cannot_receive_descriptors(struct rank *self) {
    keep_log();
    if (self->rank == 1) EXPECT(filter(SYS_recvmsg, MSG_CMSG_CLOEXEC, REFUSE));
    join_without(self, 1, "cannot pass a descriptor");
    check_traffic(self, ALL_RANKS);
}

/* No filter can see that a message has a descriptor. This one would stop TCP's writes too. */
static void the_first_rank_cannot_send_descriptors(struct rank *self) {
    keep_log();
    if (self->rank == 0) EXPECT(filter(SYS_sendmsg, MSG_NOSIGNAL, REFUSE));
    join_without(self, 0, "cannot pass a descriptor");
}

/* The first agent cannot share memory, and neither may trace. */
static void agents_fall_back_to_the_network(struct rank *self) {
    keep_log();
    EXPECT(filter(SYS_process_vm_readv, ANY_FLAGS, REFUSE));
    if (self->rank == 0) EXPECT(filter(SYS_memfd_create, ANY_FLAGS, SECCOMP_RET_ERRNO | ENOSYS));
    struct post post = open_post(self, MIB);
    check_pieces(&post, PAGE, PAGE, 0);
    close_post(&post);
    EXPECT(any_has_logged(self, "does not share memory"));
}

/* ---- Failures in the midst of the trial ---- */

static const struct rank *doomed;

static void die_at_once(int signal) {
    (void)signal;
    die(doomed); /* NOLINT(bugprone-signal-handler,cert-sig30-c): the process ends here */
}

/* Rank 1 dies as it reads rank 0's nonce. Ranks that went on without it would miss the network plugin. */
static void a_death_is_not_taken_for_distance(struct rank *self) {
    weft_unique_id_t id = share_id(self);
    doomed = self;
    if (self->rank == 1)
        EXPECT(signal(SIGSYS, die_at_once) != SIG_ERR &&
               filter(SYS_pread64, sizeof(uint64_t), SECCOMP_RET_TRAP));
    EXPECT_ERROR(weft_comm_init_rank(&self->comm, self->nranks, id, self->rank), WEFT_PEER_FAILED,
                 "rank 1 (host");
}

static bool filter_something(void) {
    return filter(SYS_memfd_create, ANY_FLAGS, REFUSE);
}

int main(int argc, char **argv) {
    static const struct job jobs[] = {
        JOB(reading_a_peer_is_filtered, "aaa", .unjoined = true),
        JOB(a_rank_is_not_dumpable, "aaa", .unjoined = true),
        JOB(the_first_rank_has_no_memfd, "aaa", .unjoined = true),
        JOB(a_rank_cannot_receive_descriptors, "aaa", .unjoined = true, .long_only = true),
        JOB(the_first_rank_cannot_send_descriptors, "aaa", .unjoined = true),
        JOB(agents_fall_back_to_the_network, "aa", .unjoined = true),
        JOB(a_death_is_not_taken_for_distance, "aaaa", .unjoined = true, .settings = "WEFT_TRANSPORT=none"),
    };
    if (!HAVE_OFI_PLUGIN || !is_possible(filter_something))
        return skip_because("this needs seccomp and the ofi plugin");
    return run_jobs(jobs, LENGTH(jobs), argc, argv);
}
