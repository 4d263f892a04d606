//! This module parses the names of kernels built on CUTLASS 3, whose tile and cluster are
//! `cute::tuple`s among their template arguments.

use hopper_protocol::TensorMap;

use super::gemm::size;
use super::{Axis, Gemm, Shape, Tile};
use hopper_names::name::{arguments, constant};

/// Reads a GEMM of vLLM, SGLang or PyTorch. Only vLLM's names say whether the operands are swapped.
pub fn gemm(name: &str, maps: &[TensorMap]) -> Option<Gemm> {
    let tile = tile(name)?;
    let shape = Shape::of_tensor_maps(maps, &tile).unwrap_or_default();
    Some(Gemm::with_tokens_on(vllm_axis(name), shape, tile))
}

/// Machete computes the transposed problem, to have the weights in registers.
pub fn machete(name: &str, maps: &[TensorMap]) -> Option<Gemm> {
    let gemm = Gemm::with_tokens_on(Some(Axis::N), Shape::default(), tile(name)?);
    Some(Gemm {
        shape: machete_shape(maps).unwrap_or_default(),
        ..gemm
    })
}

/// The maps are those of the packed weights, the activations, any scales, and the result.
fn machete_shape(maps: &[TensorMap]) -> Option<Shape> {
    let [weights, activations, .., result] = maps else {
        return None;
    };
    let (&[depth, rows, 1], &[features, result_rows, 1]) =
        (&activations.dims[..], &result.dims[..])
    else {
        return None;
    };
    let bits = |map: &TensorMap| 8 * u32::from(map.element_bytes);
    let all_bits = weights
        .dims
        .iter()
        .try_fold(bits(weights).into(), |all: u64, &side| {
            all.checked_mul(side)
        })?;
    let weight_bits = size(all_bits.checked_div(features.checked_mul(depth)?)?)?;
    (rows == result_rows && weight_bits <= 8).then_some(Shape {
        rows: Some(size(rows)?),
        features: size(features),
        depth: size(depth),
        bits: Some([weight_bits, bits(activations), bits(result)]),
        ..Shape::default()
    })
}

/// FlashAttention-3 has queries on M and keys on N.
pub fn attention(name: &str) -> Option<Gemm> {
    Some(Gemm::with_tokens_on(
        Some(Axis::M),
        Shape::default(),
        tile(name)?,
    ))
}

fn tile(name: &str) -> Option<Tile> {
    let [m, n, k] = triples(name).find(|&[m, n, k]| m >= 64 && n >= 8 && k >= 8)?;
    let [along_m, along_n, _] = triples(name).find(|&[m, n, k]| m <= 16 && n <= 16 && k == 1)?;
    // A stream-K scheduler shares tiles among its blocks, so their count says nothing about waves.
    let persistent =
        (name.contains("Pingpong") || name.contains("Cooperative")) && !name.contains("StreamK");
    Some(Tile {
        cluster: [along_m, along_n],
        persistent,
        ..Tile::hopper(m, n, k)
    })
}

/// Returns the tuples of three constants.
fn triples(name: &str) -> impl Iterator<Item = [u32; 3]> {
    name.split("tuple").skip(1).filter_map(|list| {
        let sizes: Option<Vec<u32>> = arguments(list)
            .into_iter()
            .map(|text| size(constant(text)?))
            .collect();
        sizes?.try_into().ok()
    })
}

/// `vllm::cutlass_3x_gemm…<…>` ends with its swap flag, if it has one.
fn vllm_axis(name: &str) -> Option<Axis> {
    let rest = name
        .split_once("cutlass_3x_gemm")?
        .1
        .split_once("::GemmKernel")?
        .0;
    let swapped = constant(arguments(&rest[rest.find('<')?..]).last()?) == Some(1);
    Some(if swapped { Axis::N } else { Axis::M })
}
