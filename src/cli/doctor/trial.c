#include "cli/doctor/trial.h"

#include "base/clock.h"
#include "cli/client.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { TAG_MORE = 1, TAG_LAST, TAG_CONFIRMS };
enum { PING_BYTES = 8, FIRST_BYTES = 256 << 10, GROWTH = 4 };

/* A message that takes this long tells the link's rate, and not its latency or a token bucket's burst. */
static const int64_t long_enough = 20 * WEFT_MILLISECOND;

struct side {
    weft_comm_t comm;
    int peer;
    char *buffer;
    const struct weft_trial *trial;
};

/* So many, unless they take longer than that. */
struct sampling {
    int count;
    int64_t time;
};

static weft_status_t time_message(const struct side *side, size_t bytes, int tag, int64_t *time) {
    char confirmation[PING_BYTES];
    int64_t start = weft_now();
    weft_status_t status =
        weft_send_tagged(side->buffer, bytes, WEFT_UINT8, side->peer, tag, side->comm, NULL);
    if (status == WEFT_OK)
        status = weft_recv_tagged(confirmation, PING_BYTES, WEFT_UINT8, side->peer, TAG_CONFIRMS, NULL,
                                  side->comm, NULL);
    *time = weft_now() - start;
    return status;
}

/* Lowers `*best`. */
static weft_status_t sample(const struct side *side, size_t bytes, struct sampling sampling, int64_t *best) {
    enum { CARE = 3 };
    int care = side->trial->is_careful ? CARE : 1;
    int64_t end = weft_now() + care * sampling.time;
    weft_status_t status = WEFT_OK;
    for (int i = 0; status == WEFT_OK && i < care * sampling.count && weft_now() < end; i++) {
        int64_t time;
        status = time_message(side, bytes, TAG_MORE, &time);
        if (time < *best) *best = time;
    }
    return status;
}

static weft_status_t lead(const struct side *side, struct weft_outcome *outcome) {
    size_t most = side->trial->bytes, bytes = most < FIRST_BYTES ? most : FIRST_BYTES;
    int64_t round_trip, time = 0;
    weft_status_t status = time_message(side, PING_BYTES, TAG_MORE, &round_trip); /* this one also connects */
    if (status == WEFT_OK)
        status = sample(side, PING_BYTES, (struct sampling){100, 50 * WEFT_MILLISECOND}, &round_trip);
    while (status == WEFT_OK) {
        status = time_message(side, bytes, TAG_MORE, &time);
        /* One that was merely disturbed would end the growth too early. */
        if (status == WEFT_OK && time >= long_enough && bytes < most)
            status = sample(side, bytes, (struct sampling){1, long_enough}, &time);
        if (time >= long_enough + round_trip || bytes == most) break;
        bytes = bytes > most / GROWTH ? most : bytes * GROWTH;
    }
    if (status == WEFT_OK) status = sample(side, bytes, (struct sampling){3, 100 * WEFT_MILLISECOND}, &time);
    if (status == WEFT_OK) status = time_message(side, PING_BYTES, TAG_LAST, &(int64_t){0});
    if (status != WEFT_OK) return status;
    outcome->rate = 8 * (double)bytes / (double)time;
    outcome->latency = (double)round_trip / 2 / WEFT_MICROSECOND;
    return WEFT_OK;
}

static weft_status_t confirm(const struct side *side) {
    static const char confirmation[PING_BYTES];
    weft_envelope_t envelope = {.size = sizeof envelope};
    weft_status_t status = WEFT_OK;
    while (status == WEFT_OK && envelope.tag != TAG_LAST) {
        status = weft_recv_tagged(side->buffer, side->trial->bytes, WEFT_UINT8, side->peer, WEFT_ANY_TAG,
                                  &envelope, side->comm, NULL);
        if (status == WEFT_OK)
            status = weft_send_tagged(confirmation, PING_BYTES, WEFT_UINT8, side->peer, TAG_CONFIRMS,
                                      side->comm, NULL);
    }
    return status;
}

static weft_status_t take_turns(struct side *side, struct weft_trial *trial) {
    weft_options_t options = WEFT_OPTIONS_INITIALIZER;
    options.timeout = weft_seconds(trial->timeout);
    weft_registration_t registration;
    weft_status_t status = weft_comm_init_rank_with(&side->comm, 2, trial->id, trial->rank, &options);
    if (status == WEFT_OK) status = weft_comm_register(side->comm, side->buffer, trial->bytes, &registration);
    for (int leader = 0; leader < 2 && status == WEFT_OK; leader++)
        status = leader == trial->rank ? lead(side, &trial->outcome) : confirm(side);
    status = weft_from_library(status);
    if (side->comm) weft_comm_destroy(side->comm);
    return status;
}

/* Once in a process. Returns its buffer, or NULL. */
static char *prepare(const struct weft_trial *trial) {
    char timeout[32];
    snprintf(timeout, sizeof timeout, "%.3fs", weft_seconds(trial->timeout));
    setenv("WEFT_PEER_TIMEOUT", timeout, 1);
    setenv("WEFT_TRACE_DIR", "off", 1);

    /* A rank that its launcher has bound would use only the NICs of its NUMA node. */
    cpu_set_t all;
    memset(&all, 0xff, sizeof all);
    sched_setaffinity(0, sizeof all, &all);

    char *buffer = malloc(trial->bytes);
    return buffer ? memset(buffer, 1, trial->bytes) : NULL;
}

void weft_hold_trial(void *shared) {
    static char *buffer;
    struct weft_trial *trial = shared;
    if (!buffer) buffer = prepare(trial);
    struct side side = {.peer = 1 - trial->rank, .buffer = buffer, .trial = trial};
    if ((buffer ? take_turns(&side, trial) : weft_fail_memory("a message; lower --bytes")) == WEFT_OK) return;
    trial->outcome.rate = 0;
    snprintf(trial->outcome.cause, sizeof trial->outcome.cause, "%s", weft_error_text());
}
