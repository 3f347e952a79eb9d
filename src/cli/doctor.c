#include "cli/doctor.h"

int weft_command_doctor(int argc, char **argv) {
    (void)argc, (void)argv;
    return 2;
}
