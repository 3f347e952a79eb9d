find_package(CUDAToolkit 13 REQUIRED)
find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)
include(Kernels.cmake)

add_library(cuda_double SHARED
    driver/addresses.c driver/contexts.c driver/entry_points.c driver/handles.c driver/multicast.c
    machine/access.c machine/aliases.c machine/backing.c machine/device.c machine/dma.c machine/grid.c
    machine/lock.c machine/multicast.c machine/multimem.c machine/numbers.c machine/sanitizer.c machine/space.c
    runtime/capture.c runtime/copies.c runtime/devices.c runtime/entry.c runtime/errors.c runtime/events.c
    runtime/graphs.c runtime/kernels.c runtime/memory.c runtime/modules.c runtime/queue.c runtime/streams.c
    runtime/work.c)
set_target_properties(cuda_double PROPERTIES
    OUTPUT_NAME cudart SOVERSION 13 C_VISIBILITY_PRESET default
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/cuda-double
    LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/runtime/exports.map)
target_include_directories(cuda_double PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_include_directories(cuda_double SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
# The double tells ThreadSanitizer what to see (machine/sanitizer.h).
target_compile_options(cuda_double PRIVATE -fno-sanitize=thread -fno-strict-aliasing)
target_link_options(cuda_double PRIVATE -Wl,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/runtime/exports.map)
target_link_libraries(cuda_double PRIVATE Threads::Threads ${CMAKE_DL_LIBS} m)

add_subdirectory(tests)
