weft_add_part(channel
              SOURCES connection.c endpoint.c mapping.c memory.c mesh.c neighbour.c node.c plugin.c shm.c
              USES weft_control weft_topology ${CMAKE_DL_LIBS})
