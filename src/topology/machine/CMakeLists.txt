target_sources(weft_topology PRIVATE builtin.c catalog.c draft.c finish.c gaps.c nvlink.c queries.c rails.c)
