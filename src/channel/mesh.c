#include "channel/channel.h"
#include "channel/letter.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_DESCRIPTORS = 2 * WEFT_MOST_RAILS };

weft_status_t weft_mesh_open(struct weft_mesh *mesh, const struct weft_mesh_options *options) {
    mesh->options = *options;
    mesh->is_crowded = options->cluster->ranks[options->rank].crowded;
    mesh->channels = calloc((size_t)options->cluster->nranks, sizeof *mesh->channels);
    weft_status_t status = mesh->channels ? WEFT_OK : weft_fail_memory("the channels");
    if (status == WEFT_OK && options->cluster->largest_node > 1) status = weft_node_open(mesh);
    if (status == WEFT_OK && options->cluster->nnodes > 1) status = weft_net_open(mesh);
    return status;
}

void weft_mesh_close(struct weft_mesh *mesh) {
    weft_net_close(mesh);
    for (int peer = 0; mesh->channels && peer < mesh->options.cluster->nranks; peer++)
        for (int number = 0; number < WEFT_CHANNELS; number++) {
            struct weft_channel *channel = mesh->channels[peer][number];
            if (channel)
                channel->is_network ? weft_net_free_channel(channel) : weft_shm_free_channel(channel);
        }
    weft_node_close(mesh->node);
    free(mesh->channels);
}

weft_status_t weft_mesh_channel(struct weft_mesh *mesh, int peer, int number, struct weft_channel **channel) {
    *channel = mesh->channels[peer][number];
    if (*channel) return WEFT_OK;
    const struct weft_rank_place *places = mesh->options.cluster->ranks;
    struct weft_channel common = {places[peer].node != places[mesh->options.rank].node, peer, number, mesh,
                                  NULL};
    weft_status_t status =
        common.is_network ? weft_net_open_channel(&common, channel) : weft_shm_open_channel(&common, channel);
    if (status != WEFT_OK) return status;
    mesh->channels[peer][number] = *channel;
    if (number != WEFT_WORD_CHANNEL) return WEFT_OK;

    /* A peer that receives from any source has no other way to learn of this channel. */
    (*channel)->next_correspondent = mesh->correspondents;
    mesh->correspondents = *channel;
    weft_send_letter(mesh, peer,
                     (struct weft_letter){.kind = WEFT_LETTER_KNOCK, .channel = WEFT_WORD_CHANNEL});
    return WEFT_OK;
}

void weft_mesh_wake_peers(struct weft_mesh *mesh) {
    if (mesh->node) weft_node_wake_peers(mesh->node);
}

bool weft_mesh_progress(struct weft_mesh *mesh) {
    weft_mesh_wake_peers(mesh);
    return mesh->net && weft_net_progress(mesh->net);
}

bool weft_mesh_read_mail(struct weft_mesh *mesh) {
    bool any = false;
    for (struct weft_mail mail; weft_control_collect(mesh->options.control, &mail);) {
        struct weft_letter letter;
        memcpy(&letter, mail.body, sizeof letter);
        if (weft_fault_status(mesh->options.fault) != WEFT_OK && !mesh->net) continue;
        if (letter.kind != WEFT_LETTER_KNOCK) {
            any |= mesh->net && weft_net_read_letter(mesh->net, mail.peer, &letter);
            continue;
        }
        struct weft_channel *channel = NULL;
        weft_status_t status = weft_mesh_channel(mesh, mail.peer, WEFT_WORD_CHANNEL, &channel);
        if (status != WEFT_OK) weft_mesh_fail(mesh, status);
        any = true;
    }
    return any;
}

void weft_mesh_announce_sleep(struct weft_mesh *mesh) {
    if (mesh->node) weft_node_set_sleeping(mesh->node, true);
    if (mesh->net) weft_net_show_waiting(mesh->net);
}

void weft_mesh_cancel_sleep(struct weft_mesh *mesh) {
    if (mesh->node) weft_node_set_sleeping(mesh->node, false);
}

void weft_mesh_sleep(struct weft_mesh *mesh, struct weft_wait *wait, int64_t until) {
    struct pollfd descriptors[1 + MOST_DESCRIPTORS];
    int count = mesh->net ? weft_net_prepare_sleep(mesh->net, descriptors + 1, MOST_DESCRIPTORS, &until) : 0;
    if (count == WEFT_SLEEP_BLIND) {
        /* Naps grow with the wait, so they add a fixed share to it and cost little CPU in a long one. */
        int64_t nap = (wait->now - wait->since) / 16;
        nap = nap < 2 * WEFT_MILLISECOND ? nap : 2 * WEFT_MILLISECOND;
        if (wait->now + nap < until) until = wait->now + nap;
    }
    if (count == WEFT_SLEEP_NOT_NOW) until = wait->now;
    weft_wait_sleep(wait, mesh->options.bell, descriptors, count > 0 ? 1 + count : 1, until);
}

void weft_mesh_start_leaving(struct weft_mesh *mesh) {
    if (mesh->net) weft_net_start_leaving(mesh->net);
}

int weft_mesh_unconfirmed_peer(const struct weft_mesh *mesh) {
    return mesh->net ? weft_net_unconfirmed_peer(mesh->net) : -1;
}

bool weft_mesh_needs_polling(const struct weft_mesh *mesh) {
    return mesh->net && (weft_net_needs_polling(mesh->net) || weft_net_unconfirmed_peer(mesh->net) >= 0);
}

void weft_mesh_withdraw(struct weft_mesh *mesh) {
    if (mesh->node) weft_node_withdraw(mesh->node);
    weft_net_close(mesh);
}

void weft_mesh_fail(struct weft_mesh *mesh, weft_status_t status) {
    weft_mesh_suspect(mesh, -1, status);
    weft_control_fail(mesh->options.control, status, weft_error_text());
}

void weft_mesh_reject(struct weft_mesh *mesh, int peer, const char *what, uint64_t value) {
    weft_mesh_fail(mesh, weft_fail(WEFT_PEER_FAILED,
                                   "%s sent rank %d malformed data: %s cannot be %" PRIu64
                                   ". Its memory, or the link, is damaged",
                                   weft_control_name(mesh->options.control, peer).text, mesh->options.rank,
                                   what, value));
}

void weft_mesh_suspect(struct weft_mesh *mesh, int peer, weft_status_t status) {
    struct weft_suspicion *suspicion = &mesh->suspicion;
    if (suspicion->status != WEFT_OK) return;
    *suspicion = (struct weft_suspicion){.status = status, .peer = peer};
    snprintf(suspicion->message, sizeof suspicion->message, "%s", weft_error_text());
}

int64_t weft_mesh_examine_suspicion(struct weft_mesh *mesh, int64_t now) {
    struct weft_suspicion *suspicion = &mesh->suspicion;
    struct weft_control *control = mesh->options.control;
    if (suspicion->peer < 0) return now;
    if (weft_control_hear_out(control, &suspicion->hearing, suspicion->peer, suspicion->status, now))
        weft_control_fail(control, suspicion->status, suspicion->message);
    return suspicion->hearing.deadline;
}
