#include "base/settings.h"

#include "base/hash.h"
#include "base/log.h"
#include "base/log_file.h"
#include "base/parse.h"
#include "base/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* ---- The table ---- */

enum kind { TEXT, SECRET, PORTS, INTEGER, SIZE, DURATION, FLAG, CHOICE };

struct setting {
    const char *name, *nccl_name;
    const char *fallback; /* parsed like a typed value; NULL leaves text empty and an integer -1 */
    const char *help;
    const char *const *choices; /* in the order of the field's enum */
    size_t field;
    size_t nccl_field; /* where NCCL's text goes if it is treated apart from Weft's; else 0 */
    enum kind kind;
    int least, most; /* of an integer or a size. With a fallback of "auto", that and 0 are accepted too */
};

#define FIELD(kind_, member) .kind = (kind_), .field = offsetof(struct weft_settings, member)
#define CHOICES(...) .choices = ((const char *const[]){__VA_ARGS__, NULL})

/* The first WEFT_SHARED_SETTINGS change the plan, so all ranks must agree on them. */
static const struct setting table[] = {
    {"WEFT_ALGO", "NCCL_ALGO", FIELD(TEXT, algo), .nccl_field = offsetof(struct weft_settings, nccl_algo),
     .help = "Algorithms to use in place of the planner's choice: ring, or all_reduce:tree<1M"},
    {"WEFT_LANES", FIELD(INTEGER, lanes), .fallback = "auto", .least = 1, .most = WEFT_MAX_LANES,
     .help = "Parallel lanes in a collective, from 1 to 8"},
    {"WEFT_SLICE_BYTES", FIELD(SIZE, slice_bytes), .fallback = "auto", .least = WEFT_MIN_SLICE_BYTES,
     .most = WEFT_SLOT_BYTES, .help = "Bytes in one step of the pipeline, from 64 to 1M"},
    {"WEFT_DETERMINISTIC", FIELD(FLAG, deterministic), .fallback = "off",
     .help = "Make a reduction's bits independent of size, algorithm and placement: on or off"},
    {"WEFT_ACCUMULATE", FIELD(CHOICE, accumulate), CHOICES("auto", "wide"), .fallback = "auto",
     .help = "Width of partial results between ranks: auto, or wide to round only once"},
    {"WEFT_GPU_BLOCKS", FIELD(INTEGER, gpu_blocks), .fallback = "16", .least = 8, .most = 32,
     .help = "The most thread blocks that a call takes on a GPU, from 8 to 32"},
    {"WEFT_GPU_THREADS", FIELD(INTEGER, gpu_threads), .fallback = "512", .least = 32, .most = 512,
     .help = "Threads in each of those blocks, from 32 to 512"},
    {"WEFT_IN_SWITCH", "NCCL_NVLS_ENABLE", FIELD(CHOICE, in_switch),
     CHOICES("auto|2", WEFT_WORDS_ON, WEFT_WORDS_OFF), .fallback = "auto",
     .help = "Let NVSwitches reduce, if they pass a self-test: auto or off"},
    {"WEFT_SINGLE_COPY", FIELD(CHOICE, single_copy), CHOICES("auto", WEFT_WORDS_ON, WEFT_WORDS_OFF),
     .fallback = "auto", .help = "Read a local peer's buffer with process_vm_readv: auto, on or off"},
    {"WEFT_DEVICE", FIELD(CHOICE, device), CHOICES("auto", "host|cpu"), .fallback = "auto",
     .help = "Where the buffers of libnccl.so.2's communicators are: auto or host"},
    {"WEFT_AS_GLOO", FIELD(FLAG, as_gloo), .fallback = "off",
     .help = "Serve the process groups for which PyTorch is asked for \"gloo\": on or off"},
    {"WEFT_DEBUG", "NCCL_DEBUG", FIELD(CHOICE, debug),
     CHOICES("warn|warning|" WEFT_WORDS_OFF, "info|" WEFT_WORDS_ON, "trace|debug"), .fallback = "warn",
     .help = "What to log: warn, info or trace"},
    {"WEFT_DEBUG_FILE", "NCCL_DEBUG_FILE", FIELD(TEXT, debug_file),
     .help =
         "A file for the log, in place of standard error; %h is the host, %p the process and %r the rank"},
    {"WEFT_TRACE_DIR", FIELD(TEXT, trace_dir),
     .help = "Where ranks write their last calls after a failure, in place of /tmp/weft-traces-UID; or off"},
    {"WEFT_TRANSPORT", FIELD(TEXT, transport), .help = "The network plugin to use in place of ofi"},
    {"WEFT_PLUGIN_PATH", FIELD(TEXT, plugin_path), .help = "More directories in which to look for plugins"},
    {"WEFT_PROVIDER", FIELD(TEXT, provider),
     .help = "The provider of libfabric to use: efa-direct, efa, verbs, cxi, tcp or another"},
    {"WEFT_RAILS", FIELD(TEXT, rails),
     .help = "RDMA NICs to choose from: prefixes (mlx5), exact names (=rdmap79s0) or all but some (^mlx5_2)"},
    {"WEFT_GPU_DIRECT", FIELD(CHOICE, gpu_direct), CHOICES("auto", WEFT_WORDS_ON, WEFT_WORDS_OFF),
     .fallback = "auto",
     .help = "Let NICs read and write a GPU's memory: auto, off, or on to fail without that"},
    {"WEFT_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME", FIELD(TEXT, socket_ifname),
     .help = "Network interfaces to use: prefixes (eth,ib), exact names (=eth0) or all but some (^docker)"},
    {"WEFT_HOSTID", "NCCL_HOSTID", FIELD(TEXT, hostid),
     .help = "Ranks with different values are on different nodes, and use the network"},
    {"WEFT_TOPO_FILE", "NCCL_TOPO_FILE", FIELD(TEXT, topo_file),
     .nccl_field = offsetof(struct weft_settings, nccl_topo_file),
     .help = "An XML file of hwloc's or NCCL's that describes this machine"},
    {"WEFT_NETWORK_PATH", "SLURM_TOPOLOGY_ADDR", FIELD(TEXT, network_path),
     .help = "The switches above this node, top first, such as spine1/leaf4"},
    {"WEFT_TUNING_FILE", FIELD(TEXT, tuning_file),
     .help = "A table from `weft tune`, with the same entries on all ranks"},
    {"WEFT_ROOT", "NCCL_COMM_ID", FIELD(TEXT, root),
     .help = "The host:port, or host:first-last, at which rank 0 meets the others"},
    {"WEFT_TOKEN", FIELD(SECRET, token),
     .help = "A secret that keeps all but the job's own ranks out of a meeting by address"},
    {"WEFT_PORT_RANGE", FIELD(PORTS, ports),
     .help = "The ports at which ranks listen, such as 50000-50999, for a firewall"},
    {"WEFT_RANK", FIELD(INTEGER, rank), .least = 0, .most = WEFT_MAX_RANKS - 1,
     .help = "This process's rank, for weft_comm_init_from_env()"},
    {"WEFT_WORLD_SIZE", FIELD(INTEGER, world_size), .least = 1, .most = WEFT_MAX_RANKS,
     .help = "The number of ranks, for weft_comm_init_from_env()"},
    {"WEFT_TIMEOUT", FIELD(DURATION, timeout), .fallback = "600s",
     .help = "Longest wait for a live peer that makes no progress; 0 is none"},
    {"WEFT_PEER_TIMEOUT", FIELD(DURATION, peer_timeout), .fallback = "30s",
     .help = "Silence after which a peer counts as dead; 0 is none"},
    {"WEFT_RAIL_TIMEOUT", FIELD(DURATION, rail_timeout), .fallback = "5s",
     .help = "Silence after which a rail's traffic moves to the others; 0 is none"},
};

/* ---- Reading ---- */

/* NULL where the variable is unset or empty. */
static const char *lookup(const char *name) {
    const char *text = name ? getenv(name) : NULL;
    return weft_text_trim(text).length > 0 ? text : NULL;
}

static weft_status_t parse_number(const struct setting *setting, const char *text, void *field) {
    bool may_be_automatic = setting->fallback && strcmp(setting->fallback, "auto") == 0;
    if (may_be_automatic && weft_text_is(weft_text_trim(text), "auto|0")) return WEFT_OK;
    weft_status_t status =
        setting->kind == INTEGER
            ? weft_parse_int(setting->name, text, setting->least, setting->most, field)
            : weft_parse_size(setting->name, text, (size_t)setting->least, (size_t)setting->most, field);
    return status != WEFT_OK && may_be_automatic ? weft_fail(status, "%s; or auto", weft_error_text())
                                                 : status;
}

static weft_status_t parse(const struct setting *setting, const char *name, const char *text, void *field) {
    switch (setting->kind) {
    case TEXT: return weft_parse_text(name, text, field, WEFT_SETTING_BYTES);
    case SECRET:
        if (weft_parse_text(name, text, field, WEFT_SETTING_BYTES) == WEFT_OK) return WEFT_OK;
        return weft_fail(WEFT_INVALID_ARGUMENT, "%s is longer than %d bytes", name, WEFT_SETTING_BYTES - 1);
    case PORTS: return weft_parse_ports(name, text, field);
    case DURATION: return weft_parse_duration(name, text, field);
    case FLAG: return weft_parse_bool(name, text, field);
    case CHOICE: return weft_parse_choice(name, text, setting->choices, field);
    default: return parse_number(setting, text, field);
    }
}

/* Returns whether NCCL's variable gave a value. An unusable one is no failure, so it leaves no message. */
static bool read_nccl_variable(const struct setting *setting, struct weft_settings *settings) {
    const char *text = lookup(setting->nccl_name);
    if (!text) return false;
    struct weft_error earlier_error = weft_error_copy();
    size_t field = setting->nccl_field != 0 ? setting->nccl_field : setting->field;
    if (parse(setting, setting->nccl_name, text, (char *)settings + field) == WEFT_OK) return true;
    weft_warn_once("ignoring %s", weft_error_text());
    weft_set_error("%s", earlier_error.text);
    return false;
}

static weft_status_t read_setting(const struct setting *setting, struct weft_settings *settings) {
    void *field = (char *)settings + setting->field;
    const char *text = lookup(setting->name);
    if (!text && read_nccl_variable(setting, settings)) return WEFT_OK;
    if (!text) text = setting->fallback;
    if (text) return parse(setting, setting->name, text, field);
    if (setting->kind == INTEGER) *(int *)field = -1;
    return WEFT_OK;
}

static const size_t prefix_length = sizeof "WEFT_" - 1;

static void suggest(struct weft_text name, const char *setting) {
    char shown[80];
    weft_text_escape(name, shown, sizeof shown);
    weft_warn_once("%s is not a setting; did you mean %s? `weft env` lists them all", shown, setting);
}

static void warn_if_unknown(struct weft_text name) {
    struct weft_text stem = {name.start + prefix_length, name.length - prefix_length};
    const char *nearest = table[0].name;
    double best = 0;
    for (size_t i = 0; i < WEFT_LENGTH(table); i++) {
        const char *known = table[i].name;
        if (strlen(known) == name.length && memcmp(known, name.start, name.length) == 0) return;
        double likeness = weft_text_likeness(stem, weft_text_trim(known + prefix_length));
        if (likeness > best) best = likeness, nearest = known;
    }
    suggest(name, nearest);
}

/* Whether it is WEFT with its letters in any order, and at most one lost or gained. Not with one replaced,
 * which is another program's name, as PEFT is. */
static bool is_near_prefix(struct weft_text prefix) {
    if (prefix.length > 0 && strchr("_-.", prefix.start[prefix.length - 1])) prefix.length--;
    size_t found = 0, letters = prefix_length - 1;
    for (const char *letter = "weft"; *letter; letter++) {
        size_t at = 0;
        while (at < prefix.length && weft_lower(prefix.start[at]) != *letter) at++;
        found += at < prefix.length;
    }
    return (letters - found) + (prefix.length - found) <= 1;
}

static bool ends_in(struct weft_text name, const char *stem) {
    size_t length = strlen(stem);
    if (name.length < length) return false;
    for (const char *next = name.start + name.length - length; *stem; next++, stem++)
        if ((*next == '-' ? '_' : weft_lower(*next)) != weft_lower(*stem)) return false;
    return true;
}

static void warn_if_near_miss(struct weft_text name) {
    for (size_t i = 0; i < WEFT_LENGTH(table); i++) {
        const char *stem = table[i].name + prefix_length;
        if (ends_in(name, stem) && is_near_prefix((struct weft_text){name.start, name.length - strlen(stem)}))
            suggest(name, table[i].name);
    }
}

static void warn_of_unknown_names(void) {
    for (char **entry = environ; entry && *entry; entry++) {
        struct weft_text name = {*entry, strcspn(*entry, "=")};
        if (name.length >= prefix_length && weft_text_is((struct weft_text){*entry, prefix_length}, "weft_"))
            warn_if_unknown(name);
        else
            warn_if_near_miss(name);
    }
}

/* Ahead of the others, whose warnings belong there. A failure comes again in its turn. */
static void direct_log(struct weft_settings *settings) {
    const struct setting *setting = table;
    while (setting->field != offsetof(struct weft_settings, debug_file)) setting++;
    if (read_setting(setting, settings) == WEFT_OK) weft_log_file_set(settings->debug_file);
}

weft_status_t weft_settings_read(struct weft_settings *settings) {
    memset(settings, 0, sizeof *settings);
    direct_log(settings);
    warn_of_unknown_names();
    for (size_t i = 0; i < WEFT_LENGTH(table); i++) {
        weft_status_t status = read_setting(&table[i], settings);
        if (status != WEFT_OK) return status;
    }
    weft_log_set_level((weft_log_level_t)settings->debug);
    return WEFT_OK;
}

/* However it is spelt: 10m is WEFT_TIMEOUT's 600s. */
static bool means_default(const struct setting *setting, const char *text) {
    _Alignas(int64_t) char given[WEFT_SETTING_BYTES] = "", fallback[WEFT_SETTING_BYTES] = "";
    struct weft_error earlier_error = weft_error_copy();
    bool is_same =
        setting->fallback && parse(setting, setting->name, setting->fallback, fallback) == WEFT_OK &&
        parse(setting, setting->name, text, given) == WEFT_OK && memcmp(given, fallback, sizeof given) == 0;
    weft_set_error("%s", earlier_error.text);
    return is_same;
}

bool weft_setting_describe(size_t index, struct weft_setting_info *info) {
    if (index >= WEFT_LENGTH(table)) return false;
    const struct setting *setting = &table[index];
    *info = (struct weft_setting_info){
        .name = setting->name,
        .nccl_name = setting->nccl_name,
        .fallback = setting->fallback ? setting->fallback : "",
        .help = setting->help,
        .shared = index < WEFT_SHARED_SETTINGS,
    };
    struct weft_settings scratch;
    if (lookup(setting->name))
        info->source = setting->name;
    else if (read_nccl_variable(setting, &scratch))
        info->source = setting->nccl_name;
    const char *text = info->source ? lookup(info->source) : info->fallback;
    info->is_default = !info->source || means_default(setting, text);
    if (info->source && setting->kind == SECRET) text = "(hidden)";
    weft_text_escape(weft_text_trim(text), info->value, sizeof info->value);
    return true;
}

/* ---- Agreement between ranks ---- */

/* Hashes a list of algorithm rules without its case, spaces, word separators and units of size. */
static uint64_t hash_rules(uint64_t hash, const char *rules) {
    while (*rules) {
        char c = weft_lower(*rules++);
        if (!weft_is_space(c) && c != '_' && c != '-') hash = weft_hash(hash, (unsigned char)c);
        if (!strchr("<>=", c)) continue;
        struct weft_text limit = {rules, strcspn(rules, "<>=,;")};
        size_t bytes = 0;
        if (!weft_read_size(limit, &bytes)) continue;
        hash = weft_hash(hash, bytes);
        rules += limit.length;
    }
    return hash;
}

static void share_text(const struct setting *setting, const char *settings, struct weft_shared_value *value) {
    bool nccls = setting->nccl_field != 0 && settings[setting->nccl_field] != '\0';
    struct weft_text text = weft_text_trim(settings + (nccls ? setting->nccl_field : setting->field));
    if (text.length == 0 || weft_text_is(text, "auto")) {
        snprintf(value->shown, sizeof value->shown, "auto");
        return;
    }
    size_t used = nccls ? (size_t)snprintf(value->shown, sizeof value->shown, "%s=", setting->nccl_name) : 0;
    weft_text_escape(text, value->shown + used, sizeof value->shown - used);
    value->meaning = hash_rules(nccls, text.start);
}

static void share(const struct setting *setting, const struct weft_settings *settings,
                  struct weft_shared_value *value) {
    const void *field = (const char *)settings + setting->field;
    switch (setting->kind) {
    case TEXT: share_text(setting, (const char *)settings, value); return;
    case FLAG:
        value->meaning = *(const bool *)field;
        snprintf(value->shown, sizeof value->shown, value->meaning ? "on" : "off");
        return;
    case CHOICE: {
        value->meaning = (uint64_t) * (const int *)field;
        const char *names = setting->choices[value->meaning];
        snprintf(value->shown, sizeof value->shown, "%.*s", (int)strcspn(names, "|"), names);
        return;
    }
    default:
        value->meaning = setting->kind == INTEGER ? (uint64_t) * (const int *)field : *(const size_t *)field;
        snprintf(value->shown, sizeof value->shown, "%s",
                 value->meaning ? weft_size_text(value->meaning).text : "auto");
    }
}

void weft_settings_share(const struct weft_settings *settings, struct weft_shared_settings *shared) {
    memset(shared, 0, sizeof *shared);
    for (size_t i = 0; i < WEFT_SHARED_SETTINGS; i++) share(&table[i], settings, &shared->values[i]);
}

weft_status_t weft_settings_compare(const struct weft_shared_settings *ours, int our_rank,
                                    const struct weft_shared_settings *theirs, int their_rank) {
    for (size_t i = 0; i < WEFT_SHARED_SETTINGS; i++) {
        const struct weft_shared_value *our = &ours->values[i];
        const struct weft_shared_value *their = &theirs->values[i];
        if (our->meaning == their->meaning) continue;
        int most = sizeof our->shown; /* what a peer sent may lack a terminator */
        return weft_fail(WEFT_MISMATCH,
                         "%s is \"%.*s\" on rank %d but \"%.*s\" on rank %d: all ranks must agree",
                         table[i].name, most, our->shown, our_rank, most, their->shown, their_rank);
    }
    return WEFT_OK;
}
