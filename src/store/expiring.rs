//! An expiring value is valid until a given time.

pub struct Expiring<T>(Option<(T, f64)>);

impl<T> Default for Expiring<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T> Expiring<T> {
    pub fn new(value: T, until: f64) -> Self {
        Self(Some((value, until)))
    }

    pub fn set(&mut self, value: T, until: f64) {
        *self = Self::new(value, until);
    }

    pub fn get(&self, now: f64) -> Option<&T> {
        self.0
            .as_ref()
            .filter(|(_, until)| now <= *until)
            .map(|(value, _)| value)
    }

    /// Returns when the value expires, unless it has.
    pub fn until(&self, now: f64) -> Option<f64> {
        self.0
            .as_ref()
            .map(|(_, until)| *until)
            .filter(|&until| now <= until)
    }

    /// There was a value, and nothing came to replace it.
    pub fn has_expired(&self, now: f64) -> bool {
        self.0.is_some() && self.get(now).is_none()
    }
}
