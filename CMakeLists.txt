cmake_minimum_required(VERSION 3.22)
project(weft VERSION 0.1.0 DESCRIPTION "Collective communications library" LANGUAGES C)

option(WEFT_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(WEFT_WERROR "Treat warnings as errors" OFF)
set(WEFT_SANITIZE "" CACHE STRING "Sanitizers to build with, as for -fsanitize=")

include(cmake/Conventions.cmake)

include(cmake/Cuda.cmake)

foreach(part src/base src/observe src/topology src/control src/control/launchers src/plan kernels/cpu kernels/cuda
        src/channel src/executor src/agent src/api src/cli plugins/ofi plugins/nccl bench)
    add_subdirectory(${part})
endforeach()

# Nothing links to the plugin, so a project that builds only its own targets would go without.
if(TARGET weft-ofi)
    add_dependencies(weft weft-ofi)
endif()

include(cmake/Install.cmake)
if(PROJECT_IS_TOP_LEVEL)
    include(cmake/Package.cmake)
endif()

if(WEFT_TESTS)
    enable_testing()
    add_subdirectory(tests)
endif()
