if(NOT WEFT_HAS_CUDA)
    return()
endif()

foreach(architecture IN LISTS WEFT_CUDA_ARCHITECTURES)
    list(APPEND code -gencode=arch=compute_${architecture},code=sm_${architecture})
endforeach()
list(GET WEFT_CUDA_ARCHITECTURES -1 newest)
list(APPEND code -gencode=arch=compute_${newest},code=compute_${newest})

# A kernel with local memory may make its first launch wait for those that spin, so ptxas is to refuse any.
set(no_local_memory -Xptxas=--warn-on-local-memory-usage,--warn-on-spills,--warning-as-error)
file(GLOB headers CONFIGURE_DEPENDS *.cuh *.h)
foreach(kernel quick round run trial)
    add_custom_command(OUTPUT ${kernel}.o
        COMMAND ${WEFT_NVCC_COMMAND} ${code} ${no_local_memory} -Xfatbin=-compress-all
                -Xcompiler=-fPIC,-fvisibility=hidden,-fno-exceptions,-fno-threadsafe-statics
                -c ${CMAKE_CURRENT_SOURCE_DIR}/${kernel}.cu -o ${kernel}.o
        DEPENDS ${kernel}.cu ${headers} ${PROJECT_SOURCE_DIR}/src/plan/schedule.h
        COMMAND_EXPAND_LISTS)
    list(APPEND objects ${kernel}.o)
endforeach()
weft_add_part(cuda_kernels SOURCES ${objects})
set_target_properties(weft_cuda_kernels PROPERTIES LINKER_LANGUAGE C)
