add_library(corrupt MODULE corrupt.c)
target_include_directories(corrupt PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(corrupt PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(corrupt PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/plugins)

foreach(example hello recover)
    add_executable(example_${example} ${PROJECT_SOURCE_DIR}/examples/${example}.c)
    target_link_libraries(example_${example} PRIVATE weft)
endforeach()
foreach(program by_id crowd)
    add_executable(${program} ${program}.c)
    target_link_libraries(${program} PRIVATE test_support)
endforeach()

foreach(script addresses bench command messages namespaces rails_of_tcp recover scale tune)
    weft_add_script(${script} ${script} ${PROJECT_BINARY_DIR})
endforeach()

set(WEFT_TOPOLOGIES ${PROJECT_SOURCE_DIR}/../shared/topologies CACHE PATH "Real servers' topology files, for tests")
weft_add_script(topo topo ${PROJECT_BINARY_DIR})
weft_add_script(plan plan ${PROJECT_BINARY_DIR} ${WEFT_TOPOLOGIES})
weft_add_script(real_servers real_servers ${PROJECT_BINARY_DIR} ${WEFT_TOPOLOGIES})

weft_add_test(json SOURCES json.c USES weft_formats weft_base)
