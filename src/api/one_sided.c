/* The calls of one_sided.h, and the checks of their arguments. */
#include "agent/agent.h"
#include "api/checks.h"

#include <inttypes.h>
#include <stdlib.h>

/* Unlike weft_reject(), it spoils no group. */
static weft_status_t in(const char *function, weft_status_t status) {
    return status == WEFT_OK ? WEFT_OK : weft_fail(status, "%s: %s", function, weft_error_text());
}

static weft_status_t check_agent(weft_agent_t agent) {
    if (!agent) return weft_refuse("the agent is NULL");
    if (agent->generation == weft_generation()) return WEFT_OK;
    return weft_fail(WEFT_INVALID_USAGE, "the agent belongs to the process that this one was forked from");
}

static weft_status_t check_window(weft_window_t window) {
    return window ? check_agent(window->agent) : weft_refuse("the window is NULL");
}

static weft_status_t check_options_size(size_t given, size_t known) {
    return given >= known
               ? WEFT_OK
               : weft_refuse("the options' size is %zu, not %zu: start from the initializer", given, known);
}

/* ---- Agents ---- */

weft_status_t weft_agent_create(weft_agent_t *agent, const weft_agent_options_t *options) {
    static const weft_agent_options_t usual = WEFT_AGENT_OPTIONS_INITIALIZER;
    if (!agent) return weft_refuse_null("the pointer for the agent");
    *agent = NULL;
    if (!options) options = &usual;
    weft_status_t status = check_options_size(options->size, sizeof usual);
    int device = status == WEFT_OK ? options->device : WEFT_ON_HOST;
    if (status == WEFT_OK) status = weft_resolve_device(&device);
    return in(__func__, status == WEFT_OK ? weft_agent_open(device, agent) : status);
}

weft_status_t weft_agent_destroy(weft_agent_t agent) {
    if (!agent) return weft_refuse_null("the agent");
    if (agent->generation == weft_generation()) weft_agent_close(agent);
    return WEFT_OK;
}

weft_status_t weft_agent_disconnect(weft_agent_t agent, const weft_descriptor_t *descriptor) {
    struct weft_target target;
    weft_status_t status = check_agent(agent);
    if (status == WEFT_OK && descriptor) status = weft_descriptor_open(descriptor, &target);
    if (status == WEFT_OK) weft_agent_abort_pairs(agent, descriptor ? &target.agent : NULL);
    return in(__func__, status);
}

weft_status_t weft_agent_receive(weft_agent_t agent, double seconds, void *buffer, size_t *bytes) {
    int64_t patience = 0;
    if (!buffer || !bytes) return weft_refuse_null(buffer ? "the pointer for the length" : "the buffer");
    *bytes = 0;
    weft_status_t status = in(__func__, check_agent(agent));
    if (status == WEFT_OK) status = weft_take_seconds(__func__, seconds, &patience);
    if (status == WEFT_OK) *bytes = weft_notification_take(agent, weft_now() + patience, buffer);
    return status;
}

/* ---- Windows ---- */

weft_status_t weft_window_register(weft_agent_t agent, void *buffer, size_t bytes, unsigned access,
                                   weft_window_t *window) {
    if (!window) return weft_refuse_null("the pointer for the window");
    *window = NULL;
    weft_status_t status = check_agent(agent);
    if (status == WEFT_OK) status = weft_check_size(bytes, 1, WEFT_UINT8, &bytes);
    if (status == WEFT_OK) status = weft_check_span("buffer", (struct weft_span){buffer, bytes});
    if (status == WEFT_OK && access > (WEFT_PEERS_READ | WEFT_PEERS_WRITE))
        status = weft_refuse("the access is %u, not made of WEFT_PEERS_READ and WEFT_PEERS_WRITE", access);
    return in(__func__, status == WEFT_OK ? weft_window_open(agent, buffer, bytes, access, window) : status);
}

weft_status_t weft_window_deregister(weft_window_t window) {
    weft_status_t status = window ? check_window(window) : WEFT_OK;
    if (window && status == WEFT_OK) weft_window_close(window);
    return in(__func__, status);
}

weft_status_t weft_window_export(weft_window_t window, weft_descriptor_t *descriptor) {
    if (!descriptor) return weft_refuse_null("the pointer for the descriptor");
    weft_status_t status = check_window(window);
    if (status != WEFT_OK) return in(__func__, status);
    *descriptor = weft_descriptor_seal(
        (struct weft_target){.agent = window->agent->name,
                             .bytes = window->bytes,
                             .pass = weft_door_pass(window->agent->door, window->number)});
    return WEFT_OK;
}

weft_status_t weft_descriptor_bytes(const weft_descriptor_t *descriptor, size_t *bytes) {
    struct weft_target target;
    if (!descriptor || !bytes)
        return weft_refuse_null(bytes ? "the descriptor" : "the pointer for the length");
    weft_status_t status = weft_descriptor_open(descriptor, &target);
    *bytes = status == WEFT_OK ? target.bytes : 0;
    return in(__func__, status);
}

/* ---- Transfers ---- */

struct call {
    bool reads;
    weft_window_t local;
    const weft_descriptor_t *remote;
    const weft_piece_t *pieces;
    size_t count;
    const weft_transfer_options_t *options;
};

static weft_status_t check_piece(size_t number, size_t offset, size_t bytes, const char *whose,
                                 uint64_t room) {
    if (weft_fits(offset, bytes, room)) return WEFT_OK;
    return weft_refuse("piece %zu, of %zu bytes at offset %zu, lies outside %s window of %" PRIu64 " bytes",
                       number, bytes, offset, whose, room);
}

static weft_status_t check_call(const struct call *call, struct weft_target *target) {
    const weft_transfer_options_t *options = call->options;
    weft_status_t status = check_window(call->local);
    if (status == WEFT_OK) status = check_options_size(options->size, sizeof *options);
    if (status != WEFT_OK) return status;
    if (!call->remote) return weft_refuse("the descriptor is NULL");
    if (call->count > WEFT_MAX_PIECES)
        return weft_refuse("there are %zu pieces, and a transfer takes %d", call->count, WEFT_MAX_PIECES);
    if (!call->pieces && call->count > 0) return weft_refuse("the pieces are NULL");
    if (options->notification_bytes > WEFT_MAX_NOTIFICATION_BYTES)
        return weft_refuse("the notification has %zu bytes, and the limit is %d", options->notification_bytes,
                           WEFT_MAX_NOTIFICATION_BYTES);
    if (!options->notification && options->notification_bytes > 0)
        return weft_refuse("the notification is NULL");
    status = weft_descriptor_open(call->remote, target);
    for (size_t i = 0; i < call->count && status == WEFT_OK; i++) {
        const weft_piece_t *piece = &call->pieces[i];
        status = check_piece(i, piece->local, piece->bytes, "the local", call->local->bytes);
        if (status == WEFT_OK)
            status = check_piece(i, piece->remote, piece->bytes, "the peer's", target->bytes);
    }
    return status;
}

/* Pieces that follow each other on both sides become one. */
static void add_extent(struct weft_order *order, struct weft_extent extent) {
    struct weft_extent *last = order->nextents > 0 ? &order->extents[order->nextents - 1] : NULL;
    if (last && last->from + last->bytes == extent.from && last->to + last->bytes == extent.to)
        last->bytes += extent.bytes;
    else if (extent.bytes > 0)
        order->extents[order->nextents++] = extent;
}

static struct weft_order *write_order(const struct call *call, uint64_t window) {
    size_t notification_bytes = call->options->notification_bytes;
    struct weft_order *order =
        malloc(sizeof *order + call->count * sizeof *order->extents + notification_bytes);
    if (!order) return NULL;
    *order = (struct weft_order){window, .reads = call->reads, .notification_bytes = notification_bytes};
    for (size_t i = 0; i < call->count; i++) {
        weft_piece_t piece = call->pieces[i];
        add_extent(order, call->reads ? (struct weft_extent){piece.remote, piece.local, piece.bytes}
                                      : (struct weft_extent){piece.local, piece.remote, piece.bytes});
    }
    if (notification_bytes > 0)
        memcpy(order->extents + order->nextents, call->options->notification, notification_bytes);
    return order;
}

/* A transfer that is handed over may end, and be freed, at any moment. */
static weft_status_t submit(const struct weft_target *target, struct weft_transfer *transfer,
                            weft_request_t *request) {
    weft_status_t status = weft_request_create(request);
    if (status != WEFT_OK) return status;
    transfer->request = *request;
    status = weft_agent_submit(target, transfer);
    if (status == WEFT_OK) return WEFT_OK;
    weft_request_finish(*request, WEFT_OK, "");
    weft_wait(*request);
    *request = NULL;
    return status;
}

static weft_status_t start(struct call call, weft_request_t *request) {
    static const weft_transfer_options_t usual = WEFT_TRANSFER_OPTIONS_INITIALIZER;
    struct weft_target target;
    if (!request) return weft_refuse("the pointer for the request is NULL");
    *request = NULL;
    if (!call.options) call.options = &usual;
    weft_status_t status = check_call(&call, &target);
    if (status != WEFT_OK) return status;
    struct weft_transfer *transfer = malloc(sizeof *transfer);
    if (!transfer) return weft_fail_memory("a transfer");
    *transfer = (struct weft_transfer){
        .window = call.local, .key = target.pass.key, .order = write_order(&call, target.pass.number)};
    if (!transfer->order) status = weft_fail_memory("the pieces of a transfer");
    if (status == WEFT_OK && call.local->gpu)
        status = weft_mark_set(call.local->agent->device, call.options->stream, &transfer->mark);
    if (status == WEFT_OK) status = submit(&target, transfer, request);
    if (status != WEFT_OK) weft_transfer_free(transfer);
    return status;
}

weft_status_t weft_write(weft_window_t local, const weft_descriptor_t *remote, const weft_piece_t *pieces,
                         size_t count, const weft_transfer_options_t *options, weft_request_t *request) {
    return in(__func__, start((struct call){false, local, remote, pieces, count, options}, request));
}

weft_status_t weft_read(weft_window_t local, const weft_descriptor_t *remote, const weft_piece_t *pieces,
                        size_t count, const weft_transfer_options_t *options, weft_request_t *request) {
    return in(__func__, start((struct call){true, local, remote, pieces, count, options}, request));
}
