if(NOT WEFT_SANITIZE MATCHES thread) # it has one thread, and is slow there
    weft_add_test(schedules SOURCES schedules.c USES weft_plan weft_verifier)
endif()
weft_add_test(planner SOURCES planner.c USES weft_plan)
