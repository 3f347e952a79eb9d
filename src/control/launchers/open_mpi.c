/* Open MPI's mpirun. */
#include "base/log.h"
#include "control/launchers/family.h"
#include "control/launchers/store.h"

#include <stdio.h>
#include <string.h>

/* Open MPI 4 may have PMIx built in, and no library for others. Rank 0 is then sought on mpirun's host. */
static weft_status_t make_id(const struct weft_launcher *launcher, const struct weft_settings *settings,
                             const struct weft_fault *cancel, weft_unique_id_t *id) {
    const struct weft_store *store = weft_pmix_store();
    if (store) return weft_store_pass_id(store, launcher->rank, settings, cancel, id);
    if (!*launcher->root)
        return weft_fail(WEFT_INVALID_USAGE,
                         "cannot load libpmix.so.2, through which ranks meet under mpirun; "
                         "put it on the library path, or set WEFT_ROOT");
    weft_log(WEFT_LOG_INFO, "without libpmix.so.2, the ranks meet at %s", launcher->root);
    return weft_id_at_root(launcher, settings, cancel, id);
}

static weft_status_t find_root(const struct weft_settings *settings, struct weft_launcher *launcher) {
    /* The second is random, and only in Open MPI 4, whose names for jobs are short. */
    snprintf(launcher->job, sizeof launcher->job, "mpirun %s %s", weft_variable("PMIX_NAMESPACE"),
             weft_variable("OMPI_MCA_orte_precondition_transports"));
    if (strcmp(weft_variable("OMPI_COMM_WORLD_LOCAL_SIZE"), weft_variable("OMPI_COMM_WORLD_SIZE")) == 0) {
        weft_meet_on_loopback(launcher, settings);
        return WEFT_OK;
    }
    launcher->passes_ids = true;
    launcher->make_id = make_id;
    char host[WEFT_HOST_BYTES]; /* from such as "1234.0;tcp://10.0.0.1,10.0.1.1:40000" */
    if (sscanf(weft_variable("OMPI_MCA_orte_hnp_uri"), "%*[^;];tcp://%255[0-9.]", host) == 1)
        weft_meet_at(launcher, settings, host, "mpirun's address, for lack of libpmix.so.2");
    return WEFT_OK;
}

static bool is_present(const struct weft_settings *settings) {
    (void)settings;
    return weft_is_set("OMPI_COMM_WORLD_RANK");
}

const struct weft_family weft_open_mpi = {
    .name = "Open MPI",
    .rank = "OMPI_COMM_WORLD_RANK",
    .size = "OMPI_COMM_WORLD_SIZE",
    .local_rank = "OMPI_COMM_WORLD_LOCAL_RANK",
    .is_present = is_present,
    .find_root = find_root,
};
