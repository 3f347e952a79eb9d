weft_add_part(channel
              SOURCES mapping.c memory.c mesh.c neighbour.c node.c passing.c sharing.c shm.c
                      net/bulk.c net/connection.c net/devices.c net/landing.c net/net.c
                      net/operations.c net/parting.c net/plugin.c net/pool.c net/rails.c net/rings.c net/watch.c
              USES weft_control weft_topology ${CMAKE_DL_LIBS})
