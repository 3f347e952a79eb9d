function(add_test_plugin name abi)
    add_library(weft-${name} MODULE unruly.c)
    target_include_directories(weft-${name} PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src
                                                    ${PROJECT_SOURCE_DIR}/tests)
    target_compile_definitions(weft-${name} PRIVATE ABI=${abi}
                               OFI_PLUGIN="${PROJECT_BINARY_DIR}/lib/weft/libweft-ofi.so")
    target_link_libraries(weft-${name} PRIVATE ${CMAKE_DL_LIBS})
    set_target_properties(weft-${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/plugins)
endfunction()

add_test_plugin(unruly WEFT_TRANSPORT_ABI)
add_test_plugin(future 99)

add_library(conformance_site STATIC site.c)
target_include_directories(conformance_site PUBLIC ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(conformance_site PUBLIC PkgConfig::cmocka Threads::Threads ${CMAKE_DL_LIBS})

add_executable(test_conformance conformance.c conformance_closing.c conformance_traffic.c)
target_link_libraries(test_conformance PRIVATE conformance_site)

# add_conformance_test(NAME PLUGIN PROVIDER [CASES PATTERN] [ENVIRONMENT VARIABLE=VALUE...])
function(add_conformance_test name plugin provider)
    cmake_parse_arguments(PARSE_ARGV 3 test "" CASES ENVIRONMENT)
    string(REPLACE ";" "$<SEMICOLON>" provider "${provider}")
    add_test(NAME conformance_${name} COMMAND test_conformance $<TARGET_FILE:${plugin}> ${provider} ${test_CASES})
    set_tests_properties(conformance_${name} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 300
                                                        ENVIRONMENT "${test_ENVIRONMENT}")
endfunction()

if(NOT TARGET weft-ofi)
    return()
endif()

add_conformance_test(tcp weft-ofi tcp)
# It can crash when a write is cut short. Its 85 MB for each endpoint make sanitizers slow.
if(NOT WEFT_SANITIZE)
    add_conformance_test(rxm weft-ofi "tcp;ofi_rxm" CASES !close*)
endif()
add_conformance_test(shm weft-ofi shm)
add_conformance_test(rxd weft-ofi "udp;ofi_rxd")
add_conformance_test(unruly weft-unruly tcp)

set(strict ENVIRONMENT LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/tests/strict)
add_conformance_test(efa_direct weft-ofi efa-direct ${strict} STRICT_NICS=4)
add_conformance_test(efa_short_queues weft-ofi efa-direct ${strict} STRICT_TX=16 STRICT_RX=8 STRICT_CQ=512)
add_conformance_test(efa_emulated weft-ofi efa ${strict} STRICT_GENERATION=p4d)

# The strict fabric looks for a GPU in the library of this name.
add_library(small_gpu SHARED small_gpu.c)
target_include_directories(small_gpu PRIVATE ${PROJECT_SOURCE_DIR}/tests)
set_target_properties(small_gpu PROPERTIES OUTPUT_NAME cudart SOVERSION 13
                                           LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/small_gpu)

weft_add_test(ofi SOURCES ofi.c USES conformance_site small_gpu)
target_compile_definitions(test_ofi PRIVATE OFI_PLUGIN="$<TARGET_FILE:weft-ofi>"
                           STRICT_FABRIC="$<TARGET_FILE:strict_fabric>")
add_dependencies(test_ofi weft-ofi strict_fabric)

weft_add_script(libfabric_versions versions ${PROJECT_BINARY_DIR})
