file(GLOB algorithms CONFIGURE_DEPENDS algorithms/*.c)
weft_add_part(plan SOURCES builder.c cost.c planner.c registry.c rules.c ${algorithms} USES weft_topology)
weft_add_part(verifier SOURCES verifier/step.c verifier/world.c USES weft_base)
