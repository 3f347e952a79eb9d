#include "cli/metrics/http.h"

#include "cli/command_line.h"

#include <stdlib.h>
#include <string.h>

#define PLAIN_TEXT "Content-Type: text/plain; charset=utf-8\r\n"

static bool has_ended(const struct weft_http_request *request) {
    return strstr(request->text, "\n\r\n") || strstr(request->text, "\n\n");
}

/* Such as the start of TLS, whose client would wait for an answer. */
static bool is_binary(const struct weft_http_request *request) {
    return strlen(request->text) < request->bytes;
}

bool weft_http_can_answer(const struct weft_http_request *request) {
    return has_ended(request) || is_binary(request) || request->bytes == WEFT_LONGEST_REQUEST;
}

static bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

static struct weft_http_response *respond(const struct weft_http_request *request, const char *status,
                                          const char *headers, const char *body, size_t bytes) {
    char head[256];
    size_t head_bytes = (size_t)snprintf(head, sizeof head,
                                         "HTTP/1.1 %s\r\n%sContent-Length: %zu\r\nConnection: close\r\n\r\n",
                                         status, headers, bytes);
    if (starts_with(request->text, "HEAD ")) bytes = 0;
    struct weft_http_response *response = malloc(sizeof *response + head_bytes + bytes);
    if (!response) return NULL;
    response->bytes = head_bytes + bytes;
    memcpy(response->text, head, head_bytes);
    memcpy(response->text + head_bytes, body, bytes);
    return response;
}

static struct weft_http_response *say(const struct weft_http_request *request, const char *status,
                                      const char *text) {
    return respond(request, status, "Allow: GET, HEAD\r\n" PLAIN_TEXT, text, strlen(text));
}

static struct weft_http_response *give_metrics(const struct weft_http_request *request,
                                               const struct weft_sources *sources) {
    struct weft_scrape scrape;
    struct weft_http_response *response;
    if (weft_scrape(sources, &scrape) == WEFT_OK) {
        response = respond(request, "200 OK", "Content-Type: text/plain; version=0.0.4; charset=utf-8\r\n",
                           scrape.text, scrape.bytes);
    } else {
        weft_complain("weft metrics", EXIT_FAILURE);
        response = say(request, "500 Internal Server Error", weft_error_text());
    }
    free(scrape.text);
    return response;
}

/* The target in "METHOD TARGET HTTP/1.x", or NULL if the request starts otherwise. */
static const char *target_of(const char *line) {
    const char *space = line + strcspn(line, " \r\n");
    return *space == ' ' && starts_with(space + 1 + strcspn(space + 1, " \r\n"), " HTTP/1.") ? space + 1
                                                                                             : NULL;
}

static bool has_path(const char *target, const char *path) {
    return starts_with(target, path) && strcspn(target, " ?") == strlen(path);
}

struct weft_http_response *weft_http_answer(const struct weft_http_request *request,
                                            const struct weft_sources *sources) {
    const char *target = target_of(request->text);
    if (!has_ended(request) && !is_binary(request))
        return say(request, "431 Request Header Fields Too Large", "A request may have up to 16 KiB.\n");
    if (!has_ended(request) || !target) return say(request, "400 Bad Request", "This is plain HTTP/1.1.\n");
    if (!starts_with(request->text, "GET ") && !starts_with(request->text, "HEAD "))
        return say(request, "405 Method Not Allowed", "Use GET.\n");
    if (has_path(target, "/metrics") || has_path(target, "/metrics/")) return give_metrics(request, sources);
    return say(request, has_path(target, "/") ? "200 OK" : "404 Not Found",
               "Weft's metrics are at /metrics.\n");
}
