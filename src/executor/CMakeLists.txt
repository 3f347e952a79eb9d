weft_add_part(executor
              SOURCES history.c request.c host/correspondent.c host/engine.c host/move.c host/post.c
                      host/program.c host/progress.c host/run.c host/stall.c
              USES weft_channel weft_kernels)
