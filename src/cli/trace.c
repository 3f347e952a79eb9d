#include "cli/trace.h"

int weft_command_trace(int argc, char **argv) {
    (void)argc, (void)argv;
    return 2;
}
