weft_add_part(metrics
    SOURCES ../metrics.c census.c efa.c exposition.c gpus.c http.c listen.c ranks.c scrape.c server.c
            surveyor.c textfile.c
    USES weft_command_line weft_formats weft_topology weft_watch)
