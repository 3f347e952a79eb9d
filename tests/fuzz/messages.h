/* Messages that are well-formed and have their proofs, though they may make no sense where they come. */
#ifndef TESTS_FUZZ_MESSAGES_H
#define TESTS_FUZZ_MESSAGES_H

#include "control/rendezvous.h"
#include "fuzz/wires.h"

enum { MOST_RANKS = 6 };

struct weft_card card_of(int rank);

/* What might come next on this wire. */
void compose_next(struct wire *wire, struct message *message);

/* For shared memory. */
void compose_request(struct message *message);

#endif
