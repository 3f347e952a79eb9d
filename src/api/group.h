/* Where every call goes once it has been checked: into this thread's open group, or straight to its engine.
 */
#ifndef WEFT_API_GROUP_H
#define WEFT_API_GROUP_H

#include "api/comm.h"

/* The operation, and the arrays that it points to, need last only until this returns. */
weft_status_t weft_issue(weft_comm_t comm, struct weft_operation *operation);

/* A request of one operation that is no call of a group's, for weft_wait() to free. */
weft_status_t weft_request_create(weft_request_t *request);

/* A forked child has no thread that would finish its parent's request, or let go of its lock. */
weft_status_t weft_request_check_process(const char *function, weft_request_t request);

/* Puts the function's name before this thread's last error, and spoils the open group, if any. */
__attribute__((cold)) weft_status_t weft_reject(const char *function, weft_status_t status);

#endif
