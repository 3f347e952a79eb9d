weft_add_part(base SOURCES fault.c index.c log.c log_file.c parse.c process.c settings.c shape.c status.c text.c
                            types.c wait.c
              USES Threads::Threads)
