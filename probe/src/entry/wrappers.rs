//! A wrapper for each address of a hooked function.
//!
//! One name can have several addresses: a version for each CUDA release, a twin for the per-thread
//! stream, and another hook's own wrapper. Each gets a slot of its own, so a call always goes on to the
//! very function that its caller was given.

use std::ffi::CStr;
use std::mem::transmute;
use std::sync::OnceLock;

use seq_macro::seq;

use super::dispatch::{count_launch, dispatch};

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
            name if name.starts_with(b"GraphExec") && !name.starts_with(b"GraphExecGet") => Self::UpdateExec,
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

/// Defines a module of wrappers for functions whose arguments are all integers or pointers.
macro_rules! wrappers {
    ($module:ident, $count:literal, launches: $launches:literal, $($argument:ident)*) => {
        mod $module {
            use super::*;

            type Function = unsafe extern "C" fn($($argument: usize),*) -> u32;

            static SLOTS: [OnceLock<Target>; $count] = [const { OnceLock::new() }; $count];
            static WRAPPERS: [Function; $count] = seq!(SLOT in 0..$count { [#(wrapper::<SLOT>,)*] });

            unsafe extern "C" fn wrapper<const SLOT: usize>($($argument: usize),*) -> u32 {
                let target = SLOTS[SLOT].wait();
                // SAFETY: the host passes the arguments of the function in the slot.
                unsafe {
                    let real = transmute::<usize, Function>(target.address);
                    if $launches && let Some(_inside) = count_launch(target.hook, &[$($argument),*]) {
                        return real($($argument),*);
                    }
                    forward($($argument,)* target)
                }
            }

            #[allow(clippy::too_many_arguments, reason = "they are the driver's")]
            #[inline(never)]
            unsafe fn forward($($argument: usize,)* target: &Target) -> u32 {
                // SAFETY: the caller's promise.
                unsafe {
                    let real = transmute::<usize, Function>(target.address);
                    dispatch(target, &[$($argument),*], &|| real($($argument),*))
                }
            }

            pub fn wrap(target: Target) -> Option<usize> {
                if WRAPPERS.iter().any(|&wrapper| wrapper as usize == target.address) {
                    return Some(target.address);
                }
                let slot = SLOTS.iter().position(|slot| *slot.get_or_init(|| target) == target)?;
                Some(WRAPPERS[slot] as usize)
            }
        }
    };
}

wrappers!(launch_kernel, 16, launches: true, a b c d e f g h i j k);
wrappers!(launch_cooperative, 16, launches: true, a b c d e f g h i j);
wrappers!(launch_ex, 16, launches: true, a b c d);
wrappers!(encode, 16, launches: false, a b c d e f g h i j k l);
// Six arguments travel in registers, so these also serve the functions that take fewer.
wrappers!(others, 256, launches: false, a b c d e f);

/// Returns the address that the host gets in place of `address`.
pub fn wrap(name: &CStr, address: usize, per_thread: bool) -> usize {
    let Some(hook) = Hook::named(name).filter(|_| address != 0) else { return address };
    let target = Target { hook, address, per_thread: per_thread || name.to_bytes().ends_with(b"_ptsz") };
    let wrapper = match hook {
        Hook::LaunchKernel => launch_kernel::wrap(target),
        Hook::LaunchCooperativeKernel => launch_cooperative::wrap(target),
        Hook::LaunchKernelEx => launch_ex::wrap(target),
        Hook::EncodeTensorMap => encode::wrap(target),
        _ => others::wrap(target),
    };
    wrapper.unwrap_or_else(|| {
        // An update that the probe does not see would leave it launching a stale clone.
        crate::hooks::switch_off();
        address
    })
}
