foreach(subject proof versions)
    weft_add_test(${subject} SOURCES ${subject}.c USES weft_control)
endforeach()
