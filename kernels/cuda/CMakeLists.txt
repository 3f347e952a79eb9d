if(NOT WEFT_HAS_CUDA)
    return()
endif()

# KERNEL.o, and in KERNEL.steps/ what nvcc made on the way, from which the tests take the PTX.
function(compile_kernel kernel)
    foreach(architecture IN LISTS WEFT_BUILT_ARCHITECTURES)
        list(APPEND code -gencode=arch=compute_${architecture},code=sm_${architecture})
    endforeach()
    list(GET WEFT_BUILT_ARCHITECTURES -1 newest)
    list(APPEND code -gencode=arch=compute_${newest},code=compute_${newest})

    # A kernel with local memory may make its first launch wait for those that spin, so ptxas is to refuse any.
    set(no_local_memory -Xptxas=--warn-on-local-memory-usage,--warn-on-spills,--warning-as-error)
    file(GLOB headers CONFIGURE_DEPENDS *.cuh *.h ../routing/*.h)
    add_custom_command(OUTPUT ${kernel}.o
        COMMAND ${CMAKE_COMMAND} -E make_directory ${kernel}.steps
        COMMAND ${WEFT_NVCC_COMMAND} ${code} ${no_local_memory} -Xfatbin=-compress-all --keep --keep-dir ${kernel}.steps
                -Xcompiler=-fPIC,-fvisibility=hidden,-fno-exceptions,-fno-threadsafe-statics
                -c ${CMAKE_CURRENT_SOURCE_DIR}/${kernel}.cu -o ${kernel}.o
        DEPENDS ${kernel}.cu ${headers} ${PROJECT_SOURCE_DIR}/src/plan/schedule.h
        COMMAND_EXPAND_LISTS)
endfunction()

list(TRANSFORM WEFT_CUDA_KERNELS APPEND .o OUTPUT_VARIABLE objects)
if(WEFT_KERNELS_FROM)
    list(TRANSFORM objects PREPEND kernels/cuda/ OUTPUT_VARIABLE files)
    weft_borrow(weft_borrowed_kernels TARGETS weft_cuda_kernels FILES ${files})
else()
    foreach(kernel IN LISTS WEFT_CUDA_KERNELS)
        compile_kernel(${kernel})
    endforeach()
endif()
list(TRANSFORM objects PREPEND ${CMAKE_CURRENT_BINARY_DIR}/)
weft_add_part(cuda_kernels SOURCES ${objects})
set_target_properties(weft_cuda_kernels PROPERTIES LINKER_LANGUAGE C)
if(WEFT_KERNELS_FROM)
    add_dependencies(weft_cuda_kernels weft_borrowed_kernels)
endif()
