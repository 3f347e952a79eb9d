add_library(test_clusters STATIC clusters.c)
target_link_libraries(test_clusters PUBLIC test_support weft_plan)

weft_add_test(tuning SOURCES tuning.c USES test_clusters)
if(NOT WEFT_SANITIZE MATCHES thread) # they have one thread, and are slow there
    weft_add_test(experts SOURCES experts.c USES test_clusters weft_verifier)
    weft_add_test(planner SOURCES planner.c USES test_clusters)
    weft_add_test(layouts SOURCES layouts.c USES test_clusters)
endif()
if(NOT WEFT_SANITIZE) # the collectives' tests build each schedule under the sanitizers
    weft_add_test(schedules SOURCES schedules.c USES test_clusters weft_verifier)
    weft_add_test(models SOURCES models.c USES test_support weft_model_checks)
    set(WEFT_PUBLISHED ${PROJECT_SOURCE_DIR}/../shared/published.csv CACHE FILEPATH "NCCL's published times, for tests")
    weft_add_test(published SOURCES published.c USES test_support weft_model_checks)
    target_compile_definitions(test_published PRIVATE PUBLISHED="${WEFT_PUBLISHED}")
endif()
