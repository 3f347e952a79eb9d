weft_add_part(agent
              SOURCES agent.c carry.c descriptor.c dialogue.c notifications.c pair.c waiting.c ways.c windows.c
              USES weft_cuda_executor)
if(WEFT_HAS_CUDA)
    target_sources(weft_agent PRIVATE gpu.c)
    target_include_directories(weft_agent SYSTEM PRIVATE ${WEFT_CUDA_INCLUDE})
else()
    target_sources(weft_agent PRIVATE no_gpu.c)
endif()
