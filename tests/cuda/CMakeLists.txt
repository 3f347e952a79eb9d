# The GPU tests are ordinary CUDA programs. Under ctest, the double's directory comes first in their library path.
if(WEFT_CUDA_VERSION VERSION_GREATER_EQUAL 13)
    find_package(CUDAToolkit 13 QUIET)
endif()
find_package(Python3 3.10 QUIET COMPONENTS Interpreter)
if(NOT CUDAToolkit_FOUND OR NOT Python3_FOUND)
    add_test(NAME gpu COMMAND sh -c "echo 'skipped: the GPU tests need CUDA 13 and Python'; exit 77")
    set_tests_properties(gpu PROPERTIES SKIP_RETURN_CODE 77)
    return()
endif()
add_subdirectory(double)
set(double ${PROJECT_BINARY_DIR}/tests/cuda-double)

include(${PROJECT_SOURCE_DIR}/cmake/Translations.cmake)

# Weft and NCCL's ABI once more, on the shared runtime.
weft_add_library(weft_on_double weft_cuda_kernels cuda_double)
weft_add_nccl(weft_nccl_on_double weft_on_double)
set_target_properties(weft_on_double weft_nccl_on_double PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${double}
                                                                    INSTALL_RPATH "$ORIGIN")

set(on_double LD_LIBRARY_PATH=${double} CUDA_DOUBLE_STRICT=on TSAN_OPTIONS=atexit_sleep_ms=0)

# weft_add_gpu_test(NAME SOURCE [LIBRARY...])
function(weft_add_gpu_test name source)
    weft_add_test(${name} SOURCES ${source} gpu.c USES test_oracle CUDA::cudart ${ARGN})
    set_tests_properties(${name} PROPERTIES ENVIRONMENT "${on_double}")
endfunction()

weft_add_gpu_test(gpu_collectives collectives.c)
weft_add_gpu_test(gpu_lifetimes lifetimes.c)
weft_add_gpu_test(gpu_numerics ../api/numerics.c)
weft_add_gpu_test(gpu_nccl nccl.c weft_nccl)
weft_add_gpu_test(gpu_registered registered.c)
weft_add_gpu_test(gpu_switch switch.c)
weft_add_gpu_test(gpu_fabric fabric.c)

# These need NVLink, which the double of NVML supplies.
set(with_nvml LD_LIBRARY_PATH=${double}:${PROJECT_BINARY_DIR}/tests/nvml CUDA_DOUBLE_STRICT=on)
set_tests_properties(gpu_switch gpu_fabric PROPERTIES ENVIRONMENT "${with_nvml};TSAN_OPTIONS=atexit_sleep_ms=0")

function(add_tool_on_double name part)
    add_executable(${name}-on-double ${PROJECT_SOURCE_DIR}/src/cli/device.c)
    target_link_libraries(${name}-on-double PRIVATE ${part} weft_client weft_cuda_executor weft_on_double cuda_double)
    set_target_properties(${name}-on-double PROPERTIES OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY ${double})
endfunction()
add_tool_on_double(weft-bench weft_bench)
add_tool_on_double(weft weft_commands)
weft_add_script(gpu_bench bench ${PROJECT_BINARY_DIR})
weft_add_script(gpu_tune tune ${PROJECT_BINARY_DIR})

# The shipped kernels, each time with one kind of ordering taken out.
if(WEFT_SANITIZE MATCHES thread)
    set(only_in_run --kernel weft_run_int32) # the one that the test uses; the others would take long to compile
    set(planted_run_barrier --site 6) # between a move's work and its release
    foreach(fault release acquire barrier scope)
        foreach(kernel run round)
            set(name planted_${kernel}_${fault})
            cuda_double_plant_fault(${name} ${CMAKE_CURRENT_BINARY_DIR}/${kernel}.ptx ${fault}
                                    ${only_in_${kernel}} ${${name}})
            add_dependencies(${name} weft_${kernel}_kernels)
            add_test(NAME ${name} COMMAND test_gpu_collectives "slots_are_reused*")
            set_tests_properties(${name} PROPERTIES
                ENVIRONMENT "LD_LIBRARY_PATH=${double};CUDA_DOUBLE_KERNELS=${name};TSAN_OPTIONS=halt_on_error=1"
                PASS_REGULAR_EXPRESSION "ThreadSanitizer: data race"
                TIMEOUT 60)
        endforeach()
    endforeach()
endif()
