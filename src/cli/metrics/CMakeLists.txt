weft_add_part(metrics SOURCES ../metrics.c USES weft_formats weft_launch weft_watch)
