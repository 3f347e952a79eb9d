weft_add_test(kernels SOURCES native.c compare.c USES weft_kernels)

foreach(set neon avx512)
    weft_add_script(kernels_emulated_${set} emulate ${set} ${CMAKE_CURRENT_BINARY_DIR}/emulated_${set})
endforeach()
