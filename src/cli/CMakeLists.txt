weft_add_part(launch SOURCES launch.c USES weft_base)
weft_add_part(formats SOURCES json.c svg.c)

add_executable(weft_cli main.c
    plan.c plan/forecast.c plan/json.c plan/svg.c plan/text.c
    topo.c topo/dot.c topo/json.c topo/labels.c topo/text.c
    tune.c tune/arena.c tune/record.c)
target_link_libraries(weft_cli PRIVATE weft weft_formats weft_launch weft_plan weft_kernels m)
set_target_properties(weft_cli PROPERTIES OUTPUT_NAME weft INSTALL_RPATH "$ORIGIN/../lib")
