weft_add_part(observe SOURCES recorder.c report.c trace_file.c USES weft_base)
