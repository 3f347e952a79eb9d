/* Which NICs, or which interfaces, are this rank's rails. */
#include "base/log.h"
#include "channel/net/state.h"
#include "control/socket.h"
#include "topology/probes.h"

#include <stdio.h>
#include <string.h>

enum { MOST_DEVICES = 128 };

struct devices {
    int count;
    weft_device_t all[MOST_DEVICES];
};

weft_endpoint_options_t weft_rail_options(const struct weft_net *net, struct weft_rail *rail) {
    const struct weft_mesh_options *mesh = &net->mesh->options;
    return (weft_endpoint_options_t){.size = sizeof(weft_endpoint_options_t),
                                     .nranks = mesh->cluster->nranks,
                                     .provider = mesh->settings->provider,
                                     .device = *rail->ip_address ? NULL : &rail->device,
                                     .ip_address = *rail->ip_address ? rail->ip_address
                                                                     : weft_control_ip_address(mesh->control),
                                     .for_gpu = mesh->cluster->ranks[mesh->rank].attachment->gpu >= 0 &&
                                                mesh->settings->gpu_direct != WEFT_OFF,
                                     .error = rail->error,
                                     .first_port = (uint16_t)mesh->settings->ports.first,
                                     .last_port = (uint16_t)mesh->settings->ports.last};
}

static weft_status_t detect_machine(const struct weft_net *net, struct weft_machine *machine) {
    const struct weft_settings *settings = net->mesh->options.settings;
    return weft_machine_detect(*settings->topo_file ? settings->topo_file : settings->nccl_topo_file,
                               machine);
}

/* ---- RDMA ---- */

static weft_status_t keep_allowed(const char *filter, struct devices *devices) {
    char names[400] = "";
    int kept = 0;
    for (const weft_device_t *device = devices->all; device < devices->all + devices->count; device++) {
        size_t used = strlen(names);
        snprintf(names + used, sizeof names - used, "%s%s", used ? ", " : "", device->name);
        if (weft_filter_allows(filter, device->name)) devices->all[kept++] = *device;
    }
    devices->count = kept;
    return kept > 0 ? WEFT_OK
                    : weft_fail(WEFT_INVALID_ARGUMENT,
                                "WEFT_RAILS=\"%.200s\" matches no NIC; this host has %s", filter, names);
}

/* If none is near, or the graph does not know them, all are as good. */
static void keep_nearest(const struct weft_net *net, struct devices *devices) {
    const struct weft_rank_place *own = &net->mesh->options.cluster->ranks[weft_net_rank(net)];
    struct weft_machine machine;
    if (devices->count == 1 || detect_machine(net, &machine) != WEFT_OK) return;
    int kept = 0;
    for (const weft_device_t *device = devices->all; device < devices->all + devices->count; device++)
        if (weft_nic_is_near(&machine, device->pci, own)) devices->all[kept++] = *device;
    if (kept > 0) devices->count = kept;
    weft_machine_free(&machine);
}

static bool comes_before(const weft_device_t *a, const weft_device_t *b) {
    int order = strcmp(a->pci, b->pci);
    return (order ? order : strverscmp(a->name, b->name)) < 0;
}

/* The first of each kin, then the second of each, and so on: like then meets like on every node. */
static int rail_for(const struct devices *devices, const weft_device_t *device) {
    int elders[MOST_DEVICES] = {0}, rail = 0;
    for (int i = 0; i < devices->count; i++)
        for (const weft_device_t *other = devices->all; other < devices->all + devices->count; other++)
            elders[i] += other->kin == devices->all[i].kin && comes_before(other, &devices->all[i]);
    int own = elders[device - devices->all];
    for (int i = 0; i < devices->count; i++)
        rail += elders[i] < own || (elders[i] == own && devices->all[i].kin < device->kin);
    return rail;
}

static weft_status_t choose_devices(struct weft_net *net, struct devices *devices) {
    weft_status_t status = keep_allowed(net->mesh->options.settings->rails, devices);
    if (status != WEFT_OK) return status;
    keep_nearest(net, devices);
    net->nrails = devices->count < WEFT_MOST_RAILS ? devices->count : WEFT_MOST_RAILS;
    for (const weft_device_t *device = devices->all; device < devices->all + devices->count; device++) {
        int rail = rail_for(devices, device);
        if (rail < net->nrails) net->rails[rail].device = *device;
    }
    return WEFT_OK;
}

/* ---- IP ---- */

/* All rails get equal stripes, so one that is much slower would hold up the others. */
static void choose_interfaces(struct weft_net *net) {
    const struct weft_mesh_options *options = &net->mesh->options;
    struct weft_named_address found[WEFT_MOST_RAILS];
    float rates[WEFT_MOST_RAILS], fastest = 0;
    int count = weft_list_data_interfaces(options->settings->socket_ifname,
                                          weft_control_ip_address(options->control), found, WEFT_MOST_RAILS);
    for (int i = 0; i < count; i++) {
        rates[i] = count > 1 ? weft_probe_interface(found[i].ip).rate : 0;
        if (rates[i] > fastest) fastest = rates[i];
    }
    for (int i = 0; i < count; i++) {
        if (rates[i] > 0 && 2 * rates[i] < fastest) continue;
        struct weft_rail *rail = &net->rails[net->nrails++];
        snprintf(rail->device.name, sizeof rail->device.name, "%s", found[i].name);
        snprintf(rail->ip_address, sizeof rail->ip_address, "%s", found[i].ip);
    }
}

void weft_warn_of_fallback(const struct weft_net *net) {
    struct weft_machine machine;
    if (!net->info.is_fallback || detect_machine(net, &machine) != WEFT_OK) return;
    int nic = 0;
    while (nic < machine.nnics && machine.nics[nic].kind == WEFT_ETHERNET) nic++;
    if (nic < machine.nnics)
        weft_warn_once(
            "FALLING BACK TO TCP, which is many times slower, though this machine has an RDMA NIC (%s, "
            "at %s). libfabric offers no provider for it: run fi_info, and in a container check that "
            "/dev/infiniband is there. WEFT_PROVIDER=tcp silences this.",
            weft_nic_kind_name(machine.nics[nic].kind), machine.parts[machine.nics[nic].part].pci);
    weft_machine_free(&machine);
}

weft_status_t weft_choose_rails(struct weft_net *net) {
    struct devices devices;
    weft_endpoint_options_t options = weft_rail_options(net, net->rails);
    devices.count = net->plugin.list_devices(&options, devices.all, MOST_DEVICES);
    if (devices.count < 0)
        return weft_fail(WEFT_SYSTEM_ERROR, "rank %d cannot open the network: %s", weft_net_rank(net),
                         net->rails->error);
    if (devices.count > 0) return choose_devices(net, &devices);
    if (*net->mesh->options.settings->rails)
        weft_warn_once(
            "WEFT_RAILS names RDMA NICs, and none is in use; WEFT_SOCKET_IFNAME chooses rails for TCP");
    choose_interfaces(net);
    return WEFT_OK;
}
