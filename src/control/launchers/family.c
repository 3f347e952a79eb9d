#include "control/launchers/family.h"

#include "base/hash.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Below PyTorch's usual ports, Kubernetes' node ports and Linux's ephemeral ones. */
enum { FIRST_PORT = 20000, PORTS = 9000, PORTS_OF_A_JOB = 10 };

/* Ranks try each port of a root, but a range that they share with it may be crowded. */
enum { MOST_PORTS_OF_A_RANGE = 64 };

const char *weft_variable(const char *name) {
    const char *value = getenv(name);
    return value ? value : "";
}

bool weft_is_set(const char *name) {
    return weft_text_trim(getenv(name)).length > 0;
}

bool weft_is_in_kubernetes(void) {
    return weft_is_set("KUBERNETES_SERVICE_HOST") || weft_is_set("JOB_COMPLETION_INDEX");
}

static weft_status_t refuse_unset(const char *name) {
    return weft_fail(WEFT_INVALID_ARGUMENT,
                     "%s is not set, though the launcher's other variables are; set it, or WEFT_ROOT, "
                     "WEFT_RANK and WEFT_WORLD_SIZE",
                     name);
}

weft_status_t weft_read_number(const char *name, int least, int most, int *value) {
    return weft_is_set(name) ? weft_parse_int(name, getenv(name), least, most, value) : refuse_unset(name);
}

weft_status_t weft_read_variable(const char *name, char *value, size_t bytes) {
    return weft_is_set(name) ? weft_parse_text(name, getenv(name), value, bytes) : refuse_unset(name);
}

static struct weft_ports ports_of(const char *job) {
    int first = FIRST_PORT + (int)(weft_hash_text(0, job) % (PORTS / PORTS_OF_A_JOB)) * PORTS_OF_A_JOB;
    return (struct weft_ports){(uint16_t)first, (uint16_t)(first + PORTS_OF_A_JOB - 1)};
}

void weft_meet_at(struct weft_launcher *launcher, const struct weft_settings *settings, const char *host,
                  const char *source) {
    struct weft_ports ports = settings->ports.first ? settings->ports : ports_of(launcher->job);
    if (ports.last - ports.first >= MOST_PORTS_OF_A_RANGE)
        ports.last = (uint16_t)(ports.first + MOST_PORTS_OF_A_RANGE - 1);
    bool is_bare_ipv6 = strchr(host, ':') && *host != '[';
    snprintf(launcher->root, sizeof launcher->root, "%s%s%s:%d-%d", is_bare_ipv6 ? "[" : "", host,
             is_bare_ipv6 ? "]" : "", ports.first, ports.last);
    launcher->root_source = source;
}

void weft_meet_on_loopback(struct weft_launcher *launcher, const struct weft_settings *settings) {
    weft_meet_at(launcher, settings, "127.0.0.1", "the root of a job on one node");
}

weft_status_t weft_id_at_root(const struct weft_launcher *launcher, const struct weft_settings *settings,
                              const struct weft_fault *cancel, weft_unique_id_t *id) {
    struct weft_venue venue = {launcher->root, launcher->root_source, launcher->job, launcher->name_may_lag};
    return weft_id_for_venue(settings, &venue, cancel, id);
}
