// A stand-in for the CUDA driver, with an H100 for each UUID in CUDA_VISIBLE_DEVICES. The process has a
// context on each, and launches on the one whose number is LOCAL_RANK, or else on the first.
//
// Kernels run at once on a simulated clock, each for the time that its function states. Whatever the
// real driver would not survive, such as the use of a destroyed handle, ends the process.
#include <dlfcn.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cassert>
#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <set>
#include <stdexcept>
#include <string>
#include <vector>

#include "standin.h"

namespace {

enum { KERNEL = 0, MEM_ALLOC = 10, INVALID_VALUE = 1, OUT_OF_MEMORY = 2, ILLEGAL_STATE = 401, NOT_FOUND = 500 };
// These are attributes of a kernel node. No header knows the last.
enum { COOPERATIVE = 2, CLUSTER = 4, SCHEDULING = 5, OF_A_LATER_DRIVER = 40 };
// As on a GPU, a node that is no stamp starts a little later than a stamp would.
const uint64_t STAMP_NS = 1000, NODE_START_NS = 300;

struct Node {
    int type;
    Function *function;
    unsigned grid;
    uint64_t argument;
    Node *original;
    std::vector<uint64_t> arguments = {};
    std::vector<void *> addresses = {};
    // The argument came in a buffer, as cuBLAS passes its own.
    bool buffered = false;
    // As in the real driver, a captured node has a scheduling policy, and an added one has none.
    std::map<int, int> attributes = {{COOPERATIVE, 0}, {CLUSTER, 0}, {SCHEDULING, 1}, {OF_A_LATER_DRIVER, 0}};
};

struct Graph {
    std::vector<Node *> nodes;
    std::vector<std::pair<Node *, Node *>> edges;
    bool stamped, executable;
};

struct Capture {
    Graph *graph;
    Node *last;
};

struct NodeParams {
    Function *function;
    unsigned grid[3], block[3], shared;
    void **arguments, **extra, *kernel, *context;
};

Function stamp{"hopper_stamp", STAMP_NS, nullptr}, stamp_when_ready{"hopper_stamp_when_ready", STAMP_NS, nullptr},
    count_experts{"hopper_count_experts", 5 * STAMP_NS, "ppppp"};
// This is the only memory that the host has on the device.
int device_memory[1024];
uint64_t scratch[16384], clock_ns, free_bytes = 1ull << 30;
std::recursive_mutex &mutex = *new std::recursive_mutex;
auto &live = *new std::set<Graph *>;
auto &captures = *new std::map<uintptr_t, Capture>;
auto &failing = *new std::set<std::string>;
auto &counts = *new std::map<std::string, long>;
auto &events = *new std::set<uintptr_t>;
auto &unloaded = *new std::set<void *>;
auto &own_functions = *new std::map<std::string, void *>;
// Another thread's next call of this function stays in the driver, once it has done its work, until this changes.
auto &held = *new std::string;

struct Visit {
    const char *function;

    ~Visit() {
        if (syscall(SYS_gettid) == getpid()) return;
        std::unique_lock<std::recursive_mutex> lock(mutex);
        counts["other-threads-calls"]++;
        for (; held == function; lock.lock()) counts["held"] = 1, lock.unlock(), usleep(1000);
        counts["held"] = 0;
    }
};

// A call that is given this throws, as a stub or a profiler's callback may.
void throw_at_minus_one(intptr_t value) {
    if (value == -1) throw std::runtime_error("minus one");
}

void end_context() {
    live.clear(), captures.clear(), events.clear();
    counts["modules"] = 0;
}

// Gives each thread's own default stream a key.
uintptr_t stream_key(void *stream, bool per_thread) {
    static thread_local char own;
    uintptr_t handle = stream ? (uintptr_t)stream : per_thread ? 2 : 1;
    return handle == 2 ? (uintptr_t)&own : handle;
}

// An idle GPU's clock catches up with the host's.
void catch_up() {
    auto now = std::chrono::system_clock::now().time_since_epoch();
    clock_ns = std::max<uint64_t>(clock_ns, std::chrono::nanoseconds(now).count());
}

bool is_on_device(const void *address) { return address >= device_memory && address < std::end(device_memory); }

Node kernel_node(Function *function, unsigned grid, void **arguments, void **extra = nullptr) {
    assert(!arguments != !extra && !unloaded.count(function));
    if (extra) assert(extra[0] == (void *)1 && extra[2] == (void *)2 && *(size_t *)extra[3] == 8 && !extra[4]);
    Node node{KERNEL, function, grid, function->parameters ? 1 : *(uint64_t *)(extra ? extra[1] : arguments[0]), nullptr};
    node.buffered = extra;
    for (const char *kind = function->parameters; kind && *kind; kind++, arguments++) {
        node.arguments.push_back(*kind == 'p' ? *(uint64_t *)*arguments : *(uint32_t *)*arguments);
    }
    return node;
}

void run_count_experts(const std::vector<uint64_t> &arguments, uint64_t end) {
    auto *slot = (uint64_t *)arguments[0];
    auto *padded_rows = (int *)arguments[1], *experts = (int *)arguments[2];
    assert(is_on_device(padded_rows) && is_on_device(experts) && is_on_device(experts + arguments[4] - 1));
    uint64_t blocks = std::min(*padded_rows / arguments[3], arguments[4]);
    std::multiset<int> local(experts, experts + blocks);
    local.erase(-1);
    slot[0] = 1ull << 63 | std::set<int>(local.begin(), local.end()).size() << 40 | local.size() << 20 | blocks;
    slot[1] = end;
}

uint64_t run(const Node &node, uint64_t start, uintptr_t stream) {
    if (node.type != KERNEL) return start;
    if (node.function == &count_experts) {
        // Like a stamp, it stores the clock a stamp's time before its end.
        run_count_experts(node.arguments, start + count_experts.nanoseconds - STAMP_NS);
        return start + count_experts.nanoseconds;
    }
    if (node.function == &stamp || node.function == &stamp_when_ready) {
        assert(counts["modules"]);
        *(uint64_t *)node.argument = start;
        counts[stream == 1 ? "legacy-stamps" : "other-stamps"]++;
    } else {
        assert(node.attributes.at(SCHEDULING) == 1);
        counts["work"] += node.argument;
        counts["digest"] = ((counts["digest"] * 31ul + node.function->nanoseconds) * 31 + node.argument + node.grid) % 1000000007;
        start += stream ? 0 : NODE_START_NS;
    }
    return start + node.function->nanoseconds;
}

Node *add(Graph *graph, Node node, Node *after) {
    graph->nodes.push_back(new Node(node));
    if (after) graph->edges.push_back({after, graph->nodes.back()});
    return graph->nodes.back();
}

Graph *alive(Graph *graph) {
    assert(live.count(graph));
    return graph;
}

Graph *copy(Graph *graph) {
    Graph *clone = *live.insert(new Graph{{}, {}, alive(graph)->stamped, false}).first;
    std::map<Node *, Node *> twins;
    for (Node *node : graph->nodes) (twins[node] = add(clone, *node, nullptr))->original = node;
    for (auto [from, to] : graph->edges) clone->edges.push_back({twins[from], twins[to]});
    return clone;
}

int launch(Function *function, unsigned grid, uintptr_t stream, void **arguments, void **extra, bool cooperative = false) {
    Node node = kernel_node(function, grid, arguments, extra);
    throw_at_minus_one(node.argument);
    node.attributes[COOPERATIVE] = cooperative;
    if (auto capture = captures.find(stream); capture != captures.end()) {
        assert(function != &stamp && function != &stamp_when_ready);
        capture->second.last = add(capture->second.graph, node, capture->second.last);
        return 0;
    }
    if (function == &stamp_when_ready || stream == 3) catch_up();
    clock_ns = run(node, clock_ns, stream);
    return 0;
}

// Runs each node when those before it have ended, so that branches overlap.
int launch_graph(Graph *graph) {
    if (alive(graph)->stamped && failing.count("clone-launch")) return OUT_OF_MEMORY;
    counts["clone-launches"] += graph->stamped;
    catch_up();
    std::map<Node *, std::vector<Node *>> next;
    std::map<Node *, int> waits;
    std::map<Node *, uint64_t> starts;
    for (auto [from, to] : graph->edges) next[from].push_back(to), waits[to]++;
    std::vector<Node *> ready;
    for (Node *node : graph->nodes) {
        starts[node] = clock_ns;
        if (!waits[node]) ready.push_back(node);
    }
    for (size_t at = 0; at < ready.size(); at++) {
        uint64_t end = run(*ready[at], starts[ready[at]], 0);
        clock_ns = std::max(clock_ns, end);
        for (Node *to : next[ready[at]]) {
            starts[to] = std::max(starts[to], end);
            if (!--waits[to]) ready.push_back(to);
        }
    }
    assert(ready.size() == graph->nodes.size());
    return 0;
}

int destroy(Graph *graph) {
    live.erase(alive(graph));
    return 0;
}

int begin_capture(uintptr_t stream, Graph *again = nullptr) {
    throw_at_minus_one(stream);
    if (captures.count(stream)) return ILLEGAL_STATE;
    if (again) *alive(again) = {};
    captures[stream] = {again ? again : *live.insert(new Graph{}).first, nullptr};
    return 0;
}

int end_capture(uintptr_t stream, Graph **graph) {
    if (!captures.count(stream)) return ILLEGAL_STATE;
    *graph = captures.extract(stream).mapped().graph;
    return 0;
}

int find(const char *name, void **address, uint64_t flags, const char *version) {
#ifdef OWN_TABLE
    // As in the real driver, the loader has no part in these addresses.
    auto lookup = [](const std::string &full) { return own_functions[full]; };
#else
    // A library that is linked with this file can then replace a function.
    Dl_info own;
    dladdr((void *)&find, &own);
    auto lookup = [&](const std::string &full) { return dlsym(dlopen(own.dli_fname, RTLD_LAZY | RTLD_NOLOAD), full.c_str()); };
#endif
    std::string twin = flags & 2 ? "_ptsz" : "";
    for (std::string suffix : {version + twin, twin, std::string(version), std::string()}) {
        if ((*address = lookup(name + suffix))) return 0;
    }
    return NOT_FOUND;
}

}  // namespace

#define API(name, parameters, ...)                                                           \
    extern "C" int name parameters {                                                         \
        Visit visit{#name};                                                                  \
        std::lock_guard<std::recursive_mutex> lock(mutex);                                   \
        if (failing.count(#name)) return OUT_OF_MEMORY;                                      \
        __VA_ARGS__;                                                                         \
        return 0;                                                                            \
    }                                                                                        \
    extern "C" int own_##name parameters __attribute__((alias(#name), visibility("hidden"))); \
    static const bool is_listed_##name = own_functions.emplace(#name, (void *)own_##name).second;
// These come as a pair: for the legacy default stream, and for each thread's own.
#define STREAM_API(name, parameters, ...)                                     \
    API(name, parameters, const bool per_thread = false; __VA_ARGS__) \
    API(name##_ptsz, parameters, const bool per_thread = true; __VA_ARGS__)

API(cuGetProcAddress, (const char *name, void **address, int version, uint64_t flags),
    return find(name, address, flags, version >= 12000 || strcmp(name, "cuGetProcAddress") ? "_v2" : ""))
API(cuGetProcAddress_v2, (const char *name, void **address, int version, uint64_t flags, int *status),
    *status = 0; return find(name, address, flags, version == 13090 ? "_v9" : "_v2"))

API(cuDeviceGetCount, (int *count), std::string all = getenv("CUDA_VISIBLE_DEVICES"); *count = 1 + std::count(all.begin(), all.end(), ','))
API(cuDeviceGetUuid_v2, (unsigned char *uuid, int device), {
    // A UUID and its comma take 41 characters.
    std::string hex = getenv("CUDA_VISIBLE_DEVICES") + 41 * device + 4;
    hex.erase(std::remove(hex.begin(), hex.end(), '-'), hex.end());
    for (int at = 0; at < 16; at++) uuid[at] = std::stoi(hex.substr(2 * at, 2), nullptr, 16);
})
API(cuDeviceGetAttribute, (int *value, int attribute, int),
    *value = std::map<int, int>{{16, 132}, {38, 50 << 20}, {39, 2048}, {75, 9}, {76, 0}, {81, 233472}, {82, 65536}, {106, 32}, {111, 1024}}.at(attribute))
API(cuDevicePrimaryCtxGetState, (int, unsigned *, int *active), *active = !counts["released"])
API(cuDevicePrimaryCtxRelease_v2, (int), end_context(); counts["released"] = 1)
API(cuDevicePrimaryCtxRetain, (uintptr_t * context, int), *context = 16; counts["released"] = 0)
API(cuDevicePrimaryCtxReset_v2, (int), end_context())
API(cuCtxDestroy_v2, (void *), end_context())
API(cuCtxDetach, (void *), end_context())
API(cuGreenCtxDestroy, (void *))
API(cuCtxGetCurrent, (uintptr_t * context), *context = 16)
API(cuCtxGetDevice, (int *device), *device = getenv("LOCAL_RANK") ? atoi(getenv("LOCAL_RANK")) : 0)
API(cuCtxSetCurrent, (void *))
API(cuThreadExchangeStreamCaptureMode, (int *))
API(cuStreamCreate, (uintptr_t * stream, unsigned), *stream = 3)
API(cuStreamDestroy_v2, (void *))
API(cuStreamWaitEvent, (void *, uintptr_t event, unsigned), assert(events.count(event)); counts["event-waits"]++)
API(cuEventCreate, (uintptr_t * event, unsigned), events.insert(*event = ++counts["events-made"]))
API(cuEventRecord, (uintptr_t event, void *), assert(events.count(event)))
API(cuEventDestroy_v2, (uintptr_t event), assert(events.erase(event)))

// These two take as long as their first argument says.
API(cuMemCreate, (long *microseconds), usleep(*microseconds))
API(cuMemcpyDtoH_v2, (long *microseconds), usleep(*microseconds))

API(cuMemGetInfo_v2, (uint64_t * free, uint64_t *), *free = free_bytes)
API(cuMemHostRegister_v2, (void *, size_t, unsigned))
API(cuMemHostGetDevicePointer_v2, (void **device, void *host, unsigned), *device = host)
API(cuMemcpyDtoHAsync_v2, (void *to, void *from, size_t bytes, void *), {
    assert((from >= scratch && from < std::end(scratch)) || (is_on_device(from) && is_on_device((char *)from + bytes - 1)));
    memcpy(to, from, bytes);
})
API(cuMemGetAddressRange_v2, (void **start, size_t *bytes, void *address),
    if (!is_on_device(address)) return NOT_FOUND; *start = device_memory, *bytes = sizeof device_memory)

API(cuModuleLoadData, (void **module, const char *), *module = scratch; counts["modules"]++)
// Each of the host's functions is a module of its own.
API(cuModuleUnload, (void *module), throw_at_minus_one((intptr_t)module); unloaded.insert(module))
API(cuModuleGetGlobal_v2, (void **address, size_t *bytes, void *, const char *), *address = scratch, *bytes = sizeof scratch)
API(cuModuleGetFunction, (Function * *function, void *, const char *name), 
    for (Function *own : {&stamp, &stamp_when_ready, &count_experts}) if (!strcmp(name, own->name)) *function = own)
API(cuFuncGetName, (const char **name, Function *function), *name = function->name)
API(cuFuncGetAttribute, (int *value, int attribute, Function *), *value = attribute == 4 ? 168 : 0)
API(cuFuncGetParamInfo, (Function * function, size_t index, size_t *, size_t *bytes), {
    const char *kinds = function->parameters ? function->parameters : "p";
    if (index >= strlen(kinds)) return INVALID_VALUE;
    *bytes = std::map<char, int>{{'w', 4}, {'p', 8}, {'s', 12}}.at(kinds[index]);
})
API(cuKernelGetName, (), return 1)
API(cuKernelGetFunction, (), return 1)
API(cuOccupancyMaxActiveBlocksPerMultiprocessor, (int *blocks, Function *, int threads, size_t), *blocks = 384 / threads)
API(cuOccupancyMaxActiveClusters, (int *clusters, Function *, const LaunchConfig *), *clusters = 30)
API(cuTensorMapEncodeTiled, (void *, int, unsigned, void *, void *, void *, void *, void *, int, int, int, int last), assert(last == 12))

STREAM_API(cuLaunchKernel, (Function * function, unsigned grid, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void *stream, void **arguments, void **extra),
           return launch(function, grid, stream_key(stream, per_thread), arguments, extra))
STREAM_API(cuLaunchCooperativeKernel, (Function * function, unsigned grid, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void *stream, void **arguments),
           return launch(function, grid, stream_key(stream, per_thread), arguments, nullptr, true))
STREAM_API(cuLaunchKernelEx, (const LaunchConfig *config, Function *function, void **arguments, void **extra),
           return launch(function, config->grid[0], stream_key(config->stream, per_thread), arguments, extra))
STREAM_API(cuStreamBeginCapture_v2, (void *stream, int), return begin_capture(stream_key(stream, per_thread)))
STREAM_API(cuStreamBeginRecaptureToGraph, (void *stream, int, Graph *graph, void *, void *), return begin_capture(stream_key(stream, per_thread), graph))
STREAM_API(cuStreamEndCapture, (void *stream, Graph **graph), return end_capture(stream_key(stream, per_thread), graph))
STREAM_API(cuGraphLaunch, (Graph * exec, void *stream), (void)per_thread; throw_at_minus_one((intptr_t)stream); return launch_graph(exec))
API(cuStreamGetCaptureInfo_v3, (void *stream, int *status, uint64_t *, Graph **graph, Node ***last, void **, size_t *count), {
    auto capture = captures.find(stream_key(stream, false));
    if ((*status = capture != captures.end())) *graph = capture->second.graph, *last = &capture->second.last, *count = **last != nullptr;
})

API(cuGraphGetNodes, (Graph * graph, Node **nodes, size_t *count), {
    *count = alive(graph)->nodes.size();
    if (nodes) std::copy(graph->nodes.begin(), graph->nodes.end(), nodes);
})
API(cuGraphGetEdges_v2, (Graph * graph, Node **from, Node **to, void *, size_t *count), {
    *count = alive(graph)->edges.size();
    for (size_t at = 0; from && at < *count; at++) std::tie(from[at], to[at]) = graph->edges[at];
    if (from && failing.count("edges")) *from = nullptr;
})
API(cuGraphRemoveDependencies_v2, (Graph * graph, Node **, Node **, void *, size_t count), assert(count == graph->edges.size()); graph->edges.clear())
API(cuGraphAddDependencies_v2, (Graph * graph, Node **from, Node **to, void *, size_t), graph->edges.push_back({*from, *to}))
API(cuGraphAddKernelNode_v2, (Node * *node, Graph *graph, Node **after, size_t count, const NodeParams *params), {
    graph->stamped = true;
    *node = add(graph, kernel_node(params->function, params->grid[0], params->arguments, params->extra), count ? *after : nullptr);
    (*node)->attributes[SCHEDULING] = 0;
})
API(cuGraphDestroyNode, (Node * node), {
    auto has_it = [&](Graph *graph) { return std::count(graph->nodes.begin(), graph->nodes.end(), node); };
    Graph *graph = *std::find_if(live.begin(), live.end(), has_it);
    assert(node->original && graph->edges.empty());
    graph->nodes.erase(std::find(graph->nodes.begin(), graph->nodes.end(), node));
    *node = {};
})
API(cuGraphNodeGetType, (Node * node, int *type), *type = node->type)
API(cuGraphKernelNodeGetParams_v2, (Node * node, NodeParams *params), {
    static size_t size = sizeof node->argument;
    *params = {node->function, {node->grid, 1, 1}, {384, 1, 1}, 0, nullptr, nullptr, nullptr, nullptr};
    node->addresses.clear();
    if (node->buffered) node->addresses = {(void *)2, &size, (void *)1, &node->argument, nullptr};
    else if (!node->function->parameters) node->addresses = {&node->argument};
    for (uint64_t &argument : node->arguments) node->addresses.push_back(&argument);
    (node->buffered ? params->extra : params->arguments) = node->addresses.data();
})
API(cuGraphKernelNodeGetAttribute, (Node * node, int id, int *value),
    if (!node->attributes.count(id)) return INVALID_VALUE; *value = node->attributes[id])
API(cuGraphKernelNodeSetAttribute, (Node * node, int id, int *value), if (!failing.count("attributes")) node->attributes.at(id) = *value)
API(cuGraphChildGraphNodeGetGraph, (), return 1)
API(cuGraphClone, (Graph * *clone, Graph *graph), *clone = copy(graph))
API(cuGraphNodeFindInClone, (Node * *twin, Node *node, Graph *clone),
    *twin = *std::find_if(clone->nodes.begin(), clone->nodes.end(), [&](Node *own) { return own->original == node; }))
API(cuGraphInstantiateWithFlags, (Graph * *exec, Graph *graph, uint64_t), assert(!graph->stamped || captures.empty()); (*exec = copy(graph))->executable = true)
API(cuGraphExecGetFlags, (Graph * exec, uint64_t *flags), alive(exec); *flags = 0)
API(cuGraphExecKernelNodeSetParams_v2, (Graph * exec, void *, uint64_t *argument), for (Node *node : alive(exec)->nodes) node->argument = *argument)
// No header has this version.
API(cuGraphExecUpdate_v9, (long, long, long, long, long, long, Graph *exec, uint64_t argument), for (Node *node : alive(exec)->nodes) node->argument = argument)
API(cuGraphUpload, (Graph * exec, void *), alive(exec))
API(cuGraphDestroy, (Graph * graph), return destroy(graph))
API(cuGraphExecDestroy, (Graph * exec), return destroy(exec))

API(standin_device_memory, (int **memory), *memory = device_memory)
API(standin_fail, (const char *name), failing.insert(name))
API(standin_hold, (const char *name), held = name)
API(standin_fill_memory, (), free_bytes = 0)
API(standin_count, (const char *name, long *count), {
    counts["graphs"] = live.size();
    counts["events"] = events.size();
    counts["kept-nodes"] = 0;
    for (Graph *graph : live) counts["kept-nodes"] += graph->executable ? 0 : graph->nodes.size();
    *count = counts[name];
})
API(standin_set_later_attribute, (void *graph), ((Graph *)graph)->nodes[0]->attributes[OF_A_LATER_DRIVER] = 1)
API(standin_add_memory_node, (void *graph), add((Graph *)graph, {MEM_ALLOC, nullptr, 0, 0, nullptr}, nullptr))
// Puts a kernel beside the graph's second node, as a fork and a join in a capture do.
API(standin_add_branch, (void *handle, Function *function), {
    Graph *graph = (Graph *)handle;
    Node *branch = add(graph, {KERNEL, function, 1, 0, nullptr}, graph->nodes[0]);
    graph->edges.push_back({branch, graph->nodes[2]});
})
