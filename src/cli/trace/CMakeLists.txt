weft_add_part(trace SOURCES ../trace.c clocks.c timeline.c track.c USES weft_command_line weft_formats weft_watch)
