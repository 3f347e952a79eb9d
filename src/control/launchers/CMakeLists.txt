target_sources(weft_control PRIVATE family.c hydra.c kubernetes.c open_mpi.c pmix.c scontrol.c slurm.c store.c torch.c)
target_link_libraries(weft_control PUBLIC ${CMAKE_DL_LIBS})
