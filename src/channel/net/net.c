/* Opening and closing the network, and passing its events and letters to the parts that they concern. */
#include "base/log.h"
#include "base/process.h"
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

static weft_status_t compare_cards(struct weft_net *net, const struct weft_net_card *cards) {
    int fewest = weft_net_rank(net);
    for (int rank = 0; rank < net->mesh->options.cluster->nranks; rank++) {
        if (cards[rank].nrails < 1 || cards[rank].nrails > WEFT_MOST_RAILS)
            return weft_fail(WEFT_PEER_FAILED, "%s sent a malformed account of its network: %d rails",
                             weft_control_name(net->mesh->options.control, rank).text, cards[rank].nrails);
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
    net->job = cards->job;
    return WEFT_OK;
}

static weft_status_t agree_on_rails(struct weft_net *net) {
    const struct weft_mesh_options *options = &net->mesh->options;
    struct weft_net_card own = {.nrails = net->nrails, .job = (uint32_t)weft_random()};
    struct weft_net_card *cards = calloc((size_t)options->cluster->nranks, sizeof own);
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

static void show_rails(const struct weft_net *net) {
    for (int rail = 0; rail < net->nrails; rail++)
        weft_set_text(weft_rail_counters(net, rail)->name, net->rails[rail].device.name);
    weft_set(&net->mesh->options.recorder->ledger->head.nrails, net->nrails);
}

/* Without descriptors, the loader and libfabric may say that a library or a provider is missing. */
static weft_status_t explain(const struct weft_net *net, weft_status_t status) {
    enum { FOR_AN_ENDPOINT = 8 };
    if (strstr(weft_error_text(), "ulimit -n") || weft_has_descriptors(FOR_AN_ENDPOINT)) return status;
    return weft_fail(status, "rank %d is short of descriptors (see ulimit -n), and: %s", weft_net_rank(net),
                     weft_error_text());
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
    status = status == WEFT_OK ? agree_on_rails(net) : explain(net, status);
    if (status == WEFT_OK) sum_up_rails(net), show_rails(net);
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

static bool is_sound(const struct weft_net *net, int peer, const struct weft_letter *letter) {
    const struct weft_rank_place *places = net->mesh->options.cluster->ranks;
    if (letter->kind > WEFT_LETTER_TALLY || places[peer].node == places[weft_net_rank(net)].node)
        weft_mesh_reject(net->mesh, peer, "a letter's kind", letter->kind);
    else if (letter->rail >= net->nrails)
        weft_mesh_reject(net->mesh, peer, "a letter's rail", letter->rail);
    else if (letter->channel >= WEFT_CHANNELS)
        weft_mesh_reject(net->mesh, peer, "a letter's channel", letter->channel);
    else
        return true;
    return false;
}

bool weft_net_read_letter(struct weft_net *net, int peer, const struct weft_letter *letter) {
    struct weft_remote *remote = is_sound(net, peer, letter) ? weft_remote_of(net, peer) : NULL;
    if (!remote) return false;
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

static void count_arrival(struct weft_remote *remote, int rail) {
    remote->heard = true;
    weft_add(&remote->tally->arrived, 1);
    remote->paths[rail].now.arrived++;
    remote->paths[rail].now.events++;
}

/* A plugin does not say who wrote. */
__attribute__((cold)) static void reject_write(const struct weft_net *net, int rail, uint32_t number) {
    if (net->remotes && !net->remotes->next)
        weft_mesh_reject(net->mesh, net->remotes->rank, "a write's channel", number);
    else
        weft_mesh_fail(net->mesh,
                       weft_fail(WEFT_PEER_FAILED,
                                 "a peer on %s sent rank %d malformed data: a write's channel cannot be %u",
                                 net->rails[rail].device.name, weft_net_rank(net), number));
}

static bool handle_write(const struct weft_net *net, int rail, uint32_t immediate) {
    uint32_t number = immediate >> WEFT_IMMEDIATE_BITS, place = immediate % (1U << WEFT_IMMEDIATE_BITS);
    if (number >= net->nconnections) return reject_write(net, rail, number), false;
    struct weft_connection *connection = net->connections[number];
    count_arrival(connection->remote, rail);
    place < WEFT_CELLS ? weft_rings_written(connection, place)
                       : weft_landing_written(connection, rail, place - WEFT_CELLS);
    return true;
}

/* Anyone can send to an endpoint, so what is not from this job's peers is dropped. If that was a damaged
 * note, its sender's tally shows the loss. */
static struct weft_remote *open_note(const struct weft_net *net, int rail, const weft_event_t *event,
                                     struct weft_note *note) {
    if (event->bytes != sizeof *note) return NULL;
    memcpy(note, event->message, sizeof *note);
    bool is_ours = note->job == net->job && note->epoch == net->rails[rail].epoch &&
                   note->sender < (uint32_t)net->mesh->options.cluster->nranks;
    return is_ours ? net->by_rank[note->sender] : NULL;
}

static bool handle_note(struct weft_net *net, int rail, const weft_event_t *event) {
    struct weft_note note;
    struct weft_remote *remote = open_note(net, rail, event, &note);
    if (!remote) return false;
    if (note.kind > WEFT_NOTE_PONG)
        return weft_mesh_reject(net->mesh, remote->rank, "a note's kind", note.kind), false;
    if (note.kind >= WEFT_NOTE_PING) return weft_watch_hear_probe(net, remote, rail, note.kind), false;
    if (note.connection >= net->nconnections || net->connections[note.connection]->remote != remote)
        return weft_mesh_reject(net->mesh, remote->rank, "a note's channel", note.connection), false;
    count_arrival(remote, rail);
    return weft_connection_hear(net->connections[note.connection], rail, &note);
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
