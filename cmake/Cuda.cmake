# Finds nvcc. Without it, or with WEFT_CUDA off, everything but the GPU path still builds.
option(WEFT_CUDA "Build the GPU path if nvcc is found" ON)
set(WEFT_CUDA_ARCHITECTURES "80;90;100" CACHE STRING "Compute capabilities to build for; the last also as PTX")

if(WEFT_CUDA)
    find_program(WEFT_NVCC nvcc PATHS /usr/local/cuda/bin)
endif()
if(NOT WEFT_CUDA OR NOT WEFT_NVCC)
    return()
endif()
execute_process(COMMAND ${WEFT_NVCC} --version OUTPUT_VARIABLE nvcc_version)
if(NOT nvcc_version MATCHES "release ([0-9]+)" OR CMAKE_MATCH_1 LESS 13)
    message(WARNING "${WEFT_NVCC} is not of CUDA 13 or later, so the GPU path is left out")
    return()
endif()
file(REAL_PATH ${WEFT_NVCC} toolkit)
cmake_path(GET toolkit PARENT_PATH toolkit)
cmake_path(GET toolkit PARENT_PATH toolkit)
file(GLOB targets ${toolkit}/targets/*)
find_path(WEFT_CUDA_INCLUDE cuda_runtime_api.h HINTS ${toolkit} ${targets} PATH_SUFFIXES include REQUIRED)
find_library(WEFT_CUDA_RUNTIME cudart_static HINTS ${toolkit} ${targets} PATH_SUFFIXES lib64 lib REQUIRED)
set(WEFT_HAS_CUDA ON)

# With -fmad=false, results have the host kernels' bits.
set(WEFT_NVCC_COMMAND ${WEFT_NVCC} -std=c++17 -fmad=false -I${PROJECT_SOURCE_DIR} -I${PROJECT_SOURCE_DIR}/src
                      -I${PROJECT_SOURCE_DIR}/include $<$<BOOL:${WEFT_WERROR}>:-Werror=all-warnings>)
