//! This module parses the names of cuBLAS's kernels. The shape comes from its log, in which tokens
//! are `n` and features `m`.

use hopper_protocol::GemmCall;

use super::gemm::size;
use super::{Axis, Gemm, Shape, Tile};
use hopper_names::name::dimensions;

/// These are parts of the names of the kernels that cuBLAS runs a matmul with.
const NAME_PATTERNS: &[&str] = &[
    "nvjet_",
    "xmma_gemm_",
    "cutlass_75_",
    "cutlass_80_",
    "cutlass3x_sm",
    "ampere_",
    "turing_",
    "volta_",
    "gemvx",
    "gemv2",
    "gemvNSP",
    "gemmk1_kernel",
    "gemmSN_",
    "cublasGemv",
    "magma_sgemm",
    "sgemm_largek",
];

/// Returns whether a GEMM of this name is cuBLAS's.
pub fn launches(name: &str) -> bool {
    // This is Nsight Compute's short name for `cutlass::Kernel2<cutlass_80_…>`.
    name == "Kernel2"
        || NAME_PATTERNS.iter().any(|mark| name.contains(mark)) && !name.contains("_cudnn")
}

/// A call whose tile is not the kernel's belongs to another kernel, and gives no shape.
pub fn read(name: &str, call: Option<GemmCall>) -> Gemm {
    let logged = call
        .and_then(|call| call.tile)
        .filter(|tile| !tile.contains(&0));
    let tile = nvjet(name)
        .or_else(|| xmma(name, logged))
        .or_else(|| warp_mma(name, logged));
    let fits = tile
        .zip(logged)
        .is_none_or(|(tile, [m, n])| [[m, n], [n, m]].contains(&[tile.features, tile.rows]));
    let tile = tile.or(logged.map(|[m, n]| Tile {
        hopper_only: true,
        ..Tile::plain(n, m, 1)
    }));
    Gemm {
        shape: call.filter(|_| fits).and_then(shape).unwrap_or_default(),
        tile,
        axis: Some(Axis::N),
    }
}

fn shape(call: GemmCall) -> Option<Shape> {
    let bits =
        || Some([call.a.bytes()?, call.b.bytes()?, call.d.bytes()?].map(|bytes| bytes as u32 * 8));
    Some(Shape {
        rows: Some(size(call.n)?),
        features: Some(size(call.m)?),
        depth: Some(size(call.k)?),
        batch: size(call.batch)?,
        splits: call.splits.max(1),
        bits: bits(),
    })
}

/// Returns the `AxB` fields of a name, in order.
fn pairs(name: &str) -> impl Iterator<Item = [u32; 2]> {
    name.split('_').filter_map(dimensions)
}

/// Reads `nvjet_sm90_tst_64x8_64x16_4x1_…`, which gives features × tokens, K × stages, and the
/// cluster.
fn nvjet(name: &str) -> Option<Tile> {
    let mut pairs = pairs(name.split_once("nvjet_")?.1);
    let [features, rows] = pairs.next()?;
    let [depth, _] = pairs.next()?;
    let [along_features, along_rows] = pairs.next()?;
    Some(Tile {
        cluster: [along_rows, along_features],
        ..Tile::hopper(rows, features, depth)
    })
}

/// Reads `sm90_xmma_gemm_…_tilesize128x128x64_…`.
fn xmma(name: &str, logged: Option<[u32; 2]>) -> Option<Tile> {
    let [m, n, depth] = dimensions(name.split_once("_tilesize")?.1.split('_').next()?)?;
    let [features, rows] = oriented([m, n], logged).unwrap_or([m, n]);
    let tile = if name.contains("sm8") {
        Tile::plain
    } else {
        Tile::hopper
    };
    Some(tile(rows, features, depth))
}

/// Reads `cutlass_80_tensorop_…gemm_…_256x128_64x3_…` and `ampere_…gemm_…_128x64_…_stages_64x3_…`.
/// CUTLASS may transpose the problem, so only the log tells which side of an oblong tile has the
/// tokens.
fn warp_mma(name: &str, logged: Option<[u32; 2]>) -> Option<Tile> {
    let mut pairs = pairs(name.split_once("gemm_")?.1);
    let named = pairs.next()?;
    let [depth, _] = pairs.next()?;
    let [features, rows] = oriented(named, logged).or((named[0] == named[1]).then_some(named))?;
    Some(Tile::plain(rows, features, depth))
}

/// Returns the name's tile, in the order of the log's.
fn oriented([a, b]: [u32; 2], logged: Option<[u32; 2]>) -> Option<[u32; 2]> {
    logged.filter(|logged| [[a, b], [b, a]].contains(logged))
}
