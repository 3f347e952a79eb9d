weft_add_test(topology SOURCES cluster.c USES weft_topology)

# The double has the real library's soname, so a program that links it gets it from dlopen() too.
add_library(nvml_double SHARED nvml_double.c)
set_target_properties(nvml_double PROPERTIES
    OUTPUT_NAME nvidia-ml
    SOVERSION 1
    C_VISIBILITY_PRESET default
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/nvml)
target_compile_options(nvml_double PRIVATE -Wno-missing-prototypes)

weft_add_test(builtin_machines SOURCES builtin.c USES weft_topology)
weft_add_test(machine_files SOURCES files.c sample.c USES weft_topology)
weft_add_test(rails SOURCES rails.c sample.c USES weft_topology)
weft_add_test(detection SOURCES detection.c sample.c USES weft_topology nvml_double)
target_link_options(test_detection PRIVATE LINKER:--no-as-needed)
target_compile_definitions(test_detection PRIVATE SERVER="${CMAKE_CURRENT_SOURCE_DIR}/server.xml")
weft_add_test(health SOURCES health.c USES weft_topology nvml_double)
target_link_options(test_health PRIVATE LINKER:--no-as-needed)
