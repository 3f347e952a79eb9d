/* The commands of `weft` that have files of their own. `argv` starts with the command's name, and the result
 * is the exit status. */
#ifndef WEFT_CLI_COMMANDS_H
#define WEFT_CLI_COMMANDS_H

int weft_command_doctor(int argc, char **argv);
int weft_command_metrics(int argc, char **argv);
int weft_command_plan(int argc, char **argv);
int weft_command_status(int argc, char **argv);
int weft_command_topo(int argc, char **argv);
int weft_command_trace(int argc, char **argv);
int weft_command_tune(int argc, char **argv);

#endif
