pkg_check_modules(hwloc REQUIRED IMPORTED_TARGET GLOBAL hwloc>=2.5)
weft_add_part(topology
    SOURCES attachment.c cluster.c hardware.c health.c interface.c kernel.c layout.c line.c nvml.c place.c tour.c turns.c
            xids.c
    USES weft_base PkgConfig::hwloc)
add_subdirectory(machine)
