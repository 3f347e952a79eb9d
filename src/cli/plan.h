/* weft plan. */
#ifndef WEFT_CLI_PLAN_H
#define WEFT_CLI_PLAN_H

/* `argv` starts with "plan". Returns the exit status. */
int weft_command_plan(int argc, char **argv);

#endif
