//! This module holds the functions that the library exports. Their callers keep to `nvml.h`: each
//! pointer is valid for what the header says is read or written through it.
#![allow(unsafe_code, non_snake_case)]

/// Exports functions whose bodies return [`Outcome`], and writes down each call.
macro_rules! export {
    ($(fn $name:ident($($argument:ident: $kind:ty),*) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name($($argument: $kind),*) -> u32 {
            fn body($($argument: $kind),*) -> $crate::library::Outcome $body
            $crate::scenario_file::record(stringify!($name));
            body($($argument),*).err().unwrap_or(0)
        }
    )*};
}

mod events;
mod gpm;
mod identity;
mod values;

use std::sync::{Arc, Mutex};

use crate::{Answer, Driver, Gpu, Instance, Quantity, Scenario, State, scenario_file};

type Outcome<T = ()> = Result<T, u32>;

const UNINITIALIZED: u32 = 1;
const INVALID_ARGUMENT: u32 = 2;
const NOT_SUPPORTED: u32 = 3;
const NOT_FOUND: u32 = 6;
const INSUFFICIENT_SIZE: u32 = 7;
const DRIVER_NOT_LOADED: u32 = 9;
const TIMEOUT: u32 = 10;
const GPU_IS_LOST: u32 = 15;
const UNKNOWN: u32 = 999;

/// This is a pointer that the caller has made ready for a `T`.
#[repr(transparent)]
pub struct Out<T>(*mut T);

impl<T: 'static> Out<T> {
    pub fn get(&self) -> &'static mut T {
        &mut self.array(1)[0]
    }

    fn put(&self, value: T) -> Outcome {
        *self.get() = value;
        Ok(())
    }

    pub fn array(&self, length: usize) -> &'static mut [T] {
        // SAFETY: only a caller of an export can make one, it keeps to the header, and no export keeps the reference past its return.
        unsafe { std::slice::from_raw_parts_mut(self.0, length) }
    }
}

fn write_text(buffer: &mut [std::ffi::c_char], text: &str) -> Outcome {
    let room = buffer.get_mut(..=text.len()).ok_or(INSUFFICIENT_SIZE)?;
    room.iter_mut()
        .zip(text.bytes().chain([0]))
        .for_each(|(slot, byte)| *slot = byte as _);
    Ok(())
}

/// As in NVML, initializations are counted, and only the first looks at the node.
struct Session {
    count: u32,
    at_start: Arc<Scenario>,
}

static SESSION: Mutex<Option<Session>> = Mutex::new(None);

/// Returns the scenario now, and as it was at the initialization.
fn session(hangs: impl Fn(&Scenario) -> bool) -> Outcome<(Arc<Scenario>, Arc<Scenario>)> {
    let now = scenario_file::scenario(hangs);
    let at_start = SESSION
        .lock()
        .unwrap()
        .as_ref()
        .ok_or(UNINITIALIZED)?
        .at_start
        .clone();
    if now.driver == Driver::Stopped || now.boot != at_start.boot {
        return Err(DRIVER_NOT_LOADED);
    }
    Ok((now, at_start))
}

/// This struct holds a GPU's place in the scenario and, for a MIG device, its instance's id and its
/// place in that.
#[derive(Clone, Copy)]
#[repr(transparent)]
struct Handle(u64);

impl Handle {
    fn new(gpu: usize, mig: Option<(u32, usize)>) -> Self {
        let mig = mig.map_or(0, |(id, place)| {
            (u64::from(id) + 1) << 32 | (place as u64) << 16
        });
        Self(mig | (gpu as u64 + 1))
    }

    fn place(self) -> usize {
        (self.0 & 0xffff) as usize - 1
    }

    fn instance(self) -> Option<u32> {
        ((self.0 >> 32) as u32).checked_sub(1)
    }

    /// Hangs or fails as the GPU does.
    fn open(self) -> Outcome<Device> {
        let state = |scenario: &Scenario| scenario.gpus.get(self.place()).map(|gpu| gpu.state);
        let (now, at_start) = session(|scenario| state(scenario) == Some(State::Hung))?;
        if state(&now) != Some(State::Healthy) {
            return Err(GPU_IS_LOST);
        }
        let device = Device {
            handle: self,
            now,
            at_start,
        };
        if self.instance().is_some() && device.instance().is_none() {
            Err(INVALID_ARGUMENT)
        } else {
            Ok(device)
        }
    }
}

struct Device {
    handle: Handle,
    now: Arc<Scenario>,
    at_start: Arc<Scenario>,
}

impl Device {
    fn gpu(&self) -> &Gpu {
        &self.now.gpus[self.handle.place()]
    }

    fn instance(&self) -> Option<&Instance> {
        self.gpu().instance(self.handle.instance()?)
    }

    /// A sentinel is infinite, which a cast to an integer turns into every bit set.
    fn value(&self, quantity: Quantity) -> Outcome<f64> {
        match self
            .gpu()
            .answer(self.handle.instance(), quantity)
            .ok_or(NOT_SUPPORTED)?
        {
            Answer::Value(value) => Ok(value),
            Answer::Nan => Ok(f64::NAN),
            Answer::Sentinel => Ok(f64::INFINITY),
            Answer::Fails => Err(UNKNOWN),
        }
    }
}

fn listed() -> Outcome<Vec<usize>> {
    let (_, at_start) = session(|_| false)?;
    Ok((0..at_start.gpus.len())
        .filter(|&place| at_start.gpus[place].state != State::Unlisted)
        .collect())
}

export! {
    fn nvmlInit_v2() {
        let at_start = scenario_file::scenario(|_| false);
        match at_start.driver {
            Driver::Stopped => return Err(DRIVER_NOT_LOADED),
            Driver::Refusing => return Err(UNKNOWN),
            _ => {}
        }
        let first = || Session { count: 0, at_start };
        SESSION.lock().unwrap().get_or_insert_with(first).count += 1;
        scenario_file::set_initialized(true);
        Ok(())
    }

    fn nvmlShutdown() {
        let mut session = SESSION.lock().unwrap();
        session.as_mut().ok_or(UNINITIALIZED)?.count -= 1;
        session.take_if(|session| session.count == 0);
        scenario_file::set_initialized(session.is_some());
        Ok(())
    }

    fn nvmlSystemGetDriverVersion(text: Out<std::ffi::c_char>, length: u32) {
        write_text(text.array(length as usize), &session(|_| false)?.0.driver_version)
    }

    fn nvmlDeviceGetCount_v2(count: Out<u32>) {
        count.put(listed()?.len() as u32)
    }

    fn nvmlDeviceGetHandleByIndex_v2(index: u32, device: Out<Handle>) {
        let handle = Handle::new(*listed()?.get(index as usize).ok_or(INVALID_ARGUMENT)?, None);
        device.put(handle.open()?.handle)
    }
}
