weft_add_part(bench SOURCES cases.c data.c main.c options.c report.c USES weft_client weft_launch weft_kernels)
weft_add_tool(weft-bench weft_bench)

add_executable(weft-manners manners.c)
target_include_directories(weft-manners PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(weft-manners PRIVATE weft)
set_target_properties(weft-manners PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

weft_add_part(model_checks SOURCES model/published.c model/regret.c USES weft_plan)
add_executable(weft-model model/main.c)
target_link_libraries(weft-model PRIVATE weft_model_checks weft_formats weft_launch m)
set_target_properties(weft-model PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
