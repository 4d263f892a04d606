// A serving process on the stand-ins. It runs a GEMM each millisecond, and answers each order on
// standard input with a number.
#include <dlfcn.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

int cuptiSubscribe(void **, void (*)(), void *);
int standin_create_context(), standin_is_tracing(), standin_begin_capture(), standin_end_capture();
int standin_launch(), standin_replay(), standin_fail_to_end_capture(), standin_is_in_range();

static int (*log_matmul)(int);
static int eager_rows, has_graph;

static void ignore() {}

static int (*function(const char *library, const char *name))(int) {
    return dlsym(dlopen(library, RTLD_NOW), name);
}

static void gemm(int rows) {
    log_matmul(rows);
    standin_launch();
}

static void step() {
    if (eager_rows) gemm(eager_rows);
    else if (has_graph) standin_replay();
}

static int obey(const char *order, int number) {
    void *subscriber;
    int status = 0;
    if (!strcmp(order, "eager")) {
        eager_rows = number;
    } else if (!strncmp(order, "graph", 5) || !strcmp(order, "slow-graph")) {
        standin_begin_capture();
        if (strstr(order, "failed-end")) standin_fail_to_end_capture(), usleep(1000000);
        for (int node = 0; node < 3; node++) gemm(number);
        if (order[0] == 's') usleep(400000);
        standin_end_capture();
        eager_rows = 0, has_graph = 1;
    } else if (!strcmp(order, "await-window")) {
        while (!standin_is_tracing()) step(), usleep(500);
    } else if (!strcmp(order, "await-rest")) {
        while (standin_is_tracing()) step(), usleep(500);
    } else if (!strcmp(order, "traced-steps")) {
        for (int steps = 0; steps < number; steps++) step(), usleep(1000), status += standin_is_tracing();
    } else if (!strcmp(order, "profiler")) {
        status = cuptiSubscribe(&subscriber, ignore, NULL) + standin_is_tracing();
    } else if (!strcmp(order, "profiler-in-capture")) {
        standin_begin_capture();
        status = obey("profiler", 0);
        standin_end_capture();
    } else if (!strcmp(order, "profiler-in-range")) {
        while (!standin_is_in_range()) step(), usleep(500);
        status = obey("profiler", 0) + standin_is_in_range();
    } else if (!strcmp(order, "fork")) {
        // A child that is left with the loader's lock hangs in dlopen, and the alarm ends it.
        for (int child = 0; child < number && !status; child++) {
            if (!fork()) alarm(20), exit(!dlopen("libresolv.so.2", RTLD_NOW));
            wait(&status);
        }
    } else if (!strcmp(order, "late-profiler")) {
        int (*subscribe)(int) = function("libprofiler.so", "subscribe");
        for (int tries = 0; tries < 300 && (status = subscribe(0)); tries++) usleep(100000);
    }
    return status;
}

int main(int count, char **arguments) {
    if (count > 1 && obey(arguments[1], 0)) return 1;
    log_matmul = function("libcublasLt.so.13", "standin_log_matmul");
    function("libcuda.so.1", "cuInit")(0);
    standin_create_context();
    setbuf(stdin, NULL), setbuf(stdout, NULL);
    char line[64], order[64];
    for (;;) {
        while (!poll(&(struct pollfd){.fd = 0, .events = POLLIN}, 1, 1)) step();
        int number = 0;
        if (!fgets(line, sizeof line, stdin)) return 0;
        sscanf(line, "%63s %d", order, &number);
        printf("%d\n", obey(order, number));
    }
}
