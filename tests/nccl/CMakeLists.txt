weft_add_test(nccl SOURCES host.c USES weft_nccl test_support)
target_include_directories(test_nccl PRIVATE ${PROJECT_SOURCE_DIR}/plugins)
