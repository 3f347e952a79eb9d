weft_add_test(schedules SOURCES schedules.c USES weft_plan weft_verifier)
weft_add_test(planner SOURCES planner.c USES weft_plan)
