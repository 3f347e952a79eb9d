#include "fuzz/peers.h"

#include "control/state.h"
#include "fuzz/messages.h"
#include "fuzz/script.h"
#include "fuzz/turns.h"

#include <errno.h>

struct stage stage;

static struct wire *come(void) {
    return wire_open(stage.control ? stage.control->roster.listener : stage.listener, choose(2));
}

static void speak_on(struct wire *wire, bool breaks_off) {
    struct message message;
    if (!wire) return;
    compose_next(wire, &message);
    damage(message.data, message.bytes);
    wire_send(wire, &message, breaks_off ? (size_t)choose(256) : message.bytes);
}

/* ---- Moves ---- */

static void speak(void) {
    speak_on(wire_choose(), false);
}

static void break_off(void) {
    speak_on(wire_choose(), true);
}

static void come_and_speak(void) {
    speak_on(come(), false);
}

static void come_in_silence(void) {
    for (int count = 1 + choose(8); count > 0; count--) come();
}

static void babble(void) {
    struct wire *wire = wire_choose();
    struct message message = {.bytes = (size_t)choose(64)};
    choose_bytes(message.data, message.bytes);
    if (wire) wire_send(wire, &message, message.bytes);
}

static void hang_up(void) {
    struct wire *wire = wire_choose();
    if (wire) wire_hang_up(wire, choose(2));
}

static void fall_silent(void) {
    turns_pause(10 * WEFT_MILLISECOND << choose(10));
}

static void fail_next_dial(void) {
    static const int errors[] = {ECONNREFUSED, EHOSTUNREACH, EMFILE};
    wires_fail_next_dial(errors[choose(WEFT_LENGTH(errors))]);
}

static void ask_at_desk(void) {
    struct message message;
    if (!stage.control || stage.control->roster.desk.fd < 0) return;
    compose_request(&message);
    damage(message.data, message.bytes);
    send(wires_bell(stage.control->roster.desk.name), message.data, message.bytes, MSG_NOSIGNAL);
}

/* A root may wait for ever, until its id is given up. */
static bool end_rendezvous(void) {
    if (stage.control || stage.listener < 0) return false;
    wires_break_listener(stage.listener);
    stage.listener = -1;
    return true;
}

bool peers_move(void) {
    static void (*const moves[])(void) = {speak,          speak,       speak,           speak,
                                          speak,          speak,       speak,           come_and_speak,
                                          come_and_speak, break_off,   come_in_silence, babble,
                                          hang_up,        fall_silent, fail_next_dial,  ask_at_desk};
    const int count = WEFT_LENGTH(moves);
    if (script_is_over()) return end_rendezvous();
    /* One in four has the next follow before Weft looks. */
    for (int move = 3 * count; move >= 3 * count;) moves[(move = choose(4 * count)) % count]();
    return true;
}
