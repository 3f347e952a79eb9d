#include "group.h"

#include "lines.h"

static _Thread_local struct group {
    int depth;
    struct nccl_line *lines;
    struct nccl_failure failure;
} this_group;

ncclResult_t nccl_group_submit(const struct nccl_task *draft) {
    if (this_group.depth > 0) return nccl_group_spoil(nccl_lines_add(&this_group.lines, draft));
    struct nccl_line *lines = NULL;
    ncclResult_t result = nccl_lines_add(&lines, draft);
    return result == ncclSuccess ? nccl_lines_run(lines, &(struct nccl_failure){0}) : result;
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

/* The transfers go first, since a task may finalize or free their communicator. */
static ncclResult_t run_with_tasks(struct group group) {
    struct nccl_failure of_transfers = {0};
    if (group.failure.result == ncclSuccess)
        nccl_failure_keep(&of_transfers, nccl_result(weft_group_end()));
    else
        drop_transfers();
    ncclResult_t result = nccl_lines_run(group.lines, &group.failure);
    return of_transfers.result == ncclSuccess ? result : nccl_failure_report(&of_transfers);
}

ncclResult_t ncclGroupEnd(void) {
    struct group *group = &this_group;
    if (group->depth == 0)
        return nccl_fail(ncclInvalidUsage,
                         "ncclGroupEnd: this thread has no group open; ncclGroupStart opens one");
    if (--group->depth > 0 || (!group->lines && group->failure.result == ncclSuccess))
        return nccl_result(weft_group_end());
    ncclResult_t result = run_with_tasks(*group);
    group->lines = NULL;
    group->failure.result = ncclSuccess;
    return result;
}
