string(COMPARE NOTEQUAL "${WEFT_SANITIZE}" "" sanitized)
add_library(test_support STATIC fabric.c host.c job.c log.c ports.c rank.c stock.c)
target_include_directories(test_support PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(test_support PUBLIC weft PkgConfig::cmocka Threads::Threads ${CMAKE_DL_LIBS})
target_compile_definitions(test_support PUBLIC BUILD_DIRECTORY="${PROJECT_BINARY_DIR}"
                           SOURCE_DIRECTORY="${PROJECT_SOURCE_DIR}"
                           HAVE_OFI_PLUGIN=$<TARGET_EXISTS:weft-ofi> SANITIZED=${sanitized})
