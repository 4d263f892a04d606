// An engine on the stand-in driver. Its argument says how it finds the driver's functions. It answers
// each order on standard input with a number, and between orders it may run a step each millisecond.
#define _GNU_SOURCE
#include <assert.h>
#include <dlfcn.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "standin.h"

#define LAYERS 4
#define KERNELS (7 * LAYERS)
#define OK(call) assert((call) == 0)

typedef int (*Call)();
void standin_log_matmul(int, int, int);
int standin_is_logging(void);

static Function norm = {"rms_norm_kernel", 2000}, cache = {"reshape_and_cache_flash_kernel", 3000},
                attention = {"flash_fwd_kernel", 20000}, sampler = {"_gumbel_sample_kernel", 5000},
                gemm = {"nvjet_sm90_tst_64x8_64x16_4x1_v_bz_TNT", 10000}, branch = {"side_kernel", 7000},
                fp8 = {"void deep_gemm::sm90_fp8_gemm_1d2d_impl<>", 9000};
static Function slots = {"_compute_slot_mapping_kernel", 1000}, experts = {"fused_moe_kernel", 30000, "ppppppwwwww"},
                plan = {"_ZN5flash32prepare_varlen_num_blocks_kernelILi1ELb0EEEviiiPKi", 1000, "wwwppppppwwwwwss"};
// With these, the model has experts and plans its attention, for three requests. Their counts lie here.
static int *counts;
static Call launch, launch_ex, launch_cooperative, begin, end, instantiate, replay, update, destroy, destroy_exec, encode;
static void *driver, *stream;
static const char *way;

// What a thread runs: one graph, a graph after each attention, or no graph.
typedef struct {
    int rows, graphs;
    long argument;
    void *execs[LAYERS + 1];
} Model;

static Model model, long_prefill = {.rows = 2048};
static int running, prefill_every;
static atomic_long work, steps;

static Call find(const char *name, const char *version) {
    char full[96];
    Call found = NULL;
    snprintf(full, sizeof full, "%s%s", name, version);
#ifdef LINKED
#define LINK(function) { int function(); if (!strcmp(full, #function)) return function; }
    LINK(cuLaunchKernel) LINK(cuLaunchKernelEx) LINK(cuLaunchCooperativeKernel) LINK(cuStreamBeginCapture_v2)
    LINK(cuStreamEndCapture) LINK(cuGraphInstantiateWithFlags) LINK(cuGraphLaunch) LINK(cuGraphDestroy)
    LINK(cuGraphExecKernelNodeSetParams_v2) LINK(cuGraphExecDestroy) LINK(cuTensorMapEncodeTiled)
#endif
    if (!strcmp(way, "dlsym") || !strcmp(way, "linked")) return dlsym(driver, full);
    if (!strcmp(way, "v1")) {
        Call get = dlsym(driver, "cuGetProcAddress");
        OK(get("cuGetProcAddress", &get, 11030, 0ul));
        OK(get(name, &found, 11080, 0ul));
        return found;
    }
    // The runtime looks the function up through itself.
    int status = -1;
    Call get = dlsym(driver, "cuGetProcAddress_v2");
    OK(get("cuGetProcAddress", &get, 12000, 0ul, &status));
    OK(get(name, &found, 13000, strcmp(way, "per-thread") ? 0ul : 2ul, &status) || status);
    return found;
}

static void kernel(Function *function, unsigned blocks) {
    void *arguments[] = {&(long){1}};
    LaunchConfig config = {{blocks, 1, 1}, {384, 1, 1}, 0, stream, NULL, 0};
    void *buffer[] = {(void *)1, arguments[0], (void *)2, &(size_t){8}, NULL};
    if (function == &gemm) OK(launch_ex(&config, function, NULL, buffer));
    else if (function == &attention) OK(launch_cooperative(function, blocks, 1, 1, 384, 1, 1, 0, stream, arguments));
    else OK(launch(function, blocks, 1, 1, 384, 1, 1, 0, stream, arguments, NULL));
}

static void linear(int rows, int features, int depth) {
    standin_log_matmul(rows, features, depth);
    kernel(&gemm, 96);
}

static void launch_with(Function *function, unsigned blocks, long *values) {
    void *arguments[16];
    for (int at = 0; at < 16; at++) arguments[at] = &values[at];
    OK(launch(function, blocks, 1, 1, 128, 1, 1, 0, stream, arguments, NULL));
}

// There are 16 experts, of which each row takes two, and blocks of 16 rows by 64 features.
static void run_experts(int rows) {
    int slots = 2 * rows + 16 * 15;
    launch_with(&experts, (slots + 15) / 16 * 24, (long[16]){8, 8, 8, 8, (long)&counts[32], (long)&counts[31], 1536, 4096, slots, 2 * rows});
}

static void prepare(void) {
    kernel(&slots, 4);
    launch_with(&plan, 1, (long[16]){1, 0, 0, (long)&counts[0], 0, 0, 0, (long)&counts[16], 0, 4, 8, 4, 132, 1, 64, 128});
    work += 2 + LAYERS;
}

// The kernels between the attention of one layer and that of the next.
static void piece(int rows, int layer) {
    if (layer > 0) linear(rows, 4096, 4096), linear(rows, 28672, 4096), linear(rows, 4096, 14336);
    if (layer > 0 && counts) run_experts(rows);
    if (layer < LAYERS) kernel(&norm, rows), linear(rows, 6144, 4096);
}

static void attend(int rows) { kernel(&cache, rows), kernel(&attention, 132); }

static void forward(const Model *own, int replayed) {
    for (int layer = 0; layer <= LAYERS; layer++) {
        if (replayed) OK(replay(own->execs[layer], stream));
        else piece(own->rows, layer);
        if (layer < LAYERS) attend(own->rows);
    }
}

static void step(const Model *own) {
    if (counts) prepare();
    if (own->graphs == 1) OK(replay(own->execs[0], stream));
    else forward(own, own->graphs);
    linear(own->rows > 512 ? 8 : own->rows, 128256, 4096);
    kernel(&sampler, 1);
    work += KERNELS * (own->argument ? own->argument : 1) + 2;
    steps++;
}

static int call(const char *name, const void *first, const void *second) { return ((Call)dlsym(driver, name))(first, second); }

// PyTorch, too, destroys a graph once it is instantiated.
static void capture(Model *own, int rows, const char *kind) {
    for (int graph = 0; graph < own->graphs; graph++) OK(destroy_exec(own->execs[graph]));
    *own = (Model){.rows = rows, .graphs = !strcmp(kind, "eager") ? 0 : !strcmp(kind, "piecewise") ? LAYERS + 1 : 1};
    for (int layer = 0; layer < own->graphs; layer++) {
        void *graph;
        OK(begin(stream, 0));
        // Calls that fail must leave the capture as it is.
        assert(begin(stream, 0) && end((void *)99, &graph));
        if (own->graphs == 1) forward(own, 0);
        else piece(rows, layer);
        if (!strcmp(kind, "slow-graph")) usleep(600000);
        OK(end(stream, &graph));
        if (!strcmp(kind, "branches")) call("standin_add_branch", graph, &branch);
        if (!strcmp(kind, "allocating")) call("standin_add_memory_node", graph, NULL);
        if (!strcmp(kind, "later-attribute")) call("standin_set_later_attribute", graph, NULL);
        OK(instantiate(&own->execs[layer], graph, 0ul) || destroy(graph));
    }
}

static void *worker(void *count) {
    static atomic_int started;
    Model own = {0};
    const char *kinds[] = {"graph", "piecewise", "eager"};
    // Threads cannot capture one stream at once, and with the legacy stream they share theirs.
    static pthread_mutex_t capturing = PTHREAD_MUTEX_INITIALIZER;
    static pthread_barrier_t captured;
    pthread_mutex_lock(&capturing);
    if (started % 3 == 0) pthread_barrier_init(&captured, NULL, 3);
    capture(&own, 8, kinds[started++ % 3]);
    pthread_mutex_unlock(&capturing);
    pthread_barrier_wait(&captured);
    for (long done = 0; done < (long)count; done++) step(&own), usleep(500);
    capture(&own, 0, "eager");
    return NULL;
}

static long count(const char *name) {
    long value;
    call("standin_count", name, &value);
    return value;
}

static long obey(const char *order, const char *text) {
    long number = atol(text);
    if (strstr("graph slow-graph piecewise eager branches allocating later-attribute", order)) {
        capture(&model, number, order);
        running = 1;
    } else if (!strcmp(order, "run")) {
        running = number;
    } else if (!strcmp(order, "steps")) {
        for (long done = 0; done < number; done++) step(&model);
    } else if (!strcmp(order, "prefill-every")) {
        prefill_every = number;
    } else if (!strcmp(order, "threads")) {
        pthread_t threads[3];
        for (int at = 0; at < 3; at++) pthread_create(&threads[at], NULL, worker, (void *)number);
        for (int at = 0; at < 3; at++) pthread_join(threads[at], NULL);
    } else if (!strcmp(order, "update")) {
        model.argument = number;
        OK(update(model.execs[0], NULL, &number));
    } else if (!strcmp(order, "switch-after-clone")) {
        for (long clones = count("clone-launches"); count("clone-launches") == clones; usleep(500)) step(&model);
        stream = (void *)number;
        step(&model);
    } else if (!strcmp(order, "stop-while-logging")) {
        while (!standin_is_logging()) step(&model), usleep(500);
        running = 0;
    } else if (!strcmp(order, "tensor-maps")) {
        for (long done = 0; done < number; done++, work++, usleep(50)) {
            OK(encode(NULL, 0, 2, NULL, (long[]){4096, 9}, NULL, (int[]){128, 64}, NULL, 0, 0, 0, 12));
            kernel(&fp8, 132);
        }
    } else if (!strcmp(order, "counts")) {
        static int elsewhere[64];
        counts = elsewhere;
        if (!strcmp(text, "on-device")) call("standin_device_memory", &counts, NULL);
        memcpy(counts, (int[]){0, 1, 2, 3, 3, [16] = 100, 200, 300, 0, [31] = 80, 1, 1, 4, -1, 9, 11}, 38 * sizeof(int));
    } else if (!strcmp(order, "begin")) {
        OK(begin(stream, 0));
    } else if (!strcmp(order, "reset")) {
        OK(find("cuDevicePrimaryCtxReset", "_v2")(0));
        model = (Model){.rows = number};
    } else if (!strcmp(order, "fork")) {
        int status = 0;
        for (int child = 0; child < number && !status; child++, step(&model)) {
            if (!fork()) alarm(20), exit(!dlopen("libresolv.so.2", RTLD_NOW));
            wait(&status);
        }
        return status;
    } else if (!strcmp(order, "fail") || !strcmp(order, "fill_memory")) {
        call(*text ? "standin_fail" : "standin_fill_memory", text, NULL);
    } else if (!strcmp(order, "other-hook")) {
        return *(long *)dlsym(RTLD_DEFAULT, "other_hook_launches");
    } else if (!strcmp(order, "logging")) {
        return standin_is_logging();
    } else {
        assert(!strcmp(order, "count"));
        return strcmp(text, "steps") ? count(text) : steps;
    }
    return 0;
}

int main(int argument_count, char **arguments) {
    assert(argument_count == 2);
    way = arguments[1];
    driver = dlopen("libcuda.so.1", RTLD_NOW);
    launch = find("cuLaunchKernel", ""), launch_ex = find("cuLaunchKernelEx", "");
    launch_cooperative = find("cuLaunchCooperativeKernel", ""), encode = find("cuTensorMapEncodeTiled", "");
    begin = find("cuStreamBeginCapture", "_v2"), end = find("cuStreamEndCapture", "");
    instantiate = find("cuGraphInstantiateWithFlags", ""), replay = find("cuGraphLaunch", "");
    update = find("cuGraphExecKernelNodeSetParams", "_v2");
    destroy = find("cuGraphDestroy", ""), destroy_exec = find("cuGraphExecDestroy", "");
    setbuf(stdin, NULL), setbuf(stdout, NULL);
    for (char line[96];;) {
        while (!poll(&(struct pollfd){.fd = 0, .events = POLLIN}, 1, running ? 1 : -1)) {
            step(prefill_every && steps % prefill_every == 0 ? &long_prefill : &model);
        }
        char order[48], text[48] = "";
        // Each kernel must have run once, with the arguments that it had at the time.
        if (!fgets(line, sizeof line, stdin)) return count("work") != work;
        sscanf(line, "%47s %47s", order, text);
        printf("%ld\n", obey(order, text));
    }
}
