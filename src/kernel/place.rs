//! A launch has a place in the model: a layer role, in a step of so many rows.

use super::Role;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub role: Role,
    /// The launch's step has this many token rows.
    pub rows: Option<u32>,
}
