set(source ${CMAKE_CURRENT_SOURCE_DIR}/kernels.cu)
set(ptx ${CMAKE_CURRENT_BINARY_DIR}/kernels.ptx)
set(stubs ${CMAKE_CURRENT_BINARY_DIR}/kernels.o)
set(nvcc ${CUDAToolkit_NVCC_EXECUTABLE} -arch=sm_90 -fmad=false ${source})
add_custom_command(OUTPUT ${ptx} COMMAND ${nvcc} -ptx -DFOR_TRANSLATION -o ${ptx} DEPENDS ${source} kernels.h VERBATIM)
add_custom_command(OUTPUT ${stubs} COMMAND ${nvcc} -c -Xcompiler -fPIC,-fno-exceptions,-fno-threadsafe-statics -o ${stubs}
                   DEPENDS ${source} kernels.h VERBATIM)
cuda_double_add_kernels(double_tests ${ptx})

add_library(double_checks STATIC checks.c team.c virtual.c ${stubs})
target_link_libraries(double_checks PUBLIC cuda_double PkgConfig::cmocka Threads::Threads m)
add_dependencies(double_checks double_tests)

# The first four also hold for a real runtime.
foreach(subject conformance sharing numbers multicast hostile strict switch ordering)
    weft_add_test(double_${subject} SOURCES ${subject}.c USES double_checks)
endforeach()

foreach(site 0 1)
    cuda_double_plant_fault(double_alias_${site} ${ptx} alias --site ${site})
    add_dependencies(double_alias_${site} double_tests)
    add_dependencies(test_double_strict double_alias_${site})
endforeach()

if(WEFT_SANITIZE MATCHES thread)
    foreach(plan "release" "acquire" "scope" "barrier;--kernel;produce" "barrier;--kernel;consume")
        string(REGEX REPLACE ";.*;" "_" name "double_${plan}")
        cuda_double_plant_fault(${name} ${ptx} ${plan})
        add_dependencies(${name} double_tests) # or both would write the PTX at once
        add_dependencies(test_double_ordering ${name})
    endforeach()
endif()

if(NOT WEFT_SANITIZE)
    add_test(NAME double_translator
             COMMAND sh -c "command -v pytest || exit 77; pytest -q -p no:cacheprovider '${CMAKE_CURRENT_SOURCE_DIR}'")
    set_tests_properties(double_translator PROPERTIES SKIP_RETURN_CODE 77)
endif()
