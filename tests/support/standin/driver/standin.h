// What the stand-in driver and its hosts share.
#pragma once

#ifdef __aarch64__
#define GLIBC_DLSYM "GLIBC_2.17"
#else
#define GLIBC_DLSYM "GLIBC_2.2.5"
#endif

// A CUfunction points to this. Running it adds its first argument to the driver's count of work.
typedef struct {
    const char *name;
    unsigned long nanoseconds;
    // Each letter is a parameter: a word, a pointer or a struct. A kernel that has them adds 1 to the work.
    const char *parameters;
} Function;

typedef struct {
    unsigned grid[3], block[3], shared;
    void *stream, *attributes;
    unsigned attribute_count;
} LaunchConfig;
