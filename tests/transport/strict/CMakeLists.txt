pkg_check_modules(libfabric libfabric>=1.11)
if(NOT libfabric_FOUND)
    return()
endif()

add_library(strict_fabric SHARED
    addresses.c carrier.c completions.c domain.c endpoint.c engine.c faults.c info.c initiator.c memory.c
    offers.c post.c real.c settings.c support.c target.c)
set_target_properties(strict_fabric PROPERTIES
    OUTPUT_NAME fabric SOVERSION 1 C_VISIBILITY_PRESET default
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/strict
    LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_include_directories(strict_fabric PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_include_directories(strict_fabric SYSTEM PRIVATE ${libfabric_INCLUDE_DIRS})
target_compile_definitions(strict_fabric PRIVATE REAL_LIBFABRIC="${libfabric_LIBDIR}/libfabric.so.1")
# Its thread outlives a dlclose().
target_link_options(strict_fabric PRIVATE -Wl,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map
                                          -Wl,-z,nodelete)
target_link_libraries(strict_fabric PRIVATE Threads::Threads ${CMAKE_DL_LIBS})

add_subdirectory(tests)
