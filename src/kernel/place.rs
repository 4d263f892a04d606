//! A launch has a place in the model: a layer role, in a step of so many rows.

use super::Role;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub role: Role,
    /// The token rows of the launch's step.
    pub rows: Option<u32>,
}
