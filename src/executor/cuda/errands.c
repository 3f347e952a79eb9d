/* A group's sends and receives, dealt out to the blocks of one launch. */
#include "executor/cuda/state.h"

#include <stdlib.h>

struct dealt {
    struct weft_gpu_errand errand;
    uint32_t block, order;
};

struct deal {
    struct weft_gpu_executor *gpu;
    struct dealt *items;
    uint32_t count;
};

/* ---- Dealing ---- */

/* Those of one port stay together, in the order of their calls. */
static int compare_dealt(const void *left, const void *right) {
    const struct dealt *a = left, *b = right;
    if (a->block != b->block) return a->block < b->block ? -1 : 1;
    if (a->errand.port != b->errand.port) return a->errand.port < b->errand.port ? -1 : 1;
    return a->order < b->order ? -1 : 1;
}

/* A send with a region waits for its receiver, so only one that can be lent whole gets it. */
static const struct weft_gpu_region *lending_region(const struct weft_gpu_executor *gpu,
                                                    const struct weft_transfer_call *call) {
    if (!call->sends || call->bytes < WEFT_GPU_LEAST_LOAN_BYTES) return NULL;
    const struct weft_gpu_region *region = weft_region_of(gpu, call->buffer);
    return region == weft_region_of(gpu, (const char *)call->buffer + call->bytes - 1) ? region : NULL;
}

static weft_status_t add_transfer(struct deal *deal, const struct weft_transfer_call *call,
                                  const void *own_source) {
    struct weft_gpu_executor *gpu = deal->gpu;
    const struct weft_gpu_region *region = lending_region(gpu, call);
    weft_status_t status = WEFT_OK;
    int stripes = gpu->has_many_relayed && !weft_is_direct(gpu, call->peer) ? 1 : WEFT_GPU_STRIPES;
    for (int stripe = 0; stripe < stripes && status == WEFT_OK; stripe++) {
        if (stripe > 0 && call->bytes <= (size_t)stripe * gpu->site.slot_bytes) break;
        struct dealt *item = &deal->items[deal->count];
        *item = (struct dealt){{call->buffer, own_source, region, call->bytes, UINT32_MAX, call->peer,
                                (uint8_t)stripe, (uint8_t)stripes, .sends = call->sends},
                               .order = deal->count};
        deal->count++;
        item->block =
            (uint32_t)((2 * call->peer + call->sends) * WEFT_GPU_STRIPES + stripe + call->peer / 2) %
            (uint32_t)gpu->blocks;
        if (!own_source)
            status = weft_port_to(gpu, call->peer, gpu->blocks + stripe, call->sends, &item->errand.port);
    }
    return status;
}

static const struct weft_operation *next_own(const struct weft_gpu_executor *gpu,
                                             const struct weft_operation *operation, bool sends) {
    while (operation && (operation->is_collective || operation->transfer.peer != gpu->rank ||
                         operation->transfer.sends != sends))
        operation = operation->next;
    return operation;
}

/* What a rank sends itself is copied straight to its receive. */
static weft_status_t add_own_transfers(struct deal *deal, const struct weft_operation *first) {
    const struct weft_operation *send = next_own(deal->gpu, first, true),
                                *receive = next_own(deal->gpu, first, false);
    for (; send || receive;
         send = next_own(deal->gpu, send->next, true), receive = next_own(deal->gpu, receive->next, false)) {
        if (!send || !receive || send->transfer.bytes != receive->transfer.bytes)
            return weft_fail(WEFT_MISMATCH,
                             "on a GPU, rank %d's sends to itself and receives from itself must pair up "
                             "within a group, with equal lengths",
                             deal->gpu->rank);
        if (send->transfer.bytes > 0) add_transfer(deal, &receive->transfer, send->transfer.buffer);
    }
    return WEFT_OK;
}

static weft_status_t launch_deal(const struct weft_gpu_stream *stream, struct deal *deal) {
    struct weft_gpu_round round = {.site = stream->gpu->site};
    void *note = NULL;
    weft_status_t status = weft_gpu_note(stream, deal->count * sizeof *round.errands, &note);
    if (status != WEFT_OK) return status;
    struct weft_gpu_errand *errands = note;
    int blocks = 0;
    qsort(deal->items, deal->count, sizeof *deal->items, compare_dealt);
    for (uint32_t i = 0; i < deal->count; i++) {
        const struct dealt *item = &deal->items[i];
        bool same_block = i > 0 && item[-1].block == item->block;
        errands[i] = item->errand;
        errands[i].follows = same_block && item[-1].errand.port == item->errand.port;
        blocks += !same_block;
        round.starts[blocks] = i + 1;
        if (i + 1 - round.starts[blocks - 1] > WEFT_GPU_MOST_ERRANDS)
            return weft_fail(WEFT_INVALID_USAGE, "the group has too many sends and receives for a GPU");
    }
    round.errands = errands;
    return weft_gpu_launch(stream, weft_gpu_round_kernel(), blocks, &round.site);
}

/* ---- The ledger ---- */

/* Captured ones are counted when they are replayed, from sums that their ticket leads to. */
static weft_status_t keep_sums(struct weft_gpu_stream *stream, const struct weft_operation *first) {
    void *note = NULL;
    weft_status_t status = weft_gpu_note(stream, sizeof(struct weft_transfer_sums), &note);
    if (status != WEFT_OK) return status;
    struct weft_transfer_sums *sums = note;
    for (int sends = 0; sends < 2; sends++) {
        int64_t calls = 0, bytes = 0;
        for (const struct weft_operation *each = first; each; each = each->next)
            if (!each->is_collective && each->transfer.sends == sends)
                calls++, bytes += (int64_t)each->transfer.bytes;
        weft_set(&sums->calls[sends], calls);
        weft_set(&sums->bytes[sends], bytes);
    }
    stream->ticket =
        (union weft_gpu_ticket){.sort = WEFT_REPLAYED_TRANSFERS,
                                .value = (uint64_t)((uint32_t *)note - stream->gpu->programs_on_host)};
    return WEFT_OK;
}

static weft_status_t enter_transfers(struct weft_gpu_stream *stream, const struct weft_operation *first,
                                     bool launches) {
    struct weft_recorder *recorder = &stream->gpu->host->engine.recorder;
    for (const struct weft_operation *each = first; each; each = each->next) {
        if (each->is_collective) continue;
        const struct weft_transfer_call *call = &each->transfer;
        int kind = call->sends ? WEFT_KIND_SEND : WEFT_KIND_RECEIVE;
        struct weft_entry *entry = weft_enter_transfer(recorder, kind, call->peer, call->tag, call->bytes);
        if (stream->captures || !launches) weft_set(&entry->ended, WEFT_UNTIMED);
        if (!stream->captures) weft_count_gpu_calls(recorder->ledger, kind, 1, (int64_t)call->bytes);
    }
    stream->ticket = (union weft_gpu_ticket){.sort = WEFT_TRANSFERS,
                                             .value = (uint64_t)weft_get(&recorder->ledger->head.transfers)};
    return stream->captures && launches ? keep_sums(stream, first) : WEFT_OK;
}

weft_status_t weft_gpu_run_errands(struct weft_gpu_stream *stream, const struct weft_queue *operations) {
    size_t count = 1;
    for (const struct weft_operation *each = operations->first; each; each = each->next) count++;
    struct deal deal = {stream->gpu, .items = calloc(count * WEFT_GPU_STRIPES, sizeof *deal.items)};
    weft_status_t status =
        deal.items ? add_own_transfers(&deal, operations->first) : weft_fail_memory("a group");
    for (const struct weft_operation *each = operations->first; each && status == WEFT_OK; each = each->next)
        if (!each->is_collective && each->transfer.peer != stream->gpu->rank)
            status = add_transfer(&deal, &each->transfer, NULL);
    if (status == WEFT_OK) status = enter_transfers(stream, operations->first, deal.count > 0);
    if (status == WEFT_OK && deal.count > 0) status = launch_deal(stream, &deal);
    free(deal.items);
    return status;
}
