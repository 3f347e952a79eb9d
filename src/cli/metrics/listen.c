#include "cli/metrics/listen.h"

#include <string.h>
#include <strings.h>

enum { LONGEST_ADDRESS = 300 };

static bool is_number(const char *text) {
    return *text && text[strspn(text, "0123456789")] == '\0';
}

static char *without_url(char *text) {
    if (strncasecmp(text, "http://", strlen("http://")) == 0) text += strlen("http://");
    char *path = strchr(text, '/');
    if (path && (strcmp(path, "/") == 0 || strcmp(path, "/metrics") == 0)) *path = '\0';
    return text;
}

/* Cuts `text` into its parts, and leaves alone a part that it lacks. */
static bool split(char *text, const char **host, const char **port) {
    char *colon = strrchr(text, ':'), *bracket = strchr(text, ']');
    if (!*text || strchr(text, '/')) return false;
    if (is_number(text)) {
        *port = text;
        return true;
    }
    bool is_bracketed = *text == '[';
    if (is_bracketed && (!bracket || bracket == text + 1 || (bracket[1] && bracket + 1 != colon)))
        return false;
    /* A bare IPv6 address has several colons, and no port. */
    if (is_bracketed ? bracket[1] : colon && colon == strchr(text, ':')) *colon = '\0', *port = colon + 1;
    if (is_bracketed) *bracket = '\0';
    *host = text + is_bracketed;
    return true;
}

static weft_status_t locate(const char *host, uint16_t port, union weft_address *address) {
    struct weft_ips ips;
    *address = weft_address_at((union weft_address){0}, port);
    if (!*host || strcmp(host, "*") == 0) return WEFT_OK;
    weft_status_t status = weft_ips_of_host(host, NULL, &ips);
    if (status != WEFT_OK) return weft_fail(status, "invalid --listen \"%s\": %s", host, weft_error_text());
    *address = weft_address_unpack(ips.each[0], port);
    return WEFT_OK;
}

weft_status_t weft_parse_listen(const char *text, union weft_address *address) {
    char copy[LONGEST_ADDRESS];
    const char *host = "127.0.0.1", *port_text = NULL;
    int port = WEFT_METRICS_PORT;
    weft_status_t status = weft_parse_text("--listen", text, copy, sizeof copy);
    if (status == WEFT_OK && !split(without_url(copy), &host, &port_text))
        status =
            weft_fail(WEFT_INVALID_ARGUMENT,
                      "invalid --listen \"%s\": expected PORT, HOST, HOST:PORT, [IPV6]:PORT, or :PORT for "
                      "all addresses, with plain HTTP",
                      text);
    if (status == WEFT_OK && port_text) status = weft_parse_int("port", port_text, 0, UINT16_MAX, &port);
    return status == WEFT_OK ? locate(host, (uint16_t)port, address) : status;
}
