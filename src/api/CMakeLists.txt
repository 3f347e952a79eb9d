add_library(weft SHARED collectives.c comm.c group.c library.c memory.c operators.c recipes.c split.c transfers.c uneven.c)
add_library(weft::weft ALIAS weft)
target_include_directories(weft PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(weft PRIVATE weft_executor weft_plan)

# It is never unloaded, because a rendezvous that nobody came to keeps a thread.
target_link_options(weft PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map
                                 LINKER:-Bsymbolic-functions LINKER:-z,nodelete)
set_target_properties(weft PROPERTIES
    VERSION ${PROJECT_VERSION}
    SOVERSION 0
    LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
