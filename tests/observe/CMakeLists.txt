add_executable(trainer trainer.c)
target_link_libraries(trainer PRIVATE weft)
foreach(script links status trace)
    weft_add_script(watch_${script} ${script} ${PROJECT_BINARY_DIR})
endforeach()

weft_add_test(ledgers SOURCES ledgers.c USES test_support weft_watch)
weft_add_test(verdicts SOURCES verdicts.c USES weft_status)
