weft_add_part(launch SOURCES launch.c USES weft_base)

add_executable(weft_cli json.c main.c)
target_sources(weft_cli PRIVATE topo.c topo/dot.c topo/json.c topo/labels.c topo/text.c)
target_link_libraries(weft_cli PRIVATE weft_launch weft_plan weft_kernels)
set_target_properties(weft_cli PROPERTIES OUTPUT_NAME weft)
