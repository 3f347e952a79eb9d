weft_add_test(proof SOURCES proof.c USES weft_control)
