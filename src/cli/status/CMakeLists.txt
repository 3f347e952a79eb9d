weft_add_part(status SOURCES ../status.c USES weft_formats weft_launch weft_watch)
