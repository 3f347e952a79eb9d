#include "fuzz/messages.h"

#include "control/state.h"
#include "fuzz/peers.h"
#include "fuzz/script.h"
#include "fuzz/turns.h"

#include <string.h>

static void append(struct message *message, const void *data, size_t bytes) {
    require(bytes <= sizeof message->data - message->bytes, "the harness has room for each message");
    memcpy(message->data + message->bytes, data, bytes);
    message->bytes += bytes;
}

#define APPEND(message, type, ...) append(message, &(type){__VA_ARGS__}, sizeof(type))

/* The order in which an initialiser is evaluated differs between compilers, so these are drawn beforehand. */
struct choices {
    int rank;
    uint32_t status, few;
    bool flag;
};

/* Now and then it is just outside the job. */
static int choose_rank(void) {
    int word = choose(256);
    return word < 224 ? word % stage.nranks : word % 2 ? stage.nranks : -1;
}

static struct choices choose_fields(void) {
    int rank = choose_rank(), status = choose(WEFT_NO_MAJORITY + 2), rest = choose(8);
    return (struct choices){rank, (uint32_t)status, (uint32_t)rest / 2, rest % 2};
}

struct weft_card card_of(int rank) {
    return (struct weft_card){address_of(1, AF_INET, PORT_OF_RANK_0 + rank), 1000 + rank,
                              1000U + (unsigned)rank, "host"};
}

static void append_card(struct message *message, int rank) {
    struct weft_card card = card_of(rank);
    append(message, &card, sizeof card);
}

/* ---- The rendezvous ---- */

static uint64_t rendezvous_proof(enum weft_proof_use purpose) {
    return weft_proof(stage.key, purpose, RANDOM_WORD, RANDOM_WORD);
}

static void compose_arrival(struct message *message, struct choices some) {
    int host = choose(3), family = some.flag ? AF_INET6 : AF_INET, has_twin = choose(2), manner = choose(8);
    struct weft_arrival arrival = {WEFT_MAGIC,
                                   WEFT_PROTOCOL,
                                   rendezvous_proof(WEFT_FOR_GUEST),
                                   RANDOM_WORD,
                                   some.rank,
                                   stage.nranks,
                                   some.few * WEFT_SECOND,
                                   WEFT_SECOND / 4,
                                   card_of(some.rank),
                                   .follows_route = manner % 2,
                                   .is_unready = manner >= 6};
    arrival.card.address = address_of(host, family, PORT_OF_RANK_0 + some.rank);
    if (some.status == 1) arrival.nranks = 300;
    if (has_twin) arrival.twin = address_of(host, AF_INET + AF_INET6 - family, 0);
    append(message, &arrival, sizeof arrival);
}

static void compose_as_guest(const struct wire *wire, struct message *message, struct choices some) {
    if (wire->said == 0)
        compose_arrival(message, some);
    else
        APPEND(message, struct weft_notice, WEFT_FAILED, some.status, 0, "a guest's failure");
}

static void compose_welcome(struct message *message) {
    int neighbours[WEFT_MOST_NEIGHBOURS];
    int count = weft_neighbours(stage.control->options.rank, stage.nranks, neighbours);
    APPEND(message, struct weft_notice, .kind = WEFT_WELCOME);
    APPEND(message, struct weft_welcome, .beat = WEFT_SECOND / 4);
    for (int i = 0; i < count; i++) append_card(message, neighbours[i]);
}

static void compose_as_root(const struct wire *wire, struct message *message, struct choices some) {
    if (wire->said == 0)
        APPEND(message, struct weft_greeting, WEFT_MAGIC, WEFT_PROTOCOL, RANDOM_WORD);
    else if (wire->said == 1)
        APPEND(message, struct weft_notice, WEFT_ADMITTED, 0, rendezvous_proof(WEFT_FOR_ROOT), "a root");
    else if (some.few > 0)
        APPEND(message, struct weft_notice, some.few == 3 ? WEFT_FAILED : WEFT_WAITING, some.status, 0,
               "news");
    else
        compose_welcome(message);
}

/* ---- Links ---- */

static void append_hello(struct wire *wire, struct message *message, struct choices some) {
    const struct weft_control *control = stage.control;
    wire->rank = wire->port ? wire->port - PORT_OF_RANK_0 : some.rank;
    uint64_t proof = weft_proof(control->roster.job, wire->port ? WEFT_FOR_ACCEPTOR : WEFT_FOR_DIALLER,
                                (uint64_t)wire->rank, (uint64_t)control->options.rank);
    APPEND(message, struct hello, proof, wire->rank, some.few == 3);
}

static void append_calls(struct message *message, struct choices some) {
    for (uint64_t call = 1; call <= some.few; call++)
        APPEND(message, struct weft_call_record, .number = call, .signature = call + (some.rank == 1),
               .lineage = call, .text = "their call");
}

/* It is for the attempt that the rank is in, or for its next. */
static void append_offer(const struct wire *wire, struct message *message, struct choices some) {
    const struct weft_control *control = stage.control;
    APPEND(message, struct offer, some.few == 3 ? 0 : 2000 + (uint64_t)wire->rank,
           control->offer.excluded + (some.few == 2), control->offer.attempt + !control->session,
           (uint16_t)(PORT_OF_RANK_0 + wire->rank), control->is_in_use);
}

/* Some have no members, as for a peer that knows them. */
static void append_verdict(struct message *message, struct choices some) {
    const struct weft_control *control = stage.control;
    int dropped = choose(1 << MOST_RANKS);
    APPEND(message, struct verdict, {{RANDOM_WORD + 2U * some.flag, RANDOM_WORD}}, some.few);
    for (int rank = 0, port = PORT_OF_RANK_0; rank < stage.nranks && some.status != 1; rank++)
        if (!(dropped >> rank & 1))
            APPEND(message, struct member, rank, (uint32_t)port++,
                   rank == control->options.rank ? control->offer.desk : 2000 + (uint64_t)rank);
}

/* With no default, the compiler asks for each new kind. */
static void append_body(struct wire *wire, struct message *message, enum frame_kind kind,
                        struct choices some) {
    struct weft_standing standing = {some.few, some.rank, some.flag};
    struct fault_frame fault = {some.status, some.flag ? some.rank : -1, some.few % 2, some.flag,
                                "a peer's fault"};
    switch (kind) {
    case FRAME_HELLO: append_hello(wire, message, some); break;
    case FRAME_GOODBYE: append(message, &standing, sizeof standing); break;
    case FRAME_FAULT: append(message, &fault, sizeof fault); break;
    case FRAME_MAIL: append(message, (char[WEFT_MAIL_BYTES]){0}, WEFT_MAIL_BYTES); break;
    case FRAME_GATHER:
        for (uint32_t i = 0; i < some.few; i++) append_card(message, some.rank);
        break;
    case FRAME_PROBE:
        APPEND(message, struct probe, weft_now(), some.status, some.flag);
        append_calls(message, some);
        break;
    case FRAME_PAST: append_calls(message, some); break;
    case FRAME_ANSWER: APPEND(message, struct answer, weft_now(), standing); break;
    case FRAME_LAGGARD: APPEND(message, struct laggard, standing, some.status, some.status % 2); break;
    case FRAME_LOSS: APPEND(message, struct loss, some.rank, some.few, some.flag ? RANDOM_WORD : 0); break;
    case FRAME_OFFER: append_offer(wire, message, some); break;
    case FRAME_REFUSAL: APPEND(message, struct refusal, stage.control->offer.desk, fault); break;
    case FRAME_VERDICT: append_verdict(message, some); break;
    case FRAME_SUMMONS: APPEND(message, struct summons, .muster = some.few, .cause = fault); break;
    case FRAME_BEAT: APPEND(message, int64_t, (int64_t)some.few * WEFT_SECOND); break;
    case FRAME_QUERY: APPEND(message, struct query, RANDOM_WORD, some.few); break;
    case FRAME_REPORT:
    case FRAME_PING:
    case FRAME_IN_USE:
    case FRAME_MOVED_ON:
    case FRAME_KINDS: break;
    }
}

static void compose_as_rank(struct wire *wire, struct message *message, struct choices some) {
    enum frame_kind kind = wire->said == 0 ? FRAME_HELLO : (enum frame_kind)choose(FRAME_KINDS);
    message->bytes = sizeof(struct frame);
    append_body(wire, message, kind, some);
    struct frame frame = {kind, (uint32_t)(message->bytes - sizeof frame)};
    memcpy(message->data, &frame, sizeof frame);
}

void compose_next(struct wire *wire, struct message *message) {
    struct choices some = choose_fields();
    message->bytes = 0;
    if (!stage.control)
        compose_as_guest(wire, message, some);
    else if (wire->port == ROOT_PORT)
        compose_as_root(wire, message, some);
    else
        compose_as_rank(wire, message, some);
    wire->said++;
}

void compose_request(struct message *message) {
    const struct weft_control *control = stage.control;
    uint64_t key = (uint64_t)choose(2);
    uint64_t request[] = {
        weft_proof(control->roster.job, WEFT_FOR_DESK, (uint64_t)control->options.rank, key), key};
    message->bytes = 0;
    append(message, request, sizeof request);
}
