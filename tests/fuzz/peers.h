/* All that Weft talks to: strangers, and members of its job who know the secret but may be confused. */
#ifndef TESTS_FUZZ_PEERS_H
#define TESTS_FUZZ_PEERS_H

#include "control/rendezvous.h"

/* Whom they face. */
struct stage {
    int nranks;
    struct weft_key key;          /* of the id */
    struct weft_control *control; /* a rank; or NULL for a root, */
    int listener;                 /* which has this */
};

extern struct stage stage;

/* Makes the script's next few moves. Returns false if there is none left. */
bool peers_move(void);

#endif
