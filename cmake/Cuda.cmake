# Finds nvcc. Without it, or with WEFT_CUDA off, everything but the GPU path still builds.
option(WEFT_CUDA "Build the GPU path if nvcc is found" ON)
set(WEFT_CUDA_ARCHITECTURES "80;90;100" CACHE STRING "Compute capabilities to build for; the last also as PTX")
set(WEFT_KERNELS_FROM "" CACHE PATH "Another build of this checkout, whose GPU kernels this one copies")
set(least_cuda 12.4)

if(WEFT_CUDA)
    # tests/run puts one there if the machine lacks CUDA 13.
    file(GLOB installed_for_tests ${PROJECT_SOURCE_DIR}/build/venv/lib/python3*/site-packages/nvidia/cu13/bin)
    find_program(WEFT_NVCC nvcc HINTS ${installed_for_tests} PATHS /usr/local/cuda/bin)
endif()
if(NOT WEFT_CUDA OR NOT WEFT_NVCC)
    return()
endif()
execute_process(COMMAND ${WEFT_NVCC} --version OUTPUT_VARIABLE nvcc_says)
if(NOT nvcc_says MATCHES "release ([0-9.]+)" OR CMAKE_MATCH_1 VERSION_LESS least_cuda)
    message(WARNING "${WEFT_NVCC} is not of CUDA ${least_cuda} or later, so the GPU path is left out")
    return()
endif()
set(WEFT_CUDA_VERSION ${CMAKE_MATCH_1})

# Only nvcc knows where its toolkit is, since the command may be a script that calls it.
execute_process(COMMAND ${WEFT_NVCC} --dryrun -c nothing.cu ERROR_VARIABLE nvcc_says)
if(NOT nvcc_says MATCHES "#\\$ TOP=([^\n]+)")
    set(CMAKE_MATCH_1 ${WEFT_NVCC}/../..)
endif()
cmake_path(SET CUDAToolkit_ROOT NORMALIZE ${CMAKE_MATCH_1})
file(GLOB targets ${CUDAToolkit_ROOT}/targets/*)
find_path(WEFT_CUDA_INCLUDE cuda_runtime_api.h HINTS ${CUDAToolkit_ROOT} ${targets} PATH_SUFFIXES include REQUIRED)
find_library(WEFT_CUDA_RUNTIME cudart_static HINTS ${CUDAToolkit_ROOT} ${targets} PATH_SUFFIXES lib64 lib REQUIRED)
set(WEFT_HAS_CUDA ON)

# An older compiler lacks the newest chips, which then run the PTX of the last one that it knows.
execute_process(COMMAND ${WEFT_NVCC} --list-gpu-code OUTPUT_VARIABLE nvcc_says)
foreach(architecture IN LISTS WEFT_CUDA_ARCHITECTURES)
    string(REGEX MATCH "^[0-9]+" capability ${architecture})
    if(nvcc_says MATCHES "sm_${capability}\n")
        list(APPEND WEFT_BUILT_ARCHITECTURES ${architecture})
    else()
        message(STATUS "CUDA ${WEFT_CUDA_VERSION} lacks sm_${architecture}, which is left out")
    endif()
endforeach()
if(NOT WEFT_BUILT_ARCHITECTURES)
    message(FATAL_ERROR "CUDA ${WEFT_CUDA_VERSION} has none of WEFT_CUDA_ARCHITECTURES (${WEFT_CUDA_ARCHITECTURES})")
endif()

# With -fmad=false, results have the host kernels' bits.
set(WEFT_NVCC_COMMAND ${WEFT_NVCC} -std=c++17 -fmad=false -I${PROJECT_SOURCE_DIR} -I${PROJECT_SOURCE_DIR}/src
                      -I${PROJECT_SOURCE_DIR}/include $<$<BOOL:${WEFT_WERROR}>:-Werror=all-warnings>)

file(GLOB WEFT_CUDA_KERNELS CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/kernels/cuda
     ${PROJECT_SOURCE_DIR}/kernels/cuda/*.cu)
list(TRANSFORM WEFT_CUDA_KERNELS REPLACE "\\.cu$" "")

# weft_borrow(NAME TARGETS ... FILES ...): the target NAME, which brings those targets up to date in
# WEFT_KERNELS_FROM, and copies those files, named from the top of the build tree.
function(weft_borrow name)
    cmake_parse_arguments(PARSE_ARGV 1 borrow "" "" "TARGETS;FILES")
    foreach(file IN LISTS borrow_FILES)
        list(APPEND copies ${PROJECT_BINARY_DIR}/${file})
        list(APPEND commands COMMAND ${CMAKE_COMMAND} -E copy_if_different ${WEFT_KERNELS_FROM}/${file}
                                     ${PROJECT_BINARY_DIR}/${file})
    endforeach()
    add_custom_target(${name}
        COMMAND ${CMAKE_COMMAND} -E env --unset=MAKEFLAGS --unset=MAKELEVEL
                ${CMAKE_COMMAND} --build ${WEFT_KERNELS_FROM} --target ${borrow_TARGETS}
        ${commands} BYPRODUCTS ${copies} VERBATIM)
endfunction()
