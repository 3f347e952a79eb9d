/* The plugin's table, and the two calls that may start libfabric. */
#include "endpoint.h"
#include "process.h"

static int list_devices(const weft_endpoint_options_t *options, weft_device_t *devices, int capacity) {
    if (!ofi_enter(options->error)) return -1;
    const struct ofi_library *library = ofi_library_load(options);
    int count = library ? ofi_find_devices(library, options, devices, capacity) : -1;
    ofi_leave();
    return count;
}

static weft_transport_result_t open_endpoint(const weft_endpoint_options_t *options, weft_endpoint_t **opened,
                                             weft_endpoint_info_t *info) {
    if (!ofi_enter(options->error)) return WEFT_TRANSPORT_FAILED;
    const struct ofi_library *library = ofi_library_load(options);
    weft_transport_result_t result =
        library ? ofi_open(library, options, opened, info) : WEFT_TRANSPORT_FAILED;
    ofi_leave();
    return result;
}

const weft_transport_t weft_transport_plugin = {
    .abi = WEFT_TRANSPORT_ABI,
    .size = sizeof(weft_transport_t),
    .list_devices = list_devices,
    .open = open_endpoint,
    .close = ofi_close,
    .connect = ofi_connect,
    .register_memory = ofi_register,
    .deregister_memory = ofi_deregister,
    .write = ofi_write,
    .send = ofi_send,
    .flush = ofi_flush,
    .poll = ofi_poll,
    .prepare_sleep = ofi_prepare_sleep,
};
