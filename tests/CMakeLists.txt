pkg_check_modules(cmocka IMPORTED_TARGET cmocka)
if(NOT cmocka_FOUND)
    message(STATUS "Without cmocka, no tests are built")
    return()
endif()
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

# weft_add_test(NAME SOURCES ... [USES ...]): a cmocka program. It exits with 77 if it cannot run here.
function(weft_add_test name)
    cmake_parse_arguments(PARSE_ARGV 1 test "" "" "SOURCES;USES")
    add_executable(test_${name} ${test_SOURCES})
    target_include_directories(test_${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
    target_link_libraries(test_${name} PRIVATE PkgConfig::cmocka ${test_USES})
    add_test(NAME ${name} COMMAND test_${name})
    set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 900 ENVIRONMENT WEFT_TRACE_DIR=off)
endfunction()

# weft_add_script(NAME SCRIPT ARGUMENTS...): a test of the built tools. Sanitized builds leave these out.
function(weft_add_script name script)
    if(NOT WEFT_SANITIZE)
        add_test(NAME ${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/${script} ${ARGN})
        set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 600 ENVIRONMENT WEFT_TRACE_DIR=off)
    endif()
endfunction()

foreach(subject support base topology plan kernels transport control api chaos sweep fuzz containers peers nccl
        tools launchers cuda transport/strict gpu one_sided observe logs metrics doctor release)
    add_subdirectory(${subject})
endforeach()
