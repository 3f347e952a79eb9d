#include "cli/status.h"

int weft_command_status(int argc, char **argv) {
    (void)argc, (void)argv;
    return 2;
}
