//! This module parses the kernel names of Marlin, the mma.sync kernel for quantized weights.

use super::{Axis, Gemm, Shape, Tile};
use hopper_names::name::{arguments, constant, split};

/// The highest tile has this many rows. A GEMM with more is one launch for its full tiles and one
/// for the rest.
pub const MAX_ROWS: u32 = 64;

/// After the types come the threads, the tile in blocks of 16, and in later versions a flag for 8 rows.
pub fn read(name: &str) -> Option<Gemm> {
    let numbers: Vec<_> = arguments(split(name).1).into_iter().map(constant).collect();
    let tile = numbers.windows(5).find_map(|window| match *window {
        [
            Some(64 | 128 | 256 | 512),
            Some(m @ 1..=4),
            Some(n @ 1..=32),
            Some(k @ 1..=32),
            Some(next),
        ] => {
            let rows = if m == 1 && next == 1 { 8 } else { 16 * m };
            Some(Tile::plain(rows as u32, 16 * n as u32, 16 * k as u32))
        }
        _ => None,
    })?;
    Some(Gemm::with_tokens_on(Some(Axis::M), Shape::default(), tile))
}

/// Returns the part of a step's rows that a launch with this tile computes.
pub fn launch_rows(rows: u32, tile: &Tile) -> Option<u32> {
    let rest = rows % MAX_ROWS;
    if rows <= MAX_ROWS || rest > MAX_ROWS - 16 {
        // A rest that needs the highest tile runs the same kernel, and cannot be told apart.
        Some(rows)
    } else if tile.rows == MAX_ROWS {
        Some(rows - rest)
    } else {
        (1..=tile.rows).contains(&rest).then_some(rest)
    }
}
