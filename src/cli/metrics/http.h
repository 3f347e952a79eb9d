/* As much of HTTP/1.1 as a scraper needs: GET and HEAD, and one request for each connection. */
#ifndef WEFT_CLI_METRICS_HTTP_H
#define WEFT_CLI_METRICS_HTTP_H

#include "cli/metrics/scrape.h"

enum { WEFT_LONGEST_REQUEST = 16 << 10 };

struct weft_http_request {
    char text[WEFT_LONGEST_REQUEST + 1];
    size_t bytes;
};

/* Freed with free(). */
struct weft_http_response {
    size_t bytes;
    char text[];
};

/* Whether its headers have ended, or no more of them can help. A terminator follows its bytes. */
bool weft_http_can_answer(const struct weft_http_request *request);

/* NULL if memory is short. */
struct weft_http_response *weft_http_answer(const struct weft_http_request *request,
                                            const struct weft_sources *sources);

#endif
