// Another preloaded library that hooks dlsym and a launch, as GPU sharing layers do.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdatomic.h>
#include <string.h>

#include "standin.h"

atomic_long other_hook_launches;
static int (*next_launch)(void *, void *);

static int launch_graph(void *exec, void *stream) {
    other_hook_launches++;
    return next_launch(exec, stream);
}

void *dlsym(void *handle, const char *name) {
    void *(*real)(void *, const char *) = dlvsym(RTLD_NEXT, "dlsym", GLIBC_DLSYM);
    if (strcmp(name, "cuGraphLaunch")) return real(handle, name);
    next_launch = real(handle, name);
    return launch_graph;
}
