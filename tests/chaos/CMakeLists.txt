add_executable(chaos_rounds main.c plan.c round.c worker.c)
target_link_libraries(chaos_rounds PRIVATE test_support)

# Sanitized builds run it too, but without namespaces.
add_test(NAME chaos COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run ${PROJECT_BINARY_DIR})
set_tests_properties(chaos PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 3600)
weft_add_script(chaos_partitions run ${PROJECT_BINARY_DIR} --partitions)
if(TEST chaos_partitions)
    set_tests_properties(chaos_partitions PROPERTIES TIMEOUT 3600)
endif()

add_executable(puppet puppet.c)
target_link_libraries(puppet PRIVATE weft)
weft_add_script(chaos_stories stories ${PROJECT_BINARY_DIR})
