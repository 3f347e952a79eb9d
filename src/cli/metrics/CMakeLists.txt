weft_add_part(metrics
    SOURCES ../metrics.c census.c efa.c exposition.c http.c listen.c ranks.c scrape.c server.c textfile.c
    USES weft_formats weft_launch weft_watch)
