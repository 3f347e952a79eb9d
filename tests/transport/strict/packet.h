/* What NICs say to each other. One packet holds a whole operation. */
#ifndef STRICT_PACKET_H
#define STRICT_PACKET_H

#include "support.h"

/* Where a process's carrier listens. */
struct process {
    int32_t pid;
    uint32_t port;
};

/* As long as EFA's. An endpoint's number is never used again. */
struct address {
    uint64_t magic;
    struct process process;
    uint64_t nic, endpoint;
};

enum verb { VERB_SEND, VERB_WRITE, VERB_READ, VERB_RECEIVE, VERB_REPLY };

/* EFA's values of prov_errno. */
enum { EFA_BAD_REMOTE_KEY = 7, EFA_NO_SUCH_ENDPOINT = 9, EFA_UNKNOWN_PEER = 14, EFA_UNREACHABLE = 15 };

struct header {
    struct address from, to;
    uint64_t operation; /* its serial number at the initiator */
    uint64_t remote_address, key, size, data;
    uint64_t payload_size;
    enum verb verb;
    bool has_data, touched_gpu;
    int err, prov_errno;
};

struct packet {
    struct packet *next;
    void (*step)(struct packet *packet); /* what becomes of it when it is due; takes it over */
    int64_t due;
    bool was_held, is_owed;
    struct header header;
    char payload[]; /* follows the header on the wire too */
};

_Static_assert(offsetof(struct packet, payload) == offsetof(struct packet, header) + sizeof(struct header),
               "the carrier sends both as one range");

struct packet *packet_new(struct header header);
void packet_free(struct packet *packet);

static inline bool same_process(struct process one, struct process other) {
    return one.pid == other.pid && one.port == other.port;
}

#endif
