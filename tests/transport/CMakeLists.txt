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
