//! This module loads libdcgm at run time, behind a safe client.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_void};
use std::path::Path;
use std::time::Duration;

use libloading::Library;

use super::abi::{self, ConnectParams, Entity, FieldValue, Hierarchy, MigEntry, ValueV1, ValueV2};
use super::error::Error;

const CONNECT_TIMEOUT_MS: u32 = 3000;
/// One history may have this many values. Past it, only the last value of each entity is counted.
const MAX_VALUES: usize = 512;

/// A handle names an engine, a group of entities or a group of fields.
type Handle = usize;
type Visit = unsafe extern "C" fn(u32, u32, *const ValueV1, i32, *mut c_void) -> i32;

macro_rules! api {
    ($($name:ident($($argument:ty),*) -> $result:ty;)*) => {
        /// Its library is never unloaded, since DCGM leaves threads and exit handlers behind.
        #[allow(non_snake_case)]
        #[derive(Clone, Copy)]
        pub struct Api {
            $($name: unsafe extern "C" fn($($argument),*) -> $result,)*
        }

        impl Api {
            fn resolve(library: &Library) -> Result<Self, Error> {
                // SAFETY: the signatures are those of dcgm_agent.h.
                unsafe { Ok(Self { $($name: *library.get(stringify!($name).as_bytes())?,)* }) }
            }
        }
    };
}

api! {
    errorString(i32) -> *const c_char;
    dcgmInit() -> i32;
    dcgmShutdown() -> i32;
    dcgmStartEmbedded(u32, *mut Handle) -> i32;
    dcgmStopEmbedded(Handle) -> i32;
    dcgmConnect_v2(*const c_char, *mut ConnectParams, *mut Handle) -> i32;
    dcgmDisconnect(Handle) -> i32;
    dcgmGetAllSupportedDevices(Handle, *mut [u32; abi::MAX_GPUS], *mut i32) -> i32;
    dcgmGetGpuInstanceHierarchy(Handle, *mut Hierarchy) -> i32;
    dcgmGroupCreate(Handle, u32, *const c_char, *mut Handle) -> i32;
    dcgmGroupAddEntity(Handle, Handle, u32, u32) -> i32;
    dcgmFieldGroupCreate(Handle, i32, *const u16, *const c_char, *mut Handle) -> i32;
    dcgmWatchFields(Handle, Handle, Handle, i64, f64, i32) -> i32;
    dcgmEntitiesGetLatestValues(Handle, *const Entity, u32, *const u16, u32, u32, *mut ValueV2) -> i32;
    dcgmGetValuesSince_v2(Handle, Handle, Handle, i64, *mut i64, Visit, *mut c_void) -> i32;
}

/// Calls a function that returns a status.
macro_rules! call {
    ($api:expr, $name:ident($($argument:expr),*)) => {
        $api.check(stringify!($name), ($api.$name)($($argument),*))
    };
}

impl Api {
    pub fn load(path: Option<&Path>) -> Result<Self, Error> {
        // SAFETY: the operator chose the library, and DCGM's initializers have no preconditions.
        let open = |path: &Path| unsafe { Library::new(path) };
        let usual = || {
            open("libdcgm.so.4".as_ref())
                .or_else(|error| open("libdcgm.so.3".as_ref()).or(Err(error)))
        };
        let library = path.map_or_else(usual, open).map_err(Error::Load)?;
        let api = Self::resolve(&library)?;
        std::mem::forget(library);
        Ok(api)
    }

    fn check(&self, call: &'static str, code: i32) -> Result<(), Error> {
        if code == 0 {
            return Ok(());
        }
        // SAFETY: it takes any code, and returns null or a static string.
        let text = unsafe {
            (self.errorString)(code)
                .as_ref()
                .map(|text| CStr::from_ptr(text))
        };
        Err(Error::Call {
            call,
            code,
            text: text.unwrap_or(c"unknown error").to_string_lossy().into(),
        })
    }
}

#[derive(Clone, Copy)]
pub struct Group(Handle);

#[derive(Clone, Copy)]
pub struct FieldGroup(Handle);

/// Dropping it ends its groups and watches, and an embedded engine.
pub struct Client {
    api: Api,
    engine: Handle,
    embedded: bool,
}

impl Client {
    /// An address with a slash is a Unix socket. Without an address, the engine is embedded.
    pub fn connect(api: Api, address: Option<&str>) -> Result<Self, Error> {
        let address = address.map(|address| address.strip_prefix("unix://").unwrap_or(address));
        let mut params = ConnectParams {
            version: abi::version::<ConnectParams>(2),
            persist_after_disconnect: 0,
            timeout_ms: CONNECT_TIMEOUT_MS,
            is_unix_socket: address.is_some_and(|address| address.contains('/')).into(),
        };
        let address = address
            .map(CString::new)
            .transpose()
            .or(Err(Error::Address))?;
        let mut engine = 0;
        // SAFETY: each pointer is to a local of the declared type, and the library is initialized first.
        unsafe {
            call!(api, dcgmInit())?;
            match &address {
                Some(address) => call!(
                    api,
                    dcgmConnect_v2(address.as_ptr(), &mut params, &mut engine)
                ),
                None => call!(api, dcgmStartEmbedded(abi::AUTO_MODE, &mut engine)),
            }
            .inspect_err(|_| _ = (api.dcgmShutdown)())?;
        }
        Ok(Self {
            api,
            engine,
            embedded: address.is_none(),
        })
    }

    pub fn gpus(&self) -> Result<Vec<Entity>, Error> {
        let mut ids = [0; abi::MAX_GPUS];
        let mut count = 0;
        // SAFETY: `ids` has the length that the header asks for.
        unsafe {
            call!(
                self.api,
                dcgmGetAllSupportedDevices(self.engine, &mut ids, &mut count)
            )
        }?;
        let ids = first("dcgmGetAllSupportedDevices", &ids, count.into())?;
        Ok(ids
            .iter()
            .map(|&id| Entity { kind: abi::GPU, id })
            .collect())
    }

    pub fn hierarchy(&self) -> Result<Vec<MigEntry>, Error> {
        // SAFETY: the struct holds only integers, so zeros are valid.
        let mut hierarchy: Hierarchy = unsafe { std::mem::zeroed() };
        hierarchy.version = abi::version::<Hierarchy>(2);
        // SAFETY: the version tells DCGM the struct's size.
        unsafe {
            call!(
                self.api,
                dcgmGetGpuInstanceHierarchy(self.engine, &mut hierarchy)
            )
        }?;
        first(
            "dcgmGetGpuInstanceHierarchy",
            &hierarchy.entries,
            hierarchy.count.into(),
        )
        .map(Vec::from)
    }

    pub fn group(&self) -> Result<Group, Error> {
        let mut group = 0;
        // SAFETY: the name and `group` outlive the call.
        unsafe {
            call!(
                self.api,
                dcgmGroupCreate(
                    self.engine,
                    abi::EMPTY_GROUP,
                    unique_name().as_ptr(),
                    &mut group
                )
            )
        }?;
        Ok(Group(group))
    }

    pub fn add(&self, group: Group, entity: Entity) -> Result<(), Error> {
        // SAFETY: it takes no pointer.
        unsafe {
            call!(
                self.api,
                dcgmGroupAddEntity(self.engine, group.0, entity.kind, entity.id)
            )
        }
    }

    pub fn field_group(&self, fields: &[u16]) -> Result<FieldGroup, Error> {
        let name = unique_name();
        let count = fields.len() as i32;
        let mut group = 0;
        // SAFETY: `fields` has `count` ids, and all three pointers outlive the call.
        unsafe {
            call!(
                self.api,
                dcgmFieldGroupCreate(
                    self.engine,
                    count,
                    fields.as_ptr(),
                    name.as_ptr(),
                    &mut group
                )
            )
        }?;
        Ok(FieldGroup(group))
    }

    /// Watching again changes the period.
    pub fn watch(
        &self,
        group: Group,
        fields: FieldGroup,
        period: Duration,
        keep: Duration,
    ) -> Result<(), Error> {
        let period = i64::try_from(period.as_micros()).unwrap_or(i64::MAX);
        // SAFETY: it takes no pointer.
        unsafe {
            call!(
                self.api,
                dcgmWatchFields(
                    self.engine,
                    group.0,
                    fields.0,
                    period,
                    keep.as_secs_f64(),
                    0
                )
            )
        }
    }

    /// Returns an answer per entity and field, in any order.
    pub fn latest(
        &self,
        entities: &[Entity],
        fields: &[u16],
        flags: u32,
    ) -> Result<Vec<FieldValue>, Error> {
        let mut answers = Vec::new();
        for entities in entities.chunks(abi::MAX_GROUP) {
            let mut values = vec![ValueV2::EMPTY; entities.len() * fields.len()];
            let rows = entities.len() as u32;
            let columns = fields.len() as u32;
            let out = values.as_mut_ptr();
            let entities = entities.as_ptr();
            let fields = fields.as_ptr();
            // SAFETY: the counts are the arrays' lengths, DCGM only reads those, and `out` has room for
            // their product.
            unsafe {
                call!(
                    self.api,
                    dcgmEntitiesGetLatestValues(
                        self.engine,
                        entities,
                        rows,
                        fields,
                        columns,
                        flags,
                        out
                    )
                )
            }?;
            answers.extend(values.iter().map(ValueV2::answer));
        }
        Ok(answers)
    }

    /// Returns the values that the engine has kept from `stamp` on.
    pub fn since(
        &self,
        group: Group,
        fields: FieldGroup,
        stamp: i64,
    ) -> Result<Vec<FieldValue>, Error> {
        let mut answers = Vec::new();
        let mut next = 0;
        let out = (&raw mut answers).cast();
        // SAFETY: `collect` runs only during the call, and `out` is the vector that it expects.
        unsafe {
            call!(
                self.api,
                dcgmGetValuesSince_v2(
                    self.engine,
                    group.0,
                    fields.0,
                    stamp,
                    &mut next,
                    collect,
                    out
                )
            )
        }?;
        Ok(answers)
    }
}

unsafe extern "C" fn collect(
    kind: u32,
    id: u32,
    values: *const ValueV1,
    count: i32,
    out: *mut c_void,
) -> i32 {
    // SAFETY: `Client::since` passes its vector, and does not touch it meanwhile.
    let answers = unsafe { &mut *out.cast::<Vec<FieldValue>>() };
    for at in 0..usize::try_from(count)
        .unwrap_or(0)
        .min(MAX_VALUES - answers.len())
    {
        // SAFETY: DCGM passes `count` values.
        answers.push(unsafe { &*values.add(at) }.answer(Entity { kind, id }));
    }
    (answers.len() == MAX_VALUES).into()
}

impl Drop for Client {
    fn drop(&mut self) {
        let close = if self.embedded {
            self.api.dcgmStopEmbedded
        } else {
            self.api.dcgmDisconnect
        };
        // SAFETY: the handle is this client's, and is not used again.
        unsafe {
            close(self.engine);
            (self.api.dcgmShutdown)();
        }
    }
}

fn first<'a, T>(call: &'static str, array: &'a [T], count: i64) -> Result<&'a [T], Error> {
    let part = usize::try_from(count)
        .ok()
        .and_then(|count| array.get(..count));
    part.ok_or(Error::TooLarge {
        call,
        count,
        room: array.len(),
    })
}

/// An engine refuses a name that any of its clients has in use.
fn unique_name() -> CString {
    CString::new(format!("hopper-exporter-{:016x}", fastrand::u64(..))).unwrap_or_default()
}
