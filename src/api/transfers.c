/* Sends and receives. */
#include "api/checks.h"

static weft_status_t check(weft_comm_t comm, size_t count, weft_type_t type,
                           struct weft_transfer_call *call) {
    weft_status_t status = weft_check_handles(comm, type);
    if (status == WEFT_OK && (call->sends || call->peer != WEFT_ANY_SOURCE))
        status = weft_check_rank(comm, "peer", call->peer);
    if (status == WEFT_OK) status = weft_check_size(count, 1, type, &call->bytes);
    if (status == WEFT_OK)
        status =
            weft_check_span(call->sends ? "input" : "output", (struct weft_span){call->buffer, call->bytes});
    if (status != WEFT_OK) return status;
    if (call->tag < 0 && (call->sends || call->tag != WEFT_ANY_TAG))
        return weft_refuse("the tag is %d, not 0 or more", call->tag);
    if (call->envelope && call->envelope->size < sizeof *call->envelope)
        return weft_refuse("the envelope's size is %zu: set it to sizeof(weft_envelope_t)",
                           call->envelope->size);
    if (comm->gpu && (call->tag != 0 || call->peer == WEFT_ANY_SOURCE || call->envelope))
        return weft_refuse("on a GPU, a message has no tag, wildcard or envelope");
    return weft_check_pointer(comm, call->sends ? "input" : "output",
                              (struct weft_span){call->buffer, call->bytes});
}

static weft_status_t issue(const char *function, weft_comm_t comm, void *stream, size_t count,
                           weft_type_t type, struct weft_transfer_call call) {
    weft_status_t status = check(comm, count, type, &call);
    return status == WEFT_OK ? weft_issue(comm, &(struct weft_operation){.stream = stream, .transfer = call})
                             : weft_reject(function, status);
}

weft_status_t weft_send(const void *input, size_t count, weft_type_t type, int peer, weft_comm_t comm,
                        void *stream) {
    return issue(__func__, comm, stream, count, type,
                 (struct weft_transfer_call){true, peer, 0, .buffer = (void *)input});
}

weft_status_t weft_send_tagged(const void *input, size_t count, weft_type_t type, int peer, int tag,
                               weft_comm_t comm, void *stream) {
    return issue(__func__, comm, stream, count, type,
                 (struct weft_transfer_call){true, peer, tag, .buffer = (void *)input});
}

weft_status_t weft_recv(void *output, size_t count, weft_type_t type, int peer, weft_comm_t comm,
                        void *stream) {
    /* NCCL's programs know no wildcard, so for them -1 is a mistake. */
    weft_status_t status = comm ? weft_check_rank(comm, "peer", peer) : WEFT_OK;
    if (status != WEFT_OK) return weft_reject(__func__, status);
    return issue(__func__, comm, stream, count, type,
                 (struct weft_transfer_call){false, peer, 0, .buffer = output});
}

weft_status_t weft_recv_tagged(void *output, size_t count, weft_type_t type, int peer, int tag,
                               weft_envelope_t *envelope, weft_comm_t comm, void *stream) {
    return issue(__func__, comm, stream, count, type,
                 (struct weft_transfer_call){false, peer, tag, output, .envelope = envelope});
}
