# Much of what the sweep looks for shows only under AddressSanitizer. Other builds have its sources for lint.
set(sources calls.c holdings.c imports.c rounds.c sweep.c trap.c)
if(NOT WEFT_SANITIZE MATCHES address)
    add_library(sweep_sources OBJECT EXCLUDE_FROM_ALL ${sources})
    target_link_libraries(sweep_sources PRIVATE test_support PkgConfig::hwloc)
    return()
endif()

weft_add_test(sweep SOURCES ${sources} USES test_support PkgConfig::hwloc)
set_tests_properties(sweep PROPERTIES TIMEOUT 7200)

# The CUDA runtime is linked into the library, and brings imports of its own.
if(WEFT_CUDA_RUNTIME)
    execute_process(COMMAND ${CMAKE_NM} --undefined-only ${WEFT_CUDA_RUNTIME} OUTPUT_VARIABLE imports ERROR_QUIET)
    string(REGEX MATCHALL " [Uw] [A-Za-z0-9_]+" imports "${imports}")
    list(TRANSFORM imports REPLACE "^ . " "")
    list(JOIN imports " " imports)
    target_compile_definitions(test_sweep PRIVATE CUDA_IMPORTS=" ${imports} ")
endif()
