weft_add_test(mismatches SOURCES mismatches.c USES test_oracle)

# These have a copy of the lower layers, with which a rank says what the library never would.
weft_add_test(malformed_choices SOURCES choices.c inside.c USES test_oracle weft_executor)
weft_add_test(malformed_memory SOURCES memory.c inside.c USES test_oracle weft_executor)
weft_add_test(malformed_network SOURCES network.c inside.c USES test_oracle weft_executor)
weft_add_test(set_up SOURCES set_up.c inside.c USES test_oracle weft_executor)
