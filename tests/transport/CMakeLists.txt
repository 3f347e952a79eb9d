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

add_executable(test_conformance conformance.c conformance_closing.c conformance_traffic.c site.c)
target_include_directories(test_conformance PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(test_conformance PRIVATE PkgConfig::cmocka Threads::Threads ${CMAKE_DL_LIBS})

function(add_conformance_test name plugin provider)
    string(REPLACE ";" "$<SEMICOLON>" provider "${provider}")
    add_test(NAME conformance_${name} COMMAND test_conformance $<TARGET_FILE:${plugin}> ${provider})
    set_tests_properties(conformance_${name} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 300)
endfunction()

if(TARGET weft-ofi)
    add_conformance_test(tcp weft-ofi tcp)
    add_conformance_test(rxm weft-ofi "tcp;ofi_rxm")
    add_conformance_test(shm weft-ofi shm)
    add_conformance_test(rxd weft-ofi "udp;ofi_rxd")
    add_conformance_test(unruly weft-unruly tcp)
endif()
