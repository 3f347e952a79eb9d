/* A write that has left this rank may still be lost if the endpoint closes, as when TCP resets a connection
 * with unread data. So a rank stays until its peers confirm that they have all of its messages. */
#include "channel/net/connection.h"

static void confirm_if_complete(struct weft_net *net, struct weft_remote *remote) {
    if (!remote->to_confirm || remote->received < remote->its_sent) return;
    remote->to_confirm = false;
    net->parting--;
    weft_send_letter(net->mesh, remote->rank, (struct weft_letter){.kind = WEFT_LETTER_CONFIRM});
}

void weft_parting_count_message(struct weft_net *net, struct weft_remote *remote) {
    remote->received++;
    remote->strikes = 0;
    confirm_if_complete(net, remote);
}

void weft_net_start_leaving(struct weft_net *net) {
    for (struct weft_remote *remote = net->remotes; remote; remote = remote->next) {
        /* A peer that only wrote must hear of it too, since the ends of its writes may never show now. */
        if (remote->sent + remote->received == 0 || remote->leaving) continue;
        remote->unconfirmed = true;
        net->parting++;
        weft_send_letter(net->mesh, remote->rank,
                         (struct weft_letter){.kind = WEFT_LETTER_LEAVING, .count = remote->sent});
    }
}

void weft_parting_hear(struct weft_net *net, struct weft_remote *remote, const struct weft_letter *letter) {
    /* A peer that leaves wants nothing more, which is as good as a confirmation. */
    bool is_leaving_too = remote->unconfirmed;
    net->parting -= remote->unconfirmed;
    remote->unconfirmed = false;
    remote->leaving |= letter->kind == WEFT_LETTER_LEAVING;
    for (struct weft_connection *each = remote->connections; each; each = each->next) weft_bulk_retire(each);
    if (letter->kind != WEFT_LETTER_LEAVING || is_leaving_too) return;
    remote->to_confirm = true;
    remote->its_sent = letter->count;
    net->parting++;
    confirm_if_complete(net, remote);
}

static bool has_writes_to_leavers(const struct weft_net *net) {
    for (const struct weft_remote *remote = net->remotes; remote; remote = remote->next)
        for (const struct weft_connection *each = remote->connections; each && remote->leaving;
             each = each->next)
            if (each->bulk.ended < each->bulk.posted) return true;
    return false;
}

void weft_parting_await_writes(struct weft_net *net) {
    struct weft_wait wait = {.crowded = true};
    int64_t deadline = weft_now() + WEFT_SECOND;
    while (has_writes_to_leavers(net) && weft_now() < deadline &&
           !weft_fault_is_aborted(net->mesh->options.fault))
        if (!weft_net_progress(net) && !weft_wait_spin(&wait)) weft_mesh_sleep(net->mesh, &wait, deadline);
}

int weft_net_unconfirmed_peer(const struct weft_net *net) {
    for (const struct weft_remote *remote = net->remotes; remote && net->parting > 0; remote = remote->next)
        if ((remote->unconfirmed || remote->to_confirm) &&
            !weft_control_peer(net->mesh->options.control, remote->rank).left)
            return remote->rank;
    return -1;
}
