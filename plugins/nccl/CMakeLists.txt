# It lies in lib/weft, off the loader's path, so that installing Weft never shadows the real NCCL.
add_library(weft_nccl SHARED comm.c device.c errors.c group.c transfers.c)
target_compile_options(weft_nccl PRIVATE -fno-plt)
target_link_libraries(weft_nccl PRIVATE weft Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(weft_nccl PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map
                                      LINKER:-Bsymbolic-functions)
set_target_properties(weft_nccl PROPERTIES
    OUTPUT_NAME nccl
    SOVERSION 2
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/weft
    LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map
    INSTALL_RPATH "$ORIGIN/.."
    BUILD_WITH_INSTALL_RPATH ON)
