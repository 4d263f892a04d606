//! Fragment fill is the useful multiply-adds over those issued to the tensor cores.

use crate::kernel::{Shape, Tile};

/// The fill needs the rows. Features and depth that are not known are taken to fill their tiles.
pub fn fragment_fill(shape: &Shape, tile: &Tile) -> Option<f64> {
    let [along_rows, along_features] = tile.cluster;
    let rows = axis(shape.rows?, tile.rows, along_rows) * f64::from(tile.rows)
        / f64::from(tile.issued_rows);
    let features = shape.features.map_or(1.0, |features| {
        axis(features, tile.features, along_features)
    });
    let depth = shape
        .depth
        .map_or(1.0, |depth| axis(depth, tile.depth, shape.splits));
    Some(rows * features * depth)
}

/// Returns 2·M·N·K.
pub fn useful_operations(shape: &Shape) -> Option<f64> {
    Some(2.0 * shape.complete()?.iter().product::<f64>() * f64::from(shape.batch))
}

/// Returns the used share of an axis that is padded to whole groups of tiles.
pub fn axis(size: u32, tile: u32, group: u32) -> f64 {
    let unit = f64::from(tile) * f64::from(group);
    f64::from(size) / ((f64::from(size) / unit).ceil() * unit)
}
