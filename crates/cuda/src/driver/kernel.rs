//! Kernels: their names and resources, how they are launched, and the probe's own.

use std::ffi::{CStr, CString, c_char, c_void};
use std::ptr;

use hopper_protocol::TensorMap;

use super::{Function, Module, Stream};
use crate::library::{c_text, call};
use crate::sys::driver::*;
use crate::{Cuda, Error};

const MAX_TENSOR_RANK: u32 = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LaunchConfig {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub dynamic_shared_bytes: u32,
    pub cluster: Option<[u32; 3]>,
}

/// What a kernel was compiled to need.
#[derive(Clone, Copy, Debug)]
pub struct Resources {
    /// The kernel as it is loaded in the current context.
    function: Function,
    pub registers: u32,
    pub static_shared_bytes: u32,
    pub cluster: Option<[u32; 3]>,
}

impl LaunchConfig {
    /// # Safety
    /// `config.attrs` must be null, or point to `config.numAttrs` attributes.
    pub unsafe fn from_raw(config: &CUlaunchConfig) -> Self {
        let attributes = match config.attrs.is_null() {
            true => &[],
            // SAFETY: the caller's promise.
            false => unsafe { std::slice::from_raw_parts(config.attrs, config.numAttrs as usize) },
        };
        let cluster = attributes
            .iter()
            .find(|attribute| attribute.id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION);
        Self {
            grid: [config.gridDimX, config.gridDimY, config.gridDimZ],
            block: [config.blockDimX, config.blockDimY, config.blockDimZ],
            dynamic_shared_bytes: config.sharedMemBytes,
            cluster: cluster.and_then(|attribute| cluster_of(&attribute.value)),
        }
    }
}

/// Reads the first three words. A cluster of one block is none.
pub(super) fn cluster_of(words: &[u32]) -> Option<[u32; 3]> {
    let cluster = *words.first_chunk()?;
    (!cluster.contains(&0) && cluster != [1; 3]).then_some(cluster)
}

/// Describes the arguments of a `cuTensorMapEncodeTiled` that the driver has accepted.
///
/// # Safety
/// Both arrays must have `rank` elements.
pub unsafe fn tensor_map(
    data_type: u32,
    rank: u32,
    dims: *const u64,
    box_dims: *const u32,
) -> Option<TensorMap> {
    // These sizes are in the order of `CUtensorMapDataType`. The packed types that follow have no whole size.
    let element_bytes = *[1, 2, 4, 4, 8, 8, 2, 4, 8, 2, 4, 4, 4].get(data_type as usize)?;
    let rank = rank.min(MAX_TENSOR_RANK) as usize;
    // SAFETY: the caller's promise.
    unsafe {
        Some(TensorMap {
            element_bytes,
            dims: std::slice::from_raw_parts(dims, rank).into(),
            box_dims: std::slice::from_raw_parts(box_dims, rank).into(),
        })
    }
}

/// The addresses of a kernel's arguments, as a launch takes them.
pub(super) fn pointers<const N: usize>(arguments: &[u64; N]) -> [*const c_void; N] {
    arguments
        .each_ref()
        .map(|argument| ptr::from_ref(argument).cast())
}

impl Cuda {
    /// The name is mangled. Asking for it does not load the kernel.
    pub fn kernel_name(&self, function: Function) -> Result<CString, Error> {
        let mut name = ptr::null();
        // SAFETY: the declared signatures. Each refuses the other's kind of handle, and the name lasts
        // as long as its module.
        unsafe {
            call!(self.0, cuFuncGetName(&mut name => *mut *const c_char, function.0 => usize)).or_else(
                |_| call!(self.0, cuKernelGetName(&mut name => *mut *const c_char, function.0 => usize)),
            )?;
            Ok(c_text(name).into())
        }
    }

    pub fn resources(&self, function: Function) -> Result<Resources, Error> {
        self.resources_of_loaded(function).or_else(|_| {
            let mut loaded = Function(0);
            // SAFETY: the declared signature; it writes one handle.
            unsafe {
                call!(self.0, cuKernelGetFunction(&mut loaded => *mut Function, function.0 => usize))
            }?;
            self.resources_of_loaded(loaded)
        })
    }

    fn resources_of_loaded(&self, function: Function) -> Result<Resources, Error> {
        let get = |attribute: u32| {
            let mut value = 0;
            // SAFETY: the declared signature; it writes one integer, which is never negative.
            unsafe {
                call!(self.0, cuFuncGetAttribute(&mut value => *mut u32, attribute => u32, function.0 => usize))
            }?;
            Ok::<_, Error>(value)
        };
        let cluster = [
            CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH,
            CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT,
            CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH,
        ];
        Ok(Resources {
            function,
            registers: get(CU_FUNC_ATTRIBUTE_NUM_REGS)?,
            static_shared_bytes: get(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)?,
            cluster: cluster_of(&cluster.map(|attribute| get(attribute).unwrap_or(0))),
        })
    }

    /// The blocks of this launch that fit on an SM at once.
    pub fn max_active_blocks(&self, kernel: &Resources, launch: &LaunchConfig) -> Option<u32> {
        let threads = launch.block.into_iter().try_fold(1, u32::checked_mul)?;
        let mut blocks = 0;
        // SAFETY: the declared signature; it writes one integer.
        unsafe {
            call!(self.0, cuOccupancyMaxActiveBlocksPerMultiprocessor(
                &mut blocks => *mut u32, kernel.function.0 => usize, threads => u32,
                launch.dynamic_shared_bytes as usize => usize
            ))
        }
        .ok()?;
        (blocks > 0).then_some(blocks)
    }

    /// The clusters of this launch that fit on the device at once.
    pub fn max_active_clusters(&self, kernel: &Resources, launch: &LaunchConfig) -> Option<u32> {
        let mut attribute = CUlaunchAttribute::ZERO;
        attribute.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
        attribute.value[..3].copy_from_slice(&launch.cluster?);
        let mut config = CUlaunchConfig::ZERO;
        [config.gridDimX, config.gridDimY, config.gridDimZ] = launch.grid;
        [config.blockDimX, config.blockDimY, config.blockDimZ] = launch.block;
        config.sharedMemBytes = launch.dynamic_shared_bytes;
        config.attrs = &attribute;
        config.numAttrs = 1;
        let mut clusters = 0;
        // SAFETY: the declared signature; it reads the configuration and writes one integer.
        unsafe {
            call!(self.0, cuOccupancyMaxActiveClusters(
                &mut clusters => *mut u32, kernel.function.0 => usize, &config => *const CUlaunchConfig
            ))
        }
        .ok()?;
        (clusters > 0).then_some(clusters)
    }

    /// Compiles PTX for the current context, which keeps the module for good.
    pub fn load_module(&self, ptx: &CStr) -> Result<Module, Error> {
        let mut module = Module(0);
        // SAFETY: the declared signature; it reads a C string and writes one handle.
        unsafe {
            call!(self.0, cuModuleLoadData(&mut module => *mut Module, ptx.as_ptr() => *const c_char))
        }?;
        Ok(module)
    }

    pub fn module_function(&self, module: Module, name: &CStr) -> Result<Function, Error> {
        let mut function = Function(0);
        // SAFETY: the declared signature; it reads a C string and writes one handle.
        unsafe {
            call!(self.0, cuModuleGetFunction(
                &mut function => *mut Function, module.0 => usize, name.as_ptr() => *const c_char
            ))
        }?;
        Ok(function)
    }

    /// The device address and the bytes of a variable.
    pub fn module_variable(&self, module: Module, name: &CStr) -> Result<(u64, usize), Error> {
        let mut address = 0;
        let mut bytes = 0;
        // SAFETY: the declared signature; it reads a C string and writes two integers.
        unsafe {
            call!(self.0, cuModuleGetGlobal_v2(
                &mut address => *mut u64, &mut bytes => *mut usize, module.0 => usize, name.as_ptr() => *const c_char
            ))
        }?;
        Ok((address, bytes))
    }

    /// Launches one thread of a kernel whose parameters are `N` words.
    pub fn launch_thread<const N: usize>(
        &self,
        function: Function,
        arguments: [u64; N],
        stream: Stream,
    ) -> Result<(), Error> {
        self.launch_block(function, 1, arguments, stream)
    }

    /// Launches one block of such a kernel.
    pub fn launch_block<const N: usize>(
        &self,
        function: Function,
        threads: u32,
        arguments: [u64; N],
        stream: Stream,
    ) -> Result<(), Error> {
        let pointers = pointers(&arguments);
        // SAFETY: the declared signature; the driver copies the arguments before it returns.
        unsafe {
            call!(self.0, cuLaunchKernel(
                function.0 => usize, 1 => u32, 1 => u32, 1 => u32, threads => u32, 1 => u32, 1 => u32, 0 => u32,
                stream.0 => usize, pointers.as_ptr() => *const *const c_void, 0 => usize
            ))
        }
    }
}
