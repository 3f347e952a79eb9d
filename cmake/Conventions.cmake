# How every part of Weft is compiled, and where it lands. The build tree has the install tree's shape.

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

add_compile_definitions(_GNU_SOURCE)
# Ranks on different CPUs must get the same bits from the kernels, and the same choice from the cost model.
add_compile_options(-ffp-contract=off)
add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla -Wformat=2
                    $<$<C_COMPILER_ID:GNU>:-Wno-format-truncation> $<$<BOOL:${WEFT_WERROR}>:-Werror>)
if(CMAKE_C_COMPILER_ID STREQUAL GNU AND CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    # gcc would clear small structs with `rep stos`, which takes a tenth of a small call to start up.
    add_compile_options(-mmemset-strategy=vector_loop:256:noalign,libcall:-1:noalign)
endif()
if(CMAKE_C_COMPILER_ID STREQUAL GNU AND CMAKE_BUILD_TYPE MATCHES "^(Debug)?$")
    # Unoptimised, gcc warns of copies in those branches of the inlined kernels that are never taken.
    add_compile_options(-Wno-stringop-overflow -Wno-stringop-overread)
endif()
if(WEFT_SANITIZE)
    add_compile_options(-fsanitize=${WEFT_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
    # ThreadSanitizer ignores fences. Weft's order only flags against flags, and never guard plain data.
    add_compile_options($<$<C_COMPILER_ID:GNU>:-Wno-tsan>)
    add_link_options(-fsanitize=${WEFT_SANITIZE})
endif()

# A small call crosses every layer, so inlining between them is a good part of its time.
include(CheckIPOSupported)
check_ipo_supported(RESULT can_inline_across_files OUTPUT why_not)
if(can_inline_across_files AND NOT WEFT_SANITIZE AND NOT CMAKE_BUILD_TYPE STREQUAL "Debug")
    set(CMAKE_INTERPROCEDURAL_OPTIMIZATION ON)
endif()

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)

# weft_add_part(NAME SOURCES ... [USES ...]): one layer of the library, as the static library weft_NAME.
function(weft_add_part name)
    cmake_parse_arguments(PARSE_ARGV 1 part "" "" "SOURCES;USES")
    add_library(weft_${name} STATIC ${part_SOURCES})
    target_include_directories(weft_${name} PUBLIC ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src
                                                   ${PROJECT_SOURCE_DIR})
    target_link_libraries(weft_${name} PUBLIC ${part_USES})
endfunction()
