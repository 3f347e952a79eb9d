# The programs that only the bundle runs, and its rehearsal.
if(NOT TARGET cuda_double OR WEFT_SANITIZE)
    return()
endif()
find_package(CUDAToolkit 13 REQUIRED)

add_executable(test_gpu_matrix matrix.c ../cuda/gpu.c)
target_link_libraries(test_gpu_matrix PRIVATE test_oracle CUDA::cudart)

add_executable(gpu_survey survey.c)
add_executable(gpu_speed library.c speed.c work.c)
foreach(program gpu_survey gpu_speed)
    target_include_directories(${program} PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include
                                                  ${PROJECT_SOURCE_DIR}/src)
    target_link_libraries(${program} PRIVATE CUDA::cudart Threads::Threads ${CMAKE_DL_LIBS})
endforeach()

weft_add_script(gpu_rehearsal rehearse ${PROJECT_BINARY_DIR})
