# cuda_double_add_kernels(NAME PTX...): the target NAME, a module of translated kernels beside the double.
function(cuda_double_add_kernels name)
    set(double ${CMAKE_CURRENT_FUNCTION_LIST_DIR})
    find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter QUIET)
    file(GLOB translator ${double}/translate.py ${double}/ptx/*.py)
    add_library(${name} MODULE)
    foreach(ptx ${ARGN})
        cmake_path(ABSOLUTE_PATH ptx BASE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
        cmake_path(GET ptx STEM LAST_ONLY stem)
        set(source ${CMAKE_CURRENT_BINARY_DIR}/${name}.${stem}.c)
        add_custom_command(OUTPUT ${source} COMMAND Python3::Interpreter ${double}/translate.py ${ptx} ${source}
                           DEPENDS ${ptx} ${translator} VERBATIM)
        target_sources(${name} PRIVATE ${source})
    endforeach()
    # These options replace the project's. Optimising would take several times as long, and the double checks
    # each access itself.
    set_target_properties(${name} PROPERTIES
        COMPILE_OPTIONS "-O0;-g1;-w;-ffp-contract=off" INTERPROCEDURAL_OPTIMIZATION OFF EXPORT_COMPILE_COMMANDS OFF
        PREFIX "" SUFFIX .kernels.so LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/cuda-double)
    target_include_directories(${name} PRIVATE ${double})
    target_link_libraries(${name} PRIVATE cuda_double m)
endfunction()

# cuda_double_plant_fault(NAME PTX FAULT [--kernel KERNEL] [--site N]): a module with that fault, which the
# double loads only if CUDA_DOUBLE_KERNELS is NAME.
function(cuda_double_plant_fault name ptx fault)
    set(tool ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/plant.py)
    set(planted ${CMAKE_CURRENT_BINARY_DIR}/${name}.ptx)
    find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter QUIET)
    add_custom_command(OUTPUT ${planted} COMMAND Python3::Interpreter ${tool} ${fault} ${ptx} ${planted} ${ARGN}
                       DEPENDS ${ptx} ${tool} VERBATIM)
    cuda_double_add_kernels(${name} ${planted})
    set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/cuda-double/planted)
endfunction()
