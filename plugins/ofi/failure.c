/* The text of failures. Weft adds the peer. */
#include "endpoint.h"

#include <stdio.h>
#include <stdlib.h>

enum { EFA_NEVER_ANSWERED = 15 };

static void report(weft_endpoint_t *endpoint, const char *what, int code, const char *detail) {
    char device[64];
    ofi_name_device(endpoint->info, device, sizeof device);
    endpoint->error_code = abs(code);
    snprintf(endpoint->error, WEFT_TRANSPORT_TEXT_BYTES, "%s on provider %s, device %s: %s%s%s", what,
             ofi_provider_name(endpoint->info), device, endpoint->library->strerror(abs(code)),
             abs(code) == FI_EMFILE ? " (see ulimit -n)" : "", detail);
}

weft_transport_result_t ofi_fail(weft_endpoint_t *endpoint, const char *call, long code) {
    report(endpoint, call, (int)code, "");
    return WEFT_TRANSPORT_FAILED;
}

/* The provider's own words come last, since they may be cut short. */
static void report_in_detail(weft_endpoint_t *endpoint, const char *what, int code, int provider_code,
                             const char *provider_words) {
    char detail[WEFT_TRANSPORT_TEXT_BYTES];
    bool never_answered =
        endpoint->family->is_efa && (provider_code == EFA_NEVER_ANSWERED || code == FI_EHOSTUNREACH);
    snprintf(detail, sizeof detail, "%s%s (provider error %d: %s)",
             never_answered ? "; the peer never answered: " : "",
             never_answered ? endpoint->family->silence_hint : "", provider_code,
             provider_words ? provider_words : "no description");
    report(endpoint, what, code, provider_code != 0 || never_answered ? detail : "");
}

void ofi_explain_transfer(weft_endpoint_t *endpoint, const struct fi_cq_err_entry *failure) {
    char words[WEFT_TRANSPORT_TEXT_BYTES] = "";
    report_in_detail(endpoint, "a transfer", failure->err, failure->prov_errno,
                     fi_cq_strerror(endpoint->completions, failure->prov_errno, failure->err_data, words,
                                    sizeof words - 1));
}

void ofi_explain_event(weft_endpoint_t *endpoint, const struct fi_eq_err_entry *failure) {
    char words[WEFT_TRANSPORT_TEXT_BYTES] = "";
    report_in_detail(
        endpoint, "the endpoint", failure->err, failure->prov_errno,
        fi_eq_strerror(endpoint->events, failure->prov_errno, failure->err_data, words, sizeof words - 1));
}
