//! This module reads what one launch says about a kernel, without the launches around it.

use hopper_protocol::Kernel;

use super::{Attention, Family, Gemm, Place, Role, Work, cublas, cutlass, deep_gemm, marlin};

#[derive(Clone, Debug, PartialEq)]
pub struct Identity {
    /// The name is demangled.
    pub name: String,
    pub family: Family,
    pub work: Work,
    /// cuBLAS launches this kernel for a matmul, so a logged call may describe it.
    pub cublas: bool,
    pub gemm: Gemm,
    /// This is how an attention kernel tiles its work, where its name tells.
    pub attention: Option<Attention>,
    /// The kernel runs on the tensor cores, so it has a fill, known or not.
    pub has_fill: bool,
    /// The kernel's blocks loop over its work or may have none, so its grid does not tell that work.
    pub hides_work: bool,
}

impl Identity {
    pub fn of(kernel: &Kernel) -> Self {
        let name = hopper_names::demangle(&kernel.name);
        let (family, mut work) = hopper_names::classify(&name);
        if family == Family::DeepGemm && work == Work::Gemm && deep_gemm::is_grouped(&name) {
            work = Work::ExpertGemm;
        }
        let cublas = work.is_gemm() && cublas::launches(&name);
        // Each expert's rows are known on the device alone.
        let maps = if work == Work::Gemm {
            kernel.tensor_maps.as_slice()
        } else {
            &[]
        };
        let gemm = match family {
            _ if cublas => Some(cublas::read(&name, kernel.gemm)),
            Family::Cutlass => cutlass::gemm(&name, maps),
            Family::Machete => cutlass::machete(&name, maps),
            Family::FlashAttention => cutlass::attention(&name),
            Family::DeepGemm if work.is_gemm() => deep_gemm::read(&name, maps),
            Family::Marlin => marlin::read(&name),
            _ => None,
        };
        let is_attention = work == Work::Attention;
        let attention = Attention::read(&name, &kernel.tensor_maps).filter(|_| is_attention);
        let has_fill =
            work.uses_fragments() || is_attention && hopper_names::is_tensor_attention(&name);
        let loops = match work {
            Work::Attention => name.contains("PersistentTileScheduler"),
            _ => gemm
                .and_then(|gemm| gemm.tile)
                .is_some_and(|tile| tile.persistent),
        };
        let hides_work = loops
            || work == Work::ExpertGemm
            || work == Work::Gemm && (family == Family::Marlin || name.contains("StreamK"));
        Self {
            attention,
            has_fill,
            hides_work,
            name,
            family,
            work,
            cublas,
            gemm: gemm.unwrap_or_default(),
        }
    }

    /// Returns the GEMM with what its step adds: the rows, or which side of the problem they are.
    pub fn gemm_at(&self, place: Place) -> Gemm {
        let mut gemm = self.gemm;
        // The output head sees only the rows that are sampled.
        let Some(rows) = place
            .rows
            .filter(|_| self.work == Work::Gemm && place.role != Role::LmHead)
        else {
            return gemm;
        };
        if gemm.shape.rows.is_some() {
            return gemm.with_rows_at(rows);
        }
        if self.cublas && place.role == Role::Other {
            return gemm;
        }
        let marlin = gemm.tile.filter(|_| self.family == Family::Marlin);
        gemm.shape.rows = marlin.map_or(Some(rows), |tile| marlin::launch_rows(rows, &tile));
        gemm
    }
}
