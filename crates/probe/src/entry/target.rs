//! These are the driver functions that the probe hooks.

use std::ffi::CStr;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Hook {
    GetProcAddress,
    LaunchKernel,
    LaunchCooperativeKernel,
    LaunchKernelEx,
    EncodeTensorMap,
    BeginCapture,
    EndCapture,
    DestroyGraph,
    Instantiate,
    LaunchGraph,
    UpdateExec,
    DestroyExec,
    UnloadModule,
    DestroyContext,
    ResetDevice,
    ReleaseDevice,
}

impl Hook {
    /// The arguments that the hooks read have the same place in every version that is named here.
    pub fn named(name: &CStr) -> Option<Self> {
        let name = name.to_bytes().strip_prefix(b"cu")?;
        Some(match name.strip_suffix(b"_ptsz").unwrap_or(name) {
            b"GetProcAddress" | b"GetProcAddress_v2" => Self::GetProcAddress,
            b"LaunchKernel" => Self::LaunchKernel,
            b"LaunchCooperativeKernel" => Self::LaunchCooperativeKernel,
            b"LaunchKernelEx" => Self::LaunchKernelEx,
            b"TensorMapEncodeTiled" => Self::EncodeTensorMap,
            b"StreamBeginCapture" | b"StreamBeginCapture_v2" | b"StreamBeginCaptureToGraph" => {
                Self::BeginCapture
            }
            b"StreamEndCapture" => Self::EndCapture,
            b"GraphDestroy" => Self::DestroyGraph,
            b"GraphInstantiate"
            | b"GraphInstantiate_v2"
            | b"GraphInstantiateWithFlags"
            | b"GraphInstantiateWithParams" => Self::Instantiate,
            b"GraphLaunch" => Self::LaunchGraph,
            b"GraphExecDestroy" => Self::DestroyExec,
            b"GraphNodeSetEnabled" => Self::UpdateExec,
            // Any other call on an executable graph may change it, those of later drivers too.
            name if name.starts_with(b"GraphExec") && !name.starts_with(b"GraphExecGet") => {
                Self::UpdateExec
            }
            b"ModuleUnload" | b"LibraryUnload" => Self::UnloadModule,
            b"CtxDestroy" | b"CtxDestroy_v2" => Self::DestroyContext,
            b"DevicePrimaryCtxReset" | b"DevicePrimaryCtxReset_v2" => Self::ResetDevice,
            b"DevicePrimaryCtxRelease" | b"DevicePrimaryCtxRelease_v2" => Self::ReleaseDevice,
            _ => return None,
        })
    }
}

/// What a wrapper stands in for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Target {
    pub hook: Hook,
    pub address: usize,
    /// The null stream is the calling thread's own.
    pub per_thread: bool,
}
