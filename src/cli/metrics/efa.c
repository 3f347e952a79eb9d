#include "cli/metrics/efa.h"

#include "base/status.h"
#include "cli/metrics/exposition.h"
#include "topology/line.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Older drivers have only some of these. */
static const struct counter {
    const char *file, *name, *help;
} counters[] = {
    {"tx_bytes", "weft_efa_sent_bytes_total", "Bytes that the device sent."},
    {"tx_pkts", "weft_efa_sent_packets_total", "Packets that the device sent."},
    {"rx_bytes", "weft_efa_received_bytes_total", "Bytes that the device received."},
    {"rx_pkts", "weft_efa_received_packets_total", "Packets that the device received."},
    {"rx_drops", "weft_efa_dropped_packets_total", "Packets that the device received and dropped."},
    {"retrans_bytes", "weft_efa_retransmitted_bytes_total", "Bytes that were sent again."},
    {"retrans_pkts", "weft_efa_retransmitted_packets_total", "Packets that were sent again."},
    {"retrans_timeout_events", "weft_efa_timeouts_total",
     "Times that traffic timed out and changed its path."},
    {"unresponsive_remote_events", "weft_efa_unresponsive_remotes_total",
     "Times that the far end of a connection did not answer."},
    {"impaired_remote_conn_events", "weft_efa_impaired_connections_total",
     "Times that a connection became impaired."},
    {"rdma_write_wr_err", "weft_efa_write_errors_total", "RDMA writes that failed."},
    {"rdma_read_wr_err", "weft_efa_read_errors_total", "RDMA reads that failed."},
};

/* The directory class/infiniband, and what it holds. */
struct devices {
    char path[PATH_MAX];
    struct dirent **each;
    int count;
};

/* The name tells nothing, since udev makes rdmap16s27 of efa_0. Other drivers have counters of these names.
 */
static bool is_efa(const struct devices *devices, const char *nic) {
    char path[PATH_MAX], target[PATH_MAX] = "";
    snprintf(path, sizeof path, "%s/%s/device/driver", devices->path, nic);
    if (readlink(path, target, sizeof target - 1) > 0) return strcmp(basename(target), "efa") == 0;
    /* A container may have been given the class without the devices that it links to. */
    snprintf(path, sizeof path, "%s/%s/ports/1/hw_counters/rx_drops", devices->path, nic);
    bool has_drops = access(path, F_OK) == 0;
    snprintf(path, sizeof path, "%s/%s/ports/1/hw_counters/retrans_pkts", devices->path, nic);
    return has_drops || access(path, F_OK) == 0;
}

static void find_devices(const char *sysfs, struct devices *devices) {
    snprintf(devices->path, sizeof devices->path, "%s/class/infiniband", sysfs);
    int found = scandir(devices->path, &devices->each, NULL, versionsort);
    for (int i = 0; i < found; i++)
        if (devices->each[i]->d_name[0] != '.' && is_efa(devices, devices->each[i]->d_name))
            devices->each[devices->count++] = devices->each[i];
        else
            free(devices->each[i]);
}

/* A device has one port. */
static bool read_counter(const struct devices *devices, const char *nic, const char *file, uint64_t *value) {
    char name[PATH_MAX], *end;
    snprintf(name, sizeof name, "%s/ports/1/hw_counters/%s", nic, file);
    struct weft_line line = weft_read_line(devices->path, name);
    if (*line.text < '0' || *line.text > '9') return false;
    errno = 0;
    *value = strtoull(line.text, &end, 10);
    return errno == 0 && *end == '\0';
}

static void write_counter(FILE *out, const struct counter *counter, const struct devices *devices) {
    weft_write_heading(out, counter->name, "counter", counter->help);
    for (int i = 0; i < devices->count; i++) {
        const char *nic = devices->each[i]->d_name;
        uint64_t value;
        if (read_counter(devices, nic, counter->file, &value))
            weft_write_count(out, counter->name, weft_with_label((struct weft_labels){0}, "nic", nic), value);
    }
}

void weft_write_efa(FILE *out, const char *sysfs) {
    struct devices devices = {0};
    find_devices(sysfs, &devices);
    for (size_t i = 0; i < WEFT_LENGTH(counters) && devices.count > 0; i++)
        write_counter(out, &counters[i], &devices);
    for (int i = 0; i < devices.count; i++) free(devices.each[i]);
    free((void *)devices.each);
}
