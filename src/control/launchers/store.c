/* For its n-th communicator, each rank publishes the key (n, rank), and rank 0's value is the id. So the
 * count lives in the launcher, and holds when a script runs one program after another. */
#include "control/launchers/store.h"

#include "base/process.h"
#include "base/wait.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>

static const int64_t first_pause = WEFT_MILLISECOND, longest_pause = 250 * WEFT_MILLISECOND;

/* The errand gives up first, because it knows why. */
static const int64_t errand_slack = WEFT_SECOND;

/* A launcher's calls cannot be interrupted. So a thread makes them, which the caller can leave behind. */
struct errand {
    const struct weft_store *store;
    struct weft_settings settings;
    int rank;
    int64_t deadline;
    uint64_t job;
    int done; /* an eventfd */
    atomic_int owners;
    struct weft_fault abandoned, failure;
    atomic_bool has_id;
    weft_unique_id_t id;
};

struct key {
    char text[48];
};

static struct key key_of(const struct errand *errand, int turn, int rank) {
    struct key key;
    snprintf(key.text, sizeof key.text, "weft-%" PRIx64 "-%d-%d", errand->job, turn, rank);
    return key;
}

/* A digit for each half of a byte. */
static const char digits[] = "0123456789abcdef";

static void encode(const weft_unique_id_t *id, char value[WEFT_STORE_BYTES]) {
    const uint8_t *bytes = (const uint8_t *)id;
    for (size_t i = 0; i < 2 * sizeof *id; i++) value[i] = digits[(bytes[i / 2] >> (i % 2 * 4)) & 15];
    value[2 * sizeof *id] = '\0';
}

static bool decode(const char value[WEFT_STORE_BYTES], weft_unique_id_t *id) {
    uint8_t *bytes = memset(id, 0, sizeof *id);
    if (strspn(value, digits) != 2 * sizeof *id) return false;
    for (size_t i = 0; i < 2 * sizeof *id; i++)
        bytes[i / 2] |= (uint8_t)((strchr(digits, value[i]) - digits) << (i % 2 * 4));
    return true;
}

static weft_status_t skip_past_turns(const struct errand *errand, int *turn) {
    for (char value[WEFT_STORE_BYTES];; ++*turn) {
        weft_status_t status = errand->store->look_up(key_of(errand, *turn, errand->rank).text, value);
        if (status != WEFT_OK || !*value) return status;
    }
}

static weft_status_t offer_id(struct errand *errand, int turn) {
    weft_status_t status = weft_id_create(&errand->settings, &errand->id);
    if (status != WEFT_OK) return status;
    char value[WEFT_STORE_BYTES];
    encode(&errand->id, value);
    status = errand->store->publish(key_of(errand, turn, 0).text, value);
    if (status != WEFT_OK) weft_id_cancel(&errand->id);
    return status;
}

static weft_status_t await_id(struct errand *errand, int turn) {
    const struct weft_store *store = errand->store;
    weft_status_t status = store->publish(key_of(errand, turn, errand->rank).text, "waiting");
    for (int64_t pause = first_pause; status == WEFT_OK; pause += pause < longest_pause ? pause / 4 : 0) {
        char value[WEFT_STORE_BYTES];
        status = store->look_up(key_of(errand, turn, 0).text, value);
        if (status != WEFT_OK) break;
        if (*value)
            return decode(value, &errand->id)
                       ? WEFT_OK
                       : weft_fail(WEFT_SYSTEM_ERROR, "%s garbled rank 0's id; set WEFT_ROOT", store->name);
        if (weft_now() >= errand->deadline)
            return weft_fail(WEFT_TIMED_OUT, "rank 0 did not pass an id through %s within WEFT_TIMEOUT",
                             store->name);
        weft_poll_unless(&errand->abandoned, NULL, 0, weft_now() + pause);
        status = weft_fault_report(&errand->abandoned);
    }
    return status;
}

static weft_status_t take_turn(struct errand *errand) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static int turn; /* all before it are over */
    pthread_mutex_lock(&lock);
    weft_status_t status = errand->store->open(&errand->job);
    if (status == WEFT_OK) status = skip_past_turns(errand, &turn);
    if (status == WEFT_OK) status = errand->rank == 0 ? offer_id(errand, turn) : await_id(errand, turn);
    pthread_mutex_unlock(&lock);
    return status;
}

static void release(struct errand *errand) {
    if (atomic_fetch_sub(&errand->owners, 1) > 1) return;
    if (errand->rank == 0 && errand->has_id) {
        (void)weft_fault_report(&errand->abandoned); /* the message for the ranks that come */
        weft_id_cancel(&errand->id);
    }
    weft_fd_close(errand->done);
    free(errand);
}

static void *run(void *argument) {
    struct errand *errand = argument;
    weft_status_t status = take_turn(errand);
    if (status != WEFT_OK) weft_fault_raise(&errand->failure, status, weft_error_text());
    errand->has_id = status == WEFT_OK;
    eventfd_write(errand->done, 1);
    release(errand);
    return NULL;
}

static weft_status_t await_errand(struct errand *errand, pthread_t thread, const struct weft_fault *cancel,
                                  weft_unique_id_t *id) {
    if (weft_poll_unless(cancel, &(struct pollfd){.fd = errand->done, .events = POLLIN}, 1,
                         weft_deadline(errand->deadline, errand_slack))) {
        pthread_join(thread, NULL);
        *id = errand->id;
        errand->has_id = false;
        return weft_fault_report(&errand->failure);
    }
    pthread_detach(thread);
    weft_fault_raise(&errand->abandoned, WEFT_ABORTED, "rank 0 gave up the start");
    if (weft_is_cancelled(cancel)) return weft_fault_report(cancel);
    return weft_fail(WEFT_TIMED_OUT, "%s did not answer within WEFT_TIMEOUT", errand->store->name);
}

weft_status_t weft_store_pass_id(const struct weft_store *store, int rank,
                                 const struct weft_settings *settings, const struct weft_fault *cancel,
                                 weft_unique_id_t *id) {
    struct errand *errand = calloc(1, sizeof *errand);
    if (!errand) return weft_fail_memory("a call to the launcher");
    errand->store = store;
    errand->settings = *settings;
    errand->rank = rank;
    errand->deadline = weft_deadline(weft_now(), settings->timeout);
    errand->done = weft_fd_adopt(eventfd(0, EFD_CLOEXEC));
    errand->owners = 2;
    pthread_t thread = 0;
    weft_status_t status = errand->done >= 0 ? weft_thread_start(&thread, "weft-launcher", run, errand)
                                             : weft_fail_errno("cannot make an eventfd");
    if (status == WEFT_OK)
        status = await_errand(errand, thread, cancel, id);
    else
        errand->owners = 1;
    release(errand);
    return status;
}
