/* The ABI between Weft and a network plugin.
 *
 * The plugin NAME is a shared object libweft-NAME.so that exports `weft_transport_plugin`. It offers
 * reliable RDMA writes that carry a 32-bit immediate, and small messages. Nothing is ordered: not two
 * operations, nor the bytes of one write. Flow control, deadlines and liveness are Weft's.
 *
 * A rank opens one endpoint for each of its rails, and Weft spreads the traffic over them. When a rail fails,
 * Weft closes its endpoint and opens another.
 *
 * Only list_devices, open, close and the two functions of memory may block. Weft never uses one endpoint from
 * two threads at once, but may move it between threads, and uses different endpoints concurrently. Structs
 * that begin with a size grow only at the end; any other change takes a new ABI number.
 *
 * No function is collective. The structs that Weft passes are its own, and last only for the call unless a
 * field says otherwise. An endpoint is the plugin's from `open` until `close`, and an `open` that fails
 * leaves nothing to close. The plugin is never unloaded.
 */
#ifndef WEFT_TRANSPORT_H
#define WEFT_TRANSPORT_H

#include <poll.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define WEFT_TRANSPORT_ABI 1
#define WEFT_TRANSPORT_ADDRESS_BYTES 128
#define WEFT_TRANSPORT_MESSAGE_BYTES 128
#define WEFT_TRANSPORT_WRITE_BYTES (1 << 20)
#define WEFT_TRANSPORT_TEXT_BYTES 256

typedef enum {
    WEFT_TRANSPORT_OK = 0,
    WEFT_TRANSPORT_AGAIN = 1,  /* nothing was done: poll, then try again */
    WEFT_TRANSPORT_FAILED = 2, /* the endpoint's `error` text says why */
} weft_transport_result_t;

/* One rank's attachment to one rail. */
typedef struct weft_endpoint weft_endpoint_t;

/* An RDMA NIC. */
typedef struct {
    char name[64]; /* the system's, such as "rdmap79s0" or "mlx5_0" */
    char pci[16];  /* "0000:4f:00.0", or empty if that is unknown */
    int kin;       /* traffic is best between NICs with equal numbers; 0 where all are alike */
} weft_device_t;

typedef struct {
    size_t size;
    int nranks;
    const char *provider;        /* the value of WEFT_PROVIDER, which may be empty */
    const weft_device_t *device; /* from `list_devices`, or NULL if that found none */
    const char *ip_address;      /* numeric and local, for a rail without a device */
    int for_gpu;                 /* whether Weft would like to register a GPU's memory */
    char *error; /* WEFT_TRANSPORT_TEXT_BYTES that outlive the endpoint, for each failure's cause */
    uint16_t first_port, last_port; /* between which an endpoint on IP must listen; both 0 for anywhere */
} weft_endpoint_options_t;

typedef struct {
    size_t size;                                   /* set by Weft; the plugin fills no more than this */
    char fabric[64];                               /* endpoints can talk only if this text is equal */
    uint8_t address[WEFT_TRANSPORT_ADDRESS_BYTES]; /* for peers to give to `connect`; new at each open */
    int writes_from_any_memory; /* whether `write` takes a NULL region, and registering is cheap */
    int takes_gpu_memory;       /* and then moves it without calling CUDA */
    int is_fallback;            /* nobody asked for this network, and there was no RDMA */
    size_t most_arrivals;       /* writes from peers that may be waiting for `poll`; 0 for any number */
    const char *silence_hint;   /* the usual cause of a path that never answers, or NULL; it lasts for good */
} weft_endpoint_info_t;

typedef struct {
    size_t size;
    void *start;
    size_t bytes;
    int gpu;    /* CUDA's ordinal, or -1 for host memory */
    int dmabuf; /* a descriptor of exactly this memory of a GPU, which stays Weft's; or -1 */
} weft_memory_t;

typedef struct {
    void *handle;     /* the plugin's */
    uint64_t address; /* peers reach byte i of the region at address + i */
    uint64_t key;
} weft_region_t;

typedef struct {
    uint64_t peer; /* from `connect` */
    const void *source;
    const weft_region_t *region; /* holds the source */
    size_t bytes;                /* 1 to WEFT_TRANSPORT_WRITE_BYTES */
    uint64_t address, key;       /* the target, in a region of the peer's */
    uint32_t immediate;
    void *context; /* not NULL; comes back in the event that ends the write */
} weft_write_t;

typedef enum {
    WEFT_EVENT_SENT = 0,    /* `context`: the source is free, and delivery needs no further poll here */
    WEFT_EVENT_FAILED = 1,  /* `context`, or NULL if no operation is to blame; see the `error` text */
    WEFT_EVENT_WRITTEN = 2, /* `immediate`: all bytes of one write from a peer are in place */
    WEFT_EVENT_MESSAGE = 3, /* `message`, `bytes`: from a peer's `send`; valid until the next poll */
} weft_event_kind_t;

typedef struct {
    weft_event_kind_t kind;
    uint32_t immediate;
    void *context;
    const void *message;
    size_t bytes;
} weft_event_t;

enum {
    WEFT_SLEEP_NOT_NOW = -1, /* events may be ready: poll instead */
    WEFT_SLEEP_BLIND = -2,   /* no descriptor tells of events: Weft naps and polls */
};

typedef struct {
    uint32_t abi;  /* WEFT_TRANSPORT_ABI */
    uint32_t size; /* sizeof(weft_transport_t) */

    /* Stores up to `capacity` NICs of the best kind there is, and returns how many it stored: 0 if the rails
     * are to be IP addresses, and -1 on failure. It ignores the options' `device`. */
    int (*list_devices)(const weft_endpoint_options_t *options, weft_device_t *devices, int capacity);

    weft_transport_result_t (*open)(const weft_endpoint_options_t *options, weft_endpoint_t **endpoint,
                                    weft_endpoint_info_t *info);

    /* Drops unfinished operations without events and releases every region. Afterwards no memory of Weft's
     * is read or written, whatever peers still send. It waits for no peer. */
    void (*close)(weft_endpoint_t *endpoint);

    /* Makes a peer known, with no traffic. Both sides do so, once, before either transmits. */
    weft_transport_result_t (*connect)(weft_endpoint_t *endpoint, const uint8_t *address, uint64_t *peer);

    /* Lets the memory be the source of local writes and the target of peers' writes. */
    weft_transport_result_t (*register_memory)(weft_endpoint_t *endpoint, const weft_memory_t *memory,
                                               weft_region_t *region);
    void (*deregister_memory)(weft_endpoint_t *endpoint, const weft_region_t *region);

    /* Each operation that is accepted ends in one SENT or FAILED event, unless the peer is gone. `send`
     * copies its message, of at most WEFT_TRANSPORT_MESSAGE_BYTES, before it returns. */
    weft_transport_result_t (*write)(weft_endpoint_t *endpoint, const weft_write_t *write);
    weft_transport_result_t (*send)(weft_endpoint_t *endpoint, uint64_t peer, const void *message,
                                    size_t bytes, void *context);

    /* Reads this rank's own `address`, in a region of a GPU's memory. At the SENT event, the GPU sees all
     * writes whose WRITTEN events came before this call. It may be NULL in a plugin that never takes such
     * memory. */
    weft_transport_result_t (*flush)(weft_endpoint_t *endpoint, const weft_region_t *region, uint64_t address,
                                     void *context);

    /* Makes progress and returns how many events it stored. A FAILED event is the last of its batch. */
    int (*poll)(weft_endpoint_t *endpoint, weft_event_t *events, int capacity);

    /* Stores descriptors of which one becomes ready when `poll` has work, and returns their number or a
     * WEFT_SLEEP_ value. */
    int (*prepare_sleep)(weft_endpoint_t *endpoint, struct pollfd *descriptors, int capacity);
} weft_transport_t;

__attribute__((visibility("default"))) extern const weft_transport_t weft_transport_plugin;

#ifdef __cplusplus
}
#endif

#endif
