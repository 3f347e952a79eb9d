# The script builds with clang, whatever this build's compiler is. This target is for lint.
add_library(fuzz_sources OBJECT EXCLUDE_FROM_ALL messages.c peers.c script.c target.c turns.c wires.c)
target_include_directories(fuzz_sources PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(fuzz_sources PRIVATE weft_control)

weft_add_script(fuzz run ${CMAKE_CURRENT_BINARY_DIR}/work)
