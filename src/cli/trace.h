#ifndef WEFT_CLI_TRACE_H
#define WEFT_CLI_TRACE_H

/* `weft trace`. Returns the exit status. */
int weft_command_trace(int argc, char **argv);

#endif
