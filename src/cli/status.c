/* weft status: its flags, and the looks that it takes at a node's jobs. */
#include "cli/commands.h"

#include "cli/command_line.h"
#include "cli/status/replays.h"
#include "cli/status/views.h"

#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

/* With these, it answers within 2 s. */
static const int64_t time_to_answer = 600 * WEFT_MILLISECOND, time_for_links = 400 * WEFT_MILLISECOND,
                     time_for_calls = 400 * WEFT_MILLISECOND;

/* Of all ranks together, and at least of each. */
enum { MOST_CALLS = 1 << 17, FEWEST_CALLS = 16 };

struct wishes {
    int pid;
    bool json, watches, needs_help;
    int64_t interval;
};

static int print_usage(void) {
    puts("Usage: weft status [--watch] [--json] [--pid PID]\n"
         "\n"
         "Finds your jobs on this node. For each communicator, it shows what every rank is doing, on other "
         "nodes\n"
         "too, and which rank or link holds the others up.\n"
         "\n"
         "  -w, --watch          look again and again\n"
         "  -n, --interval TIME  the pause between two looks, which it implies (1s)\n"
         "      --json           one line of JSON for each look\n"
         "  -p, --pid PID        only the communicators of this process");
    return EXIT_SUCCESS;
}

static weft_status_t parse_interval(const char *flag, const char *text, void *interval) {
    return weft_parse_duration(flag, text, interval);
}

static weft_status_t parse_flags(int argc, char **argv, struct wishes *wishes) {
    const struct weft_flag flags[] = {
        {"--watch", "-w", .is_given = &wishes->watches},
        {"--interval", "-n", .is_given = &wishes->watches, .parse = parse_interval,
         .into = &wishes->interval},
        {"--json", .is_given = &wishes->json},
        {"--pid", "-p", .number = &wishes->pid, .least = 1, .most = INT_MAX},
        {"--help", "-h", .is_given = &wishes->needs_help},
        {0},
    };
    return weft_parse_flags(argc, argv, flags, WEFT_NO_WORDS);
}

/* ---- One look ---- */

static void pause_for(int64_t time) {
    weft_poll_until(NULL, 0, weft_deadline(weft_now(), time + 1));
}

static weft_status_t watch_links(struct weft_roll *roll, struct weft_case *cases, int64_t end) {
    for (weft_status_t status = WEFT_OK;;) {
        size_t nlinks = 0;
        for (size_t i = 0; i < roll->ncomms && status == WEFT_OK; i++) {
            status = weft_links_look(&cases[i].links, &roll->comms[i]);
            nlinks += cases[i].links.count;
        }
        if (status != WEFT_OK || nlinks == 0 || weft_now() >= end) return status;
        pause_for(WEFT_BETWEEN_SIGHTINGS);
        status = weft_roll_call(roll, 1, end + time_for_links / 2);
    }
}

static weft_status_t survey(struct weft_roll *roll, struct weft_case *cases) {
    size_t ncalls = MOST_CALLS / (roll->nranks + 1);
    ncalls = ncalls < FEWEST_CALLS ? FEWEST_CALLS : ncalls < WEFT_LEDGER_CALLS ? ncalls : WEFT_LEDGER_CALLS;
    weft_status_t status = weft_roll_call(roll, 1, weft_now() + time_to_answer);
    int64_t end = weft_now() + time_for_links;
    if (status == WEFT_OK) status = watch_links(roll, cases, end);
    if (status == WEFT_OK && weft_may_replay(roll)) weft_poll_until(NULL, 0, end);
    return status == WEFT_OK ? weft_roll_call(roll, (int)ncalls, weft_now() + time_for_calls) : status;
}

/* Those that have ended meanwhile come last, and before them those with a finding, where the eye ends up. */
static int compare_cases(const void *left, const void *right) {
    const struct weft_case *a = left, *b = right;
    if (!a->comm || !b->comm) return !a->comm - !b->comm;
    int by_finding = (a->verdict.kind > WEFT_IS_STARTING) - (b->verdict.kind > WEFT_IS_STARTING);
    return by_finding ? by_finding : (a->comm > b->comm) - (a->comm < b->comm);
}

static bool has_ended(const struct weft_seen_comm *comm) {
    bool has_rank = false;
    for (int rank = 0; rank < weft_count_seen(comm); rank++)
        has_rank |= comm->ranks[rank].presence != WEFT_GONE;
    return !has_rank || !weft_any_head(comm);
}

static weft_status_t judge_and_show(const struct weft_roll *roll, struct weft_case *cases,
                                    const struct wishes *wishes) {
    size_t count = 0;
    for (struct weft_case *one = cases; one < cases + roll->ncomms; one++) {
        const struct weft_seen_comm *comm = &roll->comms[one - cases];
        one->comm = has_ended(comm) ? NULL : comm;
        weft_status_t status = one->comm ? weft_judge(one->comm, &one->links, &one->verdict) : WEFT_OK;
        if (status != WEFT_OK) return status;
        count += one->comm != NULL;
    }
    qsort(cases, roll->ncomms, sizeof *cases, compare_cases);
    if (wishes->watches && !wishes->json) fputs(isatty(STDOUT_FILENO) ? "\033[H\033[2J" : "\n", stdout);
    (wishes->json ? weft_status_as_json : weft_status_as_text)(stdout, cases, count);
    if (roll->ledgers.foreign > 0)
        fprintf(stderr, "weft status: %zu more ranks run another version of Weft, and need its own `weft`\n",
                roll->ledgers.foreign);
    return fflush(stdout) == 0 ? WEFT_OK : weft_fail_errno("cannot write");
}

static weft_status_t look(const struct wishes *wishes) {
    struct weft_roll roll;
    weft_status_t status = weft_roll_open(wishes->pid, &roll);
    struct weft_case *cases = calloc(roll.ncomms + 1, sizeof *cases);
    if (status == WEFT_OK) status = cases ? survey(&roll, cases) : weft_fail_memory("the communicators");
    if (status == WEFT_OK) status = judge_and_show(&roll, cases, wishes);
    for (size_t i = 0; i < roll.ncomms && cases; i++) free(cases[i].links.each);
    free(cases);
    weft_roll_close(&roll);
    return status;
}

int weft_command_status(int argc, char **argv) {
    struct wishes wishes = {.interval = WEFT_SECOND};
    if (parse_flags(argc, argv, &wishes) != WEFT_OK) return weft_complain("weft status", WEFT_EXIT_USAGE);
    if (wishes.needs_help) return print_usage();
    for (;; pause_for(wishes.interval)) {
        if (look(&wishes) != WEFT_OK) return weft_complain("weft status", EXIT_FAILURE);
        if (!wishes.watches) return EXIT_SUCCESS;
    }
}
