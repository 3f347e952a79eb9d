# For each shipped kernel file: KERNEL.ptx in the current directory, and the target weft_KERNEL_kernels, which
# translates it for the double of CUDA.

# The PTX from which the library's code for sm_90 was assembled, if it has any.
function(add_ptx kernel)
    set(built ${PROJECT_BINARY_DIR}/kernels/cuda/${kernel})
    if(WEFT_BUILT_ARCHITECTURES STREQUAL "90")
        set(command ${CMAKE_COMMAND} -E copy ${built}.steps/${kernel}.ptx)
    elseif("90" IN_LIST WEFT_BUILT_ARCHITECTURES)
        set(command ${CMAKE_COMMAND} -E copy ${built}.steps/${kernel}.compute_90.ptx)
    else()
        set(command ${WEFT_NVCC_COMMAND} -arch=sm_90 -ptx ${PROJECT_SOURCE_DIR}/kernels/cuda/${kernel}.cu -o)
    endif()
    add_custom_command(OUTPUT ${kernel}.ptx COMMAND ${command} ${kernel}.ptx DEPENDS weft_cuda_kernels
                       COMMAND_EXPAND_LISTS)
endfunction()

# No sanitizer instruments a translation, so any build's will do.
function(borrow_translations)
    file(RELATIVE_PATH here ${PROJECT_BINARY_DIR} ${CMAKE_CURRENT_BINARY_DIR})
    foreach(kernel IN LISTS WEFT_CUDA_KERNELS)
        list(APPEND names weft_${kernel}_kernels)
        list(APPEND files ${here}/${kernel}.ptx tests/cuda-double/weft_${kernel}_kernels.kernels.so)
        add_custom_target(weft_${kernel}_kernels ALL)
        add_dependencies(weft_${kernel}_kernels weft_borrowed_translations)
    endforeach()
    weft_borrow(weft_borrowed_translations TARGETS ${names} FILES ${files})
    add_dependencies(weft_borrowed_translations weft_borrowed_kernels) # one build at a time in the other tree
endfunction()

if(WEFT_KERNELS_FROM)
    borrow_translations()
else()
    foreach(kernel IN LISTS WEFT_CUDA_KERNELS)
        add_ptx(${kernel})
        cuda_double_add_kernels(weft_${kernel}_kernels ${kernel}.ptx)
    endforeach()
endif()
