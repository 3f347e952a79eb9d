weft_add_part(executor
              SOURCES cut.c request.c routing.c vigil.c host/buffers.c host/correspondent.c host/engine.c
                      host/move.c host/post.c host/program.c host/progress.c host/routed.c host/rows.c host/run.c
                      host/sprint.c host/stall.c
              USES weft_channel weft_kernels)

# It leaves the CUDA runtime to whoever links it.
if(WEFT_HAS_CUDA)
    weft_add_part(cuda_executor
                  SOURCES cuda/arena.c cuda/direct.c cuda/errands.c cuda/executor.c cuda/failure.c cuda/launch.c
                          cuda/links.c cuda/logbook.c cuda/memory.c cuda/place.c cuda/ports.c cuda/program.c
                          cuda/proxy.c cuda/ranges.c cuda/recipes.c cuda/regions.c cuda/routed.c cuda/runtime.c
                          cuda/spares.c cuda/switch.c cuda/trial.c cuda/virtual.c cuda/watch.c cuda/xids.c
                  USES weft_executor weft_cuda_kernels)
    target_include_directories(weft_cuda_executor SYSTEM PRIVATE ${WEFT_CUDA_INCLUDE})
else()
    weft_add_part(cuda_executor SOURCES cuda/absent.c USES weft_executor)
endif()
