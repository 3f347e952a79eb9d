/* The ledgers on this node that the user may read: the user's own, or for root, everyone's. */
#ifndef WEFT_CLI_WATCH_LEDGERS_H
#define WEFT_CLI_WATCH_LEDGERS_H

#include "observe/report.h"

#include <sys/types.h>

struct weft_found_ledger {
    const struct weft_ledger *ledger; /* mapped; it outlasts its rank */
    int nranks;                       /* that it has room for */
    pid_t pid;                        /* as this process numbers it, which a container's may not */
    uid_t user;
    ino_t inode;
};

struct weft_ledgers {
    struct weft_found_ledger *each;
    size_t count;
    size_t foreign; /* how many more are of another version of Weft */
};

/* In one process, or in all if `only` is 0. They are to be closed after a failure too. */
weft_status_t weft_ledgers_find(pid_t only, struct weft_ledgers *found);
void weft_ledgers_close(struct weft_ledgers *found);

/* As weft_report_take(). */
static inline struct weft_report *weft_ledger_report(const struct weft_found_ledger *found, int ncalls) {
    return weft_report_take(found->ledger, found->nranks, ncalls);
}

#endif
