weft_add_part(doctor SOURCES ../doctor.c USES weft_formats weft_launch weft_watch)
