#include "cli/client.h"

#include "cli/device.h"
#include "control/launcher.h"

weft_status_t weft_from_library(weft_status_t status) {
    return status == WEFT_OK ? WEFT_OK : weft_fail(status, "%s", weft_last_error());
}

weft_status_t weft_finish_calls(weft_comm_t comm, void *stream, weft_status_t status) {
    if (status != WEFT_OK || !stream) return status;
    status = device_wait(stream);
    return status == WEFT_OK ? weft_from_library(weft_comm_check(comm)) : status;
}

weft_status_t weft_take_device(int gpus, int *device, void **stream) {
    struct weft_settings settings;
    int count = 0;
    *device = WEFT_ON_HOST;
    weft_status_t status = weft_settings_read(&settings);
    if (status == WEFT_OK && gpus != 0) status = weft_from_library(weft_device_count(&count));
    if (status != WEFT_OK || (count == 0 && gpus <= 0)) return status;
    if (count == 0) return weft_fail(WEFT_INVALID_USAGE, "the flags need a GPU, and Weft can use none here");
    struct weft_launcher launcher;
    status = weft_launcher_detect(&settings, &launcher);
    if (status != WEFT_OK) return status;
    *device = (launcher.local_rank >= 0 ? launcher.local_rank : launcher.rank) % count;
    return device_open(*device, stream);
}
