/* A network that is as bad as the plugin ABI allows: the ofi plugin behind delays, reordering and refusals.
 * Like an RDMA device, it writes only from registered memory, and reads a source long after the call. */
#include "base/clock.h"
#include "support/rank.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <weft/transport.h>

enum { MOST_HELD_FOR_PEER = 12, MOST_HELD = 256, MOST_LATE = 1024 };

struct held {
    bool is_write;
    weft_write_t write; /* a message's peer, length and context too */
    char message[WEFT_TRANSPORT_MESSAGE_BYTES];
};

struct region {
    weft_region_t inner;
    const char *start;
    size_t bytes;
    struct region *next;
};

struct weft_endpoint {
    const weft_transport_t *ofi;
    weft_endpoint_t *inner;
    char *error;
    uint64_t random;
    long writes_left;   /* before every write fails, if UNRULY_WRITES is set */
    int64_t ends_delay; /* of SENT events, from UNRULY_DELAY_MS */
    int nlate;
    struct late {
        weft_event_t event;
        int64_t due;
    } late[MOST_LATE];
    struct region *regions;
    int nheld;
    struct held held[MOST_HELD];
};

static weft_transport_result_t fail(char *error, const char *cause) {
    snprintf(error, WEFT_TRANSPORT_TEXT_BYTES, "%s", cause);
    return WEFT_TRANSPORT_FAILED;
}

static const weft_transport_t *load_ofi(char *error) {
    void *library = dlopen(OFI_PLUGIN, RTLD_NOW);
    if (!library) fail(error, dlerror());
    return library ? dlsym(library, "weft_transport_plugin") : NULL;
}

static int list_devices(const weft_endpoint_options_t *options, weft_device_t *devices, int capacity) {
    const weft_transport_t *ofi = load_ofi(options->error);
    return ofi ? ofi->list_devices(options, devices, capacity) : -1;
}

static weft_transport_result_t open_endpoint(const weft_endpoint_options_t *options, weft_endpoint_t **opened,
                                             weft_endpoint_info_t *info) {
    const weft_transport_t *ofi = load_ofi(options->error);
    if (!ofi) return WEFT_TRANSPORT_FAILED;
    const char *writes = getenv("UNRULY_WRITES");
    weft_endpoint_t made = {ofi, .error = options->error,
                            .writes_left = writes ? strtol(writes, NULL, 10) : -1};
    const char *delay = getenv("UNRULY_DELAY_MS");
    made.ends_delay = delay ? strtol(delay, NULL, 10) * WEFT_MILLISECOND : 0;
    weft_transport_result_t result = made.ofi->open(options, &made.inner, info);
    if (result != WEFT_TRANSPORT_OK) return result;
    if (info->size >= offsetof(weft_endpoint_info_t, is_fallback))
        info->writes_from_any_memory = info->takes_gpu_memory = 0;
    *opened = malloc(sizeof made);
    if (!*opened) return fail(options->error, "out of memory");
    **opened = made;
    return WEFT_TRANSPORT_OK;
}

static void close_endpoint(weft_endpoint_t *endpoint) {
    endpoint->ofi->close(endpoint->inner);
    for (struct region *region = endpoint->regions, *next; region; region = next) {
        next = region->next;
        free(region);
    }
    free(endpoint);
}

static weft_transport_result_t connect_peer(weft_endpoint_t *endpoint, const uint8_t *address,
                                            uint64_t *peer) {
    return endpoint->ofi->connect(endpoint->inner, address, peer);
}

static weft_transport_result_t register_memory(weft_endpoint_t *endpoint, const weft_memory_t *memory,
                                               weft_region_t *out) {
    struct region *region = malloc(sizeof *region);
    if (!region) return fail(endpoint->error, "out of memory");
    *region = (struct region){.start = memory->start, .bytes = memory->bytes, .next = endpoint->regions};
    endpoint->regions = region;
    weft_transport_result_t result = endpoint->ofi->register_memory(endpoint->inner, memory, &region->inner);
    *out = (weft_region_t){region, region->inner.address, region->inner.key};
    return result;
}

static void deregister_memory(weft_endpoint_t *endpoint, const weft_region_t *out) {
    struct region *region = out->handle;
    endpoint->ofi->deregister_memory(endpoint->inner, &region->inner);
    region->bytes = 0;
}

/* The limit is for each peer, or what is stuck for one that is gone would stop all others. */
static struct held *hold(weft_endpoint_t *endpoint, uint64_t peer) {
    int for_peer = 0;
    for (int i = 0; i < endpoint->nheld; i++) for_peer += endpoint->held[i].write.peer == peer;
    bool is_full = for_peer == MOST_HELD_FOR_PEER || endpoint->nheld == MOST_HELD;
    return is_full || draw_below(&endpoint->random, 5) == 0 ? NULL : &endpoint->held[endpoint->nheld++];
}

static weft_transport_result_t write_memory(weft_endpoint_t *endpoint, const weft_write_t *write) {
    const struct region *region = write->region ? write->region->handle : NULL;
    const char *source = write->source;
    if (!region || source < region->start || source + write->bytes > region->start + region->bytes)
        return fail(endpoint->error, "the source is not registered");
    if (endpoint->writes_left == 0) return fail(endpoint->error, "the cable is cut");
    struct held *held = hold(endpoint, write->peer);
    if (!held) return WEFT_TRANSPORT_AGAIN;
    endpoint->writes_left--;
    *held = (struct held){true, .write = *write};
    held->write.region = &region->inner;
    return WEFT_TRANSPORT_OK;
}

static weft_transport_result_t send_message(weft_endpoint_t *endpoint, uint64_t peer, const void *message,
                                            size_t bytes, void *context) {
    struct held *held = hold(endpoint, peer);
    if (!held) return WEFT_TRANSPORT_AGAIN;
    *held = (struct held){false, .write = {.peer = peer, .bytes = bytes, .context = context}};
    memcpy(held->message, message, bytes);
    return WEFT_TRANSPORT_OK;
}

static int delay_ends(weft_endpoint_t *endpoint, weft_event_t *events, int count) {
    int kept = 0;
    for (int i = 0; i < count; i++) {
        if (events[i].kind == WEFT_EVENT_SENT && endpoint->nlate < MOST_LATE)
            endpoint->late[endpoint->nlate++] = (struct late){events[i], weft_now() + endpoint->ends_delay};
        else
            events[kept++] = events[i];
    }
    if (kept > 0 || endpoint->nlate == 0) return kept;
    struct late *late = &endpoint->late[draw_below(&endpoint->random, (size_t)endpoint->nlate)];
    if (weft_now() < late->due) return 0;
    *events = late->event;
    *late = endpoint->late[--endpoint->nlate];
    return 1;
}

static int poll_events(weft_endpoint_t *endpoint, weft_event_t *events, int capacity) {
    if (endpoint->nheld > 0 && draw_below(&endpoint->random, 3) == 0) {
        struct held *held = &endpoint->held[draw_below(&endpoint->random, (size_t)endpoint->nheld)];
        weft_write_t write = held->write;
        weft_transport_result_t result =
            held->is_write
                ? endpoint->ofi->write(endpoint->inner, &write)
                : endpoint->ofi->send(endpoint->inner, write.peer, held->message, write.bytes, write.context);
        if (result != WEFT_TRANSPORT_AGAIN) *held = endpoint->held[--endpoint->nheld];
        *events = (weft_event_t){WEFT_EVENT_FAILED, .context = write.context};
        if (result == WEFT_TRANSPORT_FAILED) return 1;
    }
    return delay_ends(
        endpoint, events,
        endpoint->ofi->poll(endpoint->inner, events, 1 + draw_below(&endpoint->random, (size_t)capacity)));
}

static int prepare_sleep(weft_endpoint_t *endpoint, struct pollfd *descriptors, int capacity) {
    if (endpoint->nlate > 0) return WEFT_SLEEP_BLIND;
    return endpoint->nheld > 0 ? WEFT_SLEEP_NOT_NOW
                               : endpoint->ofi->prepare_sleep(endpoint->inner, descriptors, capacity);
}

const weft_transport_t weft_transport_plugin = {
    .abi = ABI,
    .size = sizeof(weft_transport_t),
    .list_devices = list_devices,
    .open = open_endpoint,
    .close = close_endpoint,
    .connect = connect_peer,
    .register_memory = register_memory,
    .deregister_memory = deregister_memory,
    .write = write_memory,
    .send = send_message,
    .flush = NULL,
    .poll = poll_events,
    .prepare_sleep = prepare_sleep,
};
