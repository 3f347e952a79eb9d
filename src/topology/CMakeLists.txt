pkg_check_modules(hwloc REQUIRED IMPORTED_TARGET GLOBAL hwloc>=2.5)
weft_add_part(topology SOURCES cluster.c hardware.c kernel.c place.c USES weft_base PkgConfig::hwloc)
add_subdirectory(machine)
