/* Matching receives with messages. */
#include "executor/host/correspondent.h"

#include <stdlib.h>
#include <string.h>

static struct correspondent *fail(struct weft_post *post, weft_status_t status) {
    weft_mesh_fail(post->mesh, status);
    return NULL;
}

static struct correspondent *correspondent_of(struct weft_post *post, int peer) {
    if (!post->by_peer) post->by_peer = calloc((size_t)post->mesh->options.cluster->nranks, sizeof(void *));
    if (!post->by_peer) return fail(post, weft_fail_memory("sends and receives"));
    if (post->by_peer[peer]) return post->by_peer[peer];

    struct correspondent made = {.next = post->correspondents, .peer = peer};
    weft_status_t status = peer == post->mesh->options.rank
                               ? WEFT_OK
                               : weft_mesh_channel(post->mesh, peer, WEFT_WORD_CHANNEL, &made.words);
    if (status != WEFT_OK) return fail(post, status);
    struct correspondent *correspondent = malloc(sizeof made);
    if (!correspondent) return fail(post, weft_fail_memory("sends and receives"));
    *correspondent = made;
    return post->by_peer[peer] = post->correspondents = correspondent;
}

static bool accepts(const struct weft_transfer_call *receive, const struct notice *notice) {
    return (receive->peer == WEFT_ANY_SOURCE || receive->peer == notice->peer) &&
           (receive->tag == WEFT_ANY_TAG || receive->tag == notice->tag);
}

static void deliver(struct weft_post *post, struct weft_operation *operation, const struct notice *notice,
                    const void *data) {
    struct weft_transfer_call *receive = &operation->transfer;
    struct correspondent *sender = post->by_peer[notice->peer];
    if (receive->envelope ? notice->bytes > receive->bytes : notice->bytes != receive->bytes) {
        weft_queue_push(&post->unmatched, operation);
        fail(post, weft_fail(WEFT_MISMATCH, "rank %d sent %zu bytes with tag %d, but rank %d expects %s%zu",
                             notice->peer, notice->bytes, notice->tag, post->mesh->options.rank,
                             receive->envelope ? "at most " : "", receive->bytes));
        return;
    }
    if (receive->envelope)
        *receive->envelope =
            (weft_envelope_t){receive->envelope->size, notice->peer, notice->tag, notice->bytes};
    receive->peer = notice->peer;
    receive->bytes = notice->bytes;
    operation->ticket = notice->ticket;
    if (notice->ticket) {
        weft_queue_push(&sender->stages[UNGRANTED], operation);
        return;
    }
    if (notice->bytes > 0) memcpy(receive->buffer, data, notice->bytes);
    sender->budget_owed += notice->bytes + WEFT_EAGER_OVERHEAD;
    weft_post_finish(post, operation);
}

void weft_post_hear(struct weft_post *post, const struct notice *notice, const void *data) {
    for (struct weft_operation *before = NULL, *receive = post->unmatched.first; receive;
         before = receive, receive = receive->next)
        if (accepts(&receive->transfer, notice)) {
            deliver(post, weft_queue_take(&post->unmatched, before), notice, data);
            return;
        }
    size_t bytes = notice->ticket ? 0 : notice->bytes;
    struct notice *kept = malloc(sizeof *kept + bytes);
    if (!kept) {
        fail(post, weft_fail_memory("an early message"));
        return;
    }
    *kept = *notice;
    if (bytes > 0) memcpy(kept->data, data, bytes);
    *(post->first_notice ? &post->last_notice->next : &post->first_notice) = kept;
    post->last_notice = kept;
}

static void add_receive(struct weft_post *post, struct weft_operation *operation) {
    struct notice *before = NULL, *notice = post->first_notice;
    for (; notice && !accepts(&operation->transfer, notice); notice = notice->next) before = notice;
    if (!notice) {
        weft_queue_push(&post->unmatched, operation);
        return;
    }
    *(before ? &before->next : &post->first_notice) = notice->next;
    if (post->last_notice == notice) post->last_notice = before;
    deliver(post, operation, notice, notice->data);
    /* Such a receive ends without a turn of the engine, and the sender may need the budget before the next.
     */
    if (weft_fault_status(post->mesh->options.fault) == WEFT_OK && post->mesh->suspicion.status == WEFT_OK)
        weft_correspondent_return_budget(post->by_peer[notice->peer]);
    free(notice);
}

/* Those of a GPU's communicator only carry its kernels' messages. */
static int64_t record(const struct weft_post *post, const struct weft_transfer_call *call) {
    const struct weft_mesh_options *options = &post->mesh->options;
    if (options->cluster->on_gpus) return 0;
    return weft_start_transfer(options->recorder, call->sends, call->peer, call->tag, call->bytes);
}

void weft_post_add(struct weft_post *post, struct weft_operation *operation) {
    int peer = operation->transfer.peer;
    struct correspondent *correspondent = peer == WEFT_ANY_SOURCE ? NULL : correspondent_of(post, peer);
    post->open++;
    operation->moved = 0;
    operation->number = record(post, &operation->transfer);
    if (!operation->transfer.sends)
        add_receive(post, operation);
    else /* without a correspondent, the fault will end it */
        weft_queue_push(correspondent ? &correspondent->stages[UNSENT] : &post->unmatched, operation);
}

bool weft_post_advance(struct weft_post *post) {
    const struct weft_channel *newest = post->mesh->correspondents;
    for (const struct weft_channel *channel = newest; channel != post->newest_channel;
         channel = channel->next_correspondent)
        correspondent_of(post, channel->peer);
    post->newest_channel = newest;

    bool moved = false;
    for (struct correspondent *each = post->correspondents; each && post->mesh->suspicion.status == WEFT_OK;
         each = each->next)
        moved |= weft_correspondent_advance(post, each);
    return moved;
}

void weft_post_visit(const struct weft_post *post,
                     void (*visit)(void *context, const struct weft_operation *operation), void *context) {
    for (const struct weft_operation *each = post->unmatched.first; each; each = each->next)
        visit(context, each);
    for (const struct correspondent *correspondent = post->correspondents; correspondent;
         correspondent = correspondent->next)
        for (int stage = 0; stage < STAGES; stage++)
            for (const struct weft_operation *each = correspondent->stages[stage].first; each;
                 each = each->next)
                visit(context, each);
}

void weft_post_abandon(struct weft_post *post) {
    weft_queue_join(post->finished, &post->unmatched);
    for (struct correspondent *correspondent = post->correspondents; correspondent;
         correspondent = correspondent->next)
        for (int stage = 0; stage < STAGES; stage++)
            weft_queue_join(post->finished, &correspondent->stages[stage]);
    post->open = 0;
}

void weft_post_free(struct weft_post *post) {
    for (struct notice *notice = post->first_notice, *next; notice; notice = next) {
        next = notice->next;
        free(notice);
    }
    for (struct correspondent *correspondent = post->correspondents, *next; correspondent;
         correspondent = next) {
        next = correspondent->next;
        free(correspondent);
    }
    free(post->by_peer);
}
