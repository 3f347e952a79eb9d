add_library(test_post STATIC post.c)
target_link_libraries(test_post PUBLIC test_support)

weft_add_test(one_sided SOURCES transfers.c USES test_post)
weft_add_test(one_sided_churn SOURCES churn.c USES test_post)
weft_add_test(one_sided_failures SOURCES failures.c ../containers/common.c USES test_post test_oracle)
if(WEFT_HAS_CUDA)
    set(runtime ${WEFT_CUDA_RUNTIME} ${CMAKE_DL_LIBS} rt)
endif()
weft_add_test(one_sided_guards SOURCES guards.c USES test_post weft_agent ${runtime})
target_link_libraries(test_container_sandboxes PRIVATE test_post)
weft_add_script(one_sided_bench bench ${PROJECT_BINARY_DIR})

if(NOT TARGET cuda_double)
    return()
endif()
find_package(CUDAToolkit 13 REQUIRED)

weft_add_test(gpu_one_sided SOURCES transfers.c ../cuda/gpu.c USES test_post CUDA::cudart)
weft_add_test(gpu_one_sided_streams SOURCES streams.c ../cuda/gpu.c USES test_post CUDA::cudart)
set_tests_properties(gpu_one_sided gpu_one_sided_streams PROPERTIES ENVIRONMENT
    "LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/tests/cuda-double;CUDA_DOUBLE_STRICT=on;TSAN_OPTIONS=atexit_sleep_ms=0")
