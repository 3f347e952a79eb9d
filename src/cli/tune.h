/* weft tune. */
#ifndef WEFT_CLI_TUNE_H
#define WEFT_CLI_TUNE_H

/* `argv` starts with "tune". Returns the exit status. */
int weft_command_tune(int argc, char **argv);

#endif
