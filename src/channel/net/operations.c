/* Writes, flushes and notes, from their start to their end. */
#include "channel/net/connection.h"

#include <stdlib.h>

struct weft_net_operation *weft_operation_new(struct weft_net *net, struct weft_remote *remote, int rail) {
    struct weft_net_operation *operation = net->free_operations;
    if (operation) {
        net->free_operations = operation->next;
    } else if ((operation = malloc(sizeof *operation))) {
        operation->next_made = net->operations;
        net->operations = operation;
    } else {
        weft_mesh_fail(net->mesh, weft_fail_memory("a message"));
        return NULL;
    }
    operation->remote = remote;
    operation->rail = rail;
    return operation;
}

static struct weft_path_state *path_of(const struct weft_net_operation *operation) {
    return &operation->remote->paths[operation->rail].now;
}

static bool is_wanted(const struct weft_net_operation *operation) {
    return !operation->remote->leaving || operation->kind == WEFT_FLUSH;
}

/* ---- Ending ---- */

static void forget(struct weft_net *net, struct weft_net_operation *operation) {
    (*(operation->kind == WEFT_PROBE ? &path_of(operation)->pings : &path_of(operation)->unended))--;
    if (operation->kind == WEFT_WRITE) {
        --*operation->unended;
        weft_bulk_retire(operation->connection);
    }
    operation->kind = WEFT_UNUSED;
    operation->next = net->free_operations;
    net->free_operations = operation;
}

/* On a lone rail, a call cannot go on without its write or its grant. It may not need a credit. */
static void report_failure(struct weft_net *net, const struct weft_net_operation *operation) {
    int peer = operation->remote->rank;
    const struct weft_rail *rail = &net->rails[operation->rail];
    weft_add(&weft_rail_counters(net, operation->rail)->errors, 1);
    if (weft_net_fails_over(net) || (operation->kind == WEFT_NOTE && operation->note.kind != WEFT_NOTE_GRANT))
        weft_watch_doubt(net, operation->remote, operation->rail, rail->error);
    else
        weft_mesh_suspect(net->mesh, peer,
                          weft_fail(WEFT_PEER_FAILED, "rank %d lost its network connection to %s: %s",
                                    weft_net_rank(net),
                                    weft_control_name(net->mesh->options.control, peer).text, rail->error));
}

void weft_operation_end(struct weft_net *net, struct weft_net_operation *operation, bool failed) {
    if (operation->kind != WEFT_PROBE) path_of(operation)->events++;
    if (failed && operation->kind != WEFT_PROBE && is_wanted(operation)) report_failure(net, operation);
    if (!failed && operation->kind == WEFT_FLUSH)
        weft_landing_flushed(operation->connection, operation->write.immediate);
    forget(net, operation);
}

void weft_operations_drop(struct weft_net *net, int rail) {
    for (const struct weft_net_operation *each = net->rails[rail].refused; each; each = each->next)
        net->nrefused--;
    net->rails[rail].refused = net->rails[rail].last_refused = NULL;
    for (struct weft_net_operation *each = net->operations; each; each = each->next_made)
        if (each->kind != WEFT_UNUSED && each->rail == rail) forget(net, each);
}

void weft_operations_free(struct weft_net *net) {
    for (struct weft_net_operation *each = net->operations, *next; each; each = next) {
        next = each->next_made;
        free(each);
    }
}

/* ---- Starting ---- */

static weft_transport_result_t hand_over(const struct weft_net *net, struct weft_net_operation *operation) {
    weft_endpoint_t *endpoint = net->rails[operation->rail].endpoint;
    weft_write_t *write = &operation->write;
    if (operation->kind == WEFT_FLUSH)
        return net->plugin.flush(endpoint, write->region, write->address, operation);
    if (operation->kind != WEFT_WRITE)
        return net->plugin.send(endpoint, path_of(operation)->handle, &operation->note,
                                sizeof operation->note, operation);
    write->peer = path_of(operation)->handle;
    write->context = operation;
    return net->plugin.write(endpoint, write);
}

/* Returns whether it is off the caller's hands. */
static bool submit(struct weft_net *net, struct weft_net_operation *operation) {
    weft_transport_result_t result = hand_over(net, operation);
    if (result == WEFT_TRANSPORT_FAILED) weft_operation_end(net, operation, true);
    if (result != WEFT_TRANSPORT_AGAIN) return true;
    struct weft_rail *rail = &net->rails[operation->rail];
    operation->next = NULL;
    *(rail->refused ? &rail->last_refused->next : &rail->refused) = operation;
    rail->last_refused = operation;
    net->nrefused++;
    return false;
}

void weft_operation_start(struct weft_net *net, struct weft_net_operation *operation) {
    path_of(operation)->unended++;
    path_of(operation)->posted += operation->kind != WEFT_FLUSH;
    weft_add(&operation->remote->tally->posted, operation->kind != WEFT_FLUSH);
    if (operation->kind == WEFT_WRITE) {
        ++*operation->unended;
        weft_add(&operation->remote->tally->bytes, (int64_t)operation->write.bytes);
        weft_add(&weft_rail_counters(net, operation->rail)->bytes, (int64_t)operation->write.bytes);
    }
    if (!submit(net, operation)) net->weary = false, net->queue_moved = true;
}

/* A refusal may concern only one peer, so all get their turn. */
void weft_operations_retry(struct weft_net *net) {
    for (struct weft_rail *rail = net->rails; rail < net->rails + net->nrails; rail++) {
        struct weft_net_operation *refused = rail->refused;
        rail->refused = NULL;
        for (struct weft_net_operation *next; refused; refused = next) {
            next = refused->next;
            net->nrefused--;
            if (!is_wanted(refused))
                forget(net, refused);
            else
                net->queue_moved |= submit(net, refused);
        }
    }
}

bool weft_send_probe(struct weft_net *net, struct weft_remote *remote, int rail, enum weft_note_kind kind) {
    struct weft_net_operation *operation = weft_operation_new(net, remote, rail);
    if (!operation) return false;
    operation->kind = WEFT_PROBE;
    operation->note = (struct weft_note){net->job, (uint32_t)weft_net_rank(net),
                                         .epoch = net->rails[rail].epoch, .kind = kind};
    path_of(operation)->pings++;
    bool has_gone = hand_over(net, operation) == WEFT_TRANSPORT_OK;
    if (!has_gone) forget(net, operation);
    return has_gone;
}
