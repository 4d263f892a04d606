//! What a thread knows about the kernels that it launches.

use std::ffi::CString;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use hopper_cuda::Cuda;
use hopper_cuda::driver::{Arguments, Function, LaunchConfig, Packer, Resources, Signature};
use hopper_names::{Marks, demangle};
use rustc_hash::FxHashMap;

use super::operands::Operands;
use crate::log;
use crate::shapes::Shape;
use crate::table::{Geometry, KernelRef};

/// A thread that has met more kernels or forms of launch than this starts over.
const MAX_ENTRIES: usize = 8192;

/// It grows whenever code is unloaded, after which a handle may name another kernel.
static GENERATION: AtomicU64 = AtomicU64::new(0);

pub fn forget_all() {
    GENERATION.fetch_add(1, Relaxed);
}

pub fn generation() -> u64 {
    GENERATION.load(Relaxed)
}

struct Known {
    name: CString,
    marks: Marks,
    resources: OnceLock<Option<Resources>>,
    signature: OnceLock<Signature>,
}

/// A launch with all that a report says about its kernel.
pub struct Described {
    known: Arc<Known>,
    geometry: Geometry,
    shape: Option<Arc<Shape>>,
}

impl Described {
    pub fn marks(&self) -> Marks {
        self.known.marks
    }

    pub fn kernel(&self) -> KernelRef<'_> {
        KernelRef {
            name: &self.known.name,
            geometry: self.geometry,
            shape: self.shape.as_ref(),
        }
    }
}

#[derive(Default)]
pub struct Functions {
    generation: u64,
    /// The marks lie beside the key, which saves each launch a cache miss.
    known: FxHashMap<Function, (Marks, Arc<Known>)>,
    /// The driver's counts of the blocks that fit on an SM, and of the clusters that fit on the device.
    resident: FxHashMap<(Function, LaunchConfig), [Option<u32>; 2]>,
    /// It knows functions by their handles too, and so starts over with the rest.
    pub packer: Packer,
}

impl Functions {
    #[inline(always)]
    pub fn known_marks(&self, function: Function) -> Option<Marks> {
        self.known
            .get(&function)
            .filter(|_| self.generation == generation())
            .map(|&(marks, _)| marks)
    }

    pub fn marks(&mut self, cuda: &Cuda, function: Function) -> Marks {
        self.get(cuda, function).marks
    }

    /// Reads the arguments of a launch of `function`, if it is one of the few that are known.
    pub fn operands(
        &mut self,
        cuda: &Cuda,
        function: Function,
        arguments: Arguments,
        grid: [u32; 3],
    ) -> Option<Operands> {
        let known = self.get(cuda, function);
        let kind = known.marks.readable?;
        let signature = known.signature.get_or_init(|| cuda.signature(function));
        Operands::of(kind, &arguments.read(signature), grid)
    }

    pub fn describe(
        &mut self,
        cuda: &Cuda,
        function: Function,
        config: &LaunchConfig,
        shape: Option<Arc<Shape>>,
    ) -> Option<Described> {
        let known = Arc::clone(self.get(cuda, function));
        let resources = (*known
            .resources
            .get_or_init(|| cuda.resources(function).ok()))?;
        let config = LaunchConfig {
            cluster: config.cluster.or(resources.cluster),
            ..*config
        };
        // Neither count depends on the grid, which changes from step to step.
        let form = LaunchConfig {
            grid: [1; 3],
            ..config
        };
        let [max_active_blocks, max_active_clusters] =
            *self.resident.entry((function, form)).or_insert_with(|| {
                [
                    cuda.max_active_blocks(&resources, &config),
                    cuda.max_active_clusters(&resources, &config),
                ]
            });
        let geometry = Geometry {
            grid: config.grid,
            block: config.block,
            cluster: config.cluster,
            max_active_blocks,
            max_active_clusters,
            registers: resources.registers,
            shared_bytes: resources
                .static_shared_bytes
                .saturating_add(config.dynamic_shared_bytes),
            // The driver does not tell which carve-out it chose.
            shared_config_bytes: None,
        };
        Some(Described {
            known,
            geometry,
            shape,
        })
    }

    fn get(&mut self, cuda: &Cuda, function: Function) -> &Arc<Known> {
        if self.generation != generation()
            || self.known.len().max(self.resident.len()) > MAX_ENTRIES
        {
            *self = Self {
                generation: generation(),
                ..Self::default()
            };
        }
        let (_, known) = self.known.entry(function).or_insert_with(|| {
            let name = cuda.kernel_name(function).unwrap_or_default();
            let plain = demangle(&name.to_string_lossy()).to_string();
            log::name_kernel(function, &plain);
            let marks = Marks::of(&plain);
            (
                marks,
                Arc::new(Known {
                    name,
                    marks,
                    resources: OnceLock::new(),
                    signature: OnceLock::new(),
                }),
            )
        });
        known
    }
}
