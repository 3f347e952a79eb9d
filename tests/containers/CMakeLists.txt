foreach(subject cpus descriptors forks namespaces ports quota sandboxes)
    weft_add_test(container_${subject} SOURCES ${subject}.c common.c USES test_oracle)
endforeach()
