// Exits with 0 if it runs on glibc 2.28, and the probe's `dlsym` has taken the place of glibc's and works.
#define _GNU_SOURCE
#include <assert.h>
#include <dlfcn.h>
#include <gnu/libc-version.h>
#include <stdlib.h>
#include <string.h>

int main(void) {
    assert(!strcmp(gnu_get_libc_version(), "2.28"));
    // The loader only warns of a preloaded library that it cannot open.
    Dl_info owner;
    assert(dladdr(dlsym, &owner) && strstr(owner.dli_fname, "libhopper_probe.so"));
    assert(dlsym(RTLD_DEFAULT, "atoi") == atoi);
    assert(dlsym(RTLD_NEXT, "InitializeInjection"));
    assert(!dlsym(RTLD_DEFAULT, "cuLaunchKernel") && strstr(dlerror(), "cuLaunchKernel"));
}
