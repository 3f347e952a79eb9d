# weft_add_nccl(NAME LIBWEFT): libnccl.so.2. The tests make a second, on their own libweft.
function(weft_add_nccl name library)
    set(here ${CMAKE_CURRENT_FUNCTION_LIST_DIR})
    set(sources comm.c device.c errors.c group.c transfers.c)
    list(TRANSFORM sources PREPEND ${here}/)
    add_library(${name} SHARED ${sources})
    target_compile_options(${name} PRIVATE -fno-plt)
    target_link_libraries(${name} PRIVATE ${library} Threads::Threads ${CMAKE_DL_LIBS})
    target_link_options(${name} PRIVATE LINKER:--version-script=${here}/exports.map LINKER:-Bsymbolic-functions)
    set_target_properties(${name} PROPERTIES
        OUTPUT_NAME nccl
        SOVERSION 2
        LINK_DEPENDS ${here}/exports.map
        BUILD_WITH_INSTALL_RPATH ON)
endfunction()

# It lies in lib/weft, off the loader's path, so that installing Weft never shadows the real NCCL.
weft_add_nccl(weft_nccl weft)
set_target_properties(weft_nccl PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/weft
                                           INSTALL_RPATH "$ORIGIN/..")
