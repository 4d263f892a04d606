// A profiler that a process loads after CUDA has started.
int cuptiSubscribe(void **, void (*)(), void *);

static void ignore() {}

int subscribe() {
    void *subscriber;
    return cuptiSubscribe(&subscriber, ignore, 0);
}
