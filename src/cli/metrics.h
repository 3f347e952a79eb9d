#ifndef WEFT_CLI_METRICS_H
#define WEFT_CLI_METRICS_H

/* `weft metrics`. Returns the exit status. */
int weft_command_metrics(int argc, char **argv);

#endif
