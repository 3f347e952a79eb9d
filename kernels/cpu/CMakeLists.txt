weft_add_part(kernels SOURCES scalar.c select.c USES weft_base m)

set_target_properties(weft_kernels PROPERTIES INTERPROCEDURAL_OPTIMIZATION OFF)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    target_sources(weft_kernels PRIVATE avx2.c avx512.c)
    set_source_files_properties(avx2.c PROPERTIES COMPILE_OPTIONS "-mavx2;-mf16c;-g1")
    set_source_files_properties(avx512.c PROPERTIES COMPILE_OPTIONS "-mavx512bw;-mavx512dq;-mavx512vl;-g1")
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
    target_sources(weft_kernels PRIVATE neon.c)
endif()
