//! The fill of Triton's GEMMs, from their arguments: the experts', and the dense ones.

use hopper_names::triton::tiles;
use hopper_protocol::{ExpertCall, TritonCall};

use super::fill::axis;
use super::load::{Load, Operations};

/// A grid may fit several tiles. Their fills must agree this well to give one.
const MAX_FILL_SPREAD: f64 = 0.02;

/// The fill is the routed rows over the rows of the blocks in use. Under expert parallelism, this GPU's
/// blocks are taken to be as full as all of them.
pub fn of_experts(call: &ExpertCall, in_8_bits: bool) -> Option<Load> {
    let [tile_rows, tile_features] = call.tile;
    if call.tile.contains(&0) || call.local_blocks > call.blocks || call.experts > call.local_blocks
    {
        return None;
    }
    let rows = f64::from(call.routed_rows) * f64::from(call.local_blocks) / f64::from(call.blocks);
    let fill = rows / (f64::from(call.local_blocks) * f64::from(tile_rows))
        * axis(call.features, tile_features, 1);
    let sizes = [rows, call.features.into(), call.depth.into()];
    Some(Load {
        tiles: Some(
            u64::from(call.local_blocks) * u64::from(call.features.div_ceil(tile_features)),
        ),
        experts: Some((call.experts, rows)),
        ..Load::of_operations(operations(sizes, call.experts, fill, in_8_bits))?
    })
}

/// `rows` are the step's. A tile that is higher than them leaves no trace in the grid, so decode has no fill.
pub fn of_gemm(call: &TritonCall, blocks: u32, rows: u32, in_8_bits: bool) -> Option<Load> {
    let [_, features, _] = Some(call.sizes).filter(|sizes| sizes[0] == rows)?;
    let fills =
        || tiles(rows, features, blocks).map(|[m, n]| axis(rows, m, 1) * axis(features, n, 1));
    let least = fills().reduce(f64::min)?;
    let agree = fills().all(|fill| fill - least <= MAX_FILL_SPREAD);
    Load::of_operations(operations(call.sizes.map(f64::from), 1, least, in_8_bits))
        .filter(|_| agree)
}

fn operations(
    [rows, features, depth]: [f64; 3],
    weights: u32,
    fill: f64,
    in_8_bits: bool,
) -> Operations {
    let useful = 2.0 * rows * features * depth;
    let inputs = (f64::from(weights) * features + rows) * depth;
    Operations {
        useful,
        issued: useful / fill,
        bytes: inputs * if in_8_bits { 1.0 } else { 2.0 } + 2.0 * rows * features,
        in_8_bits,
    }
}
