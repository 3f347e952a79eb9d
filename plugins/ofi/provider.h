/* libfabric's providers: what the plugin knows of each, their NICs, and the choice among them. */
#ifndef WEFT_OFI_PROVIDER_H
#define WEFT_OFI_PROVIDER_H

#include "library.h"

/* ---- family.c ---- */

/* A core provider, with or without layers on top. */
struct ofi_family {
    const char *name;
    bool has_devices;     /* its rails are NICs, not IP addresses */
    bool is_software;     /* it pins no memory, and its completion queue grows as needed */
    bool shares_mappings; /* among the endpoints of one process */
    bool needs_draining;  /* before an endpoint closes */
    bool is_tcp;
    bool is_efa;
    const char *silence_hint;
};

/* Of a name such as "verbs;ofi_rxm". Never NULL: an unknown provider gets cautious values. */
const struct ofi_family *ofi_family_of(const char *provider);

bool ofi_is_over_ip(const struct fi_info *offer);
bool ofi_is_efa_direct(const struct fi_info *offer);

/* The name by which WEFT_PROVIDER would ask for it. */
const char *ofi_provider_name(const struct fi_info *offer);

/* ---- device.c ---- */

void ofi_name_device(const struct fi_info *offer, char *name, size_t capacity);
weft_device_t ofi_describe_device(const struct fi_info *offer);

/* ---- ports.c ---- */

/* A walk through the ports that an endpoint may take. */
struct ofi_ports {
    unsigned first, count, tried; /* the count is 0 where any will do */
    unsigned start;
};

/* Call these between ofi_enter and ofi_leave. */
struct ofi_ports ofi_ports_for(const weft_endpoint_options_t *options);

/* Gives a software provider on IP the next port that seems free. Returns false, with `error` set, if there is
 * none left. */
bool ofi_take_port(struct ofi_ports *ports, struct fi_info *offer, char *error);

/* ---- provider.c ---- */

struct ofi_choice {
    struct fi_info *offers; /* the list to give to `freeinfo` */
    struct fi_info *info;   /* one of them */
    bool is_fallback;
};

/* Call these between ofi_enter and ofi_leave. On failure the options' `error` has the cause. */
bool ofi_choose(const struct ofi_library *library, const weft_endpoint_options_t *options,
                struct ofi_choice *choice);
int ofi_find_devices(const struct ofi_library *library, const weft_endpoint_options_t *options,
                     weft_device_t *devices, int capacity);

#endif
