add_executable(weft-bench cases.c data.c main.c options.c report.c)
target_link_libraries(weft-bench PRIVATE weft weft_launch weft_kernels)
set_target_properties(weft-bench PROPERTIES INSTALL_RPATH "$ORIGIN/../lib")

add_executable(weft-manners manners.c)
target_include_directories(weft-manners PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(weft-manners PRIVATE weft)
set_target_properties(weft-manners PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

weft_add_part(model_checks SOURCES model/published.c model/regret.c USES weft_simulator)
add_executable(weft-model model/main.c)
target_link_libraries(weft-model PRIVATE weft_model_checks weft_formats weft_launch m)
set_target_properties(weft-model PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
