pkg_check_modules(expat REQUIRED IMPORTED_TARGET GLOBAL expat)
target_sources(weft_topology PRIVATE
    builtin.c catalog.c detect.c draft.c finish.c gaps.c hwloc_links.c hwloc_xml.c nccl_xml.c nvlink.c nvml.c
    overlay.c queries.c rails.c read.c scan.c sysfs.c xml.c)
target_link_libraries(weft_topology PUBLIC PkgConfig::expat ${CMAKE_DL_LIBS})
