//! Loading libcupti, and calling a library's functions by name.

use std::ffi::{CStr, OsStr, c_char, c_void};
use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;

use crate::Error;
use crate::sys::{PROFILING_FUNCTIONS, Params};

/// The addresses of a library's functions. They are all looked up at once: a later `dlsym` would wait
/// for any `dlopen` in the process, perhaps inside a callback of the driver's.
pub(crate) struct Library(FxHashMap<&'static str, usize>);

impl Library {
    /// The library is never unloaded: NVIDIA's leave threads and exit handlers behind.
    pub fn open(
        name: &'static str,
        path: impl AsRef<OsStr>,
        functions: &[&'static str],
    ) -> Result<Self, Error> {
        // SAFETY: only NVIDIA's libraries are opened, whose initializers have no preconditions.
        let library = unsafe { libloading::Library::new(path) };
        let library = ManuallyDrop::new(library.map_err(|error| Error::Load {
            name,
            reason: error.to_string(),
        })?);
        let address = |function: &str| {
            // SAFETY: only the function's address is taken.
            unsafe { library.get::<*const c_void>(function.as_bytes()) }
                .ok()
                .map(|found| *found as usize)
        };
        Ok(Self(
            functions
                .iter()
                .filter_map(|&function| Some((function, address(function)?)))
                .collect(),
        ))
    }

    /// # Safety
    /// `F` must be the function's pointer type.
    pub unsafe fn function<F: Copy>(&self, name: &'static str) -> Result<F, Error> {
        // SAFETY: the caller vouches for the type, and the library stays loaded.
        self.0
            .get(name)
            .map(|address| unsafe { std::mem::transmute_copy(address) })
            .ok_or(Error::Symbol(name))
    }
}

/// Calls a function that returns a status: `call!(library, check, name(value => Type, …))`. It is
/// unsafe: the types must be those of NVIDIA's declaration.
macro_rules! call {
    ($library:expr, $check:ident, $name:ident($($value:expr => $type:ty),*)) => {
        $library
            .function::<unsafe extern "C" fn($($type),*) -> u32>(stringify!($name))
            .and_then(|function| $crate::Error::$check(stringify!($name), function($($value),*)))
    };
}
pub(crate) use call;

const TRACING_FUNCTIONS: &[&str] = &[
    "cuptiActivityDisable",
    "cuptiActivityEnable",
    "cuptiActivityFlushAll",
    "cuptiActivityGetNextRecord",
    "cuptiActivityRegisterCallbacks",
    "cuptiEnableCallback",
    "cuptiGetDeviceId",
    "cuptiGetGraphNodeId",
    "cuptiGetTimestamp",
    "cuptiGetVersion",
    "cuptiSubscribe",
    "cuptiUnsubscribe",
];

pub struct Cupti(pub(crate) Library);

impl Cupti {
    /// A library that the process has already is shared, not loaded twice. Load libcuda first:
    /// some releases crash without it.
    pub fn load(path: &Path) -> Result<Self, Error> {
        Library::open(
            "libcupti",
            path,
            &[TRACING_FUNCTIONS, PROFILING_FUNCTIONS].concat(),
        )
        .map(Self)
    }

    /// Reads the version of the library at `path`, and unloads it again unless the process had it.
    pub fn version_at(path: &Path) -> Result<u32, Error> {
        // SAFETY: the initializers of NVIDIA's libraries have no preconditions, and CUPTI starts no
        // thread to tell its version. The function has the declared signature, and writes one integer.
        unsafe {
            let library = libloading::Library::new(path).map_err(|error| Error::Load {
                name: "libcupti",
                reason: error.to_string(),
            })?;
            let get_version = library
                .get::<unsafe extern "C" fn(*mut u32) -> u32>(b"cuptiGetVersion")
                .map_err(|_| Error::Symbol("cuptiGetVersion"))?;
            let mut version = 0;
            Error::from_cupti("cuptiGetVersion", get_version(&mut version)).map(|()| version)
        }
    }

    /// Loads the first of `paths` that can be loaded, with the counter library that lies beside it.
    pub fn load_first(paths: &[PathBuf]) -> Result<Self, Error> {
        let mut errors = Vec::new();
        for path in paths {
            match Self::load(path) {
                Ok(cupti) => {
                    // CUPTI asks the loader for this by name, and the loader may find it elsewhere too.
                    // `libnvperf_target.so` is not needed, and would take 110 MB.
                    let _ =
                        Library::open("libnvperf", path.with_file_name("libnvperf_host.so"), &[]);
                    return Ok(cupti);
                }
                Err(error) => errors.push(error),
            }
        }
        Err(errors.into_iter().next().unwrap_or(Error::Load {
            name: "libcupti",
            reason: "no path was given".into(),
        }))
    }

    /// Returns `CUPTI_API_VERSION`.
    pub fn version(&self) -> Result<u32, Error> {
        let mut version = 0;
        // SAFETY: the declared signature; it writes one integer.
        unsafe { call!(self.0, from_cupti, cuptiGetVersion(&mut version => *mut u32)) }
            .map(|()| version)
    }

    /// Calls the function that takes `P`, and returns `P` as it left it.
    ///
    /// # Safety
    /// Each pointer in `params` must be valid for what that function does with it.
    pub(crate) unsafe fn with<P: Params>(&self, mut params: P) -> Result<P, Error> {
        // SAFETY: each such function takes one pointer to its own struct and returns a status.
        let code = unsafe {
            self.0
                .function::<unsafe extern "C" fn(*mut P) -> u32>(P::FUNCTION)?(
                &mut params
            )
        };
        Error::from_cupti(P::FUNCTION, code).map(|()| params)
    }
}

/// # Safety
/// `text` is null, or a C string that outlives `'a`.
pub(crate) unsafe fn c_text<'a>(text: *const c_char) -> &'a CStr {
    if text.is_null() {
        return c"";
    }
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(text) }
}
