//! This module holds each tenant, and all of them together, to a budget of memory and of CPU time.

use std::cell::Cell;
use std::collections::HashMap;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};

use super::credit::Credits;
use super::peer::Tenant;
use crate::sample::Rejection;

/// This is twice the largest message from each of eight ranks.
const MAX_TENANT_BYTES: usize = 64 << 20;
const MAX_TOTAL_BYTES: usize = 96 << 20;
/// A connection that would have to wait longer for memory or CPU time is refused.
const MAX_WAIT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Budgets(Arc<(Mutex<State>, Condvar)>);

struct State {
    credits: Credits,
    holdings: HashMap<u64, Holding>,
    /// A connection is parsing or analyzing. They take turns, which bounds the memory that this
    /// work takes for a moment.
    turn_is_taken: bool,
}

struct Holding {
    tenant: Tenant,
    bytes: usize,
    stream: Arc<UnixStream>,
    evicted: bool,
    wants_turn: bool,
}

/// A meter is one connection's use of the budgets. It bills the CPU time of the thread that has it.
pub struct Meter {
    budgets: Budgets,
    id: u64,
    tenant: Tenant,
    billed: Cell<Duration>,
}

/// These bytes count against the budgets until this is dropped.
pub struct Held<'a> {
    meter: &'a Meter,
    bytes: usize,
}

struct Turn<'a>(&'a Meter);

impl Budgets {
    pub fn new(period: Duration) -> Self {
        let state = State {
            credits: Credits::new(period, Instant::now()),
            holdings: HashMap::new(),
            turn_is_taken: false,
        };
        Self(Arc::new((Mutex::new(state), Condvar::new())))
    }

    pub fn meter(&self, id: u64, tenant: Tenant, stream: Arc<UnixStream>) -> Meter {
        let mut state = self.lock();
        state.credits.connect(&tenant, Instant::now());
        let holding = Holding {
            tenant: tenant.clone(),
            bytes: 0,
            stream,
            evicted: false,
            wants_turn: false,
        };
        state.holdings.insert(id, holding);
        Meter {
            budgets: self.clone(),
            id,
            tenant,
            billed: Cell::new(thread_time()),
        }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn wait<'a>(&self, state: MutexGuard<'a, State>, time: Duration) -> MutexGuard<'a, State> {
        let woken = self.0.1.wait_timeout(state, time);
        woken.unwrap_or_else(PoisonError::into_inner).0
    }

    fn wake_all(&self) {
        self.0.1.notify_all();
    }
}

impl State {
    /// Returns the connection that must go if `tenant` is to hold `bytes` more: the largest one of
    /// the tenant that holds the most. Fails if that tenant is the one that asks.
    fn victim(&self, tenant: &Tenant, bytes: usize) -> Result<Option<u64>, Rejection> {
        let staying = || self.holdings.iter().filter(|(_, held)| !held.evicted);
        let mut by_tenant = HashMap::from([(tenant, bytes)]);
        for (_, held) in staying() {
            *by_tenant.entry(&held.tenant).or_default() += held.bytes;
        }
        let own = by_tenant[tenant];
        if own > MAX_TENANT_BYTES {
            return Err(Rejection::TooLarge);
        }
        if by_tenant.values().sum::<usize>() <= MAX_TOTAL_BYTES {
            return Ok(None);
        }
        let largest = staying()
            .filter(|(_, held)| by_tenant[&held.tenant] > own)
            .max_by_key(|(_, held)| (by_tenant[&held.tenant], held.bytes));
        let (&id, _) = largest.ok_or(Rejection::TooLarge)?;
        Ok(Some(id))
    }

    fn evict(&mut self, id: u64) {
        if let Some(held) = self.holdings.get_mut(&id) {
            held.evicted = true;
            // This fails only for a connection that has ended anyway.
            let _ = held.stream.shutdown(Shutdown::Both);
        }
    }

    fn set_wants_turn(&mut self, id: u64, wants: bool) {
        if let Some(held) = self.holdings.get_mut(&id) {
            held.wants_turn = wants;
        }
    }

    /// Of those that wait, the tenant with the most credit is next.
    fn is_turn_of(&self, tenant: &Tenant) -> bool {
        let mut waiting = self.holdings.values().filter(|held| held.wants_turn);
        !self.turn_is_taken && !waiting.any(|held| self.credits.is_ahead(&held.tenant, tenant))
    }

    fn add(&mut self, id: u64, bytes: isize) {
        if let Some(held) = self.holdings.get_mut(&id) {
            held.bytes = held.bytes.saturating_add_signed(bytes);
        }
    }
}

impl Meter {
    pub fn hold(&self, bytes: usize) -> Result<Held<'_>, Rejection> {
        let mut held = Held {
            meter: self,
            bytes: 0,
        };
        held.grow_to(bytes).map(|()| held)
    }

    /// The connection was closed to make room for a tenant that holds less.
    pub fn is_evicted(&self) -> bool {
        self.budgets.lock().holdings[&self.id].evicted
    }

    /// Returns early when the connection is evicted, since another waits for its bytes.
    pub fn sleep(&self, time: Duration) -> Result<(), Rejection> {
        let end = Instant::now() + time;
        let mut state = self.budgets.lock();
        while !state.holdings[&self.id].evicted && Instant::now() < end {
            state = self
                .budgets
                .wait(state, end.saturating_duration_since(Instant::now()));
        }
        drop(state);
        self.wait_for_credit()
    }

    /// Bills the time so far, and waits until the tenant has credit.
    pub fn wait_for_credit(&self) -> Result<(), Rejection> {
        self.wait_until(|_| true).map(drop)
    }

    /// Runs `work` when the tenant has credit and no other connection works.
    pub fn in_turn<T>(&self, work: impl FnOnce() -> T) -> Result<T, Rejection> {
        self.budgets.lock().set_wants_turn(self.id, true);
        let taken = self
            .wait_until(|state| state.is_turn_of(&self.tenant))
            .map(|mut state| state.turn_is_taken = true);
        self.budgets.lock().set_wants_turn(self.id, false);
        taken?;
        let _turn = Turn(self);
        Ok(work())
    }

    fn wait_until(
        &self,
        is_ready: impl Fn(&State) -> bool,
    ) -> Result<MutexGuard<'_, State>, Rejection> {
        let deadline = Instant::now() + MAX_WAIT;
        let mut state = self.budgets.lock();
        loop {
            let wait = self.bill(&mut state);
            let left = deadline.saturating_duration_since(Instant::now());
            if state.holdings[&self.id].evicted {
                return Err(Rejection::TooLarge);
            } else if wait.is_zero() && is_ready(&state) {
                return Ok(state);
            } else if wait >= left {
                return Err(Rejection::TooFast);
            }
            // Each look costs a little too, so a short wait is drawn out.
            let wait = (wait + MAX_WAIT / 100).min(left);
            state = self.budgets.wait(state, wait);
        }
    }

    fn bill(&self, state: &mut State) -> Duration {
        let used = thread_time();
        let spent = used.saturating_sub(self.billed.replace(used));
        state.credits.bill(&self.tenant, spent, Instant::now())
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        let mut state = self.budgets.lock();
        self.bill(&mut state);
        state.credits.disconnect(&self.tenant);
        state.holdings.remove(&self.id);
        self.budgets.wake_all();
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let mut state = self.0.budgets.lock();
        self.0.bill(&mut state);
        state.turn_is_taken = false;
        self.0.budgets.wake_all();
    }
}

impl Held<'_> {
    /// Waits for the connections that it evicts to let go of their bytes.
    pub fn grow_to(&mut self, bytes: usize) -> Result<(), Rejection> {
        let Meter {
            budgets,
            id,
            tenant,
            ..
        } = self.meter;
        let more = bytes.saturating_sub(self.bytes);
        let deadline = Instant::now() + MAX_WAIT;
        let mut state = budgets.lock();
        while !state.holdings[id].evicted && Instant::now() < deadline {
            let all: usize = state.holdings.values().map(|held| held.bytes).sum();
            if let Some(victim) = state.victim(tenant, more)? {
                state.evict(victim);
                budgets.wake_all();
            } else if all + more > MAX_TOTAL_BYTES {
                state = budgets.wait(state, deadline.saturating_duration_since(Instant::now()));
            } else {
                state.add(*id, more.cast_signed());
                self.bytes += more;
                return Ok(());
            }
        }
        Err(Rejection::TooLarge)
    }
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        let Meter { budgets, id, .. } = self.meter;
        budgets.lock().add(*id, -self.bytes.cast_signed());
    }
}

fn thread_time() -> Duration {
    Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use std::io::Read;
    use std::sync::mpsc;

    use super::*;

    const MIB: usize = 1 << 20;

    /// Returns the meter, and the tenant's end of its connection.
    fn connect(budgets: &Budgets, id: u64, pod: &str) -> (Meter, UnixStream) {
        let (ours, theirs) = UnixStream::pair().unwrap();
        (
            budgets.meter(id, Tenant::Pod(pod.into()), ours.into()),
            theirs,
        )
    }

    #[test]
    fn a_pods_connections_share_its_bytes() {
        let budgets = Budgets::new(Duration::from_secs(30));
        let [first, second] = [1, 2].map(|id| connect(&budgets, id, "a").0);
        let held = first.hold(60 * MIB).unwrap();
        assert_eq!(second.hold(5 * MIB).err(), Some(Rejection::TooLarge));
        drop(held);
        assert!(second.hold(64 * MIB).is_ok());
    }

    #[test]
    fn the_tenant_that_has_used_least_gets_the_next_turn() {
        let budgets = Budgets::new(Duration::from_secs(30));
        let [light, heavy] =
            [(1, "light"), (2, "heavy")].map(|(id, pod)| connect(&budgets, id, pod).0);
        let mut state = budgets.lock();
        state
            .credits
            .bill(&heavy.tenant, Duration::from_secs(1), Instant::now());
        assert!(state.is_turn_of(&heavy.tenant));
        state.set_wants_turn(light.id, true);
        state.set_wants_turn(heavy.id, true);
        let turns = [&light, &heavy].map(|meter| state.is_turn_of(&meter.tenant));
        drop(state);
        assert_eq!(turns, [true, false]);
    }

    #[test]
    fn when_all_is_taken_the_tenant_that_holds_most_gives_way() {
        let budgets = Budgets::new(Duration::from_secs(30));
        let (holding, held) = mpsc::channel();
        std::thread::scope(|scope| {
            scope.spawn(|| {
                let (large, mut theirs) = connect(&budgets, 1, "large");
                let _held = large.hold(50 * MIB).unwrap();
                holding.send(()).unwrap();
                assert!(large.sleep(Duration::from_secs(600)).is_err());
                assert_eq!(theirs.read(&mut [0]).unwrap(), 0);
                assert!(large.is_evicted());
            });
            held.recv().unwrap();
            let (medium, _) = connect(&budgets, 2, "medium");
            let (small, _) = connect(&budgets, 3, "small");
            let _held = medium.hold(45 * MIB).unwrap();
            assert_eq!(medium.hold(6 * MIB).err(), Some(Rejection::TooLarge));
            assert!(small.hold(4 * MIB).is_ok() && !medium.is_evicted());
        });
    }
}
