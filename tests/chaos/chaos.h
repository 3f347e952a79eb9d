/* A round of chaos: a small job that recovers from whatever befalls it, and a supervisor that judges the
 * result. */
#ifndef TESTS_CHAOS_CHAOS_H
#define TESTS_CHAOS_CHAOS_H

#include "support/rank.h"

#include <stdatomic.h>

enum { MOST_WORKERS = 8, MOST_BLOWS = 3, MOST_EPOCHS = 64, HOSTS = 4 };

enum act { KILL, STOP, ABORT, CUT, ACTS };
enum phase { STARTING, WORKING, SHRINKING, GROWING, PHASES };

/* It falls a while after its victim first enters a phase. */
struct blow {
    enum act act;
    enum phase phase;
    int victim, delay_us;
    int lasts_us; /* of a stop or a cut */
};

/* All of it follows from the seed. Workers are numbered, and the last is a spare if the job grows. */
struct plan {
    uint64_t seed;
    int nranks, nworkers, nblows;
    int nodes[MOST_WORKERS];
    bool spans_nodes, has_hosts; /* the second: nodes are network namespaces */
    bool meets_by_address, single_copy;
    unsigned cut_off; /* the hosts on one side of a cut */
    bool cut_rejects; /* with resets, in place of silence */
    struct blow blows[MOST_BLOWS];
};

struct plan make_plan(uint64_t seed, bool has_hosts);
void print_plan(const struct plan *plan);

/* A rank may then never arrive, which only WEFT_TIMEOUT can show. */
bool strikes_a_rendezvous(const struct plan *plan);
bool has_act(const struct plan *plan, enum act act);

enum outcome {
    RUNNING,
    FINISHED,
    KILLED,
    ABORTED,
    NEVER_STARTED,
    DROPPED,
    OUTVOTED,
    TIMED_OUT,
    NOT_NEEDED,
    OUTCOMES
};

/* A word that one worker publishes once. */
struct notice {
    _Atomic enum { EMPTY, RESERVED, POSTED } state;
    weft_unique_id_t id;
    int nranks, epoch;
};

/* Shared by a round's processes. */
struct board {
    struct notice start, invitation;
    int port;
    atomic_int unfinished; /* of the workers that start the job */

    _Atomic enum { WAITING, ARMED, OVER } blows[MOST_BLOWS];
    _Atomic int64_t due[MOST_BLOWS];
    atomic_uint members[MOST_EPOCHS]; /* the workers of each communicator that has done a call */
    struct {
        _Atomic enum outcome outcome;
        _Atomic enum phase phase;
        atomic_int shrinks, grows;
        atomic_bool started;
        char last_error[400];
    } workers[MOST_WORKERS];
};

struct tally {
    int outcomes[OUTCOMES], blows[ACTS][PHASES], shrinks, grows;
};

/* `hosts` is the prefix of the namespaces' names, or NULL. Returns whether all was well. */
bool run_round(const struct plan *plan, const char *hosts, struct tally *tally);
_Noreturn void run_worker(const struct plan *plan, const char *hosts, struct board *board, int worker);

int64_t now_us(void);

#endif
