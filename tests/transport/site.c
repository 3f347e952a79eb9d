#include "site.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

enum { BATCH = 7 };

const weft_transport_t *plugin;
const char *provider = "";
struct site sites[MOST_SITES];

static struct transfer transfers[MOST_TRANSFERS];
static int ntransfers;
static struct sigaction first_crash_action;

double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

double patience(void) {
    const char *seconds = getenv("CONFORMANCE_PATIENCE");
    return seconds ? strtod(seconds, NULL) : 20;
}

/* cmocka would go on after a crash, and then wait for ever for a lock that the plugin held. */
static void let_crashes_end_the_program(void) {
    sigaction(SIGSEGV, &first_crash_action, NULL);
}

__attribute__((constructor)) static void remember_crash_action(void) {
    sigaction(SIGSEGV, NULL, &first_crash_action);
}

/* ---- Endpoints ---- */

bool choose_rail(weft_endpoint_options_t *options, char *error) {
    static weft_device_t device;
    *options = (weft_endpoint_options_t){sizeof *options, MOST_SITES, provider, .ip_address = "127.0.0.1"};
    options->error = error;
    int count = plugin->list_devices(options, &device, 1);
    if (count > 0) options->device = &device;
    return count >= 0;
}

static void expect_ok(const struct site *site, weft_transport_result_t result) {
    if (result != WEFT_TRANSPORT_OK) fail_msg("result %d: %s", result, site->error);
}

void open_site(struct site *site, bool for_gpu) {
    let_crashes_end_the_program();
    if (site->memory) munmap(site->memory, 2 * HALF_BYTES);
    *site = (struct site){.info.size = sizeof site->info};
    site->memory = mmap(NULL, 2 * HALF_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_ptr_not_equal(site->memory, MAP_FAILED);
    weft_endpoint_options_t options;
    if (!choose_rail(&options, site->error)) fail_msg("%s", site->error);
    options.for_gpu = for_gpu;
    expect_ok(site, plugin->open(&options, &site->endpoint, &site->info));
    weft_memory_t memory = {sizeof memory, site->memory, 2 * HALF_BYTES, .gpu = -1, .dmabuf = -1};
    expect_ok(site, plugin->register_memory(site->endpoint, &memory, &site->region));
}

void close_site(struct site *site) {
    weft_endpoint_t *endpoint = site->endpoint;
    site->endpoint = NULL;
    if (endpoint) plugin->close(endpoint);
}

void introduce(struct site *one, struct site *other) {
    assert_string_equal(one->info.fabric, other->info.fabric);
    expect_ok(one, plugin->connect(one->endpoint, other->info.address, &one->peers[other - sites]));
    expect_ok(other, plugin->connect(other->endpoint, one->info.address, &other->peers[one - sites]));
}

void open_sites(int count) {
    for (int i = 0; i < count; i++) {
        open_site(&sites[i], false);
        for (int earlier = 0; earlier < i; earlier++) introduce(&sites[earlier], &sites[i]);
    }
}

int clear_bench(void **state) {
    (void)state;
    for (struct site *site = sites; site < sites + MOST_SITES; site++) close_site(site);
    for (struct site *site = sites; site < sites + MOST_SITES; site++)
        if (site->memory) munmap(site->memory, 2 * HALF_BYTES);
    memset(sites, 0, sizeof sites);
    ntransfers = 0;
    return 0;
}

/* ---- Starting transfers ---- */

/* Never 0, which memory that nobody wrote to holds. */
static uint8_t byte_of(const struct transfer *transfer, size_t index) {
    uint32_t word = ((uint32_t)index + (uint32_t)(transfer - transfers) * 0x01000193U) * 0x9e3779b1U;
    return (uint8_t)(1 + (word >> 8) % 255);
}

static void fill(const struct transfer *transfer, uint8_t *bytes) {
    for (size_t i = 0; i < transfer->bytes; i++) bytes[i] = byte_of(transfer, i);
}

static bool is_intact(const struct transfer *transfer, const uint8_t *bytes) {
    for (size_t i = 0; i < transfer->bytes; i++)
        if (bytes[i] != byte_of(transfer, i)) return false;
    return true;
}

static struct transfer *plan(struct transfer transfer) {
    assert_true(ntransfers < MOST_TRANSFERS);
    transfers[ntransfers] = transfer;
    return &transfers[ntransfers++];
}

static size_t take(size_t *used, size_t bytes, size_t gap) {
    *used += gap + bytes;
    assert_true(*used <= HALF_BYTES);
    return *used - bytes;
}

struct transfer *plan_write(struct site *from, struct site *to, size_t bytes, size_t gap,
                            uint32_t immediate) {
    struct transfer *transfer =
        plan((struct transfer){from, to, .bytes = bytes, .immediate = immediate,
                               .source = from->memory + take(&from->sources_used, bytes, gap),
                               .target = to->memory + HALF_BYTES + take(&to->targets_used, bytes, 2 * gap)});
    fill(transfer, transfer->source);
    return transfer;
}

struct transfer *plan_message(struct site *from, struct site *to, size_t bytes) {
    return plan((struct transfer){from, to, .is_message = true, .bytes = bytes});
}

static weft_transport_result_t try_message(struct transfer *transfer, uint64_t peer) {
    static uint8_t message[WEFT_TRANSPORT_MESSAGE_BYTES];
    fill(transfer, message);
    weft_transport_result_t result =
        plugin->send(transfer->from->endpoint, peer, message, transfer->bytes, transfer);
    memset(message, 0, sizeof message);
    return result;
}

static weft_transport_result_t try_write(struct transfer *transfer, uint64_t peer) {
    const struct site *to = transfer->to;
    weft_write_t write = {.peer = peer,
                          .source = transfer->source,
                          .region = transfer->is_unregistered ? NULL : &transfer->from->region,
                          .bytes = transfer->bytes,
                          .address = to->region.address + (uint64_t)(transfer->target - to->memory),
                          .key = to->region.key,
                          .immediate = transfer->immediate,
                          .context = transfer};
    return plugin->write(transfer->from->endpoint, &write);
}

weft_transport_result_t try_to_start(struct transfer *transfer) {
    struct site *from = transfer->from;
    uint64_t peer = from->peers[transfer->to - sites];
    from->ndescriptors = 0;
    weft_transport_result_t result = (transfer->is_message ? try_message : try_write)(transfer, peer);
    if (result != WEFT_TRANSPORT_AGAIN) expect_ok(from, result);
    return result;
}

void start(struct transfer *transfer) {
    POLL_UNTIL(try_to_start(transfer) == WEFT_TRANSPORT_OK);
}

/* ---- Checking events ---- */

static bool check_end(const struct site *site, const weft_event_t *event) {
    struct transfer *transfer = event->context;
    if ((uintptr_t)transfer - (uintptr_t)transfers >= (size_t)ntransfers * sizeof *transfer) return false;
    assert_ptr_equal(transfer->from, site);
    assert_int_equal(++transfer->ends, 1);
    if (transfer->source) memset(transfer->source, 0, transfer->bytes);
    return true;
}

static bool announces(const weft_event_t *event, const struct transfer *transfer) {
    if (event->kind == WEFT_EVENT_WRITTEN)
        return !transfer->is_message && event->immediate == transfer->immediate;
    return transfer->is_message && event->bytes == transfer->bytes && is_intact(transfer, event->message);
}

static bool check_arrival(const struct site *site, const weft_event_t *event) {
    for (struct transfer *transfer = transfers; transfer < transfers + ntransfers; transfer++) {
        if (transfer->to != site || transfer->arrivals > 0 || !announces(event, transfer)) continue;
        if (transfer->target && !is_intact(transfer, transfer->target))
            fail_msg("a write of %zu bytes is announced, but is not in place", transfer->bytes);
        transfer->arrivals++;
        return true;
    }
    return false;
}

static void check_event(const struct site *site, const weft_event_t *event, bool is_last) {
    if (event->kind == WEFT_EVENT_FAILED) {
        if (!site->expects_failures) fail_msg("a FAILED event: %s", site->error);
        assert_true(is_last);
        assert_string_not_equal(site->error, "");
    } else if (!(event->kind == WEFT_EVENT_SENT ? check_end : check_arrival)(site, event) &&
               !site->expects_failures) {
        fail_msg("an event of kind %d belongs to no transfer, or comes twice", event->kind);
    }
}

static bool is_awake(struct site *site) {
    if (!site->sleeps) return true;
    if (site->ndescriptors == 0) {
        site->ndescriptors = plugin->prepare_sleep(site->endpoint, site->descriptors, MOST_DESCRIPTORS);
        assert_true(site->ndescriptors >= WEFT_SLEEP_BLIND && site->ndescriptors <= MOST_DESCRIPTORS);
    }
    if (site->ndescriptors >= 0 && poll(site->descriptors, (nfds_t)site->ndescriptors, 0) <= 0) return false;
    site->ndescriptors = 0;
    return true;
}

/* Events are looked at only after all sites were polled, which gives a message time to be overwritten. */
void poll_sites(void) {
    static int turn;
    weft_event_t events[MOST_SITES][BATCH];
    int counts[MOST_SITES] = {0}, capacity = 1 + (turn = (turn + 1) % BATCH);
    for (int i = 0; i < MOST_SITES; i++) {
        if (!sites[i].endpoint || sites[i].is_stalled || !is_awake(&sites[i])) continue;
        counts[i] = plugin->poll(sites[i].endpoint, events[i], capacity);
        assert_in_range(counts[i], 0, capacity);
    }
    for (int i = 0; i < MOST_SITES; i++)
        for (int at = 0; at < counts[i]; at++) check_event(&sites[i], &events[i][at], at == counts[i] - 1);
}

void poll_sites_for(double seconds) {
    for (double end = now() + seconds; now() < end;) poll_sites();
}

static void erase_targets(void) {
    for (const struct transfer *transfer = transfers; transfer < transfers + ntransfers; transfer++) {
        if (!transfer->target) continue;
        assert_true(is_intact(transfer, transfer->target));
        memset(transfer->target, 0, transfer->bytes);
    }
}

static void expect_no_stray_bytes(struct site *site) {
    const uint8_t *targets = site->memory + HALF_BYTES;
    for (size_t i = 0; i <= site->targets_used && i < HALF_BYTES; i++)
        if (targets[i] != 0) fail_msg("byte %zu was written, but is no write's target", i);
    site->sources_used = site->targets_used = 0;
}

void finish(void) {
    for (const struct transfer *transfer = transfers; transfer < transfers + ntransfers; transfer++)
        POLL_UNTIL(transfer->ends && transfer->arrivals);
    for (int i = 0; i < 100; i++) poll_sites();
    erase_targets();
    for (struct site *site = sites; site < sites + MOST_SITES; site++)
        if (site->endpoint && !site->expects_failures) expect_no_stray_bytes(site);
    ntransfers = 0;
}

void greet(struct site *one, struct site *other) {
    start(plan_message(one, other, 8));
    start(plan_message(other, one, 8));
    finish();
}
