weft_add_test(topology SOURCES cluster.c USES weft_topology)
weft_add_test(builtin_machines SOURCES builtin.c USES weft_topology)
