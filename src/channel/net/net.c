/* Opening and closing the network, and passing its events and letters to the parts that they concern. */
#include "base/log.h"
#include "channel/net/connection.h"
#include "channel/net/plugin.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { EVENTS = 32 };

/* ---- Opening and closing ---- */

/* A NIC that does not open keeps its place, so that the others meet their peers', and is tried again later.
 */
static weft_status_t open_rails(struct weft_net *net) {
    const struct weft_rail *first = NULL;
    for (struct weft_rail *rail = net->rails; rail < net->rails + net->nrails; rail++)
        if (weft_rail_open(net, rail) && !first) first = rail;
    if (!first)
        return weft_fail(WEFT_SYSTEM_ERROR, "rank %d cannot open the network: %s", weft_net_rank(net),
                         net->rails->error);
    net->info = first->info;
    for (const struct weft_rail *rail = net->rails; rail < net->rails + net->nrails; rail++)
        if (!rail->endpoint)
            weft_warn_once("rank %d does without %s for now: %s", weft_net_rank(net), rail->device.name,
                           rail->error);
    return WEFT_OK;
}

struct card {
    char fabric[64];
    int32_t nrails;
};

static weft_status_t compare_cards(struct weft_net *net, const struct card *cards) {
    int fewest = weft_net_rank(net);
    for (int rank = 0; rank < net->mesh->options.cluster->nranks; rank++) {
        if (strncmp(cards[rank].fabric, cards->fabric, sizeof cards->fabric) != 0)
            return weft_fail(
                WEFT_MISMATCH,
                "rank 0's network is \"%.63s\", but rank %d's is \"%.63s\"; WEFT_PROVIDER can choose",
                cards->fabric, rank, cards[rank].fabric);
        if (cards[rank].nrails < cards[fewest].nrails) fewest = rank;
    }
    if (cards[fewest].nrails < net->nrails)
        weft_warn_once("using %d of this rank's %d rails, since %s has no more", cards[fewest].nrails,
                       net->nrails, weft_control_name(net->mesh->options.control, fewest).text);
    while (net->nrails > cards[fewest].nrails) weft_rail_close(net, &net->rails[--net->nrails]);
    return WEFT_OK;
}

static weft_status_t agree_on_rails(struct weft_net *net) {
    const struct weft_mesh_options *options = &net->mesh->options;
    struct card own = {.nrails = net->nrails}, *cards = calloc((size_t)options->cluster->nranks, sizeof own);
    memcpy(own.fabric, net->info.fabric, sizeof own.fabric);
    weft_status_t status = cards ? weft_control_all_gather(options->control, &own, cards, sizeof own)
                                 : weft_fail_memory("the peers' networks");
    if (status == WEFT_OK) status = compare_cards(net, cards);
    free(cards);
    return status;
}

static void sum_up_rails(struct weft_net *net) {
    char names[400] = "";
    net->writes_from_any_memory = net->takes_gpu_memory = true;
    for (const struct weft_rail *rail = net->rails; rail < net->rails + net->nrails; rail++) {
        if (!rail->endpoint) continue;
        size_t most = rail->info.most_arrivals, used = strlen(names);
        net->writes_from_any_memory &= rail->info.writes_from_any_memory != 0;
        net->takes_gpu_memory &= rail->info.takes_gpu_memory && net->plugin.flush;
        if (most > 0 && (net->most_arrivals == 0 || most < net->most_arrivals)) net->most_arrivals = most;
        snprintf(names + used, sizeof names - used, "%s%s", used ? ", " : "", rail->device.name);
    }
    weft_log(WEFT_LOG_INFO, "rank %d: the network is %.63s, on %d rail%s: %s", weft_net_rank(net),
             net->info.fabric, net->nrails, net->nrails == 1 ? "" : "s", names);
    weft_warn_of_fallback(net);
}

weft_status_t weft_net_open(struct weft_mesh *mesh) {
    struct weft_net *net = mesh->net = calloc(1, sizeof *net);
    if (!net) return weft_fail_memory("the network");
    net->mesh = mesh;
    net->by_rank = calloc((size_t)mesh->options.cluster->nranks, sizeof(void *));
    weft_status_t status = net->by_rank ? weft_plugin_load(mesh->options.settings, &net->plugin)
                                        : weft_fail_memory("the network");
    if (status == WEFT_OK) status = weft_choose_rails(net);
    if (status == WEFT_OK) status = open_rails(net);
    if (status == WEFT_OK) status = agree_on_rails(net);
    if (status == WEFT_OK) sum_up_rails(net);
    return status;
}

void weft_net_close(struct weft_mesh *mesh) {
    struct weft_net *net = mesh->net;
    if (!net) return;
    for (int rail = 0; rail < net->nrails; rail++) weft_rail_close(net, &net->rails[rail]);
    weft_operations_free(net);
    weft_pool_free(net);
    for (struct weft_remote *remote = net->remotes, *next; remote; remote = next) {
        next = remote->next;
        free(remote);
    }
    free(net->connections);
    free(net->by_rank);
    free(net);
    mesh->net = NULL;
}

/* ---- Letters ---- */

/* The first epoch's paths are taken to work. */
static void hear_ring(struct weft_net *net, struct weft_remote *remote, const struct weft_letter *letter) {
    struct weft_channel *channel = NULL;
    weft_status_t status = weft_mesh_channel(net->mesh, remote->rank, letter->channel, &channel);
    struct weft_path_state *path = &remote->paths[letter->rail].now;
    if (status != WEFT_OK) weft_mesh_fail(net->mesh, status);
    if (status != WEFT_OK || !path->connected) return;
    if (!path->known && letter->epoch > 0) weft_watch_attend(net);
    path->known = true;
    weft_connection_learn_ring((struct weft_connection *)channel, letter);
    if (letter->epoch == 0 && !path->up) weft_remote_bring_up(remote, letter->rail);
}

static void hear_of_rail(struct weft_net *net, struct weft_remote *remote, const struct weft_letter *letter) {
    const struct weft_rail *rail = &net->rails[letter->rail];
    struct weft_channel *channel = net->mesh->channels[remote->rank][letter->channel];
    if (letter->epoch > rail->epoch) {
        weft_log(WEFT_LOG_INFO, "rank %d opens rail %d (%s) anew, since rank %d has", weft_net_rank(net),
                 letter->rail, rail->device.name, remote->rank);
        weft_rail_fence(net, letter->rail, letter->epoch);
    }
    if (letter->kind == WEFT_LETTER_TALLY) weft_watch_hear_tally(net, remote, letter);
    if (letter->kind == WEFT_LETTER_FENCED && channel)
        weft_rings_hear_report((struct weft_connection *)channel, letter);
    if (letter->kind == WEFT_LETTER_ENDPOINT && letter->epoch == rail->epoch)
        weft_remote_hear_endpoint(net, remote, letter);
    if (letter->kind == WEFT_LETTER_RING && letter->epoch == rail->epoch) hear_ring(net, remote, letter);
}

bool weft_net_read_letter(struct weft_net *net, int peer, const struct weft_letter *letter) {
    struct weft_remote *remote = weft_remote_of(net, peer);
    if (!remote || letter->rail >= net->nrails || letter->channel >= WEFT_CHANNELS) return false;
    if (letter->kind == WEFT_LETTER_CHECK)
        weft_watch_hear_check(net, remote, letter);
    else if (letter->kind >= WEFT_LETTER_ENDPOINT)
        hear_of_rail(net, remote, letter);
    else
        weft_parting_hear(net, remote, letter);
    return letter->kind < WEFT_LETTER_CHECK || (letter->kind == WEFT_LETTER_RING && letter->epoch == 0);
}

/* ---- Events ----
 *
 * Each of these returns whether a call has come nearer its end. Looking after rails does not count, or one
 * that comes and goes would put off WEFT_TIMEOUT for ever. */

static struct weft_connection *count_arrival(const struct weft_net *net, int rail, uint32_t number) {
    if (number >= net->nconnections) return NULL;
    struct weft_remote *remote = net->connections[number]->remote;
    remote->heard = true;
    remote->paths[rail].now.arrived++;
    remote->paths[rail].now.events++;
    return net->connections[number];
}

static bool handle_write(const struct weft_net *net, int rail, uint32_t immediate) {
    struct weft_connection *connection = count_arrival(net, rail, immediate >> WEFT_IMMEDIATE_BITS);
    uint32_t place = immediate % (1U << WEFT_IMMEDIATE_BITS);
    if (connection)
        place < WEFT_CELLS ? weft_rings_written(connection, place)
                           : weft_landing_written(connection, rail, place - WEFT_CELLS);
    return connection != NULL;
}

static bool handle_note(struct weft_net *net, int rail, const weft_event_t *event) {
    struct weft_note note;
    if (event->bytes != sizeof note) return false;
    memcpy(&note, event->message, sizeof note);
    if (note.epoch != net->rails[rail].epoch) return false;
    if (note.kind >= WEFT_NOTE_PING) {
        if (note.connection < (uint32_t)net->mesh->options.cluster->nranks && net->by_rank[note.connection])
            weft_watch_hear_probe(net, net->by_rank[note.connection], rail, note.kind);
        return false;
    }
    struct weft_connection *connection = count_arrival(net, rail, note.connection);
    return connection && weft_connection_hear(connection, rail, &note);
}

/* A peer that closes causes these too. If a message was lost with one, a tally will show that, and cite it.
 */
static void keep_report(const struct weft_net *net, struct weft_rail *rail) {
    memcpy(rail->report, rail->error, sizeof rail->report);
    weft_log(WEFT_LOG_INFO, "rank %d: the network reports: %s", weft_net_rank(net), rail->error);
}

static bool handle(struct weft_net *net, int rail, const weft_event_t *event) {
    if (event->kind == WEFT_EVENT_WRITTEN) return handle_write(net, rail, event->immediate);
    if (event->kind == WEFT_EVENT_MESSAGE) return handle_note(net, rail, event);
    struct weft_net_operation *operation = event->context;
    bool matters = operation && (operation->kind == WEFT_WRITE || operation->kind == WEFT_FLUSH);
    if (operation)
        weft_operation_end(net, operation, event->kind == WEFT_EVENT_FAILED);
    else
        keep_report(net, &net->rails[rail]);
    return matters;
}

bool weft_net_progress(struct weft_net *net) {
    weft_event_t events[EVENTS];
    bool moved = false, is_drained = true;
    for (int rail = 0; rail < net->nrails; rail++) {
        weft_endpoint_t *endpoint = net->rails[rail].endpoint;
        int count = endpoint ? net->plugin.poll(endpoint, events, EVENTS) : 0;
        for (int i = 0; i < count; i++) moved |= handle(net, rail, &events[i]);
        is_drained &= count == 0;
    }
    if (net->nrefused > 0) weft_operations_retry(net);
    if (is_drained) weft_watch_paths(net);
    return moved;
}

bool weft_net_needs_polling(const struct weft_net *net) {
    return net->attend_until != 0 || (net->nrefused > 0 && !net->weary);
}

int weft_net_prepare_sleep(struct weft_net *net, struct pollfd *descriptors, int capacity, int64_t *until) {
    int count = 0;
    net->polls_to_clock = 0;
    if (net->next_round < *until) *until = net->next_round;
    if (net->nrefused > 0) return WEFT_SLEEP_BLIND; /* nothing tells when it would be accepted */
    for (const struct weft_rail *rail = net->rails; rail < net->rails + net->nrails; rail++) {
        int more = rail->endpoint
                       ? net->plugin.prepare_sleep(rail->endpoint, descriptors + count, capacity - count)
                       : 0;
        if (more < 0) return more;
        count += more;
    }
    return count;
}
