/* An agreement's result: who carries on, and the control plane that they start from it.
 *
 * A rank adopts one verdict at most, and writes it on all its links before it carries on. So whoever later
 * sees that rank leave or die has seen the verdict first, and cannot take its end for a reason to carry on
 * apart.
 *
 * A rank may die before it has a link in the new control plane, so that one takes the old one's word for a
 * death. That holds only for a rank that has got no further: one that has no other verdict, and has not said
 * there that it is moving on. */
#include "base/process.h"
#include "control/state.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_PORTS_PASSED = 16 };

static int count_members(size_t bytes) {
    return (int)((bytes - sizeof(struct verdict)) / sizeof(struct member));
}

static struct member member_at(const char *data, int index) {
    struct member member;
    memcpy(&member, data + sizeof(struct verdict) + (size_t)index * sizeof member, sizeof member);
    return member;
}

static uint64_t mark_of(const char *data) {
    struct verdict verdict;
    memcpy(&verdict, data, sizeof verdict);
    return verdict.salt.words[0] | 1;
}

void weft_verdict_tell(struct weft_control *control, struct link *link) {
    const struct parcel *verdict = control->verdict;
    if (!verdict || link->peer < 0) return;
    bool is_known = control->peers[link->peer].verdict == mark_of(verdict->data);
    weft_link_write(control, link, FRAME_VERDICT, verdict->data,
                    is_known ? sizeof(struct verdict) : verdict->bytes);
    if (control->has_moved_on) weft_link_write(control, link, FRAME_MOVED_ON, NULL, 0);
}

static bool keep(struct weft_control *control, const char *data, size_t bytes) {
    control->verdict = weft_parcel_new(control, control->options.rank, data, bytes);
    for (struct link *link = control->links; link; link = link->next) weft_verdict_tell(control, link);
    return control->verdict != NULL;
}

/* A control plane may take its elder's lock, and never the other way round. */
static void move_on(const struct weft_control *control) {
    if (!control->lineage) return;
    struct weft_control *elder = ((struct succession *)control->lineage)->elder;
    pthread_mutex_lock(&elder->lock);
    elder->has_moved_on = true;
    for (struct link *link = elder->links; link; link = link->next)
        if (link->peer >= 0) weft_link_write(elder, link, FRAME_MOVED_ON, NULL, 0);
    pthread_mutex_unlock(&elder->lock);
}

void weft_put_in_use(struct weft_control *control) {
    move_on(control);
    control->is_in_use = true;
    control->lineage = NULL;
}

/* One that comes without members is one that this rank has passed on. */
static void complete(const struct weft_control *control, const char **data, size_t *bytes) {
    for (const struct parcel *known = control->hearsay.first; known && count_members(*bytes) == 0;
         known = known->next)
        if (mark_of(known->data) == mark_of(*data)) *data = known->data, *bytes = known->bytes;
}

bool weft_verdict_hear(struct weft_control *control, int peer, const char *data, size_t bytes) {
    complete(control, &data, &bytes);
    bool has_this_rank = false;
    for (int i = 0, before = -1; i < count_members(bytes); i++) {
        struct member member = member_at(data, i);
        if (member.rank <= before || member.rank >= control->options.nranks || member.port > UINT16_MAX)
            return false;
        has_this_rank |=
            member.rank == control->options.rank && member.desk == control->offer.desk && member.desk != 0;
        before = member.rank;
    }
    control->peers[peer].verdict = mark_of(data);
    if (control->verdict || count_members(bytes) == 0) return true;
    if (has_this_rank && !weft_parcels_find(&control->hearsay, peer))
        weft_parcels_add(control, &control->hearsay, peer, data, bytes);
    if (has_this_rank) return true;
    control->is_dropped = true;
    keep(control, data, bytes);
    weft_cause_note(
        control, WEIGHT_DROPPED,
        weft_fail(
            WEFT_DROPPED,
            "%s has been dropped: %d of the %d ranks have shrunk the communicator, and carry on without it",
            weft_control_name(control, control->options.rank).text, count_members(bytes),
            control->options.nranks));
    return true;
}

void weft_control_drop_out(struct weft_control *control) {
    pthread_mutex_lock(&control->lock);
    control->is_dropped = true;
    weft_control_raise(control, WEFT_DROPPED);
    weft_control_unlock(control);
}

/* ---- The succession ---- */

void weft_survivors_free(struct weft_survivors *survivors) {
    struct succession *succession = (struct succession *)survivors;
    if (!succession) return;
    weft_socket_stop_listening(succession->roster.listener);
    weft_bell_close(&succession->roster.desk);
    free(succession->roster.cards);
    free(survivors->origins);
    free(succession);
}

static bool is_a_peers_port(const struct weft_control *control, uint16_t port) {
    const struct weft_card *cards = control->roster.cards;
    for (int rank = 0; rank < control->options.nranks; rank++)
        if (weft_address_port(&cards[rank].address) == port &&
            weft_same_ip(&cards[rank].address, &cards[control->options.rank].address))
            return true;
    return false;
}

/* It accepts nobody until the agreement is over. At a dead peer's port, it would make that peer seem silent.
 */
static weft_status_t listen_anew(const struct weft_control *control, int *listener, uint16_t *port) {
    union weft_address address = control->roster.cards[control->options.rank].address;
    struct weft_ports ports = control->options.settings->ports;
    int held[MOST_PORTS_PASSED], count = 0;
    weft_status_t status = weft_socket_listen_within(address, ports, listener, port);
    while (status == WEFT_OK && count < MOST_PORTS_PASSED && is_a_peers_port(control, *port)) {
        int other = -1;
        uint16_t other_port = 0;
        if (weft_socket_listen_within(address, ports, &other, &other_port) != WEFT_OK) break;
        held[count++] = *listener;
        *listener = other;
        *port = other_port;
    }
    while (count > 0) weft_socket_stop_listening(held[--count]);
    return status;
}

weft_status_t weft_succession_open(struct weft_control *control, struct succession **opened) {
    size_t nranks = (size_t)control->options.nranks;
    struct succession *succession = malloc(sizeof *succession);
    if (!succession) return weft_fail_memory("a shrink");
    *succession = (struct succession){{.origins = calloc(nranks, sizeof(int))},
                                      {.beat = control->roster.beat,
                                       .listener = -1,
                                       .desk.fd = -1,
                                       .cards = calloc(nranks, sizeof(struct weft_card))},
                                      .elder = control};
    struct weft_roster *roster = &succession->roster;
    weft_status_t status = succession->survivors.origins && roster->cards ? weft_bell_open(&roster->desk)
                                                                          : weft_fail_memory("a shrink");
    if (status == WEFT_OK && nranks > 1) status = listen_anew(control, &roster->listener, &succession->port);
    if (status == WEFT_OK)
        *opened = succession;
    else
        weft_survivors_free(&succession->survivors);
    return status;
}

weft_status_t weft_verdict_adopt(struct weft_control *control, const void *data, size_t bytes,
                                 struct succession *succession) {
    struct verdict verdict;
    struct weft_survivors *survivors = &succession->survivors;
    if (!keep(control, data, bytes)) return weft_fail_memory("a shrink");
    move_on(control);
    memcpy(&verdict, data, sizeof verdict);
    succession->roster.job = weft_key_derive(control->roster.job, &verdict.salt, sizeof verdict.salt);
    succession->unaccounted = verdict.unaccounted;
    survivors->nranks = count_members(bytes);
    for (int rank = 0; rank < survivors->nranks; rank++) {
        struct member member = member_at(data, rank);
        struct weft_card *card = &succession->roster.cards[rank];
        *card = control->roster.cards[member.rank];
        card->address = weft_address_at(card->address, (uint16_t)member.port);
        card->desk = member.desk;
        survivors->origins[rank] = member.rank;
        if (member.rank == control->options.rank) survivors->rank = rank;
    }
    weft_control_raise(
        control, weft_fail(WEFT_ABORTED, "the communicator has been shrunk; use the one that came of that"));
    return WEFT_OK;
}

weft_status_t weft_control_resume(struct weft_control *control, struct weft_survivors *survivors) {
    struct weft_roster *from = &((struct succession *)survivors)->roster, *to = &control->roster;
    for (int rank = 0; rank < survivors->nranks; rank++)
        if (rank != survivors->rank) to->cards[rank] = from->cards[rank];
    /* Other threads may be reading the rest of this rank's own card. */
    to->cards[survivors->rank].address = from->cards[survivors->rank].address;
    to->cards[survivors->rank].desk = from->cards[survivors->rank].desk;
    to->job = from->job;
    to->beat = from->beat;
    if (survivors->nranks > 1) {
        to->listener = from->listener;
        to->desk = from->desk;
        from->listener = from->desk.fd = -1;
    }
    control->lineage = survivors;
    return weft_control_start(control);
}

bool weft_has_died(const struct weft_control *control, int rank) {
    if (control->peers[rank].died) return true;
    while (control->lineage) {
        rank = control->lineage->origins[rank];
        control = ((const struct succession *)control->lineage)->elder;
        const struct peer *peer = &control->peers[rank];
        if (peer->died) return peer->verdict == 0 || peer->verdict == mark_of(control->verdict->data);
    }
    return false;
}
