/* How a pair's thread waits, and when it gives up. */
#include "agent/pair.h"

static const int64_t longest_sleep = 500 * WEFT_MILLISECOND;

/* Without work for this long, it stops napping for the network and sleeps on its bell alone. */
static const int64_t doze_after = WEFT_SECOND;

/* From here on, a letter is quicker than the peer's next nap. */
static const int64_t rouse_after = 2 * WEFT_MILLISECOND;

static int64_t earlier(int64_t one, int64_t other) {
    return one < other ? one : other;
}

static bool do_chores(struct weft_pair *pair) {
    /* Acquire: pairs with whoever set the flag after queueing a letter. */
    bool moved = atomic_load_explicit(&pair->has_news, memory_order_relaxed) &&
                 atomic_exchange_explicit(&pair->has_news, false, memory_order_acquire) &&
                 weft_mesh_read_mail(&pair->mesh);
    weft_ways_tidy(pair);
    return weft_mesh_progress(&pair->mesh) || moved;
}

static bool time_out(struct weft_pair *pair, const struct weft_lull *lull) {
    struct weft_peer_name own = weft_control_name(pair->control, pair->rank),
                          peer = weft_control_name(pair->control, pair->peer);
    return weft_pair_fail(
        pair, weft_fail(WEFT_TIMED_OUT, "%s has waited %g s (WEFT_TIMEOUT) in a transfer for %s", own.text,
                        weft_seconds(pair->settings.timeout),
                        lull->awaited == WEFT_AWAITS_STREAM ? "its stream's earlier work" : peer.text));
}

/* All that a peer sent has arrived by the time that it is seen to have left, so one more look decides. */
static bool mourn(struct weft_pair *pair, struct weft_lull *lull) {
    if (!lull->saw_peer_leave) {
        pair->has_news = true; /* its last letter may be queued and not yet announced */
        return lull->saw_peer_leave = true;
    }
    return weft_pair_fail(pair, weft_fail(WEFT_PEER_FAILED, "%s has destroyed its agent",
                                          weft_control_name(pair->control, pair->peer).text));
}

static void rest(struct weft_pair *pair, struct weft_lull *lull, int64_t most) {
    int64_t start = weft_now();
    if (lull->awaited == WEFT_AWAITS_STREAM) /* which rings no bell */
        most = earlier(earlier(most, WEFT_MILLISECOND), (start - lull->wait.since) / 16);
    if (lull->awaited == WEFT_AWAITS_WORK && lull->waited > doze_after &&
        !weft_mesh_needs_polling(&pair->mesh))
        weft_wait_sleep(&lull->wait, &pair->bell, &(struct pollfd){0}, 1, start + most);
    else
        weft_mesh_sleep(&pair->mesh, &lull->wait, start + most);
    weft_mesh_cancel_sleep(&pair->mesh);
    lull->is_announced = false;
    /* Time for which this process was stopped is nobody else's fault. */
    lull->waited += earlier(lull->wait.now - start, 2 * longest_sleep);
}

bool weft_pair_wait(struct weft_pair *pair, struct weft_lull *lull) {
    if (!weft_pair_is_well(pair)) return false;
    if (do_chores(pair)) {
        *lull = (struct weft_lull){.awaited = lull->awaited};
        return true;
    }
    lull->wait.crowded = true; /* the program's own threads come first */
    if (weft_wait_spin(&lull->wait)) return true;
    if (!lull->is_announced) {
        weft_mesh_announce_sleep(&pair->mesh);
        return lull->is_announced = true;
    }
    if (weft_control_peer(pair->control, pair->peer).left) return mourn(pair, lull);
    int64_t left =
        (lull->awaited == WEFT_AWAITS_WORK ? WEFT_NEVER : weft_deadline(0, pair->settings.timeout)) -
        lull->waited;
    if (left <= 0) return time_out(pair, lull);
    rest(pair, lull, earlier(left, longest_sleep));
    return true;
}

const void *weft_pair_await(struct weft_pair *pair, struct weft_channel *channel, struct weft_header wanted) {
    struct weft_header found;
    for (struct weft_lull lull = {0}; !weft_channel_await(channel, &wanted, NULL, &found);)
        if (!weft_pair_wait(pair, &lull)) return NULL;
    if (found.bytes != wanted.bytes) return weft_pair_reject(pair, "a message's length", found.bytes), NULL;
    if (found.signature != wanted.signature)
        return weft_pair_reject(pair, "a message's signature", found.signature), NULL;
    return weft_channel_read(channel, NULL);
}

void weft_pair_rouse_peer(struct weft_pair *pair) {
    if (pair->mesh.net && weft_now() - pair->quiet_since > rouse_after)
        weft_send_letter(&pair->mesh, pair->peer, (struct weft_letter){.kind = WEFT_LETTER_KNOCK});
}

void weft_pair_await_cause(struct weft_pair *pair) {
    for (struct weft_wait wait = {0}; weft_fault_status(&pair->fault) == WEFT_OK;) {
        int64_t until = weft_mesh_examine_suspicion(&pair->mesh, weft_now());
        if (weft_fault_status(&pair->fault) == WEFT_OK)
            weft_wait_sleep(&wait, &pair->bell, &(struct pollfd){0}, 1, until);
    }
}
