#ifndef WEFT_CLI_DOCTOR_H
#define WEFT_CLI_DOCTOR_H

/* `weft doctor`. Returns the exit status. */
int weft_command_doctor(int argc, char **argv);

#endif
