# weft_add_library(NAME [CUDA_RUNTIME...]): libweft.so. The tests make a second, on their own runtime.
function(weft_add_library name)
    set(here ${CMAKE_CURRENT_FUNCTION_LIST_DIR})
    set(sources checks.c collectives.c comm.c group.c grow.c library.c memory.c moe.c observing.c one_sided.c
                operators.c questions.c recipes.c setup.c shrink.c split.c start.c subset.c summary.c transfers.c
                uneven.c)
    list(TRANSFORM sources PREPEND ${here}/)
    add_library(${name} SHARED ${sources})
    target_include_directories(${name} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
    target_link_libraries(${name} PRIVATE weft_agent weft_cuda_executor weft_plan ${ARGN})

    # It is never unloaded, because a rendezvous that nobody came to keeps a thread.
    target_link_options(${name} PRIVATE LINKER:--version-script=${here}/exports.map LINKER:-Bsymbolic-functions
                                        LINKER:-z,nodelete)
    set_target_properties(${name} PROPERTIES
        OUTPUT_NAME weft
        VERSION ${PROJECT_VERSION}
        SOVERSION 0
        LINK_DEPENDS ${here}/exports.map)
endfunction()

weft_add_library(weft)
add_library(weft::weft ALIAS weft)
if(WEFT_HAS_CUDA)
    # The static runtime loads without a driver.
    target_link_libraries(weft PRIVATE weft_cuda_kernels ${WEFT_CUDA_RUNTIME} ${CMAKE_DL_LIBS} rt)
endif()
