/* A rail's endpoints, and telling peers of them.
 *
 * Closing a key does not stop a write that a provider has begun to place, so a fence closes the endpoint.
 * That cuts the rail's paths to all peers, each of which must then fence too. So a failure anywhere starts a
 * new epoch of that rail for the whole job, and the paths that work are back after a ping. */
#include "base/log.h"
#include "channel/net/connection.h"

#include <stdlib.h>
#include <string.h>

static void put_off_reopening(struct weft_rail *rail) {
    enum { MOST_DOUBLINGS = 7 };
    rail->reopen_at = weft_now() + (WEFT_SECOND / 2 << rail->setbacks);
    rail->setbacks += rail->setbacks < MOST_DOUBLINGS;
}

bool weft_rail_open(struct weft_net *net, struct weft_rail *rail) {
    weft_endpoint_options_t options = weft_rail_options(net, rail);
    weft_endpoint_info_t info = {.size = sizeof info};
    weft_endpoint_t *endpoint = NULL;
    if (net->plugin.open(&options, &endpoint, &info) != WEFT_TRANSPORT_OK) {
        put_off_reopening(rail);
        return false;
    }
    rail->endpoint = endpoint;
    rail->info = info;
    rail->life++;
    return true;
}

void weft_rail_close(struct weft_net *net, struct weft_rail *rail) {
    if (rail->endpoint) net->plugin.close(rail->endpoint);
    rail->endpoint = NULL;
}

/* ---- Peers ---- */

static void announce(const struct weft_net *net, const struct weft_remote *remote, int rail, bool asks) {
    const struct weft_rail *own = &net->rails[rail];
    struct weft_letter letter = {own->endpoint ? WEFT_LETTER_ENDPOINT : WEFT_LETTER_CLOSED,
                                 .rail = (uint16_t)rail, .asks = asks, .epoch = own->epoch};
    memcpy(letter.endpoint, own->info.address, sizeof letter.endpoint);
    weft_send_letter(net->mesh, remote->rank, letter);
}

struct weft_remote *weft_remote_of(struct weft_net *net, int peer) {
    if (net->by_rank[peer]) return net->by_rank[peer];
    struct weft_remote *remote = calloc(1, sizeof *remote + (size_t)net->nrails * sizeof *remote->paths);
    if (!remote) {
        weft_mesh_fail(net->mesh, weft_fail_memory("a peer"));
        return NULL;
    }
    remote->rank = peer;
    remote->tally = weft_recorder_tally(net->mesh->options.recorder, peer);
    remote->next = net->remotes;
    for (int rail = 0; rail < net->nrails; rail++) announce(net, remote, rail, false);
    return net->by_rank[peer] = net->remotes = remote;
}

void weft_remote_hear_endpoint(struct weft_net *net, struct weft_remote *remote,
                               const struct weft_letter *letter) {
    const struct weft_rail *rail = &net->rails[letter->rail];
    struct weft_path_state *path = &remote->paths[letter->rail].now;
    if (letter->asks) announce(net, remote, letter->rail, false);
    if (!rail->endpoint || path->connected) return;
    if (net->plugin.connect(rail->endpoint, letter->endpoint, &path->handle) != WEFT_TRANSPORT_OK) {
        weft_set_error("rank %d cannot use the network address of %s: %s", weft_net_rank(net),
                       weft_control_name(net->mesh->options.control, remote->rank).text, rail->error);
        weft_rail_balks(net, remote, letter->rail);
        return;
    }
    path->connected = true;
    for (struct weft_connection *each = remote->connections; each; each = each->next)
        weft_connection_offer_ring(each, letter->rail);
}

int weft_remote_next_rail(const struct weft_net *net, const struct weft_remote *remote, unsigned *next) {
    if (net->nrails == 1) return remote->paths->now.up ? 0 : -1;
    for (int tried = 0; tried < net->nrails; tried++) {
        int rail = (int)((*next)++ % (unsigned)net->nrails);
        if (remote->paths[rail].now.up) return rail;
    }
    return -1;
}

void weft_remote_bring_up(struct weft_remote *remote, int rail) {
    remote->paths[rail].now.up = true;
    remote->cut_off_since = 0;
    for (struct weft_connection *each = remote->connections; each; each = each->next)
        weft_connection_repair(each);
}

int weft_remote_count_up(const struct weft_net *net, const struct weft_remote *remote) {
    int count = 0;
    for (int rail = 0; rail < net->nrails; rail++) count += remote->paths[rail].now.up;
    return count;
}

/* ---- Failures ---- */

/* A new endpoint would most likely balk too, so it stays closed for a while. */
void weft_rail_balks(struct weft_net *net, struct weft_remote *remote, int rail) {
    if (!weft_net_fails_over(net)) {
        weft_mesh_fail(net->mesh, WEFT_SYSTEM_ERROR);
        return;
    }
    if (net->rails[rail].reopen_at < weft_now()) put_off_reopening(&net->rails[rail]);
    weft_watch_doubt(net, remote, rail, weft_error_text());
}

/* What was lost with it is no longer on its way. */
static void forget_path(struct weft_remote *remote, int rail) {
    struct weft_path_state *path = &remote->paths[rail].now;
    weft_add(&remote->tally->posted, -(int64_t)path->posted);
    weft_add(&remote->tally->arrived, -(int64_t)path->arrived);
    *path = (struct weft_path_state){0};
}

void weft_rail_fence(struct weft_net *net, int rail, uint32_t epoch) {
    struct weft_rail *fenced = &net->rails[rail];
    weft_rail_close(net, fenced);
    weft_operations_drop(net, rail);
    fenced->epoch = epoch;
    *fenced->report = '\0';
    for (struct weft_remote *remote = net->remotes; remote; remote = remote->next) forget_path(remote, rail);
    for (uint32_t i = 0; i < net->nconnections; i++) weft_connection_fence(net->connections[i], rail);
    for (uint32_t i = 0; i < net->nconnections; i++) weft_connection_repair(net->connections[i]);

    if (weft_now() >= fenced->reopen_at && !weft_rail_open(net, fenced))
        weft_warn_once("rank %d cannot open rail %d (%s) again, and does without it for now: %s",
                       weft_net_rank(net), rail, fenced->device.name, fenced->error);
    for (const struct weft_remote *remote = net->remotes; remote; remote = remote->next)
        announce(net, remote, rail, false);
    weft_watch_attend(net);
}

void weft_rail_retry(struct weft_net *net, int rail, int64_t now) {
    struct weft_rail *closed = &net->rails[rail];
    if (closed->endpoint || now < closed->reopen_at || !weft_rail_open(net, closed)) return;
    for (const struct weft_remote *remote = net->remotes; remote; remote = remote->next)
        announce(net, remote, rail, true);
}
