/* The protocol of sends and receives between two ranks. */
#include "executor/host/correspondent.h"

#include <string.h>

enum { MOST_WORDS_AT_ONCE = 64 };

static size_t next_part(const struct weft_channel *stream, const struct weft_operation *operation) {
    size_t most = stream->is_network ? WEFT_SLOT_BYTES : WEFT_SLOT_BYTES / 8;
    size_t left = operation->transfer.bytes - operation->moved;
    return left < most ? left : most;
}

static void promote(struct correspondent *correspondent, int from, int to) {
    weft_queue_push(&correspondent->stages[to], weft_queue_take(&correspondent->stages[from], NULL));
}

static struct weft_operation *take_announced(struct correspondent *correspondent, uint64_t ticket) {
    struct weft_queue *announced = &correspondent->stages[ANNOUNCED];
    for (struct weft_operation *before = NULL, *send = announced->first; send;
         before = send, send = send->next)
        if (send->ticket == ticket) return weft_queue_take(announced, before);
    return NULL;
}

static bool goes_at_once(const struct correspondent *correspondent, size_t bytes) {
    return bytes <= WEFT_EAGER_BYTES &&
           correspondent->budget_used + bytes + WEFT_EAGER_OVERHEAD <= WEFT_EAGER_BUDGET;
}

/* ---- Words ---- */

static bool say(struct correspondent *correspondent, enum word word, int tag, const void *body,
                size_t bytes) {
    if (!weft_channel_has_room(correspondent->words, bytes)) return false;
    void *message = weft_channel_claim(correspondent->words, bytes, false);
    if (bytes > 0) memcpy(message, body, bytes);
    weft_channel_post(correspondent->words,
                      (struct weft_header){(uint64_t)word << TAG_BITS | (uint32_t)tag, bytes});
    return true;
}

static bool say_terms(struct correspondent *correspondent, enum word word, int tag, struct terms terms) {
    return say(correspondent, word, tag, &terms, sizeof terms);
}

static bool offer_send(struct weft_post *post, struct correspondent *correspondent,
                       struct weft_operation *send) {
    const struct weft_transfer_call *call = &send->transfer;
    bool eager = goes_at_once(correspondent, call->bytes);
    send->ticket = eager ? 0 : ++post->tickets;
    if (!correspondent->words)
        weft_post_hear(post, &(struct notice){NULL, call->peer, call->tag, call->bytes, send->ticket},
                       call->buffer);
    else if (eager ? !say(correspondent, WORD_MESSAGE, call->tag, call->buffer, call->bytes)
                   : !say_terms(correspondent, WORD_ANNOUNCE, call->tag,
                                (struct terms){call->bytes, send->ticket}))
        return false;
    if (eager) correspondent->budget_used += call->bytes + WEFT_EAGER_OVERHEAD;
    promote(correspondent, UNSENT, eager ? SETTLING : ANNOUNCED);
    return true;
}

void weft_correspondent_return_budget(struct correspondent *correspondent) {
    if (correspondent->budget_owed < WEFT_EAGER_BUDGET / 4 || !correspondent->words ||
        !say_terms(correspondent, WORD_BUDGET, 0, (struct terms){correspondent->budget_owed, 0}))
        return;
    correspondent->budget_lent -= correspondent->budget_owed;
    correspondent->budget_owed = 0;
}

static bool speak(struct weft_post *post, struct correspondent *correspondent) {
    struct weft_queue *stages = correspondent->stages;
    bool moved = false;
    for (const struct weft_operation *receive; (receive = stages[UNGRANTED].first); moved = true) {
        if (!say_terms(correspondent, WORD_GRANT, 0, (struct terms){0, receive->ticket})) break;
        promote(correspondent, UNGRANTED, RECEIVING);
    }
    while (stages[UNSENT].first && offer_send(post, correspondent, stages[UNSENT].first)) moved = true;
    weft_correspondent_return_budget(correspondent);
    return moved;
}

static bool reject(struct weft_post *post, const struct correspondent *correspondent, const char *what,
                   uint64_t value) {
    weft_mesh_reject(post->mesh, correspondent->peer, what, value);
    return false;
}

static bool hear_message(struct weft_post *post, struct correspondent *correspondent, int tag, size_t bytes,
                         const void *body) {
    correspondent->budget_lent += bytes + WEFT_EAGER_OVERHEAD;
    if (bytes > WEFT_EAGER_BYTES) return reject(post, correspondent, "a small message's length", bytes);
    if (correspondent->budget_lent > WEFT_EAGER_BUDGET)
        return reject(post, correspondent, "the sum of its early messages", correspondent->budget_lent);
    weft_post_hear(post, &(struct notice){NULL, correspondent->peer, tag, bytes, 0}, body);
    return true;
}

static bool hear_terms(struct weft_post *post, struct correspondent *correspondent, enum word word, int tag,
                       struct terms terms) {
    if (word == WORD_ANNOUNCE) {
        if (terms.ticket == 0) return reject(post, correspondent, "a large message's ticket", 0);
        weft_post_hear(post, &(struct notice){NULL, correspondent->peer, tag, terms.bytes, terms.ticket},
                       NULL);
    } else if (word == WORD_GRANT) {
        struct weft_operation *granted = take_announced(correspondent, terms.ticket);
        if (!granted) return reject(post, correspondent, "a grant's ticket", terms.ticket);
        weft_queue_push(&correspondent->stages[SENDING], granted);
    } else {
        if (terms.bytes > correspondent->budget_used)
            return reject(post, correspondent, "the budget that it returns", terms.bytes);
        correspondent->budget_used -= terms.bytes;
    }
    return true;
}

static bool take_word(struct weft_post *post, struct correspondent *correspondent, struct weft_header header,
                      const void *body) {
    uint64_t word = header.signature >> TAG_BITS;
    int tag = (int)(uint32_t)header.signature;
    struct terms terms;
    if (word > WORD_BUDGET || tag < 0)
        return reject(post, correspondent, "a word's kind and tag", header.signature);
    if (word == WORD_MESSAGE) return hear_message(post, correspondent, tag, header.bytes, body);
    if (header.bytes != sizeof terms) return reject(post, correspondent, "a word's length", header.bytes);
    memcpy(&terms, body, sizeof terms);
    return hear_terms(post, correspondent, (enum word)word, tag, terms);
}

static bool hear_word(struct weft_post *post, struct correspondent *correspondent) {
    struct weft_header header;
    if (!weft_channel_await(correspondent->words, NULL, NULL, &header)) return false;
    const void *body = weft_channel_read(correspondent->words, NULL);
    if (!body || !take_word(post, correspondent, header, body)) return false;
    weft_channel_release(correspondent->words);
    return true;
}

/* ---- Streams, in the order of their grants ---- */

static bool open_stream(struct weft_post *post, struct correspondent *correspondent) {
    weft_status_t status =
        weft_mesh_channel(post->mesh, correspondent->peer, WEFT_STREAM_CHANNEL, &correspondent->stream);
    if (status != WEFT_OK) weft_mesh_fail(post->mesh, status);
    return status == WEFT_OK;
}

static bool send_part(struct weft_post *post, struct correspondent *correspondent) {
    struct weft_operation *send = correspondent->stages[SENDING].first;
    if (!send || !open_stream(post, correspondent)) return false;
    struct weft_channel *stream = correspondent->stream;
    size_t bytes = next_part(stream, send);
    if (bytes > 0) {
        const char *data = (const char *)send->transfer.buffer + send->moved;
        if (!weft_channel_has_room(stream, bytes)) return false;
        if (!weft_channel_borrow(stream, data, bytes, WEFT_LOAN_COPIED)) {
            void *message = weft_channel_claim(stream, bytes, false);
            if (!message) return false;
            memcpy(message, data, bytes);
        }
        weft_channel_post(stream, (struct weft_header){send->ticket, bytes});
    }
    if ((send->moved += bytes) == send->transfer.bytes) promote(correspondent, SENDING, SETTLING);
    return true;
}

static bool receive_part(struct weft_post *post, struct correspondent *correspondent) {
    struct weft_operation *receive = correspondent->stages[RECEIVING].first;
    if (!receive || !open_stream(post, correspondent)) return false;
    struct weft_channel *stream = correspondent->stream;
    struct weft_header wanted = {receive->ticket, next_part(stream, receive)}, found;
    /* With no data to come, nothing else shows that the grant has gone out. */
    if (wanted.bytes == 0 && !weft_channel_settled(correspondent->words)) return false;
    if (wanted.bytes > 0) {
        char *landing = (char *)receive->transfer.buffer + receive->moved;
        if (!weft_channel_await(stream, &wanted, landing, &found)) return false;
        if (!weft_headers_match(wanted, found))
            return found.bytes == wanted.bytes
                       ? reject(post, correspondent, "a part's ticket", found.signature)
                       : reject(post, correspondent, "a part's length", found.bytes);
        const void *data = weft_channel_read(stream, landing);
        if (data && data != landing) memcpy(landing, data, wanted.bytes);
        if (!data || !weft_channel_intact(stream)) return false;
        weft_channel_release(stream);
    }
    if ((receive->moved += wanted.bytes) == receive->transfer.bytes)
        weft_post_finish(post, weft_queue_take(&correspondent->stages[RECEIVING], NULL));
    return true;
}

/* ---- Both ---- */

static bool finish_settled(struct weft_post *post, struct correspondent *correspondent) {
    struct weft_queue *settling = &correspondent->stages[SETTLING];
    bool moved = false;
    /* A write that has failed is settled too. */
    for (; settling->first && post->mesh->suspicion.status == WEFT_OK; moved = true) {
        struct weft_channel *channel = settling->first->ticket ? correspondent->stream : correspondent->words;
        if (channel && !weft_channel_settled(channel)) break;
        weft_post_finish(post, weft_queue_take(settling, NULL));
    }
    return moved;
}

static bool advance_own(struct weft_post *post, struct correspondent *own) {
    struct weft_queue *stages = own->stages;
    bool moved = stages[UNSENT].first || stages[UNGRANTED].first;
    own->budget_used -= own->budget_owed;
    own->budget_owed = 0;
    while (stages[UNSENT].first) offer_send(post, own, stages[UNSENT].first);
    while (stages[UNGRANTED].first) {
        struct weft_operation *receive = weft_queue_take(&stages[UNGRANTED], NULL);
        struct weft_operation *send = take_announced(own, receive->ticket);
        if (send->transfer.bytes > 0)
            memmove(receive->transfer.buffer, send->transfer.buffer, send->transfer.bytes);
        weft_post_finish(post, send);
        weft_post_finish(post, receive);
    }
    return finish_settled(post, own) || moved;
}

bool weft_correspondent_advance(struct weft_post *post, struct correspondent *correspondent) {
    if (!correspondent->words) return advance_own(post, correspondent);
    bool moved = false;
    for (int i = 0; i < MOST_WORDS_AT_ONCE && hear_word(post, correspondent); i++) moved = true;
    moved |= speak(post, correspondent);
    moved |= send_part(post, correspondent);
    moved |= receive_part(post, correspondent);
    return finish_settled(post, correspondent) || moved;
}
