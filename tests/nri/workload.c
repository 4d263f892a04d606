// With no argument, this waits for its end. `workload ORDER PROGRAM ARGUMENT` becomes that program,
// with the order on a standard input that stays open.
#include <stdio.h>
#include <unistd.h>

int main(int count, char **arguments) {
    if (count == 1) return pause();
    int ends[2];
    if (pipe(ends) || dup2(ends[0], 0) || dprintf(ends[1], "%s\n", arguments[1]) < 0) return 1;
    return execv(arguments[2], arguments + 2);
}
