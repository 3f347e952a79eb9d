/* What control planes send each other: a header, and then one of these. */
#ifndef WEFT_CONTROL_FRAMES_H
#define WEFT_CONTROL_FRAMES_H

#include "control/rendezvous.h"

enum frame_kind {
    FRAME_HELLO,   /* first, and only then */
    FRAME_BEAT,    /* the time that the sender has waited in collectives, as an int64_t */
    FRAME_PING,    /* empty; it asks for a beat */
    FRAME_GOODBYE, /* last: a weft_standing */
    FRAME_FAULT,
    FRAME_MAIL,   /* WEFT_MAIL_BYTES */
    FRAME_GATHER, /* any bytes */
    FRAME_PROBE,
    FRAME_ANSWER,
    FRAME_PAST, /* weft_call_records, to be compared as a probe's are; it gets no answer */
    FRAME_LAGGARD,
    FRAME_LOSS,
    FRAME_IN_USE, /* empty: some rank has finished setting up, so all have */
    FRAME_OFFER,
    FRAME_REFUSAL,
    FRAME_VERDICT,
    FRAME_MOVED_ON, /* empty: the sender has gone on from its verdict, so its end here will prove nothing */
    FRAME_SUMMONS,
    FRAME_QUERY,  /* from a tool, in place of a hello, and as often as it likes */
    FRAME_REPORT, /* the answer: a weft_report */
    FRAME_KINDS
};

struct frame {
    uint32_t kind, bytes;
};

struct hello {
    uint64_t proof;
    int32_t rank;
    uint32_t is_lifeline;
};

struct query {
    uint64_t proof;
    int64_t ncalls;
};

static inline uint64_t weft_observer_proof(const uint64_t key[2], int rank) {
    return weft_proof((struct weft_key){{key[0], key[1]}}, WEFT_FOR_OBSERVER, (uint64_t)rank, 0);
}

struct fault_frame {
    uint32_t status;
    int32_t lost; /* the rank whose end or silence it is about, or -1 */
    uint16_t is_silent;
    uint16_t broke_call; /* where it began */
    char message[WEFT_MESSAGE_BYTES];
};

/* The sender's recent weft_call_records follow. */
struct probe {
    int64_t sent; /* by the sender's clock */
    uint64_t calls, is_overdue;
};

struct answer {
    int64_t probe_sent;
    struct weft_standing standing;
};

/* It floods from the rank that it is about. */
struct laggard {
    struct weft_standing standing;
    uint64_t serial;    /* from 1 */
    uint64_t is_behind; /* the rank that asked it */
};

/* Silence floods to all ranks. An end goes only to a coordinator. */
enum loss_kind { LOSS_SILENT, LOSS_LEFT, LOSS_DIED };

struct loss {
    int32_t rank;
    uint32_t kind;
    uint64_t verdict; /* the mark of the last that it had sent, or 0 */
};

/* A rank takes part in an agreement. One without a desk takes an offer back. */
struct offer {
    uint64_t desk;     /* that it will have afterwards, which also tells this offer from its others */
    uint64_t excluded; /* a hash of that set */
    uint32_t attempt;  /* from 1 */
    uint16_t port;
    uint16_t is_in_use;
};

struct refusal {
    uint64_t desk; /* of the offer that it answers */
    struct fault_frame cause;
};

/* A member follows for each rank that carries on, in their order; or none, for a peer that has them. */
struct verdict {
    struct weft_key salt; /* of the next job key */
    uint64_t unaccounted; /* ranks that were dropped with no proof of their end, since a control plane was
                             last in use */
};

struct member {
    int32_t rank;
    uint32_t port;
    uint64_t desk;
};

/* From a member of a muster: upward that its branch is present, and downward the id. */
struct summons {
    uint64_t muster;          /* a hash of the members, and of how often they have mustered before */
    struct fault_frame cause; /* if its status is set, the muster has failed */
    weft_unique_id_t id;
};

#endif
