//! This module holds the functions that the library exports. Their callers keep to `dcgm_agent.h`.
#![allow(unsafe_code, non_snake_case)]

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char, c_void};
use std::sync::Mutex;

use standin_nvml::{Driver, Engine, Out, Scenario, State, scenario_file};

use crate::engine::{self, Cache, Client, Entity, Outcome};
use crate::fields::{self, Value};
use crate::header;

/// This is DCGM 3's limit.
const MAX_GROUP: usize = 64;

static CLIENT: Mutex<Option<Client>> = Mutex::new(None);
static CACHE: Mutex<Cache> = Mutex::new(Cache {
    stamps: BTreeMap::new(),
    xid_stamps: BTreeMap::new(),
});

type Visit = extern "C" fn(u32, u32, *const u8, i32, *mut c_void) -> i32;

macro_rules! export {
    ($(fn $name:ident($($argument:ident: $kind:ty),*) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name($($argument: $kind),*) -> i32 {
            fn body($($argument: $kind),*) -> Outcome $body
            scenario_file::record(stringify!($name));
            body($($argument),*).err().map_or(0, header)
        }
    )*};
}

#[repr(align(8))]
struct Aligned([u8; 8192]);

/// This struct holds the bytes of a struct of this name.
struct Struct<'a>(&'static str, &'a mut [u8]);

impl Struct<'_> {
    fn member(&mut self, member: &str) -> &mut [u8] {
        let at: usize = if member.is_empty() {
            0
        } else {
            header(&format!("{}.{member}", self.0))
        };
        &mut self.1[at..]
    }

    fn put(&mut self, member: &str, bytes: &[u8]) {
        self.member(member)[..bytes.len()].copy_from_slice(bytes);
    }

    /// The empty name is the first member.
    fn number(&mut self, member: &str) -> u32 {
        u32::from_ne_bytes(self.member(member)[..4].try_into().unwrap())
    }

    fn put_value(&mut self, field: u16, answer: Outcome<(i64, Value)>) {
        let status: i32 = answer.as_ref().err().map_or(0, |name| header(name));
        let (stamp, value) = answer.unwrap_or((0, Value::Integer(0)));
        let (kind, bytes) = match value {
            Value::Integer(number) => (b'i', number.to_ne_bytes().into()),
            Value::Double(number) => (b'd', number.to_ne_bytes().into()),
            Value::Text(text) => (b's', format!("{text}\0").into_bytes()),
            Value::Blob(bytes) => (b'b', bytes),
        };
        self.put("fieldId", &field.to_ne_bytes());
        self.put("fieldType", &u16::from(kind).to_ne_bytes());
        self.put("status", &status.to_ne_bytes());
        self.put("ts", &stamp.to_ne_bytes());
        self.put("value", &bytes);
    }
}

fn pair((kind, id): Entity) -> Vec<u8> {
    [kind.to_ne_bytes(), id.to_ne_bytes()].concat()
}

fn versioned(name: &'static str, version: &str, bytes: &Out<u8>) -> Outcome<Struct<'static>> {
    let mut whole = Struct(name, bytes.array(header(name)));
    if whole.number("") == header::<u32>(version) {
        Ok(whole)
    } else {
        Err("DCGM_ST_VER_MISMATCH")
    }
}

fn open(handle: &Out<usize>, failure: &'static str) -> Outcome {
    let at_start = scenario_file::scenario(|_| false);
    match at_start.driver {
        Driver::Stopped => return Err(failure),
        Driver::Refusing => return Err("DCGM_ST_NVML_ERROR"),
        _ => {}
    }
    *CLIENT.lock().unwrap() = Some(Client {
        at_start,
        groups: vec![],
        field_groups: vec![],
        watches: BTreeMap::new(),
    });
    scenario_file::set_initialized(true);
    *handle.get() = 1;
    Ok(())
}

fn close() -> Outcome {
    *CLIENT.lock().unwrap() = None;
    scenario_file::set_initialized(false);
    Ok(())
}

fn connected(work: impl FnOnce(&mut Client, &Scenario) -> Outcome) -> Outcome {
    let now = scenario_file::scenario(|_| false);
    let mut client = CLIENT.lock().unwrap();
    let client = client
        .as_mut()
        .filter(|client| now.driver != Driver::Stopped && now.boot == client.at_start.boot);
    work(client.ok_or("DCGM_ST_CONNECTION_NOT_VALID")?, &now)
}

#[unsafe(no_mangle)]
extern "C" fn errorString(code: i32) -> *const c_char {
    if code == header::<i32>("DCGM_ST_CONNECTION_NOT_VALID") {
        c"no connection".as_ptr()
    } else {
        std::ptr::null()
    }
}

export! {
    fn dcgmInit() {
        Ok(())
    }

    fn dcgmShutdown() {
        Ok(())
    }

    fn dcgmStartEmbedded(_mode: u32, handle: Out<usize>) {
        open(&handle, "DCGM_ST_NVML_NOT_LOADED")
    }

    fn dcgmStopEmbedded(_handle: usize) {
        close()
    }

    fn dcgmConnect_v2(address: *const c_char, params: Out<u8>, handle: Out<usize>) {
        let mut params = versioned("dcgmConnectV2Params_v2", "dcgmConnectV2Params_version2", &params)?;
        let kind = if params.number("addressIsUnixSocket") == 0 { "tcp" } else { "unix" };
        // SAFETY: the header asks for a C string.
        scenario_file::record(&format!("{kind} {}", unsafe { CStr::from_ptr(address) }.to_string_lossy()));
        open(&handle, "DCGM_ST_CONNECTION_NOT_VALID")
    }

    fn dcgmDisconnect(_handle: usize) {
        close()
    }

    fn dcgmGetAllSupportedDevices(_handle: usize, ids: Out<u32>, count: Out<i32>) {
        connected(|client, now| {
            let listed = client.at_start.gpus.iter().zip(0..).filter(|(gpu, _)| gpu.state != State::Unlisted);
            let listed: Vec<u32> = listed.map(|(_, id)| id).collect();
            ids.array(listed.len()).copy_from_slice(&listed);
            *count.get() = if now.engine == Engine::Huge { i32::MAX } else { listed.len() as i32 };
            Ok(())
        })
    }

    fn dcgmGetGpuInstanceHierarchy(_handle: usize, hierarchy: Out<u8>) {
        let mut hierarchy = versioned("dcgmMigHierarchy_v2", "dcgmMigHierarchy_version2", &hierarchy)?;
        connected(|_, now| {
            let mut entries = Vec::new();
            for (place, gpu) in now.gpus.iter().enumerate() {
                for instance in gpu.instances.iter().flatten() {
                    let own = engine::entity(place, Some(instance.id), None);
                    entries.push((own, engine::entity(place, None, None), instance.id));
                    let compute = |at| (engine::entity(place, Some(instance.id), Some(at)), own, instance.id);
                    entries.extend((0..instance.uuids.len()).map(compute));
                }
            }
            hierarchy.put("count", &(entries.len() as u32).to_ne_bytes());
            let slots = hierarchy.member("entityList").chunks_mut(header("dcgmMigHierarchyInfo_v2"));
            for (slot, (entity, parent, id)) in slots.zip(entries) {
                let mut slot = Struct("dcgmMigHierarchyInfo_v2", slot);
                slot.put("", &pair(entity));
                slot.put("parent", &pair(parent));
                slot.put("info.nvmlInstanceId", &id.to_ne_bytes());
            }
            Ok(())
        })
    }

    fn dcgmGroupCreate(_handle: usize, _kind: u32, _name: *const c_char, group: Out<usize>) {
        connected(|client, _| {
            *group.get() = client.groups.len();
            client.groups.push(Vec::new());
            Ok(())
        })
    }

    fn dcgmGroupAddEntity(_handle: usize, group: usize, kind: u32, id: u32) {
        connected(|client, _| {
            let group = &mut client.groups[group];
            (group.len() < MAX_GROUP).then(|| group.push((kind, id))).ok_or("DCGM_ST_MAX_LIMIT")
        })
    }

    fn dcgmFieldGroupCreate(_handle: usize, count: u32, ids: Out<u16>, _name: *const c_char, group: Out<usize>) {
        connected(|client, _| {
            *group.get() = client.field_groups.len();
            client.field_groups.push(ids.array(count as usize).into());
            Ok(())
        })
    }

    fn dcgmWatchFields(_handle: usize, group: usize, fields: usize, period: i64, _age: f64, _samples: i32) {
        connected(|client, now| client.watch(now.engine, group, fields, period))
    }

    fn dcgmEntitiesGetLatestValues(
        _handle: usize, entities: Out<[u32; 2]>, rows: u32, ids: Out<u16>, columns: u32, flags: u32, values: Out<u8>
    ) {
        connected(|client, now| {
            let entities = &*entities.array(rows as usize);
            let ids = &*ids.array(columns as usize);
            let size: usize = header("dcgmFieldValue_v2");
            // DCGM promises no order.
            let slots = values.array(entities.len() * ids.len() * size).chunks_mut(size).rev();
            let asked = entities.iter().flat_map(|&entity| ids.iter().map(move |&field| (entity.into(), field)));
            for (slot, (mut entity, field)) in slots.zip(asked) {
                let answer = if now.engine == Engine::Malformed {
                    Ok((0, Value::Text("x".repeat(300))))
                } else if fields::is(field, "DCGM_FI_DRIVER_VERSION") {
                    entity = (0, 0);
                    Ok((0, Value::Text(now.driver_version.clone())))
                } else if flags == header::<u32>("DCGM_FV_FLAG_LIVE_DATA") {
                    engine::live(now, entity, field)
                } else {
                    client.latest(&mut CACHE.lock().unwrap(), now, entity, field)
                };
                let mut slot = Struct("dcgmFieldValue_v2", slot);
                slot.put("entityGroupId", &pair(entity));
                slot.put_value(field, answer);
            }
            Ok(())
        })
    }

    fn dcgmGetValuesSince_v2(
        _handle: usize, group: usize, fields: usize, since: i64, _next: Out<i64>, visit: Visit, data: *mut c_void
    ) {
        connected(|client, now| {
            for &entity in &client.groups[group] {
                for xid in CACHE.lock().unwrap().xids(now, entity).into_iter().filter(|&(stamp, _)| stamp >= since) {
                    let mut value = Aligned([0; 8192]);
                    Struct("dcgmFieldValue_v1", &mut value.0).put_value(client.field_groups[fields][0], Ok(xid));
                    if visit(entity.0, entity.1, value.0.as_ptr(), 1, data) != 0 {
                        return Ok(());
                    }
                }
            }
            Ok(())
        })
    }
}
