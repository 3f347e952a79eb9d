pkg_check_modules(libfabric libfabric>=1.11)
if(NOT libfabric_FOUND)
    message(WARNING "Without libfabric's headers, ranks on different nodes have no network plugin")
    return()
endif()

# It opens libfabric itself, so as to undo what that library does to signal handlers when it loads.
add_library(weft-ofi MODULE closing.c device.c endpoint.c environment.c failure.c family.c library.c manners.c
                            memory.c plugin.c ports.c provider.c strays.c traffic.c)
target_include_directories(weft-ofi PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_include_directories(weft-ofi SYSTEM PRIVATE ${libfabric_INCLUDE_DIRS})
target_link_libraries(weft-ofi PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
# The environment points into it.
target_link_options(weft-ofi PRIVATE LINKER:-z,nodelete)
target_link_options(weft-ofi PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(weft-ofi PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/weft
    LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
