weft_add_part(base SOURCES fault.c status.c types.c USES Threads::Threads)
