weft_add_test(log_sinks SOURCES sinks.c USES weft_base)
target_link_options(test_log_sinks PRIVATE LINKER:--wrap=fstatfs)
weft_add_test(log_summary SOURCES summary.c USES test_support)
