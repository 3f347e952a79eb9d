#include "executor/host/buffers.h"

#include "channel/net.h"

#include <stdio.h>

/* It may be done on another thread, which has a message of its own. */
struct enrolment {
    struct weft_buffer buffer;
    uintptr_t number;
    weft_status_t status;
    char message[WEFT_MESSAGE_BYTES];
};

static void enrol(struct weft_mesh *mesh, void *argument) {
    struct enrolment *enrolment = argument;
    if (mesh->net) enrolment->status = weft_net_register(mesh->net, &enrolment->buffer, &enrolment->number);
    snprintf(enrolment->message, sizeof enrolment->message, "%s", weft_error_text());
}

static void strike_off(struct weft_mesh *mesh, void *number) {
    if (mesh->net) weft_net_deregister(mesh->net, *(uintptr_t *)number);
}

static void run_chore(struct weft_progress *progress, weft_chore_fn *chore, void *argument) {
    struct weft_operation operation = {.chore = chore, .argument = argument};
    weft_progress_run(progress, &(struct weft_queue){&operation, &operation}, 1);
}

weft_status_t weft_register_buffer(struct weft_progress *progress, struct weft_buffer buffer,
                                   uintptr_t *number) {
    struct enrolment enrolment = {.buffer = buffer};
    if (buffer.bytes > 0) run_chore(progress, enrol, &enrolment);
    *number = enrolment.number;
    return enrolment.status == WEFT_OK ? WEFT_OK : weft_fail(enrolment.status, "%s", enrolment.message);
}

void weft_deregister_buffer(struct weft_progress *progress, uintptr_t number) {
    if (number) run_chore(progress, strike_off, &number);
}
