weft_add_part(command_line SOURCES command_line.c USES weft_base)
weft_add_part(launch SOURCES launch.c USES weft_command_line weft_control)
weft_add_part(formats SOURCES json.c svg.c text.c)
weft_add_part(client SOURCES client.c USES weft_control)
weft_add_part(watch SOURCES watch/ledgers.c watch/process.c watch/roll.c USES weft_control)
foreach(command doctor metrics status trace)
    add_subdirectory(${command})
endforeach()
weft_add_part(commands
    SOURCES main.c nccl.c
            plan.c plan/forecast.c plan/json.c plan/svg.c plan/text.c
            topo.c topo/dot.c topo/json.c topo/labels.c topo/text.c
            tune.c tune/arena.c tune/contest.c tune/record.c
    USES weft_client weft_formats weft_launch weft_plan weft_cuda_executor m
         weft_doctor weft_metrics weft_status weft_trace)

# weft_add_tool(TARGET PART): an installed program, of a part that has its main() and uses device.h.
function(weft_add_tool target part)
    if(WEFT_HAS_CUDA)
        add_executable(${target} ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/device.c)
        target_include_directories(${target} SYSTEM PRIVATE ${WEFT_CUDA_INCLUDE})
        set(runtime ${WEFT_CUDA_RUNTIME} ${CMAKE_DL_LIBS} rt)
    else()
        add_executable(${target} ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/no_device.c)
    endif()
    target_link_libraries(${target} PRIVATE ${part} weft_client weft_cuda_executor weft ${runtime})
    set_target_properties(${target} PROPERTIES INSTALL_RPATH "$ORIGIN/../lib")
endfunction()

weft_add_tool(weft_cli weft_commands)
set_target_properties(weft_cli PROPERTIES OUTPUT_NAME weft)
