file(GLOB algorithms CONFIGURE_DEPENDS algorithms/*.c)
weft_add_part(plan
    SOURCES builder.c kin.c planner.c registry.c rules.c tuning.c tuning_file.c ${algorithms}
            model/bound.c model/cost.c model/pipeline.c model/route.c model/survey.c model/trials.c
            simulator/clock.c simulator/script.c simulator/simulator.c simulator/symmetry.c simulator/wires.c
    USES weft_topology)
weft_add_part(verifier SOURCES verifier/step.c verifier/world.c USES weft_base)
