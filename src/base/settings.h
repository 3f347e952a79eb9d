/* The WEFT_ environment variables. One table drives parsing, `weft env` and the docs. */
#ifndef WEFT_BASE_SETTINGS_H
#define WEFT_BASE_SETTINGS_H

#include "base/parse.h"

#include <stdbool.h>
#include <stdint.h>

enum { WEFT_SETTING_BYTES = 1024, WEFT_MAX_LANES = 8, WEFT_MIN_SLICE_BYTES = 64, WEFT_SLOT_BYTES = 1 << 20 };

enum weft_switch { WEFT_AUTO, WEFT_ON, WEFT_OFF };
enum weft_device { WEFT_DEVICE_AUTO, WEFT_DEVICE_HOST };
enum weft_accumulate { WEFT_ACCUMULATE_AUTO, WEFT_ACCUMULATE_WIDE };

/* Text is trimmed, and empty where unset. Choices are stored as int. */
struct weft_settings {
    char algo[WEFT_SETTING_BYTES];      /* the planner parses these two */
    char nccl_algo[WEFT_SETTING_BYTES]; /* empty if WEFT_ALGO is set */
    int lanes;                          /* 0 is automatic */
    size_t slice_bytes;                 /* 0 is automatic; at most WEFT_SLOT_BYTES */
    bool deterministic;
    bool as_gloo;   /* only checked here: the Python package reads it, before it loads the library */
    int accumulate; /* enum weft_accumulate */
    int gpu_blocks, gpu_threads;
    int in_switch, single_copy, gpu_direct; /* enum weft_switch */
    int device;                             /* enum weft_device */
    int debug;                              /* weft_log_level_t */
    char debug_file[WEFT_SETTING_BYTES];
    char transport[WEFT_SETTING_BYTES];
    char plugin_path[WEFT_SETTING_BYTES];
    char provider[WEFT_SETTING_BYTES];
    char rails[WEFT_SETTING_BYTES];
    char socket_ifname[WEFT_SETTING_BYTES];
    char hostid[WEFT_SETTING_BYTES];
    char topo_file[WEFT_SETTING_BYTES];
    char nccl_topo_file[WEFT_SETTING_BYTES]; /* empty if WEFT_TOPO_FILE is set */
    char network_path[WEFT_SETTING_BYTES];
    char tuning_file[WEFT_SETTING_BYTES];
    char trace_dir[WEFT_SETTING_BYTES];
    char root[WEFT_SETTING_BYTES];
    char token[WEFT_SETTING_BYTES];
    struct weft_ports ports;
    int rank, world_size;               /* -1 where unset */
    int64_t peer_timeout, rail_timeout; /* nanoseconds; 0 is none */
    _Atomic int64_t timeout;            /* likewise; weft_comm_set_timeout() may change it under a wait */
};

/* Reads the environment. A malformed value is WEFT_INVALID_ARGUMENT; an unknown name is warned of once. It
 * also sets the process's log level and file. */
weft_status_t weft_settings_read(struct weft_settings *settings);

/* One setting, as `weft env` shows it. */
struct weft_setting_info {
    const char *name;
    const char *nccl_name; /* NCCL's or Slurm's, read where `name` is unset, or NULL */
    const char *fallback;  /* the default as text; "" if there is none */
    const char *help;
    bool shared;        /* every rank must have the same value */
    bool is_default;    /* it is unset, or means the same */
    const char *source; /* the variable that gave `value`: `name`, `nccl_name`, or NULL for the default */
    char value[WEFT_SETTING_BYTES]; /* trimmed and with control characters escaped, but not checked */
};

/* Describes setting number `index`, from 0, in the current environment. Returns false past the last one. */
bool weft_setting_describe(size_t index, struct weft_setting_info *info);

enum { WEFT_SHARED_SETTINGS = 6 };

/* The settings that every rank must share, as plain data with no padding that can be sent to the others. */
struct weft_shared_settings {
    struct weft_shared_value {
        uint64_t meaning; /* a hash that ignores spelling */
        char shown[56];
    } values[WEFT_SHARED_SETTINGS];
};

void weft_settings_share(const struct weft_settings *settings, struct weft_shared_settings *shared);

/* WEFT_MISMATCH, naming the first setting that differs and both ranks' values. */
weft_status_t weft_settings_compare(const struct weft_shared_settings *ours, int our_rank,
                                    const struct weft_shared_settings *theirs, int their_rank);

#endif
