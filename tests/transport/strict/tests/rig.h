/* What the strict fabric's tests have in common. Each runs in a process of its own. */
#ifndef STRICT_TESTS_RIG_H
#define STRICT_TESTS_RIG_H

#include "transport/strict/newer.h"
#include "transport/strict/strict.h"

#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

#define OK(call) assert_int_equal(call, 0)
#define ANY_ACCESS (FI_SEND | FI_RECV | FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE)
/* Repeats a post while it is refused. */
#define POST(call)                                        \
    do {                                                  \
        ssize_t posted;                                   \
        while ((posted = (call)) == -FI_EAGAIN) continue; \
        OK(posted);                                       \
    } while (0)

enum { BYTES = 1 << 20, ADDRESS_BYTES = 32 };

struct side {
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_eq *eq;
    struct fid_cq *cq;
    struct fid_av *av;
    struct fid_ep *ep;
    struct fid_mr *mr;
    char *bytes;
    char address[ADDRESS_BYTES];
};

/* After open_pair(): on NICs 0 and 1, each with the other as its peer 0. */
extern struct side a, b;

struct fi_info *usual_hints(void);
/* How many devices suit the hints; `found` may be NULL. */
int count_offers(const struct fi_info *hints, struct fi_info **found);
/* Leaves the endpoint without an event queue, and not enabled. */
void begin_side(struct side *side, int nic, uint64_t more_caps);
void finish_side(struct side *side);
void open_side(struct side *side, int nic);
fi_addr_t introduce(struct side *to, const struct side *peer);
void open_pair(void);
struct fid_mr *register_bytes(struct side *side, size_t size, uint64_t access);

struct fi_context2 *new_context(void);
/* From a's bytes to the same offset in b's. */
void write_to_b(size_t offset, size_t size, uint64_t data);
/* Waits for the next completion, whether it is an error or not. */
struct fi_cq_err_entry next_entry(struct side *side);
void expect_error(struct side *side, int err, int prov_errno);
void expect_silence(struct side *side);
struct strict_counters control(enum strict_action action, int nic);
void fail_every(int nic, int every, int err, int prov_errno);

struct scenario {
    void (*run)(void);
    const char *settings;   /* NAME=VALUE, apart by spaces */
    const char *last_words; /* part of the message that it must abort with, or NULL */
};

void run_scenario(void **state);
#define ABORTS(function, settings, words)                                      \
    {                                                                          \
#function " " settings, run_scenario, NULL, NULL, &(struct scenario) { \
            function, settings, words                                          \
        }                                                                      \
    }
#define PASSES(function, settings) ABORTS(function, settings, NULL)

#endif
