weft_add_test(launchers SOURCES detection.c USES weft_control)
weft_add_test(name_service SOURCES name_service.c USES weft_control)

add_executable(launched launched.c)
target_link_libraries(launched PRIVATE weft ${CMAKE_DL_LIBS})

foreach(script hydra kubernetes open_mpi slurm torch)
    weft_add_script(${script} ${script} ${PROJECT_BINARY_DIR})
endforeach()
