/* The root's record of who has come, and its choice of the addresses by which they will reach each other. */
#include "control/rendezvous.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool is_sound(const struct weft_arrival *arrival) {
    int family = arrival->card.address.any.sa_family, other = arrival->twin.any.sa_family;
    return arrival->rank >= 0 && arrival->rank < arrival->nranks && arrival->nranks <= WEFT_MAX_RANKS &&
           arrival->patience >= 0 && (family == AF_INET || family == AF_INET6) &&
           (other == AF_UNSPEC || other == AF_INET + AF_INET6 - family);
}

weft_status_t weft_register_add(struct weft_register *book, const struct weft_arrival *arrival,
                                union weft_address way_in) {
    const struct weft_card *card = &arrival->card;
    if (!is_sound(arrival))
        return weft_fail(WEFT_INTERNAL_ERROR,
                         "the rendezvous got a malformed message from host %.63s, pid %d", card->host,
                         card->pid);
    if (!book->entries) {
        *book = (struct weft_register){arrival->nranks, 0, WEFT_NEVER, WEFT_NEVER,
                                       calloc((size_t)arrival->nranks, sizeof *book->entries)};
        if (!book->entries) return weft_fail_memory("the rendezvous");
    }
    if (arrival->nranks != book->nranks)
        return weft_fail(WEFT_MISMATCH,
                         "rank %d (host %.63s, pid %d) expects %d ranks, but an earlier one expects %d",
                         arrival->rank, card->host, card->pid, arrival->nranks, book->nranks);
    struct weft_booking *entry = &book->entries[arrival->rank];
    if (entry->arrival.nranks)
        return weft_fail(
            WEFT_MISMATCH, "rank %d joined twice: from host %.63s, pid %d and from host %.63s, pid %d",
            arrival->rank, entry->arrival.card.host, entry->arrival.card.pid, card->host, card->pid);
    *entry = (struct weft_booking){*arrival, way_in};
    book->present += !arrival->is_unready;
    int64_t deadline = weft_deadline(weft_now(), arrival->patience), beat = weft_sane_beat(arrival->beat);
    if (deadline < book->deadline) book->deadline = deadline;
    if (beat < book->beat) book->beat = beat;
    return WEFT_OK;
}

void weft_register_name_missing(const struct weft_register *book, char *text, size_t bytes) {
    char list[400] = "";
    for (int first = 0, last; first < book->nranks; first = last + 1) {
        last = first;
        if (book->entries[first].arrival.nranks) continue;
        while (last + 1 < book->nranks && !book->entries[last + 1].arrival.nranks) last++;
        if (strlen(list) > sizeof list - sizeof ", 1048576-1048576, ...") {
            weft_append(list, sizeof list, ", ...");
            break;
        }
        weft_append(list, sizeof list, "%s%d", *list ? ", " : "", first);
        if (last > first) weft_append(list, sizeof list, "-%d", last);
    }
    int missing = book->nranks - book->present;
    snprintf(text, bytes, "rank%s %s (%d of %d) %s not arrived", missing == 1 ? "" : "s", list, missing,
             book->nranks, missing == 1 ? "has" : "have");
}

/* ---- Addresses ---- */

static bool is_remote(const struct weft_booking *entry) {
    return entry->way_in.any.sa_family != AF_UNSPEC;
}

/* On the root's own host every address leads to the root, even one that leads nowhere else. */
static void move_beside_root(struct weft_register *book, union weft_address way_in) {
    union weft_address twin = weft_address_examine(&way_in, "").twin;
    for (struct weft_booking *entry = book->entries; entry < book->entries + book->nranks; entry++) {
        struct weft_arrival *arrival = &entry->arrival;
        if (is_remote(entry) || !arrival->follows_route) continue;
        arrival->card.address = weft_address_at(way_in, weft_address_port(&arrival->card.address));
        arrival->twin = twin;
    }
}

/* Returns a rank that has no address of this family, or NULL. */
static const struct weft_arrival *find_without(const struct weft_register *book, int family) {
    for (const struct weft_booking *entry = book->entries; entry < book->entries + book->nranks; entry++)
        if (entry->arrival.card.address.any.sa_family != family &&
            entry->arrival.twin.any.sa_family != family)
            return &entry->arrival;
    return NULL;
}

static weft_status_t choose_family(const struct weft_register *book, int *family) {
    const struct weft_arrival *only_v6 = find_without(book, AF_INET), *only_v4 = find_without(book, AF_INET6);
    if (only_v4 || only_v6) *family = only_v4 ? AF_INET : AF_INET6;
    if (!only_v4 || !only_v6) return WEFT_OK;
    return weft_fail(WEFT_SYSTEM_ERROR,
                     "the ranks share no address family: rank %d (host %.63s) has only IPv4, at %s, and rank "
                     "%d (host %.63s) only IPv6, at %s; WEFT_SOCKET_IFNAME can choose other interfaces",
                     only_v4->rank, only_v4->card.host, weft_address_text(&only_v4->card.address).ip,
                     only_v6->rank, only_v6->card.host, weft_address_text(&only_v6->card.address).ip);
}

weft_status_t weft_register_settle_addresses(struct weft_register *book) {
    const struct weft_booking *remote = NULL;
    for (const struct weft_booking *entry = book->entries; entry < book->entries + book->nranks; entry++)
        if (is_remote(entry) && (!remote || entry->arrival.follows_route > remote->arrival.follows_route))
            remote = entry;
    if (remote && remote->arrival.follows_route) move_beside_root(book, remote->way_in);

    int family = book->entries->arrival.card.address.any.sa_family;
    weft_status_t status = choose_family(book, &family);
    for (int rank = 0; rank < book->nranks && status == WEFT_OK; rank++) {
        struct weft_arrival *arrival = &book->entries[rank].arrival;
        union weft_address *address = &arrival->card.address;
        if (address->any.sa_family != family)
            *address = weft_address_at(arrival->twin, weft_address_port(address));
        if (remote && weft_address_is_loopback(address))
            status = weft_fail(WEFT_SYSTEM_ERROR,
                               "rank %d (host %.63s) listens only on loopback, but the job spans hosts; see "
                               "its WEFT_ROOT and WEFT_SOCKET_IFNAME",
                               rank, arrival->card.host);
    }
    return status;
}
