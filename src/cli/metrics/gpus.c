#include "cli/metrics/gpus.h"

#include "cli/metrics/exposition.h"

/* These start at 0, since increase() misses a counter that first appears at 1. */
static const int foreseen_xids[] = {48, 63, 64, 74, 79, 92, 94, 95};

struct subject {
    FILE *out;
    const char *family;
    struct weft_labels labels;
    const struct weft_surveyed_gpu *gpu;
};

static void write_count(const struct subject *subject, const char *label, const char *value, uint64_t count) {
    weft_write_count(subject->out, subject->family, weft_with_label(subject->labels, label, value), count);
}

static void write_lost(const struct subject *subject) {
    weft_write_count(subject->out, subject->family, subject->labels, subject->gpu->xids.is_lost);
}

static void write_ecc_counts(const struct subject *subject, struct weft_ecc_counts counts) {
    if (!subject->gpu->has_ecc) return;
    write_count(subject, "bits", "single", counts.single_bit);
    write_count(subject, "bits", "double", counts.double_bit);
}

static void write_ecc(const struct subject *subject) {
    write_ecc_counts(subject, subject->gpu->ecc.since_load);
}

static void write_lifetime_ecc(const struct subject *subject) {
    write_ecc_counts(subject, subject->gpu->ecc.lifetime);
}

static bool has_seen(const struct weft_xids *xids, int number) {
    for (int i = 0; i < xids->length; i++)
        if (xids->latest_first[i].number == number) return true;
    return false;
}

static void write_xid_counts(const struct subject *subject) {
    const struct weft_xids *xids = &subject->gpu->xids;
    for (const struct weft_xid *xid = xids->latest_first; xid < xids->latest_first + xids->length; xid++)
        write_count(subject, "xid", weft_number_text(xid->number).text, xid->count);
    for (size_t i = 0; i < WEFT_LENGTH(foreseen_xids) && xids->is_watched; i++)
        if (!has_seen(xids, foreseen_xids[i]))
            write_count(subject, "xid", weft_number_text(foreseen_xids[i]).text, 0);
}

static void write_xid_times(const struct subject *subject) {
    const struct weft_xids *xids = &subject->gpu->xids;
    for (const struct weft_xid *xid = xids->latest_first; xid < xids->latest_first + xids->length; xid++) {
        struct weft_number_text number = weft_number_text(xid->number);
        weft_write_seconds(subject->out, subject->family,
                           weft_with_label(subject->labels, "xid", number.text), xid->seen_wall);
    }
}

static const struct family {
    const char *name, *type;
    void (*write)(const struct subject *subject);
    bool is_of_xids;
    const char *help;
} families[] = {
    {"weft_gpu_lost", "gauge", write_lost, false, "1 if the GPU has fallen off the bus."},
    {"weft_gpu_ecc_errors_total", "counter", write_ecc, false, "ECC errors since the driver was loaded."},
    {"weft_gpu_lifetime_ecc_errors_total", "counter", write_lifetime_ecc, false,
     "ECC errors in the GPU's life."},
    {"weft_gpu_xid_events_total", "counter", write_xid_counts, true,
     "XID events since weft metrics started."},
    {"weft_gpu_xid_timestamp_seconds", "gauge", write_xid_times, true,
     "When an XID was last seen, since 1970."},
};

/* The labels are dcgm-exporter's, but for modelName, whose spelling promtool refuses. */
static void write_gpu(FILE *out, const struct family *family, const struct weft_surveyed_gpu *gpu) {
    const struct weft_gpu_identity *identity = &gpu->identity;
    struct weft_number_text index = weft_number_text(identity->index);
    char device[32] = "";
    if (identity->minor >= 0) snprintf(device, sizeof device, "nvidia%d", identity->minor);
    struct weft_labels labels = weft_with_label((struct weft_labels){0}, "gpu", index.text);
    labels = weft_with_label(labels, "UUID", identity->uuid);
    labels = weft_with_label(labels, "pci_bus_id", identity->bus_id);
    family->write(&(struct subject){out, family->name, weft_with_label(labels, "device", device), gpu});
}

void weft_write_gpus(FILE *out, const struct weft_node_survey *survey, bool with_xids) {
    weft_write_heading(out, "weft_nvml_up", "gauge", "1 if NVML is there and has answered in time.");
    weft_write_count(out, "weft_nvml_up", (struct weft_labels){0}, survey->is_current);
    for (const struct family *family = families; family < families + WEFT_LENGTH(families); family++) {
        if (survey->ngpus == 0 || (family->is_of_xids && !with_xids)) continue;
        weft_write_heading(out, family->name, family->type, family->help);
        for (int i = 0; i < survey->ngpus; i++) write_gpu(out, family, &survey->gpus[i]);
    }
}
