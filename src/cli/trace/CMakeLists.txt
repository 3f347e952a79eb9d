weft_add_part(trace SOURCES ../trace.c USES weft_formats weft_launch weft_watch)
