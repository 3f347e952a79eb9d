/* Unique ids: where a rendezvous is, and its secret. */
#include "base/log.h"
#include "control/rendezvous.h"

#include <stdio.h>
#include <string.h>

_Static_assert(sizeof(struct weft_id) == sizeof(weft_unique_id_t), "an id must fit");

static const int64_t between_lookups = 250 * WEFT_MILLISECOND;

weft_status_t weft_id_read(const weft_unique_id_t *unique, struct weft_id *id) {
    memcpy(id, unique, sizeof *id);
    if (id->magic == WEFT_MAGIC && id->protocol != WEFT_PROTOCOL)
        return weft_fail(
            WEFT_MISMATCH,
            "the ranks run different versions of Weft: the unique id is of protocol %d, and this rank has %d",
            id->protocol, WEFT_PROTOCOL);
    bool has_host = id->kind == WEFT_ID_NAME ? memchr(id->name, '\0', sizeof id->name) != NULL
                                             : id->ips.count >= 1 && id->ips.count <= WEFT_MOST_IPS;
    if (id->magic == WEFT_MAGIC && id->kind <= WEFT_ID_NAME && has_host &&
        id->ports.first <= id->ports.last && id->ports.last - id->ports.first < WEFT_MOST_ROOT_PORTS)
        return WEFT_OK;
    return weft_fail(WEFT_INVALID_ARGUMENT,
                     "the unique id did not come from weft_get_unique_id(), or not whole");
}

/* ---- Served by this process ---- */

weft_status_t weft_id_listen(const struct weft_settings *settings, const union weft_address *only,
                             struct weft_id *id, int *listener) {
    if (only) weft_ips_add(&id->ips, only);
    weft_status_t status = only ? WEFT_OK : weft_ips_of_interfaces(settings->socket_ifname, &id->ips);
    union weft_address address =
        id->ips.count == 1 ? weft_address_unpack(id->ips.each[0], 0) : (union weft_address){0};
    if (status == WEFT_OK)
        status = weft_socket_listen_within(address, settings->ports, listener, &id->ports.first);
    id->ports.last = id->ports.first;
    return status;
}

weft_status_t weft_id_serve(const struct weft_settings *settings, const union weft_address *only,
                            weft_unique_id_t *id) {
    struct weft_id made = weft_id_with_key(weft_key_random());
    int listener = -1;
    weft_status_t status = weft_id_listen(settings, only, &made, &listener);
    if (status == WEFT_OK) status = weft_root_serve(listener, made.key, made.key.words[0]);
    if (status == WEFT_OK) memcpy(id, &made, sizeof made);
    return status;
}

weft_status_t weft_id_create(const struct weft_settings *settings, weft_unique_id_t *id) {
    return weft_id_serve(settings, NULL, id);
}

void weft_id_cancel(const weft_unique_id_t *unique) {
    struct weft_id id;
    memcpy(&id, unique, sizeof id);
    if (id.kind == WEFT_ID_SERVED) weft_root_finish(id.key.words[0], WEFT_PEER_FAILED, NULL);
}

/* ---- Served by rank 0 ---- */

static bool names_one_address(const char *host) {
    return strncasecmp(host, "localhost", strlen("localhost")) == 0 || strchr(host, ':') ||
           host[strspn(host, "0123456789.")] == '\0';
}

weft_status_t weft_ips_of_root(const struct weft_settings *settings, const char *host,
                               const struct weft_fault *cancel, struct weft_ips *ips) {
    weft_status_t status = weft_ips_of_host(host, cancel, ips);
    if (status != WEFT_OK) return status;
    if (names_one_address(host)) ips->count = 1;
    return weft_ips_are_loopback(ips) && !names_one_address(host)
               ? weft_ips_of_interfaces(settings->socket_ifname, ips)
               : WEFT_OK;
}

static weft_status_t parse_venue(const struct weft_venue *venue, char host[WEFT_SETTING_BYTES],
                                 struct weft_ports *ports) {
    const char *start = venue->address + (strncmp(venue->address, "tcp://", 6) == 0 ? 6 : 0),
               *colon = strrchr(start, ':');
    if (!colon || colon == start || strchr(colon, ']'))
        return weft_fail(WEFT_INVALID_ARGUMENT, "it is not host:port");
    int brackets = *start == '[' && colon[-1] == ']';
    snprintf(host, WEFT_SETTING_BYTES, "%.*s", (int)(colon - start) - 2 * brackets, start + brackets);
    weft_status_t status = weft_parse_ports("port", colon + 1, ports);
    if (status != WEFT_OK || ports->last - ports->first < WEFT_MOST_ROOT_PORTS) return status;
    return weft_fail(WEFT_INVALID_ARGUMENT, "ranks try each of its ports, so it may have at most %d",
                     WEFT_MOST_ROOT_PORTS);
}

static weft_status_t locate(const struct weft_settings *settings, const struct weft_venue *venue,
                            const char *host, const struct weft_fault *cancel, struct weft_id *id) {
    bool may_lag = venue->name_may_lag && !names_one_address(host);
    id->kind = names_one_address(host) ? WEFT_ID_ADDRESS : WEFT_ID_HOST;
    if (may_lag && strlen(host) < sizeof id->name) {
        id->kind = WEFT_ID_NAME;
        memcpy(id->name, host, strlen(host) + 1);
        return WEFT_OK;
    }
    for (int64_t deadline = weft_deadline(weft_now(), settings->timeout);;) {
        weft_status_t status = weft_ips_of_root(settings, host, cancel, &id->ips);
        if (status != WEFT_INVALID_ARGUMENT || !may_lag || weft_now() >= deadline) return status;
        weft_poll_unless(cancel, NULL, 0, weft_now() + between_lookups);
        if (weft_is_cancelled(cancel)) return weft_fault_report(cancel);
    }
}

weft_status_t weft_id_for_venue(const struct weft_settings *settings, const struct weft_venue *venue,
                                const struct weft_fault *cancel, weft_unique_id_t *id) {
    struct weft_id made = {WEFT_MAGIC, WEFT_PROTOCOL, .has_secret = *settings->token != '\0'};
    made.key = weft_key_derive(weft_key_derive(made.key, settings->token, strlen(settings->token)),
                               venue->job, strlen(venue->job));
    char host[WEFT_SETTING_BYTES];
    weft_status_t status = parse_venue(venue, host, &made.ports);
    if (status == WEFT_OK) status = locate(settings, venue, host, cancel, &made);
    if (status != WEFT_OK)
        return weft_fail(status, "%s gives \"%.200s\": %s", venue->source, venue->address, weft_error_text());
    if (made.ports.first < made.ports.last && !made.has_secret && !*venue->job)
        weft_warn_once("%s has a range of ports, but without WEFT_TOKEN nothing keeps two jobs in it apart",
                       venue->source);
    memcpy(id, &made, sizeof made);
    return WEFT_OK;
}
