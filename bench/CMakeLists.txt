weft_add_part(bench SOURCES cases.c data.c limits.c main.c options.c pages.c report.c moe/baseline.c
                            moe/command.c moe/layer.c USES weft_client weft_launch weft_kernels)
weft_add_tool(weft-bench weft_bench)

foreach(program counted deterministic faults manners)
    add_executable(weft-${program} ${program}.c)
    target_include_directories(weft-${program} PRIVATE ${PROJECT_SOURCE_DIR}/src)
    target_link_libraries(weft-${program} PRIVATE weft Threads::Threads)
    set_target_properties(weft-${program} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endforeach()
target_link_libraries(weft-deterministic PRIVATE weft_base)

weft_add_part(model_checks SOURCES model/published.c model/regret.c USES weft_plan)
add_executable(weft-model model/main.c)
target_link_libraries(weft-model PRIVATE weft_model_checks weft_command_line weft_formats m)
set_target_properties(weft-model PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

# bench/compare builds these itself. This is for the warnings and the linter.
if(WEFT_TESTS)
    add_library(weft_comparison OBJECT comparison/loop.c comparison/weft.c)
    target_include_directories(weft_comparison PRIVATE ${PROJECT_SOURCE_DIR}/include)
endif()
