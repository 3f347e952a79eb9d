#include "channel/endpoint.h"

#include "base/log.h"
#include "channel/plugin.h"

#include <stdlib.h>
#include <string.h>

enum { EVENTS = 32 };

struct operation {
    struct operation *next, *next_made;
    struct weft_channel *channel;
    bool is_write, needed;
    weft_write_t write;
    struct weft_slot *slot;
    struct weft_note note;
};

/* ---- Opening and closing ---- */

static weft_status_t plugin_failed(const struct weft_net *net, const char *action) {
    return weft_fail(WEFT_SYSTEM_ERROR, "rank %d cannot %s: %s", net->mesh->options.rank, action, net->error);
}

static weft_status_t learn_addresses(struct weft_net *net) {
    const struct weft_mesh_options *options = &net->mesh->options;
    size_t nranks = (size_t)options->cluster->nranks;
    weft_endpoint_info_t *infos = calloc(nranks, sizeof *infos);
    net->remotes = calloc(nranks, sizeof *net->remotes);
    weft_status_t status = infos && net->remotes ? WEFT_OK : weft_fail_memory("the peers' addresses");
    if (status == WEFT_OK)
        status = weft_control_all_gather(options->control, &net->info, infos, sizeof *infos);
    for (size_t rank = 0; rank < nranks && status == WEFT_OK; rank++) {
        memcpy(net->remotes[rank].address, infos[rank].address, sizeof infos->address);
        if (strncmp(infos[rank].fabric, infos->fabric, sizeof infos->fabric) != 0)
            status = weft_fail(
                WEFT_MISMATCH,
                "rank 0's network is \"%.63s\", but rank %zu's is \"%.63s\"; FI_PROVIDER can choose",
                infos->fabric, rank, infos[rank].fabric);
    }
    free(infos);
    return status;
}

weft_status_t weft_net_open(struct weft_mesh *mesh) {
    struct weft_net *net = mesh->net = calloc(1, sizeof *net);
    if (!net) return weft_fail_memory("the network");
    net->mesh = mesh;
    net->info.size = sizeof net->info;
    weft_status_t status = weft_plugin_load(mesh->options.settings, &net->plugin);
    if (status != WEFT_OK) return status;
    weft_endpoint_options_t options = {sizeof options, mesh->options.cluster->nranks,
                                       weft_control_ip_address(mesh->options.control), net->error};
    if (net->plugin.open(&options, &net->endpoint, &net->info) != WEFT_TRANSPORT_OK) {
        net->endpoint = NULL;
        return plugin_failed(net, "open the network");
    }
    weft_log(WEFT_LOG_INFO, "rank %d: the network is %.63s, from %s", mesh->options.rank, net->info.fabric,
             options.ip_address);
    return learn_addresses(net);
}

void weft_net_close(struct weft_mesh *mesh) {
    struct weft_net *net = mesh->net;
    if (!net) return;
    if (net->endpoint) net->plugin.close(net->endpoint);
    for (struct operation *operation = net->operations, *next; operation; operation = next) {
        next = operation->next_made;
        free(operation);
    }
    for (struct weft_slot *slot = net->slots, *next; slot; slot = next) {
        next = slot->next;
        free(slot->memory);
        free(slot);
    }
    free(net->connections);
    free(net->remotes);
    free(net);
    mesh->net = NULL;
}

weft_status_t weft_endpoint_add(struct weft_net *net, struct weft_channel *channel, uint32_t *number) {
    struct weft_remote *remote = &net->remotes[channel->peer];
    if (!remote->connected &&
        net->plugin.connect(net->endpoint, remote->address, &remote->handle) != WEFT_TRANSPORT_OK)
        return plugin_failed(net, "use a peer's network address");
    remote->connected = true;
    struct weft_channel **connections = realloc(net->connections, (net->nconnections + 1) * sizeof(void *));
    if (!connections) return weft_fail_memory("a channel");
    net->connections = connections;
    *number = net->nconnections++;
    connections[*number] = channel;
    return WEFT_OK;
}

/* ---- Memory ---- */

weft_status_t weft_endpoint_register(struct weft_net *net, void *start, size_t bytes, weft_region_t *region) {
    if (net->plugin.register_memory(net->endpoint, start, bytes, region) == WEFT_TRANSPORT_OK) return WEFT_OK;
    return plugin_failed(net, "register memory with the network (see ulimit -l)");
}

struct weft_slot *weft_endpoint_take_slot(struct weft_net *net) {
    struct weft_slot *slot = net->free_slots;
    if (slot) {
        net->free_slots = slot->next_free;
        return slot;
    }
    slot = malloc(sizeof *slot);
    if (slot) {
        *slot = (struct weft_slot){.next = net->slots, .memory = aligned_alloc(4096, WEFT_SLOT_BYTES)};
        net->slots = slot;
    }
    weft_status_t status = slot && slot->memory
                               ? weft_endpoint_register(net, slot->memory, WEFT_SLOT_BYTES, &slot->region)
                               : weft_fail_memory("a message");
    if (status == WEFT_OK) return slot;
    weft_mesh_fail(net->mesh, status);
    return NULL;
}

void weft_endpoint_return_slot(struct weft_net *net, struct weft_slot *slot) {
    slot->next_free = net->free_slots;
    net->free_slots = slot;
}

/* ---- Operations ---- */

static struct operation *new_operation(struct weft_net *net, struct weft_channel *channel) {
    struct operation *operation = net->free_operations;
    if (operation) {
        net->free_operations = operation->next;
    } else if ((operation = malloc(sizeof *operation))) {
        operation->next_made = net->operations;
        net->operations = operation;
    } else {
        weft_mesh_fail(net->mesh, weft_fail_memory("a message"));
        return NULL;
    }
    operation->channel = channel;
    return operation;
}

static void end_operation(struct weft_net *net, struct operation *operation, bool failed) {
    const struct weft_mesh_options *options = &net->mesh->options;
    int peer = operation->channel->peer;
    if (failed && operation->needed && !net->remotes[peer].leaving)
        weft_mesh_suspect(net->mesh, peer,
                          weft_fail(WEFT_PEER_FAILED, "rank %d lost its network connection to %s: %s",
                                    options->rank, weft_control_name(options->control, peer).text,
                                    net->error));
    if (operation->is_write) weft_connection_write_ended(operation->channel);
    if (operation->slot) weft_endpoint_return_slot(net, operation->slot);
    operation->next = net->free_operations;
    net->free_operations = operation;
}

static void submit(struct weft_net *net, struct operation *operation) {
    const struct weft_remote *remote = &net->remotes[operation->channel->peer];
    weft_transport_result_t result = WEFT_TRANSPORT_FAILED;
    if (!remote->leaving)
        result = operation->is_write ? net->plugin.write(net->endpoint, &operation->write)
                                     : net->plugin.send(net->endpoint, remote->handle, &operation->note,
                                                        sizeof operation->note, operation);
    if (result == WEFT_TRANSPORT_FAILED) end_operation(net, operation, true);
    if (result != WEFT_TRANSPORT_AGAIN) return;
    operation->next = net->refused;
    net->refused = operation;
}

void weft_endpoint_write(struct weft_channel *channel, weft_write_t write, struct weft_slot *slot) {
    struct weft_net *net = channel->mesh->net;
    struct operation *operation = new_operation(net, channel);
    if (!operation) return;
    write.peer = net->remotes[channel->peer].handle;
    write.context = operation;
    operation->is_write = operation->needed = true;
    operation->write = write;
    operation->slot = slot;
    net->remotes[channel->peer].written++;
    submit(net, operation);
}

void weft_endpoint_note(struct weft_channel *channel, struct weft_note note, bool needed) {
    struct operation *operation = new_operation(channel->mesh->net, channel);
    if (!operation) return;
    operation->is_write = false;
    operation->needed = needed;
    operation->note = note;
    operation->slot = NULL;
    submit(channel->mesh->net, operation);
}

/* ---- Parting ----
 *
 * A write that has left this rank may still be lost if the endpoint closes, as when TCP resets a connection
 * with unread data. So a rank stays until its peers confirm that they have all of its writes. */

static void confirm_if_complete(struct weft_net *net, int peer) {
    struct weft_remote *remote = &net->remotes[peer];
    if (!remote->to_confirm || remote->arrived < remote->its_writes) return;
    remote->to_confirm = false;
    net->parting--;
    weft_send_letter(net->mesh, peer, (struct weft_letter){.kind = WEFT_LETTER_CONFIRM});
}

void weft_net_start_leaving(struct weft_net *net) {
    for (int peer = 0; peer < net->mesh->options.cluster->nranks; peer++) {
        struct weft_remote *remote = &net->remotes[peer];
        /* A peer that only wrote must hear of it too, since the ends of its writes may never show now. */
        if (remote->written + remote->arrived == 0 || remote->leaving) continue;
        remote->unconfirmed = true;
        net->parting++;
        weft_send_letter(net->mesh, peer,
                         (struct weft_letter){.kind = WEFT_LETTER_LEAVING, .writes = remote->written});
    }
}

void weft_net_hear_parting(struct weft_net *net, int peer, const struct weft_letter *letter) {
    struct weft_remote *remote = &net->remotes[peer];
    /* A peer that leaves wants nothing more, which is as good as a confirmation. */
    net->parting -= remote->unconfirmed;
    remote->unconfirmed = false;
    if (letter->kind != WEFT_LETTER_LEAVING) return;
    remote->leaving = remote->to_confirm = true;
    remote->its_writes = letter->writes;
    net->parting++;
    confirm_if_complete(net, peer);
}

int weft_net_unconfirmed_peer(const struct weft_net *net) {
    for (int peer = 0; net->parting > 0 && peer < net->mesh->options.cluster->nranks; peer++) {
        const struct weft_remote *remote = &net->remotes[peer];
        if ((remote->unconfirmed || remote->to_confirm) &&
            !weft_control_peer(net->mesh->options.control, peer).left)
            return peer;
    }
    return -1;
}

/* ---- Progress ---- */

static void handle(struct weft_net *net, const weft_event_t *event) {
    uint32_t number = event->immediate >> WEFT_IMMEDIATE_BITS;
    struct weft_note note;
    if (event->kind == WEFT_EVENT_WRITTEN && number < net->nconnections) {
        struct weft_channel *channel = net->connections[number];
        weft_connection_written(channel, event->immediate % (1U << WEFT_IMMEDIATE_BITS));
        net->remotes[channel->peer].arrived++;
        confirm_if_complete(net, channel->peer);
    } else if (event->kind == WEFT_EVENT_MESSAGE && event->bytes == sizeof note) {
        memcpy(&note, event->message, sizeof note);
        if (note.connection < net->nconnections)
            weft_connection_hear(net->connections[note.connection], &note);
    } else if (event->kind <= WEFT_EVENT_FAILED && event->context) {
        end_operation(net, event->context, event->kind == WEFT_EVENT_FAILED);
    } else if (event->kind == WEFT_EVENT_FAILED) {
        /* A peer that closes causes these too. The control plane tells that from a death. */
        weft_log(WEFT_LOG_INFO, "rank %d: the network reports: %s", net->mesh->options.rank, net->error);
    }
}

bool weft_net_progress(struct weft_net *net) {
    weft_event_t events[EVENTS];
    int count = net->plugin.poll(net->endpoint, events, EVENTS);
    for (int i = 0; i < count; i++) handle(net, &events[i]);

    struct operation *refused = net->refused;
    net->refused = NULL;
    for (struct operation *next; refused; refused = next) {
        next = refused->next;
        submit(net, refused);
    }
    return count > 0;
}

int weft_net_prepare_sleep(struct weft_net *net, struct pollfd *descriptors, int capacity) {
    /* Nothing tells when a refused operation would be accepted. */
    return net->refused ? WEFT_SLEEP_BLIND : net->plugin.prepare_sleep(net->endpoint, descriptors, capacity);
}

void weft_net_show_waiting(struct weft_net *net) {
    for (uint32_t i = 0; i < net->nconnections; i++) weft_connection_show_waiting(net->connections[i]);
}
