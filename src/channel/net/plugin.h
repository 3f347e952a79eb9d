/* Finding and loading the network plugin. */
#ifndef WEFT_CHANNEL_NET_PLUGIN_H
#define WEFT_CHANNEL_NET_PLUGIN_H

#include "base/settings.h"

#include <weft/transport.h>

/* Loads libweft-NAME.so, where NAME is WEFT_TRANSPORT or "ofi", from WEFT_PLUGIN_PATH or from weft/ beside
 * this library, checks its ABI and copies its table. It stays loaded. */
weft_status_t weft_plugin_load(const struct weft_settings *settings, weft_transport_t *transport);

#endif
