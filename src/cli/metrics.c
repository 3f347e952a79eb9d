#include "cli/metrics.h"

int weft_command_metrics(int argc, char **argv) {
    (void)argc, (void)argv;
    return 2;
}
