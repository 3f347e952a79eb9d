# The linker's options that give each call of the headers its second name, by which a profiler reaches it.
function(weft_list_nccl_aliases result)
    foreach(header ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/calls.h ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/unsupported.h)
        set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
        file(READ ${header} text)
        string(REGEX MATCHALL "nccl[A-Z][A-Za-z0-9]*\\(|X\\(nccl[A-Za-z0-9]+" found "${text}")
        list(APPEND names ${found})
    endforeach()
    list(TRANSFORM names REPLACE "^X\\(|\\($" "")
    list(TRANSFORM names REPLACE "(.+)" "LINKER:--defsym=p\\1=\\1")
    set(${result} ${names} PARENT_SCOPE)
endfunction()

# weft_add_nccl(NAME LIBWEFT): libnccl.so.2. The tests make a second, on their own libweft.
function(weft_add_nccl name library)
    set(here ${CMAKE_CURRENT_FUNCTION_LIST_DIR})
    set(sources comm.c config.c configured.c derive.c device.c end.c errors.c group.c init.c lines.c memory.c
                questions.c task.c transfers.c unsupported.c)
    list(TRANSFORM sources PREPEND ${here}/)
    add_library(${name} SHARED ${sources})
    target_compile_options(${name} PRIVATE -fno-plt)
    target_link_libraries(${name} PRIVATE ${library} Threads::Threads ${CMAKE_DL_LIBS})

    # It is never unloaded, because a non-blocking call may have left a thread in it.
    weft_list_nccl_aliases(aliases)
    target_link_options(${name} PRIVATE LINKER:--version-script=${here}/exports.map LINKER:-Bsymbolic-functions
                                        LINKER:-z,nodelete ${aliases})
    set_target_properties(${name} PROPERTIES
        OUTPUT_NAME nccl
        SOVERSION 2
        LINK_DEPENDS ${here}/exports.map
        BUILD_WITH_INSTALL_RPATH ON)
endfunction()

# It lies in lib/weft, off the loader's path, so that installing Weft never shadows the real NCCL.
set(folder ${PROJECT_BINARY_DIR}/lib/weft)
weft_add_nccl(weft_nccl weft)
set_target_properties(weft_nccl PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${folder} INSTALL_RPATH "$ORIGIN/..")

# A name that NVIDIA's library does not have, for where `weft run --nccl` must have the loader search.
add_custom_command(TARGET weft_nccl POST_BUILD
    COMMAND ${CMAKE_COMMAND} -E create_symlink libnccl.so.2 ${folder}/libnccl-weft.so VERBATIM)
install(FILES ${folder}/libnccl-weft.so DESTINATION lib/weft)
