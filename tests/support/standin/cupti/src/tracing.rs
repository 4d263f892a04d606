//! This module stands in for CUPTI's callbacks and activity records, and the launches and captures
//! that cause them.

use std::collections::BTreeSet;
use std::ffi::c_void;
use std::ptr;
use std::sync::{Mutex, MutexGuard};

use hopper_cupti::sys::*;

use crate::{has_fault, now_ns};

type Callback = extern "C" fn(usize, u32, u32, *const c_void);
type OnRequest = extern "C" fn(&mut *mut CUpti_ActivityKernel9, &mut usize, &mut usize);
type OnComplete = extern "C" fn(usize, u32, *mut CUpti_ActivityKernel9, usize, usize);

/// This is added to a node's id to give its clone's.
const CLONE: u64 = 1 << 32;
const ILLEGAL_STATE: u32 = 401;
const KERNEL_NS: u64 = 10_000;

struct State {
    subscriber: Option<Callback>,
    enabled: BTreeSet<(u32, u32)>,
    buffers: Option<(OnRequest, OnComplete)>,
    tracing: bool,
    capturing: bool,
    last_id: u32,
    /// These are the kernel nodes of the last capture.
    graph: Vec<u64>,
    /// Each launch has a start, a node and a correlation id.
    launches: Vec<(u64, u64, u32)>,
}

static STATE: Mutex<State> = Mutex::new(State {
    subscriber: None,
    enabled: BTreeSet::new(),
    buffers: None,
    tracing: false,
    capturing: false,
    last_id: 0,
    graph: Vec::new(),
    launches: Vec::new(),
});

fn state() -> MutexGuard<'static, State> {
    STATE.lock().unwrap()
}

/// This guards the calls that the real CUPTI does not survive during a capture. A panic here ends
/// the host.
fn outside_capture() -> MutexGuard<'static, State> {
    let state = state();
    assert!(!state.capturing, "CUPTI was called during a capture");
    state
}

fn next_id() -> u32 {
    let mut state = state();
    state.last_id += 1;
    state.last_id
}

fn notify<T>(domain: u32, id: u32, data: &T) {
    let subscriber = Some(state())
        .filter(|state| state.enabled.contains(&(domain, id)))
        .and_then(|state| state.subscriber);
    if let Some(subscriber) = subscriber {
        subscriber(0, domain, id, ptr::from_ref(data).cast());
    }
}

fn driver_call(id: u32, correlation: u32, work: impl FnOnce()) {
    let data = |site| CUpti_CallbackData {
        callbackSite: site,
        functionReturnValue: &0,
        correlationId: correlation,
        ..CUpti_CallbackData::ZERO
    };
    notify(CUPTI_CB_DOMAIN_DRIVER_API, id, &data(CUPTI_API_ENTER));
    work();
    notify(CUPTI_CB_DOMAIN_DRIVER_API, id, &data(CUPTI_API_ENTER + 1));
}

/// A node's handle is its id.
fn node_event(id: u32, node: u64, original: u64) {
    let graph = CUpti_GraphData {
        node: node as *mut c_void,
        originalNode: original as *mut c_void,
        ..CUpti_GraphData::ZERO
    };
    notify(
        CUPTI_CB_DOMAIN_RESOURCE,
        id,
        &CUpti_ResourceData {
            resourceDescriptor: ptr::from_ref(&graph).cast(),
            ..CUpti_ResourceData::ZERO
        },
    );
}

fn new_node() -> u64 {
    let node = next_id().into();
    node_event(CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED, node, 0);
    node
}

fn run_kernel(node: u64, correlation: u32) {
    let mut state = state();
    if state.tracing {
        state
            .launches
            .push((now_ns() - KERNEL_NS, node, correlation));
    }
}

/// The record is that of the 8-row QKV GEMM of an H200.
fn record((start, node, correlation): (u64, u64, u32)) -> CUpti_ActivityKernel9 {
    CUpti_ActivityKernel9 {
        kind: CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
        name: c"nvjet_sm90_tst_64x8_64x16_4x1_v_bz_TNT".as_ptr(),
        start,
        end: start + KERNEL_NS,
        graphNodeId: node,
        correlationId: correlation,
        gridX: 4,
        gridY: 24,
        gridZ: 1,
        blockX: 384,
        blockY: 1,
        blockZ: 1,
        registersPerThread: 168,
        dynamicSharedMemory: 164_308,
        ..CUpti_ActivityKernel9::ZERO
    }
}

crate::export! {
    cuptiGetVersion(version: &mut u32) { *version = if has_fault("old") { 26 } else { 130_001 }; 0 }
    cuptiGetTimestamp(now: &mut u64) { *now = now_ns(); 0 }
    cuptiGetDeviceId(_: usize, device: &mut i32) { *device = 0; 0 }
    cuptiGetGraphNodeId(node: u64, id: &mut u64) { *id = node; 0 }
    cuptiSubscribe(_: &mut usize, callback: Callback, _: usize) {
        let mut state = state();
        if state.subscriber.is_some() {
            return 39;
        }
        state.subscriber = Some(callback);
        0
    }
    cuptiUnsubscribe(_: usize) {
        let mut state = state();
        state.subscriber = None;
        state.enabled.clear();
        0
    }
    cuptiEnableCallback(on: u32, _: usize, domain: u32, id: u32) {
        assert_eq!(state().last_id, 0, "a callback was switched after launches began");
        if on == 0 { state().enabled.remove(&(domain, id)) } else { state().enabled.insert((domain, id)) };
        0
    }
    cuptiActivityRegisterCallbacks(request: OnRequest, complete: OnComplete) { state().buffers = Some((request, complete)); 0 }
    cuptiActivityEnable(_: u32) { outside_capture().tracing = true; 0 }
    cuptiActivityDisable(_: u32) { outside_capture().tracing = false; 0 }
    cuptiActivityFlushAll(_: u32) {
        let (launches, buffers) = {
            let mut state = outside_capture();
            (std::mem::take(&mut state.launches), state.buffers)
        };
        let Some((request, complete)) = buffers else { return 0 };
        for chunk in launches.chunks(100) {
            let mut buffer = ptr::null_mut();
            let mut size = 0;
            let valid = chunk.len() * size_of::<CUpti_ActivityKernel9>();
            request(&mut buffer, &mut size, &mut 0);
            assert!(valid <= size);
            for (index, &launch) in chunk.iter().enumerate() {
                // SAFETY: the buffer has room for the chunk.
                unsafe { buffer.add(index).write(record(launch)) };
            }
            complete(0, 0, buffer, size, valid);
        }
        0
    }
    cuptiActivityGetNextRecord(buffer: usize, valid: usize, record: &mut usize) {
        *record = if *record == 0 { buffer } else { *record + size_of::<CUpti_ActivityKernel9>() };
        if *record < buffer + valid { 0 } else { 12 }
    }

    standin_create_context() {
        notify(CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_CONTEXT_CREATED, &CUpti_ResourceData::ZERO);
        0
    }
    standin_is_tracing() { state().tracing.into() }
    standin_begin_capture() {
        driver_call(CUPTI_DRIVER_TRACE_CBID_cuStreamBeginCapture_v2, 0, || state().capturing = true);
        let old = std::mem::take(&mut state().graph);
        old.into_iter().for_each(|node| node_event(CUPTI_CBID_RESOURCE_GRAPHNODE_DESTROY_STARTING, node + CLONE, 0));
        0
    }
    // This instantiates the graph and destroys the original, as PyTorch does.
    standin_end_capture() {
        driver_call(CUPTI_DRIVER_TRACE_CBID_cuStreamEndCapture, 0, || state().capturing = false);
        let graph = state().graph.clone();
        for node in graph {
            node_event(CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED, node + CLONE, node);
            node_event(CUPTI_CBID_RESOURCE_GRAPHNODE_DESTROY_STARTING, node, 0);
        }
        0
    }
    // Another stream, which is not capturing, is told to end a capture.
    standin_fail_to_end_capture() {
        let data = CUpti_CallbackData {
            callbackSite: CUPTI_API_ENTER + 1,
            functionParams: ptr::from_ref(&99_usize).cast(),
            functionReturnValue: &ILLEGAL_STATE,
            ..CUpti_CallbackData::ZERO
        };
        notify(CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_cuStreamEndCapture, &data);
        0
    }
    // In a capture a memset node comes first, as it does for cuBLAS's large GEMMs.
    standin_launch() {
        let correlation = next_id();
        let capturing = state().capturing;
        if capturing {
            new_node();
        }
        driver_call(CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx, correlation, || match capturing {
            true => {
                let node = new_node();
                state().graph.push(node);
            }
            false => run_kernel(0, correlation),
        });
        0
    }
    standin_replay() {
        let correlation = next_id();
        let graph = state().graph.clone();
        graph.into_iter().for_each(|node| run_kernel(node + CLONE, correlation));
        0
    }
}
