// CUDA starts from a toolkit with an old CUPTI, and a framework then brings a newer one of the same name.
#include <dlfcn.h>
#include <stdio.h>

#if defined OLD
int cuptiGetVersion(unsigned *version) { return *version = 26, 0; }
#elif defined NEW
int cuptiActivityEnableDriverApi(void) { return 0; }
#elif defined FRAMEWORK
int cuptiActivityEnableDriverApi(void);
int profile(void) { return cuptiActivityEnableDriverApi(); }
#else
int main(void) {
    dlopen("./toolkit/libcublasLt.so.13", RTLD_NOW);
    ((int (*)(int))dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuInit"))(0);
    puts(dlopen("./wheel/libframework.so", RTLD_NOW) ? "the framework loads" : dlerror());
}
#endif
