#include "api/comm.h"
#include "base/log.h"
#include "base/status.h"

_Static_assert(WEFT_MAX_NAME_BYTES == WEFT_NAME_BYTES - 1, "the ledger holds the longest name");

const char *weft_last_error(void) {
    return weft_error_text();
}

const char *weft_status_string(weft_status_t status) {
    switch (status) {
    case WEFT_OK: return "success";
    case WEFT_INVALID_ARGUMENT: return "invalid argument";
    case WEFT_INVALID_USAGE: return "invalid usage";
    case WEFT_OUT_OF_MEMORY: return "out of memory";
    case WEFT_SYSTEM_ERROR: return "system error";
    case WEFT_PEER_FAILED: return "peer failed";
    case WEFT_MISMATCH: return "ranks disagree";
    case WEFT_TIMED_OUT: return "timed out";
    case WEFT_ABORTED: return "aborted";
    case WEFT_INTERNAL_ERROR: return "internal error";
    case WEFT_DROPPED: return "dropped by the other ranks";
    case WEFT_NO_MAJORITY: return "no majority";
    }
    return "unknown status";
}

int weft_version(void) {
    return WEFT_VERSION;
}

weft_status_t weft_set_log_callback(weft_log_callback_t callback, void *context) {
    if (weft_log_set_callback(callback, context)) return WEFT_OK;
    return weft_fail(WEFT_INVALID_USAGE, "%s: the callback itself may not call this", __func__);
}

weft_status_t weft_device_count(int *count) {
    if (!count) return weft_refuse_null("the pointer for the count");
    *count = 0;
    struct weft_settings settings;
    weft_status_t status = weft_settings_read(&settings);
    return status != WEFT_OK || settings.device == WEFT_DEVICE_HOST ? status : weft_gpu_count(count);
}

weft_status_t weft_device_current(int *device) {
    return device ? weft_gpu_current(device) : weft_refuse_null("the pointer for the device");
}
