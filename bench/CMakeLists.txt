add_executable(weft-bench cases.c data.c main.c options.c report.c)
target_link_libraries(weft-bench PRIVATE weft weft_launch weft_kernels)
set_target_properties(weft-bench PROPERTIES INSTALL_RPATH "$ORIGIN/../lib")
