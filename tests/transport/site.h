/* The conformance suite's bench: endpoints of one plugin in one process, and transfers among them whose every
 * event is checked. Of Weft it uses only transport.h. */
#ifndef TESTS_TRANSPORT_SITE_H
#define TESTS_TRANSPORT_SITE_H

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <weft/transport.h>

#include <cmocka.h>

enum { MOST_SITES = 4, MOST_TRANSFERS = 2048, MOST_DEVICES = 64, MOST_DESCRIPTORS = 8 };
enum { HALF_BYTES = 4 << 20 };

/* The plugin under test. */
extern const weft_transport_t *plugin;
extern const char *provider;

/* An endpoint with one region: its first half has the sources of writes, and its second the targets. */
struct site {
    weft_endpoint_t *endpoint; /* NULL while it is closed */
    weft_endpoint_info_t info;
    char error[WEFT_TRANSPORT_TEXT_BYTES];
    uint8_t *memory;
    weft_region_t region;
    size_t sources_used, targets_used;
    uint64_t peers[MOST_SITES];
    bool is_stalled;       /* it is not polled */
    bool sleeps;           /* it is polled only when prepare_sleep or its descriptors say so */
    bool expects_failures; /* and events that belong to no transfer */
    int ndescriptors;      /* on which it sleeps now */
    struct pollfd descriptors[MOST_DESCRIPTORS];
};

struct transfer {
    struct site *from, *to;
    bool is_message, is_unregistered;
    size_t bytes;
    uint32_t immediate;
    uint8_t *source, *target;
    int ends, arrivals;
};

extern struct site sites[MOST_SITES];

/* ---- Endpoints ---- */

/* For the first device, if there is any, or else the loopback address. False if the plugin finds no network.
 */
bool choose_rail(weft_endpoint_options_t *options, char *error);

void open_site(struct site *site, bool for_gpu);
void close_site(struct site *site);
void introduce(struct site *one, struct site *other);

/* The first `count` sites, each known to all others. */
void open_sites(int count);

/* A teardown for cmocka. */
int clear_bench(void **state);

/* ---- Transfers ---- */

/* The gap puts unused bytes before the source and the target. Immediates must differ. */
struct transfer *plan_write(struct site *from, struct site *to, size_t bytes, size_t gap, uint32_t immediate);
struct transfer *plan_message(struct site *from, struct site *to, size_t bytes);

weft_transport_result_t try_to_start(struct transfer *transfer);

/* Polls for as long as the plugin says AGAIN. */
void start(struct transfer *transfer);

/* Polls each site once. */
void poll_sites(void);
void poll_sites_for(double seconds);

/* Polls until each transfer has ended and arrived, and checks that nothing else happened. */
void finish(void);

/* A message each way, since a plugin may connect on first use. */
void greet(struct site *one, struct site *other);

/* ---- Time ---- */

double now(void);

/* Seconds after which a wait counts as a hang: 20, or CONFORMANCE_PATIENCE. */
double patience(void);

#define POLL_UNTIL(condition)                                              \
    for (double deadline = now() + patience(); !(condition); poll_sites()) \
        if (now() > deadline) fail_msg("waited in vain for %s", #condition)

#endif
