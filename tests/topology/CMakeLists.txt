weft_add_test(topology SOURCES cluster.c USES weft_topology)
