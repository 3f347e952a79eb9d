/* Finding the paths that have failed, and those that are back.
 *
 * Most providers say nothing of a dead path. So a rank that waits asks its peer, over the control plane, how
 * much it has sent on each, and compares that with what has come. The answer also shows that the peer is
 * alive, and that the path is to blame. A job whose calls do not wait long pays nothing for this. */
#include "base/log.h"
#include "base/process.h"
#include "channel/net/connection.h"

#include <stdio.h>

static const int64_t longest_round = 500 * WEFT_MILLISECOND, hurried_round = 2 * WEFT_MILLISECOND;
static const int64_t longest_between_checks = 8 * WEFT_SECOND;

enum { POLLS_PER_CLOCK = 256, MOST_DOUBLINGS = 6 };

/* For how long a path may carry nothing of what was sent. A lone one has no other to give way to. */
static int64_t patience(const struct weft_net *net) {
    const struct weft_settings *settings = net->mesh->options.settings;
    return weft_net_fails_over(net) ? settings->rail_timeout : settings->peer_timeout;
}

static int64_t round_time(const struct weft_net *net) {
    int64_t quarter = patience(net) / 4;
    return quarter > hurried_round && quarter < longest_round ? quarter : longest_round;
}

static int64_t doubled(int64_t time, int times) {
    return time << (times < MOST_DOUBLINGS ? times : MOST_DOUBLINGS);
}

static struct weft_peer_name name_of(const struct weft_net *net, const struct weft_remote *remote) {
    return weft_control_name(net->mesh->options.control, remote->rank);
}

void weft_watch_attend(struct weft_net *net) {
    net->next_round = weft_now();
    net->attend_until = net->next_round + round_time(net);
    net->polls_to_clock = 0;
}

/* ---- Giving a path up ---- */

static void give_up_peer(struct weft_net *net, const struct weft_remote *remote) {
    const char *hint = net->info.silence_hint;
    weft_mesh_fail(
        net->mesh,
        weft_fail(WEFT_SYSTEM_ERROR,
                  "rank %d cannot exchange data with %s over %s%s, though that rank is alive: %s%s%s",
                  weft_net_rank(net), name_of(net, remote).text, net->rails->device.name,
                  weft_net_fails_over(net) ? " or any other rail" : "", remote->cause, hint ? ". " : "",
                  hint ? hint : ""));
}

/* A path that answers pings but loses data would otherwise come and go for ever. */
static void blame(struct weft_net *net, struct weft_remote *remote, int rail) {
    struct weft_net_path *path = &remote->paths[rail];
    if (!weft_net_fails_over(net) || ++remote->strikes > 4 * net->nrails) {
        give_up_peer(net, remote);
        return;
    }
    weft_log(WEFT_LOG_WARN, "rank %d stops using rail %d (%s) to %s, and goes on with its others: %s",
             weft_net_rank(net), rail, net->rails[rail].device.name, name_of(net, remote).text,
             remote->cause);
    weft_add(&weft_rail_counters(net, rail)->failovers, 1);
    path->blamed = true;
    path->rest_until = weft_now() + doubled(round_time(net), path->failures++);
    weft_rail_fence(net, rail, net->rails[rail].epoch + 1);
}

/* ---- Checks ---- */

static bool has_work_for_peer(const struct weft_net *net, const struct weft_remote *remote) {
    bool any = false;
    for (int rail = 0; rail < net->nrails; rail++)
        any |= remote->paths[rail].now.unended > 0 || !remote->paths[rail].now.up;
    return any;
}

static void check(const struct weft_net *net, struct weft_remote *remote, bool is_stalled, int64_t now) {
    if (remote->owes_tallies) return;
    remote->owes_tallies = true;
    remote->checked_at = now;
    for (int rail = 0; rail < net->nrails; rail++)
        remote->paths[rail].now.accused = remote->paths[rail].now.doubted;
    weft_send_letter(
        net->mesh, remote->rank,
        (struct weft_letter){WEFT_LETTER_CHECK,
                             .check = {is_stalled, is_stalled && has_work_for_peer(net, remote)}});
}

void weft_watch_doubt(struct weft_net *net, struct weft_remote *remote, int rail, const char *cause) {
    if (remote->paths[rail].now.doubted) return;
    remote->paths[rail].now.doubted = true;
    snprintf(remote->cause, sizeof remote->cause, "%s", cause);
    check(net, remote, false, weft_now());
}

void weft_watch_hear_check(struct weft_net *net, struct weft_remote *remote,
                           const struct weft_letter *letter) {
    if (weft_fault_status(net->mesh->options.fault) != WEFT_OK) return;
    if (letter->check.needs_polls || (letter->check.is_stalled && has_work_for_peer(net, remote)))
        weft_watch_attend(net);
    for (int rail = 0; rail < net->nrails; rail++)
        weft_send_letter(net->mesh, remote->rank,
                         (struct weft_letter){WEFT_LETTER_TALLY, .rail = (uint16_t)rail,
                                              .epoch = net->rails[rail].epoch,
                                              .count = remote->paths[rail].now.posted});
}

/* Times are those of the checks, before each of which this rank had polled in vain. */
static bool is_silent(const struct weft_net *net, struct weft_remote *remote, int rail, uint64_t tally) {
    struct weft_path_state *path = &remote->paths[rail].now;
    bool is_stuck = path->arrived < tally || (weft_net_fails_over(net) && path->unended > 0);
    if (!is_stuck || path->stuck_since == 0 || path->events != path->events_when_stuck) {
        path->stuck_since = is_stuck ? weft_now() : 0;
        path->events_when_stuck = path->events;
    }
    if (is_stuck) remote->between_checks = 0;
    return is_stuck && remote->checked_at >= weft_deadline(path->stuck_since, patience(net));
}

/* A provider on TCP says nothing when it cannot accept a connection. */
static bool lacks_descriptor(const struct weft_net *net, const struct weft_remote *remote, int rail) {
    const struct weft_path_state *path = &remote->paths[rail].now;
    return *net->rails[rail].ip_address && path->events == 0 && path->stuck_since != 0 &&
           path->stuck_since < remote->checked_at && !weft_has_descriptors(1);
}

static void examine_all_paths(struct weft_net *net, struct weft_remote *remote) {
    if (weft_remote_count_up(net, remote) > 0) {
        remote->cut_off_since = 0;
        return;
    }
    remote->between_checks = 0;
    if (remote->cut_off_since == 0) remote->cut_off_since = remote->checked_at;
    if (!*remote->cause) snprintf(remote->cause, sizeof remote->cause, "no rail answers");
    if (remote->checked_at >= weft_deadline(remote->cut_off_since, net->mesh->options.settings->peer_timeout))
        give_up_peer(net, remote);
}

void weft_watch_hear_tally(struct weft_net *net, struct weft_remote *remote,
                           const struct weft_letter *letter) {
    int rail = letter->rail;
    if (remote->paths[rail].now.accused) {
        blame(net, remote, rail);
    } else if (letter->epoch == net->rails[rail].epoch && is_silent(net, remote, rail, letter->count)) {
        snprintf(remote->cause, sizeof remote->cause, "nothing has got through for %g s (%s)%s%s",
                 weft_seconds(patience(net)),
                 weft_net_fails_over(net) ? "WEFT_RAIL_TIMEOUT" : "WEFT_PEER_TIMEOUT",
                 *net->rails[rail].report ? ", after " : "", net->rails[rail].report);
        blame(net, remote, rail);
    } else if (lacks_descriptor(net, remote, rail)) {
        weft_mesh_fail(net->mesh,
                       weft_fail(WEFT_SYSTEM_ERROR,
                                 "rank %d has no descriptor left for a connection from %s (see ulimit -n)",
                                 weft_net_rank(net), name_of(net, remote).text));
    }
    if (rail < net->nrails - 1) return;
    remote->owes_tallies = false;
    examine_all_paths(net, remote);
    for (rail = 0; rail < net->nrails; rail++)
        if (remote->paths[rail].now.doubted) check(net, remote, false, weft_now());
}

/* ---- Taking a path back ---- */

static bool may_probe(const struct weft_net *net, const struct weft_remote *remote, int rail, int64_t now) {
    const struct weft_net_path *path = &remote->paths[rail];
    return path->now.known && (now >= path->rest_until || weft_remote_count_up(net, remote) == 0);
}

static void answer(struct weft_net *net, struct weft_remote *remote, int rail) {
    remote->paths[rail].now.owes_pong = !weft_send_probe(net, remote, rail, WEFT_NOTE_PONG);
}

/* A pong shows that the path works both ways, and the first is answered so that the peer learns it too. */
void weft_watch_hear_probe(struct weft_net *net, struct weft_remote *remote, int rail, uint32_t kind) {
    struct weft_net_path *path = &remote->paths[rail];
    path->now.known = path->now.connected;
    if (!may_probe(net, remote, rail, weft_now()) || (kind == WEFT_NOTE_PONG && path->now.up)) return;
    answer(net, remote, rail);
    if (path->now.owes_pong) weft_watch_attend(net);
    if (kind == WEFT_NOTE_PING) return;
    if (path->blamed)
        weft_log(WEFT_LOG_WARN, "rank %d uses rail %d (%s) to %s again", weft_net_rank(net), rail,
                 net->rails[rail].device.name, name_of(net, remote).text);
    path->blamed = false;
    weft_remote_bring_up(remote, rail);
}

/* Pings that never end hold places in the plugin's queue, so each makes the next wait twice as long. */
static void probe(struct weft_net *net, struct weft_remote *remote, int rail, int64_t now) {
    struct weft_path_state *path = &remote->paths[rail].now;
    if (!may_probe(net, remote, rail, now)) return;
    if (path->owes_pong) answer(net, remote, rail);
    int64_t wait = round_time(net) << (path->pings < 24 ? path->pings : 24);
    if (!path->up && now >= path->ping_at + wait && weft_send_probe(net, remote, rail, WEFT_NOTE_PING))
        path->ping_at = now;
}

/* ---- Rounds ---- */

static void forget_silence(const struct weft_net *net, struct weft_remote *remote) {
    for (int rail = 0; rail < net->nrails; rail++) remote->paths[rail].now.stuck_since = 0;
    remote->cut_off_since = 0;
}

/* A rank that has posted a large message may be waiting only for others, yet it alone can miss the grant. */
static bool is_needed(const struct weft_remote *remote) {
    bool needed = remote->awaited || remote->to_confirm;
    for (const struct weft_connection *each = remote->connections; each && !needed; each = each->next)
        needed = !weft_bulk_settled(each);
    return needed;
}

/* One that is heard from is checked too, though seldom, since only one of its channels may be stuck. */
static void watch_remote(const struct weft_net *net, struct weft_remote *remote, bool was_away, int64_t now) {
    bool is_awaited = is_needed(remote), awaited = is_awaited && remote->was_awaited && !was_away;
    remote->was_awaited = is_awaited;
    if (!awaited) forget_silence(net, remote);
    if (remote->checked_at == 0) remote->checked_at = now;
    if (remote->heard) remote->between_checks = 0;
    if (awaited &&
        now - remote->checked_at >= (remote->heard ? longest_between_checks : remote->between_checks)) {
        int64_t longer = 2 * remote->between_checks + round_time(net);
        remote->between_checks = longer < longest_between_checks ? longer : longest_between_checks;
        check(net, remote, !remote->heard, now);
    }
    remote->awaited = remote->heard = false;
}

static void make_round(struct weft_net *net, int64_t now) {
    bool was_away = now - net->last_round > 4 * round_time(net);
    net->last_round = now;
    net->weary = net->nrefused > 0 && !net->queue_moved;
    net->queue_moved = false;
    for (int rail = 0; rail < net->nrails; rail++) weft_rail_retry(net, rail, now);
    for (struct weft_remote *remote = net->remotes; remote; remote = remote->next)
        watch_remote(net, remote, was_away, now);
}

void weft_watch_paths(struct weft_net *net) {
    if (net->polls_to_clock-- > 0) return;
    net->polls_to_clock = POLLS_PER_CLOCK;
    int64_t now = weft_now();
    if (now < net->next_round) return;
    if (now >= net->attend_until) net->attend_until = 0;
    if (now >= net->last_round + round_time(net)) make_round(net, now);
    net->next_round = net->attend_until ? now + hurried_round : net->last_round + round_time(net);
    for (struct weft_remote *remote = net->remotes; remote && weft_net_fails_over(net); remote = remote->next)
        for (int rail = 0; rail < net->nrails; rail++) probe(net, remote, rail, now);
}
