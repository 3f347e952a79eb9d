weft_add_test(settings SOURCES settings.c USES weft_base)
