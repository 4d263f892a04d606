//! This module finds where each launch of a window stands in the model.

use hopper_protocol::{Kernel, Launch};

use super::run::Run;
use super::{Identity, Place, Role, roles, steps};

#[derive(Clone, Debug, PartialEq)]
pub struct Structure {
    /// There is one place for each launch.
    pub places: Vec<Place>,
    /// These are the rows of each forward pass that starts in the window.
    pub steps: Vec<u32>,
}

impl Structure {
    /// `identities` are those of `kernels`. A launch that names none has no place.
    pub fn of(kernels: &[Kernel], identities: &[Identity], launches: &[Launch]) -> Self {
        let kernels: Vec<_> = (kernels.iter().zip(identities))
            .map(|(kernel, identity)| (identity, steps::GridRows::of(&identity.name, kernel.grid)))
            .collect();
        let (indexes, runs): (Vec<usize>, Vec<Run>) = (launches.iter().enumerate())
            .filter_map(|(index, launch)| {
                let &(kernel, grid) = kernels.get(launch.kernel as usize)?;
                Some((
                    index,
                    Run {
                        launch,
                        kernel,
                        grid_rows: grid.and_then(|grid| grid.rows_in(launch)),
                    },
                ))
            })
            .unzip();
        let roles = roles::of(&runs);
        let (rows, steps) = steps::of(&runs, &roles);
        let mut places = vec![
            Place {
                role: Role::Other,
                rows: None
            };
            launches.len()
        ];
        for ((index, role), rows) in indexes.into_iter().zip(roles).zip(rows) {
            places[index] = Place { role, rows };
        }
        Self { places, steps }
    }
}
