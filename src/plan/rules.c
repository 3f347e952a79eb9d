#include "plan/rules.h"

#include "base/log.h"
#include "base/parse.h"

#include <string.h>

enum { ALL_COLLECTIVES = (1U << WEFT_COLLECTIVES) - 1 };

/* A bit for each collective that the name covers, or 0. */
static unsigned find_collectives(const char *typed) {
    if (weft_spells(typed, "all_to_all")) return 1U << WEFT_ALL_TO_ALL | 1U << WEFT_ALL_TO_ALL_V;
    for (int collective = 0; collective < WEFT_COLLECTIVES; collective++)
        if (weft_spells(typed, weft_collective_name(collective))) return 1U << collective;
    return 0;
}

/* A bit for each place in the registry that matches; a NULL name matches any. */
static uint64_t find_algorithms(unsigned collectives, const char *typed) {
    uint64_t found = 0;
    for (int i = 0; weft_algorithms[i]; i++)
        if ((collectives >> weft_algorithms[i]->collective & 1) &&
            (!typed || weft_spells(typed, weft_algorithms[i]->name)))
            found |= UINT64_C(1) << i;
    return found;
}

static weft_status_t refuse_algorithm(unsigned collectives, const char *typed) {
    char list[400] = "auto";
    for (int i = 0; weft_algorithms[i]; i++) {
        uint64_t namesakes = find_algorithms(collectives, weft_algorithms[i]->name);
        if (namesakes && __builtin_ctzll(namesakes) == i)
            weft_append(list, sizeof list, ", %s", weft_algorithms[i]->name);
    }
    return weft_fail(WEFT_INVALID_ARGUMENT, "\"%s\" is not an algorithm%s; use one of %s", typed,
                     collectives == ALL_COLLECTIVES ? "" : " of that collective", list);
}

/* Any run of <SIZE, <=SIZE, >SIZE and >=SIZE. */
static weft_status_t parse_limits(const char *text, struct weft_rule *rule) {
    while (*text) {
        bool upper = *text++ == '<', inclusive = *text == '=';
        struct weft_text limit = {text + inclusive, strcspn(text + inclusive, "<>")};
        size_t bytes = 0;
        if (!weft_read_size(limit, &bytes))
            return weft_fail(WEFT_INVALID_ARGUMENT, "\"%.*s\" is not a size such as 64K or 1M",
                             (int)limit.length, limit.start);
        if (upper) rule->most = bytes - !inclusive;
        if (!upper) rule->least = bytes + !inclusive;
        if (rule->least > rule->most || (!inclusive && bytes == (upper ? 0 : SIZE_MAX)))
            return weft_fail(WEFT_INVALID_ARGUMENT, "no size is within those limits");
        text = limit.start + limit.length;
    }
    return WEFT_OK;
}

static weft_status_t parse_rule(char *text, struct weft_rule *rule) {
    *rule = (struct weft_rule){.collectives = ALL_COLLECTIVES, .most = SIZE_MAX};
    if (strchr(text, ':')) {
        const char *collective = strsep(&text, ":");
        rule->collectives = find_collectives(collective);
        if (!rule->collectives) return weft_find_collective(collective, &(enum weft_collective){0});
    }
    char *limits = text + strcspn(text, "<>");
    weft_status_t status = parse_limits(limits, rule);
    *limits = '\0';
    if (status != WEFT_OK || weft_spells(text, "auto")) return status;
    uint64_t found = find_algorithms(rule->collectives, text);
    if (!found) return refuse_algorithm(rule->collectives, text);
    rule->name = weft_algorithms[__builtin_ctzll(found)]->name;
    return WEFT_OK;
}

static weft_status_t parse_weft_rules(char *rest, struct weft_rules *rules) {
    while (rest) {
        char *text = strsep(&rest, ",;");
        if (weft_spells(text, "")) continue;
        if (rules->count == WEFT_MOST_RULES)
            return weft_fail(WEFT_INVALID_ARGUMENT, "there are more than %d rules", WEFT_MOST_RULES);
        weft_status_t status = parse_rule(text, &rules->rules[rules->count++]);
        if (status != WEFT_OK) return status;
    }
    return WEFT_OK;
}

/* NCCL's rings and trees use every rail, and it has its own names for some. */
static uint64_t find_nccl_algorithms(unsigned collectives, const char *typed) {
    static const char *const kin[][2] = {
        {"ring", "rail_ring"},        {"tree", "rail_tree"}, {"nvls", "switch"},  {"nvls", "switch_two_shot"},
        {"nvls_tree", "switch_tree"}, {"pat", "tree"},       {"pat", "rail_tree"}};
    if (weft_spells(typed, "pat")) collectives &= 1U << WEFT_ALL_GATHER | 1U << WEFT_REDUCE_SCATTER;
    uint64_t found = find_algorithms(collectives, typed);
    for (size_t i = 0; i < WEFT_LENGTH(kin); i++)
        if (weft_spells(typed, kin[i][0])) found |= find_algorithms(collectives, kin[i][1]);
    return found;
}

/* "[collective:][^]name,name". A later entry replaces an earlier one, as in NCCL. */
static void parse_nccl_entry(char *text, struct weft_rules *rules) {
    unsigned collectives = strchr(text, ':') ? find_collectives(strsep(&text, ":")) : ALL_COLLECTIVES;
    collectives &= ~find_collectives("all_to_all");
    text += strspn(text, " \t");
    bool all_but = *text == '^';
    uint64_t named = 0, concerned = find_algorithms(collectives, NULL);
    for (text += all_but; text;) {
        const char *name = strsep(&text, ",");
        uint64_t found = find_nccl_algorithms(collectives, name);
        named |= found;
        if (!all_but && !found && !weft_spells(name, ""))
            weft_warn_once("ignoring \"%s\" in NCCL_ALGO: Weft has no such algorithm there", name);
    }
    rules->excluded &= ~concerned;
    rules->excluded |= all_but ? named : concerned & ~named;
}

weft_status_t weft_rules_parse(const struct weft_settings *settings, struct weft_rules *rules) {
    char text[WEFT_SETTING_BYTES];
    memset(rules, 0, sizeof *rules);
    memcpy(text, settings->nccl_algo, sizeof text);
    for (char *rest = *text ? text : NULL; rest;) parse_nccl_entry(strsep(&rest, ";"), rules);

    memcpy(text, settings->algo, sizeof text);
    weft_status_t status = parse_weft_rules(text, rules);
    if (status == WEFT_OK) return WEFT_OK;
    return weft_fail(status, "WEFT_ALGO=\"%.200s\": %s", settings->algo, weft_error_text());
}
