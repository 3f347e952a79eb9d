add_library(test_oracle STATIC buffer.c call.c exchange.c layer.c matrix.c message.c numbers.c trial.c)
target_link_libraries(test_oracle PUBLIC test_support m)

foreach(subject aborts arguments collectives communicators deferred failover failures groups interruptions lateness meeting moe
        network numerics recovery transfers)
    weft_add_test(${subject} SOURCES ${subject}.c USES test_oracle)
endforeach()

weft_add_test(pointers SOURCES pointers.c USES test_support weft_base)
