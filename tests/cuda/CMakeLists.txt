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
weft_add_gpu_test(gpu_recovery ../api/recovery.c)
weft_add_gpu_test(gpu_lateness ../api/lateness.c)
weft_add_gpu_test(gpu_mismatches ../peers/mismatches.c)
weft_add_gpu_test(gpu_moe ../api/moe.c)
weft_add_gpu_test(gpu_moe_graphs moe_graphs.c)
weft_add_gpu_test(gpu_deferred ../api/deferred.c)
weft_add_gpu_test(gpu_peers peers.c weft_executor)
target_sources(test_gpu_peers PRIVATE ../peers/inside.c)
weft_add_gpu_test(gpu_nccl nccl.c weft_nccl)
weft_add_gpu_test(gpu_registered registered.c)
weft_add_gpu_test(gpu_direct direct.c)
weft_add_gpu_test(gpu_switch switch.c)
weft_add_gpu_test(gpu_fabric fabric.c)
weft_add_gpu_test(gpu_ledger ledger.c weft_executor)
weft_add_gpu_test(gpu_xids xids.c)

if(EXISTS ${WEFT_CUDA_INCLUDE}/nvtx3/nvToolsExt.h)
    add_library(nvtx_profiler MODULE profiler.c)
    set_target_properties(nvtx_profiler PROPERTIES C_VISIBILITY_PRESET default)
    target_include_directories(nvtx_profiler SYSTEM PRIVATE ${WEFT_CUDA_INCLUDE})
    weft_add_gpu_test(gpu_ranges ranges.c ${CMAKE_DL_LIBS})
    target_compile_definitions(test_gpu_ranges PRIVATE PROFILER="$<TARGET_FILE:nvtx_profiler>")
    add_dependencies(test_gpu_ranges nvtx_profiler)
else()
    add_test(NAME gpu_ranges COMMAND sh -c "echo 'skipped: this CUDA lacks the header of NVTX'; exit 77")
    set_tests_properties(gpu_ranges PROPERTIES SKIP_RETURN_CODE 77)
endif()

# These need NVLink or events, which the double of NVML supplies.
set(with_nvml LD_LIBRARY_PATH=${double}:${PROJECT_BINARY_DIR}/tests/nvml CUDA_DOUBLE_STRICT=on)
set_tests_properties(gpu_switch gpu_fabric gpu_xids PROPERTIES ENVIRONMENT "${with_nvml};TSAN_OPTIONS=atexit_sleep_ms=0")

function(add_tool_on_double name part)
    add_executable(${name}-on-double ${PROJECT_SOURCE_DIR}/src/cli/device.c)
    target_link_libraries(${name}-on-double PRIVATE ${part} weft_client weft_cuda_executor weft_on_double cuda_double)
    set_target_properties(${name}-on-double PROPERTIES OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY ${double})
endfunction()
add_tool_on_double(weft-bench weft_bench)
add_tool_on_double(weft weft_commands)
weft_add_script(gpu_bench bench ${PROJECT_BINARY_DIR})
weft_add_script(gpu_tune tune ${PROJECT_BINARY_DIR})
weft_add_script(kernel_instructions instructions.py ${CMAKE_CURRENT_BINARY_DIR})

if(NOT WEFT_SANITIZE MATCHES thread)
    return()
endif()

# plant(NAME KERNELS FAULT TEST JOB [OPTION OF plant.py...]): the shipped kernels with one ordering taken out.
# Only the kernel that the job uses is kept, since the others would take long to compile.
function(plant name kernels fault test job)
    cuda_double_plant_fault(planted_${name} ${CMAKE_CURRENT_BINARY_DIR}/${kernels}.ptx ${fault} ${ARGN})
    add_dependencies(planted_${name} weft_${kernels}_kernels)
    add_test(NAME planted_${name} COMMAND test_${test} "${job}*")
    get_test_property(${test} ENVIRONMENT usual)
    set(finding "ThreadSanitizer: data race")
    if(fault STREQUAL alias)
        set(finding "no fence.proxy.alias")
    endif()
    set_tests_properties(planted_${name} PROPERTIES
        ENVIRONMENT "${usual};CUDA_DOUBLE_KERNELS=planted_${name};TSAN_OPTIONS=halt_on_error=1"
        PASS_REGULAR_EXPRESSION ${finding}
        TIMEOUT 60)
endfunction()

foreach(fault release acquire scope)
    plant(run_${fault} run ${fault} gpu_collectives slots_are_reused --kernel weft_run_int32)
    plant(round_${fault} round ${fault} gpu_collectives slots_are_reused)
endforeach()
plant(round_barrier round barrier gpu_collectives slots_are_reused)
plant(switch_alias run alias gpu_switch slots_are_reused --kernel weft_run_float32)

# The barriers between a move's work and its release.
plant(run_barrier run barrier gpu_collectives slots_are_reused --kernel weft_run_int32 --site 7)
plant(rows_barrier rows barrier gpu_moe "slots_are_reused aa " --site 6)
plant(switch_barrier run barrier gpu_switch slots_are_reused --kernel weft_run_float32 --site 4)
