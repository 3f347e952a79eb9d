/* The built-in machines. */
#include "topology/machine.h"

#include "support/unit.h"

static const struct facts {
    const char *name;
    int ngpus, nnics, nrails, gpus_per_rail, domain_nodes;
    double switch_rate, rails_rate, latency;
} published[] = {
    {"p4d", 8, 4, 1, 2, 1, 300, 12.5, 30},       {"p5", 8, 32, 4, 1, 1, 450, 50, 20},
    {"p5en", 8, 16, 2, 1, 1, 450, 50, 18},       {"p6-b200", 8, 8, 1, 1, 1, 900, 50, 18},
    {"p6-b300", 8, 16, 2, 1, 1, 900, 100, 18},   {"p6e-gb200", 4, 16, 2, 1, 18, 900, 50, 18},
    {"dgx-h100", 8, 8, 1, 1, 1, 450, 50, 5},     {"dgx-b200", 8, 8, 1, 1, 1, 900, 50, 5},
    {"gb200-nvl72", 4, 4, 1, 1, 18, 900, 50, 5},
};

static int count_users(const struct weft_machine *machine, int nic) {
    int users = 0;
    for (int gpu = 0; gpu < machine->ngpus; gpu++)
        for (int i = 0; i < machine->gpus[gpu].nrails; i++) users += machine->gpus[gpu].rails[i] == nic;
    return users;
}

static void check_gpu(const struct weft_machine *machine, const struct weft_gpu *gpu,
                      const struct facts *facts) {
    assert_float_equal(gpu->switch_rate, facts->switch_rate, 0);
    assert_float_equal(gpu->rails_rate, facts->rails_rate, 0);
    assert_int_equal(gpu->reduces_in_switch, facts->switch_rate > 300);
    assert_int_equal(gpu->clique != 0, facts->domain_nodes > 1);
    assert_int_equal(gpu->nrails, facts->nrails);
    for (int i = 0; i < gpu->nrails; i++) {
        const struct weft_nic *nic = &machine->nics[gpu->rails[i]];
        assert_int_equal(count_users(machine, gpu->rails[i]), facts->gpus_per_rail);
        assert_int_equal(weft_machine_pcie_path(machine, gpu->part, nic->part).reach, WEFT_WITHIN_SWITCH);
        assert_float_equal(nic->latency, facts->latency, 0);
    }
}

static void each_has_its_published_figures(void **state) {
    (void)state;
    for (int i = 0; i < (int)WEFT_LENGTH(published); i++) {
        struct weft_machine machine;
        assert_string_equal(weft_machine_builtin(i), published[i].name);
        assert_ok(weft_machine_recall(published[i].name, &machine));
        assert_int_equal(machine.ngpus, published[i].ngpus);
        assert_int_equal(machine.nnics, published[i].nnics);
        assert_int_equal(machine.domain_nodes, published[i].domain_nodes);
        assert_int_equal(machine.nguesses, 0);
        for (int gpu = 0; gpu < machine.ngpus; gpu++) check_gpu(&machine, &machine.gpus[gpu], &published[i]);
        weft_machine_free(&machine);
    }
    assert_null(weft_machine_builtin(WEFT_LENGTH(published)));
}

static void names_are_taken_as_people_type_them(void **state) {
    (void)state;
    static const char *const spellings[][2] = {{"P5", "p5"},
                                               {"p5.48xlarge", "p5"},
                                               {" aws-p5 ", "p5"},
                                               {"ml.p5en.48xlarge", "p5en"},
                                               {"p6_b200", "p6-b200"},
                                               {"p6e-gb200.36xl", "p6e-gb200"},
                                               {"DGX H100", "dgx-h100"}};
    struct weft_machine machine;
    for (size_t i = 0; i < WEFT_LENGTH(spellings); i++) {
        assert_ok(weft_machine_recall(spellings[i][0], &machine));
        assert_string_equal(machine.name, spellings[i][1]);
        weft_machine_free(&machine);
    }
    assert_refused(weft_machine_recall("p5.4xlarge", &machine), "use p4d, p5, p5en, ");
    assert_refused(weft_machine_recall("", &machine), "dgx-b200 or gb200-nvl72");
    assert_null(machine.parts);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_has_its_published_figures),
                                       cmocka_unit_test(names_are_taken_as_people_type_them)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
