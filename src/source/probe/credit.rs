//! This module accounts for the CPU time that tenants cost. It has no clock of its own.
//!
//! Each tenant earns credit at a fixed rate, and so do all of them together. Work is billed when it
//! is done, so credit can fall below zero, and further work then waits. The further all together are
//! in debt, the more credit of its own a tenant needs. So one that uses little goes on while those
//! that use much wait, and a new process gets no further than they do.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::peer::Tenant;

/// A tenant earns this many seconds in each `probe.period`, within these shares of one core.
const SECONDS_PER_PERIOD: f64 = 3.0;
const MIN_RATE: f64 = 0.1;
const MAX_RATE: f64 = 0.25;
/// A tenant starts with the first of these many seconds, and saves up to the second.
const FIRST_CREDIT: f64 = 1.5;
const MAX_CREDIT: f64 = 4.0;
/// All tenants together earn and save as much as this many.
const TOTAL_SHARES: f64 = 3.0;

pub struct Credits {
    rate: f64,
    total: f64,
    accounts: HashMap<Tenant, Account>,
    updated: Instant,
}

struct Account {
    credit: f64,
    connections: usize,
}

impl Credits {
    pub fn new(period: Duration, now: Instant) -> Self {
        Self {
            rate: (SECONDS_PER_PERIOD / period.as_secs_f64()).clamp(MIN_RATE, MAX_RATE),
            total: TOTAL_SHARES * MAX_CREDIT,
            accounts: HashMap::new(),
            updated: now,
        }
    }

    pub fn connect(&mut self, tenant: &Tenant, now: Instant) {
        self.earn(now);
        let account = self.accounts.entry(tenant.clone()).or_insert(Account {
            credit: FIRST_CREDIT,
            connections: 0,
        });
        account.connections += 1;
    }

    pub fn disconnect(&mut self, tenant: &Tenant) {
        if let Some(account) = self.accounts.get_mut(tenant) {
            account.connections -= 1;
        }
    }

    /// Bills a connected tenant, and returns the least time until it may work again.
    pub fn bill(&mut self, tenant: &Tenant, spent: Duration, now: Instant) -> Duration {
        self.earn(now);
        self.total -= spent.as_secs_f64();
        let Some(account) = self.accounts.get_mut(tenant) else {
            return Duration::ZERO;
        };
        account.credit -= spent.as_secs_f64();
        let own_wait = -account.credit / self.rate;
        let total_wait = -(self.total + account.credit) / (self.rate * (TOTAL_SHARES + 1.0));
        Duration::from_secs_f64(own_wait.max(total_wait).max(0.0))
    }

    /// One tenant has clearly more credit than the other. Waiting costs a little too, so without a
    /// margin two equals would each give way to the other.
    pub fn is_ahead(&self, one: &Tenant, other: &Tenant) -> bool {
        const MARGIN: f64 = 0.1;
        let credit = |tenant| self.accounts.get(tenant).map_or(0.0, |own| own.credit);
        credit(one) > credit(other) + MARGIN
    }

    fn earn(&mut self, now: Instant) {
        let seconds = now.saturating_duration_since(self.updated).as_secs_f64();
        self.updated = self.updated.max(now);
        let earned = seconds * self.rate * TOTAL_SHARES;
        self.total = (self.total + earned).min(TOTAL_SHARES * MAX_CREDIT);
        // Many busy tenants share what all earn. Otherwise they would all save up while they wait.
        let is_earning =
            |account: &&Account| account.connections > 0 && account.credit < MAX_CREDIT;
        let earning = self.accounts.values().filter(is_earning).count();
        let each = earned / (earning as f64).max(TOTAL_SHARES);
        // An account is kept until forgetting it would gain its tenant nothing.
        self.accounts.retain(|_, account| {
            account.credit = (account.credit + each).min(MAX_CREDIT);
            account.connections > 0 || account.credit < FIRST_CREDIT
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PERIOD: Duration = Duration::from_secs(30);
    const TICK: Duration = Duration::from_millis(100);

    /// Runs ten minutes, in each tick of which the tenants that `greedy` names connect, spend a tick
    /// if they may, and hang up. Returns their share of a core. A pod that spends 1 s a period must
    /// never wait.
    fn share_of(greedy: impl Fn(u32) -> Vec<u32>) -> f64 {
        let start = Instant::now();
        let mut credits = Credits::new(PERIOD, start);
        let honest = Tenant::Pod("honest".into());
        credits.connect(&honest, start);
        let mut spent = Duration::ZERO;
        for tick in 1..=6000 {
            let now = start + TICK * tick;
            for tenant in greedy(tick).into_iter().map(Tenant::Process) {
                credits.connect(&tenant, now);
                if credits.bill(&tenant, Duration::ZERO, now).is_zero() {
                    credits.bill(&tenant, TICK, now);
                    spent += TICK;
                }
                credits.disconnect(&tenant);
            }
            if tick % 300 == 0 {
                for _tick in 0..10 {
                    assert_eq!(credits.bill(&honest, TICK, now), Duration::ZERO, "{tick}");
                }
            }
            assert!(credits.accounts.len() < 100);
        }
        spent.as_secs_f64() / 600.0
    }

    #[test]
    fn reconnecting_earns_nothing() {
        let share = share_of(|_| vec![1]);
        assert!((0.099..0.104).contains(&share), "{share}");
    }

    #[test]
    fn many_tenants_or_ever_new_ones_get_the_total_and_starve_no_other() {
        for share in [share_of(|_| (0..30).collect()), share_of(|tick| vec![tick])] {
            assert!((0.26..0.3).contains(&share), "{share}");
        }
    }
}
