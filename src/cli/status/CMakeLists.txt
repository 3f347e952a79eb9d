weft_add_part(status SOURCES ../status.c activity.c json.c links.c replays.c straggler.c text.c verdict.c
              USES weft_command_line weft_formats weft_watch)
