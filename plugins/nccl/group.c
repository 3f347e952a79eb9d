#include "group.h"

#include "errors.h"

#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

struct job {
    struct nccl_creation creation;
    struct nccl_failure failure;
    struct group *group;
    pthread_t thread;
    bool has_thread;
    struct job *next;
};

struct group {
    int depth;
    struct nccl_failure failure;
    struct job *first, *last;
    pthread_mutex_t gate; /* held while the jobs' threads start */
};

static _Thread_local struct group this_group = {.gate = PTHREAD_MUTEX_INITIALIZER};

static ncclResult_t create(const struct nccl_creation *call) {
    if (call->parent) return nccl_result(weft_comm_split(call->parent, call->color, call->key, call->comm));
    /* A client takes a handle that it sees for one that it may destroy. */
    weft_comm_t comm = NULL;
    weft_status_t status = weft_comm_init_rank_on(&comm, call->nranks, call->id, call->rank, call->device);
    *call->comm = comm;
    return nccl_result(status);
}

/* Splits of one parent are collectives on it, so they share a thread, which keeps their order. */
static bool share_thread(const struct job *a, const struct job *b) {
    return a == b || (a->creation.parent && a->creation.parent == b->creation.parent);
}

static bool needs_thread(const struct job *job) {
    const struct job *earlier = job->group->first;
    while (!share_thread(earlier, job)) earlier = earlier->next;
    return earlier == job;
}

static void *run_jobs(void *argument) {
    struct job *first = argument;
    /* Ranks that began while another's thread could not start would wait for it until the timeout. */
    pthread_mutex_lock(&first->group->gate);
    bool all_started = first->group->failure.result == ncclSuccess;
    pthread_mutex_unlock(&first->group->gate);
    for (struct job *job = first; job && all_started; job = job->next)
        if (share_thread(first, job)) nccl_failure_keep(&job->failure, create(&job->creation));
    return NULL;
}

static ncclResult_t start_thread(struct job *job) {
    sigset_t all, before; /* the program's signals are not for this thread */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(&job->thread, NULL, run_jobs, job);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    job->has_thread = error == 0;
    if (job->has_thread) return ncclSuccess;
    return nccl_fail(ncclSystemError, "ncclGroupEnd: cannot start a thread for each new communicator: %s",
                     strerror(error));
}

static void create_all(struct group *group) {
    pthread_mutex_lock(&group->gate);
    for (struct job *job = group->first; job && group->failure.result == ncclSuccess; job = job->next)
        if (needs_thread(job)) nccl_failure_keep(&group->failure, start_thread(job));
    pthread_mutex_unlock(&group->gate);
    for (struct job *job = group->first; job; job = job->next)
        if (job->has_thread) pthread_join(job->thread, NULL);

    while (group->first) {
        struct job *job = group->first;
        group->first = job->next;
        nccl_failure_keep(&group->failure, nccl_failure_report(&job->failure));
        free(job);
    }
}

ncclResult_t nccl_group_create(const struct nccl_creation *creation) {
    struct group *group = &this_group;
    if (group->depth == 0) return create(creation);
    struct job *job = calloc(1, sizeof *job);
    if (!job) return nccl_group_spoil(nccl_fail(ncclSystemError, "out of memory for a call in a group"));
    job->creation = *creation;
    job->group = group;
    if (group->first)
        group->last->next = job;
    else
        group->first = job;
    group->last = job;
    return ncclSuccess;
}

ncclResult_t nccl_group_spoil(ncclResult_t failure) {
    if (this_group.depth > 0) nccl_failure_keep(&this_group.failure, failure);
    return failure;
}

ncclResult_t ncclGroupStart(void) {
    ncclResult_t result = nccl_result(weft_group_start());
    if (result == ncclSuccess) this_group.depth++;
    return result;
}

/* Weft drops a group in which it refused a call, so this makes one that it must refuse. */
static void drop_transfers(void) {
    weft_barrier(NULL, NULL);
    weft_group_end();
}

ncclResult_t ncclGroupEnd(void) {
    struct group *group = &this_group;
    if (group->depth == 0)
        return nccl_fail(ncclInvalidUsage,
                         "ncclGroupEnd: this thread has no group open; ncclGroupStart opens one");
    if (--group->depth > 0) return nccl_result(weft_group_end());

    if (group->first) create_all(group);
    if (group->failure.result == ncclSuccess) return nccl_result(weft_group_end());
    drop_transfers();
    ncclResult_t result = nccl_failure_report(&group->failure);
    group->failure.result = ncclSuccess;
    return result;
}
