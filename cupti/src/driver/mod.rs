//! The driver calls with which the probe reads and times launches.
//!
//! A handle is valid until the host destroys its object or its context. The probe hooks those calls
//! and forgets the handle first, which is the promise that each `from_raw` asks for.

mod graph;
mod kernel;
mod memory;
mod stream;

pub use graph::{Edges, Exec, Graph, Node, NodeKind, OwnedExec, OwnedGraph};
pub use kernel::{Function, LaunchConfig, Module, Resources, tensor_map};
pub use memory::MappedWords;
pub use stream::{CaptureState, Event, Stream, StreamId};

pub(crate) const FUNCTIONS: &[&str] = &[
    "cuCtxGetCurrent",
    "cuCtxGetDevice",
    "cuEventCreate",
    "cuEventDestroy_v2",
    "cuEventRecord",
    "cuFuncGetAttribute",
    "cuFuncGetName",
    "cuGraphAddDependencies_v2",
    "cuGraphAddKernelNode_v2",
    "cuGraphChildGraphNodeGetGraph",
    "cuGraphClone",
    "cuGraphDestroy",
    "cuGraphExecDestroy",
    "cuGraphExecGetFlags",
    "cuGraphGetEdges_v2",
    "cuGraphGetNodes",
    "cuGraphInstantiateWithFlags",
    "cuGraphKernelNodeGetAttribute",
    "cuGraphKernelNodeGetParams_v2",
    "cuGraphLaunch",
    "cuGraphNodeFindInClone",
    "cuGraphNodeGetType",
    "cuGraphRemoveDependencies_v2",
    "cuGraphUpload",
    "cuKernelGetFunction",
    "cuKernelGetName",
    "cuLaunchKernel",
    "cuMemGetInfo_v2",
    "cuMemHostGetDevicePointer_v2",
    "cuMemHostRegister_v2",
    "cuMemcpyDtoHAsync_v2",
    "cuModuleGetFunction",
    "cuModuleGetGlobal_v2",
    "cuModuleLoadData",
    "cuOccupancyMaxActiveClusters",
    "cuStreamCreate",
    "cuStreamGetCaptureInfo_v3",
    "cuStreamWaitEvent",
];

macro_rules! handles {
    ($($(#[$doc:meta])* $name:ident)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[repr(transparent)]
        pub struct $name(pub(super) usize);

        impl $name {
            /// # Safety
            /// The handle must be valid whenever it is passed to the driver.
            pub unsafe fn from_raw(handle: usize) -> Self {
                Self(handle)
            }
        }
    )*};
}
use handles;

impl crate::Cuda {
    /// Drivers before 545, which is CUDA 12.3's, cannot name a kernel or describe a graph's edges.
    pub fn check_launch_functions(&self) -> Result<(), crate::Error> {
        // SAFETY: an address is a `usize`, and none is called.
        FUNCTIONS.iter().try_for_each(|name| unsafe { self.0.function::<usize>(name) }.map(drop))
    }
}
