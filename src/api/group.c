#include "api/group.h"

#include "kernels/routing/routing.h"

#include <stdio.h>
#include <stdlib.h>

/* A call that waits for its group to end. */
struct noted {
    struct noted *next;
    weft_comm_t comm; /* NULL once it has been handed over */
    weft_comm_t held; /* the same, until this is freed */
    struct weft_operation operation;

    size_t arrays[]; /* and after them its routing, if it has one */
};

struct calls {
    struct noted *first, *last;
    size_t count;
};

struct group {
    int depth;
    struct calls calls;
    weft_status_t refusal;
    char *refusal_message;
};

struct started_group {
    struct weft_request request; /* first, since it is the user's handle */
    struct calls calls;
};

static _Thread_local struct group this_group;

/* ---- Noting ---- */

weft_status_t weft_reject(const char *function, weft_status_t status) {
    struct group *group = &this_group;
    weft_set_error("%s: %s", function, weft_error_text());
    if (group->depth == 0 || group->refusal != WEFT_OK) return status;
    group->refusal = status;
    group->refusal_message = strdup(weft_error_text());
    return status;
}

static void keep_arrays(struct noted *noted, size_t length) {
    struct weft_collective_call *call = &noted->operation.collective;
    const size_t **arrays[] = {&call->input_blocks.counts, &call->input_blocks.offsets,
                               &call->output_blocks.counts, &call->output_blocks.offsets};
    for (size_t i = 0; i < WEFT_LENGTH(arrays); i++)
        if (*arrays[i]) *arrays[i] = memcpy(noted->arrays + i * length, *arrays[i], length * sizeof(size_t));
}

static weft_status_t check_pair(weft_comm_t before, weft_comm_t comm) {
    if (before == comm || !before->gpu || !comm->gpu || weft_comm_enter(before) != WEFT_OK) return WEFT_OK;
    weft_status_t status = weft_gpu_check_pair(before->gpu, comm->gpu);
    weft_comm_leave(before);
    return status;
}

__attribute__((noinline)) static weft_status_t note(struct calls *calls, weft_comm_t comm,
                                                    const struct weft_operation *operation) {
    if (calls->last && check_pair(calls->last->comm, comm) != WEFT_OK)
        return weft_reject("in a group", WEFT_INVALID_USAGE);
    size_t length = operation->is_collective && operation->collective.shape.uneven ? (size_t)comm->nranks : 0;
    const struct weft_routing *routing = operation->is_collective ? operation->collective.routing : NULL;
    struct noted *noted =
        malloc(sizeof *noted + 4 * length * sizeof(size_t) + (routing ? sizeof *routing : 0));
    if (!noted) return weft_reject("in a group", weft_fail_memory("a call"));
    *noted = (struct noted){.comm = comm, .held = comm, .operation = *operation};
    weft_comm_hold(comm);
    if (length > 0) keep_arrays(noted, length);
    if (routing)
        noted->operation.collective.routing = memcpy(noted->arrays + 4 * length, routing, sizeof *routing);
    *(calls->last ? &calls->last->next : &calls->first) = noted;
    calls->last = noted;
    calls->count++;
    return WEFT_OK;
}

/* On a GPU it only enqueues them, but even that may block. */
__attribute__((noinline)) static weft_status_t run_now(weft_comm_t comm, struct weft_queue queue,
                                                       size_t count) {
    weft_status_t status = weft_comm_enter(comm);
    if (status != WEFT_OK) return status;
    status =
        comm->gpu ? weft_gpu_enqueue(comm->gpu, &queue) : weft_progress_run(&comm->progress, &queue, count);
    weft_comm_leave(comm);
    return status;
}

weft_status_t weft_issue(weft_comm_t comm, struct weft_operation *operation) {
    struct group *group = &this_group;
    operation->next = NULL;
    operation->request = NULL;
    if (group->depth > 0) return note(&group->calls, comm, operation);
    if (comm->gpu) return run_now(comm, (struct weft_queue){operation, operation}, 1);
    return weft_progress_run(&comm->progress, &(struct weft_queue){operation, operation}, 1);
}

/* ---- Running ---- */

static void free_calls(struct calls calls) {
    for (struct noted *noted = calls.first, *next; noted; noted = next) {
        next = noted->next;
        weft_comm_let_go(noted->held);
        free(noted);
    }
}

/* Takes all the calls that share the first one's communicator. */
static struct weft_queue take_share(struct noted *first, struct weft_request *request) {
    struct weft_queue queue = {0};
    weft_comm_t comm = first->comm;
    for (struct noted *noted = first; noted; noted = noted->next) {
        if (noted->comm != comm) continue;
        noted->comm = NULL;
        noted->operation.request = request;
        weft_queue_push(&queue, &noted->operation);
    }
    return queue;
}

static void finish_all(struct weft_queue queue, weft_status_t status) {
    while (queue.first)
        weft_request_finish(weft_queue_take(&queue, NULL)->request, status, weft_error_text());
}

/* With no patience, this thread does none of the work. */
static void submit(weft_comm_t comm, struct weft_queue queue, int64_t patience) {
    weft_status_t status = weft_comm_enter(comm);
    if (status != WEFT_OK) {
        finish_all(queue, status);
        return;
    }
    if (patience > 0)
        weft_progress_attempt(&comm->progress, &queue, queue.first->request, patience);
    else
        weft_progress_submit(&comm->progress, &queue);
    weft_comm_leave(comm);
}

static void enqueue(weft_comm_t comm, struct weft_queue queue) {
    finish_all(queue, run_now(comm, queue, 0));
}

static void enqueue_one(struct weft_request *request, struct noted *noted) {
    noted->comm = NULL;
    noted->operation.request = request;
    enqueue(noted->held, (struct weft_queue){&noted->operation, &noted->operation});
}

enum { TURNS = 64 };

/* The first collective from here on whose GPU has this turn, or NULL. */
static struct noted *find_for_turn(struct noted *noted, int turn) {
    while (noted && !(noted->comm && noted->operation.is_collective && noted->comm->device % TURNS == turn))
        noted = noted->next;
    return noted;
}

/* Each GPU's keep their order. The GPUs take turns, since a launch blocks once the driver's queue is full of
 * kernels that wait for another GPU's. */
static void enqueue_collectives(struct weft_request *request, struct noted *first) {
    struct noted *next[TURNS];
    uint64_t turns = 0;
    for (struct noted *noted = first; noted; noted = noted->next)
        if (noted->comm)
            next[noted->comm->device % TURNS] = first, turns |= UINT64_C(1) << noted->comm->device % TURNS;
    while (turns)
        for (uint64_t left = turns; left; left &= left - 1) {
            int turn = __builtin_ctzll(left);
            struct noted *noted = next[turn] = find_for_turn(next[turn], turn);
            if (noted)
                enqueue_one(request, noted);
            else
                turns &= ~(UINT64_C(1) << turn);
        }
}

static void start(struct weft_request *request, struct calls calls) {
    weft_request_init(request, calls.count);
    for (struct noted *noted = calls.first; noted; noted = noted->next) {
        weft_comm_t comm = noted->comm;
        if (comm && !comm->gpu) submit(comm, take_share(noted, request), 0);
    }
    enqueue_collectives(request, calls.first);
    for (struct noted *noted = calls.first; noted; noted = noted->next) {
        weft_comm_t comm = noted->comm;
        if (comm) enqueue(comm, take_share(noted, request));
    }
}

/* The host communicator that all the calls share, or NULL. */
static weft_comm_t only_host(struct calls calls) {
    weft_comm_t comm = calls.first ? calls.first->comm : NULL;
    const struct noted *other = calls.first;
    while (other && other->comm == comm) other = other->next;
    return comm && !other && !comm->gpu ? comm : NULL;
}

static weft_status_t run(struct calls calls) {
    if (!calls.first) return WEFT_OK;
    weft_comm_t comm = only_host(calls);
    if (comm) return run_now(comm, take_share(calls.first, NULL), calls.count);
    struct weft_request request;
    start(&request, calls);
    return weft_request_collect(&request);
}

/* Closes the outermost group. After a failure there are no calls. */
static weft_status_t close_group(struct calls *calls) {
    struct group group = this_group;
    this_group = (struct group){0};
    *calls = group.refusal == WEFT_OK ? group.calls : (struct calls){0};
    if (group.refusal == WEFT_OK) return WEFT_OK;
    weft_set_error("the group did not run, because a call in it was refused: %s",
                   group.refusal_message ? group.refusal_message : "out of memory");
    free(group.refusal_message);
    free_calls(group.calls);
    return group.refusal;
}

weft_status_t weft_group_start(void) {
    this_group.depth++;
    return WEFT_OK;
}

weft_status_t weft_group_end(void) {
    if (this_group.depth == 0)
        return weft_fail(WEFT_INVALID_USAGE, "%s: this thread has no group open", __func__);
    if (--this_group.depth > 0) return WEFT_OK;
    struct calls calls;
    weft_status_t status = close_group(&calls);
    if (status == WEFT_OK) status = run(calls);
    free_calls(calls);
    return status;
}

static weft_status_t end_with_request(const char *function, int64_t patience, weft_request_t *request) {
    if (this_group.depth != 1)
        return weft_fail(WEFT_INVALID_USAGE, "%s: %s", function,
                         this_group.depth ? "only the outermost group can end this way"
                                          : "this thread has no group open");
    struct calls calls;
    weft_status_t status = close_group(&calls);
    if (status != WEFT_OK) return status;
    struct started_group *started = malloc(sizeof *started);
    if (!started) {
        free_calls(calls);
        return weft_fail_memory("a request");
    }
    started->calls = calls;
    *request = &started->request;
    weft_comm_t comm = patience > 0 ? only_host(calls) : NULL;
    if (comm) {
        weft_request_init(*request, calls.count);
        submit(comm, take_share(calls.first, *request), patience);
    } else {
        start(*request, calls);
    }
    return WEFT_OK;
}

weft_status_t weft_group_end_async(weft_request_t *request) {
    if (!request) return weft_refuse_null("the pointer for the request");
    *request = NULL;
    return end_with_request(__func__, 0, request);
}

weft_status_t weft_group_end_within(double seconds, weft_request_t *request) {
    if (!request) return weft_refuse_null("the pointer for the request");
    *request = NULL;
    int64_t patience = 0;
    weft_status_t status = weft_take_seconds(__func__, seconds, &patience);
    if (status == WEFT_OK) status = end_with_request(__func__, patience, request);
    if (status != WEFT_OK || !weft_request_is_done(*request)) return status;
    status = weft_wait(*request);
    *request = NULL;
    return status;
}

weft_status_t weft_request_create(weft_request_t *request) {
    struct started_group *started = calloc(1, sizeof *started);
    if (!started) return weft_fail_memory("a request");
    weft_request_init(*request = &started->request, 1);
    return WEFT_OK;
}

weft_status_t weft_request_check_process(const char *function, weft_request_t request) {
    if (request->generation == weft_generation()) return WEFT_OK;
    return weft_fail(WEFT_INVALID_USAGE,
                     "%s: the request belongs to the process that this one was forked from", function);
}

weft_status_t weft_on_done(weft_request_t request, void (*notify)(void *context), void *context) {
    if (!request || !notify) return weft_refuse_null(request ? "the function" : "the request");
    if (weft_request_check_process(__func__, request) != WEFT_OK) return WEFT_INVALID_USAGE;
    return weft_request_on_done(request, notify, context)
               ? WEFT_OK
               : weft_fail(WEFT_INVALID_USAGE, "%s: the request has such a function already", __func__);
}

weft_status_t weft_test(weft_request_t request, int *done) {
    if (!request || !done) return weft_refuse_null(request ? "the pointer for the answer" : "the request");
    if (weft_request_check_process(__func__, request) != WEFT_OK) return WEFT_INVALID_USAGE;
    *done = weft_request_is_done(request);
    return WEFT_OK;
}

weft_status_t weft_test_within(weft_request_t request, double seconds, int *done) {
    int64_t patience = 0;
    if (!request || !done) return weft_refuse_null(request ? "the pointer for the answer" : "the request");
    weft_status_t status = weft_request_check_process(__func__, request);
    if (status == WEFT_OK) status = weft_take_seconds(__func__, seconds, &patience);
    if (status == WEFT_OK) *done = weft_request_is_done_by(request, weft_now() + patience);
    return status;
}

weft_status_t weft_wait(weft_request_t request) {
    if (!request) return weft_refuse_null("the request");
    if (weft_request_check_process(__func__, request) != WEFT_OK) return WEFT_INVALID_USAGE;
    struct started_group *started = (struct started_group *)request;
    weft_status_t status = weft_request_collect(request);
    free_calls(started->calls);
    free(started);
    return status;
}
