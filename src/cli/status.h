#ifndef WEFT_CLI_STATUS_H
#define WEFT_CLI_STATUS_H

/* `weft status`. Returns the exit status. */
int weft_command_status(int argc, char **argv);

#endif
