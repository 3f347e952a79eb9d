/* What the ranks of a new communicator do once they have met: agree on the job, and open the ways between
 * them. */
#include "api/comm.h"

#include "api/summary.h"
#include "base/log.h"
#include "channel/sharing.h"
#include "plan/experts.h"

#include <stdlib.h>

static weft_status_t agree_on_settings(weft_comm_t comm) {
    struct weft_shared_settings own, *all = calloc((size_t)comm->nranks, sizeof own);
    weft_settings_share(&comm->settings, &own);
    weft_status_t status = all ? weft_control_all_gather(comm->control, &own, all, sizeof own)
                               : weft_fail_memory("the ranks' settings");
    for (int rank = 1; rank < comm->nranks && status == WEFT_OK; rank++)
        status = weft_settings_compare(all, 0, &all[rank], rank);
    free(all);
    return status;
}

/* A split has its parent's attachment, and reads no file for that. */
static weft_status_t find_place(weft_comm_t comm, weft_comm_t parent, struct weft_place *place) {
    struct weft_settings settings = comm->settings;
    if (parent) *settings.topo_file = *settings.nccl_topo_file = '\0';
    weft_status_t status = weft_place_detect(&settings, weft_control_ip_address(comm->control), place);
    if (parent) {
        place->attachment = *parent->cluster.ranks[parent->rank].attachment;
        place->clique = parent->clique;
    } else if (status == WEFT_OK && comm->device != WEFT_ON_HOST) {
        status = weft_gpu_place(comm->device, &comm->settings, place);
    }
    if (comm->settings.in_switch == WEFT_OFF) place->attachment.reduces_in_switch = false;
    comm->clique = place->clique;
    return status;
}

static weft_status_t agree_on_cluster(weft_comm_t comm, weft_comm_t parent) {
    struct weft_place own = {0}, *all = calloc((size_t)comm->nranks, sizeof own);
    weft_log_hush(comm->rank > 0 || !weft_summary_is_first());
    weft_status_t status = all ? find_place(comm, parent, &own) : weft_fail_memory("the ranks' places");
    weft_log_hush(false);
    if (status == WEFT_OK) status = weft_gather_places(comm->control, &own, all, comm->nranks);
    if (status == WEFT_OK) status = weft_prove_sharing(comm->control, comm->rank, all, comm->nranks);
    if (status == WEFT_OK)
        status = weft_cluster_build(all, comm->nranks, comm->settings.deterministic, &comm->cluster);
    free(all);
    if (status == WEFT_OK && comm->cluster.any_on_gpus != comm->cluster.on_gpus)
        return weft_fail(WEFT_MISMATCH,
                         "some ranks are on GPUs and others on host memory: all must be on one or the other");
    return status == WEFT_OK ? weft_planner_survey(comm->recipes.planner, &comm->cluster) : status;
}

static weft_status_t agree_on_tuning(weft_comm_t comm) {
    uint64_t own = weft_planner_tuning_hash(comm->recipes.planner),
             *all = calloc((size_t)comm->nranks, sizeof own);
    weft_status_t status = all ? weft_control_all_gather(comm->control, &own, all, sizeof own)
                               : weft_fail_memory("the ranks' tuning");
    for (int rank = 1; rank < comm->nranks && status == WEFT_OK; rank++)
        if (all[rank] != all[0])
            status = weft_fail(
                WEFT_MISMATCH,
                "WEFT_TUNING_FILE has %s for this job on rank 0 but %s on rank %d: all ranks must agree",
                all[0] ? "entries" : "nothing",
                !all[rank] ? "nothing"
                : all[0]   ? "others"
                           : "entries",
                rank);
    free(all);
    return status;
}

/* What links are judged by. A token bucket hides the rate of its link, which is then taken for 10 Gb/s. */
static float best_network_rate(const struct weft_cluster *cluster) {
    const float usual = 1.25F;
    float best = 0;
    for (int rank = 0; rank < cluster->nranks; rank++) {
        const struct weft_attachment *own = cluster->ranks[rank].attachment;
        float rate = own->rail_burst > 0 && own->rail_rate < usual ? usual : own->rail_rate;
        if (rate > best) best = rate;
    }
    return best;
}

static void show_to_observers(weft_comm_t comm) {
    struct weft_ledger_head *head = &comm->progress.engine.recorder.ledger->head;
    weft_set(&head->device, comm->device);
    weft_set(&head->nnodes, comm->cluster.nnodes);
    weft_set(&head->network_rate, (int64_t)(1e9 * best_network_rate(&comm->cluster)));
    weft_control_admit_observers(comm->control);
}

static weft_status_t open_links(weft_comm_t comm) {
    struct weft_engine *engine = &comm->progress.engine;
    struct weft_mesh_options options = {comm->rank,     &comm->cluster, &comm->settings,  comm->control,
                                        &engine->fault, &engine->bell,  &engine->recorder};
    weft_status_t status = weft_mesh_open(&engine->mesh, &options);
    if (status != WEFT_OK || comm->device == WEFT_ON_HOST) return status;
    return weft_gpu_open(comm->device, &comm->progress, weft_recipes_for_gpu(&comm->recipes), &comm->gpu);
}

weft_status_t weft_comm_set_up(weft_comm_t comm, weft_comm_t parent) {
    weft_status_t status = weft_control_compare_versions(comm->control, WEFT_VERSION);
    if (status == WEFT_OK) status = agree_on_settings(comm);
    /* Files are read once the ranks have met, so that all hear of one that is missing. */
    if (status == WEFT_OK)
        status = weft_planner_load_tuning(comm->recipes.planner, &comm->settings,
                                          parent ? parent->recipes.planner : NULL);
    if (status == WEFT_OK) status = agree_on_cluster(comm, parent);
    if (status == WEFT_OK)
        status = weft_plan_ways(&comm->cluster, comm->settings.deterministic, comm->rank, &comm->ways);
    if (status == WEFT_OK) status = agree_on_tuning(comm);
    bool speaks_for_node = status == WEFT_OK && weft_summary_claim_node(comm);
    weft_log_hush(!speaks_for_node);
    if (status == WEFT_OK) status = open_links(comm);
    weft_log_hush(false);
    if (status == WEFT_OK && comm->cluster.nnodes > 1) status = weft_progress_attend(&comm->progress);
    if (status == WEFT_OK) show_to_observers(comm);
    if (status == WEFT_OK) weft_summary_log(comm, speaks_for_node);
    return status;
}
