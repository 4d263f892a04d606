//! This module holds the engine: its entities, a client's groups and watches, and its cache of
//! values.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use standin_nvml::Quantity::{PowerBrakeNanos, SoftwareThermalNanos};
use standin_nvml::{Engine, Scenario, State};

use crate::fields::{self, Part, Value};
use crate::header;

pub type Outcome<T = ()> = Result<T, &'static str>;

/// An entity is a kind and an id.
pub type Entity = (u32, u32);

/// These are XIDs that DCGM files under the compute instance that caused them.
const OF_APPLICATIONS: [u64; 3] = [13, 31, 43];

pub struct Client {
    pub at_start: Arc<Scenario>,
    pub groups: Vec<Vec<Entity>>,
    pub field_groups: Vec<Vec<u16>>,
    /// This holds when the first value is there, and the period in microseconds.
    pub watches: BTreeMap<(Entity, u16), (Instant, i64)>,
}

/// This struct holds what outlives a connection.
pub struct Cache {
    pub stamps: BTreeMap<(Entity, u16), i64>,
    /// The stamps are indexed by a GPU's place and the XID's.
    pub xid_stamps: BTreeMap<(usize, usize), i64>,
}

fn now() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_micros() as i64
}

/// An entity id holds the GPU's place, the GPU instance's id and the compute instance's place.
pub fn entity(gpu: usize, instance: Option<u32>, compute: Option<usize>) -> Entity {
    match (instance, compute) {
        (None, _) => (header("DCGM_FE_GPU"), gpu as u32),
        (Some(id), None) => (header("DCGM_FE_GPU_I"), id << 8 | gpu as u32),
        (Some(id), Some(place)) => (
            header("DCGM_FE_GPU_CI"),
            (place as u32) << 16 | id << 8 | gpu as u32,
        ),
    }
}

fn place((_, id): Entity) -> usize {
    id as usize & 0xff
}

fn part(scenario: &Scenario, entity @ (kind, id): Entity) -> Outcome<Part<'_>> {
    let gpu = scenario.gpus.get(place(entity)).ok_or("DCGM_ST_BADPARAM")?;
    let instance = (kind != header::<u32>("DCGM_FE_GPU")).then_some(id >> 8 & 0xff);
    let compute = (kind == header::<u32>("DCGM_FE_GPU_CI")).then_some(id as usize >> 16);
    let exists = |id| {
        gpu.instance(id)
            .is_some_and(|instance| compute.unwrap_or(0) < instance.uuids.len())
    };
    instance
        .is_none_or(exists)
        .then_some(Part {
            gpu,
            instance,
            compute,
        })
        .ok_or("DCGM_ST_BADPARAM")
}

fn is_lost(part: &Part) -> bool {
    matches!(part.gpu.state, State::Lost | State::Unlisted)
}

pub fn live(scenario: &Scenario, entity: Entity, field: u16) -> Outcome<(i64, Value)> {
    let part = part(scenario, entity)?;
    Ok((
        now(),
        part.identify(field)
            .filter(|_| !is_lost(&part))
            .unwrap_or_else(|| fields::blank(field)),
    ))
}

impl Client {
    pub fn watch(&mut self, engine: Engine, group: usize, fields: usize, period: i64) -> Outcome {
        let fields = &self.field_groups[fields];
        for quantity in fields.iter().filter_map(|&field| fields::quantity(field)) {
            match engine {
                Engine::WithoutProfiling if quantity.is_gpm() => {
                    return Err("DCGM_ST_MODULE_NOT_LOADED");
                }
                Engine::Old if (SoftwareThermalNanos..=PowerBrakeNanos).contains(&quantity) => {
                    return Err("DCGM_ST_UNKNOWN_FIELD");
                }
                _ => {}
            }
        }
        let second_look = Instant::now() + Duration::from_micros(period as u64);
        for &entity in &self.groups[group] {
            for &field in fields {
                self.watches
                    .entry((entity, field))
                    .or_insert((second_look, period))
                    .1 = period;
            }
        }
        Ok(())
    }

    pub fn latest(
        &self,
        cache: &mut Cache,
        scenario: &Scenario,
        entity: Entity,
        field: u16,
    ) -> Outcome<(i64, Value)> {
        let &(second_look, period) = self
            .watches
            .get(&(entity, field))
            .ok_or("DCGM_ST_NOT_WATCHED")?;
        if fields::is(field, "DCGM_FI_DEV_XID_ERRORS") {
            return cache.xids(scenario, entity).pop().ok_or("DCGM_ST_NO_DATA");
        }
        let part = part(scenario, entity)?;
        let stamp = cache.stamps.entry((entity, field)).or_default();
        if part.gpu.state != State::Hung {
            *stamp = now() / period * period;
        }
        let stopped = part.gpu.xid_stops_gpm
            && part.gpu.xids.len() > self.at_start.gpus[place(entity)].xids.len();
        let early =
            fields::quantity(field).is_some_and(|it| it.is_gpm()) && Instant::now() < second_look;
        let value = part
            .measure(field, if stopped { 0.0 } else { 1.0 })
            .filter(|_| !early && !is_lost(&part));
        Ok((*stamp, value.unwrap_or_else(|| fields::blank(field))))
    }
}

impl Cache {
    /// Returns the entity's XIDs, oldest first.
    pub fn xids(&mut self, scenario: &Scenario, own: Entity) -> Vec<(i64, Value)> {
        let gpu = &scenario.gpus[place(own)];
        let mut xids = Vec::new();
        for (at, &code) in gpu.xids.iter().enumerate() {
            let next = self
                .xid_stamps
                .values()
                .max()
                .map_or(0, |last| last + 1)
                .max(now());
            let stamp = *self.xid_stamps.entry((place(own), at)).or_insert(next);
            let culprit = gpu
                .instances
                .iter()
                .flatten()
                .last()
                .filter(|_| OF_APPLICATIONS.contains(&code));
            if own == entity(place(own), culprit.map(|instance| instance.id), Some(0)) {
                xids.push((stamp, Value::Integer(code as i64)));
            }
        }
        xids
    }
}
