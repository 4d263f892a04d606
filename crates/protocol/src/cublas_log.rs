//! The trace lines of cuBLASLt's logger, from its callback or from `CUBLASLT_LOG_LEVEL=2`.

use crate::{DataType, GemmCall};

impl GemmCall {
    /// Returns the matmul that a trace line describes, and `None` for any other line or a cut-off one.
    pub fn from_log_line(line: &str) -> Option<Self> {
        let a = group(line, "Adesc=[")?;
        let b = group(line, "Bdesc=[")?;
        let d = group(line, "Ddesc=[")?;
        let transposed =
            value(group(line, "computeDesc=[")?, "transa=").is_some_and(|op| op != "OP_N");
        let algo = group(line, "algo=[").unwrap_or_default();
        Some(Self {
            m: number(d, "rows=")?,
            n: number(d, "cols=")?,
            k: number(a, if transposed { "rows=" } else { "cols=" })?,
            batch: number(d, "batchCount=").unwrap_or(1),
            a: data_type(a)?,
            b: data_type(b)?,
            d: data_type(d)?,
            tile: tile(algo),
            splits: number(algo, "numSplitsK=")
                .and_then(|n| n.try_into().ok())
                .unwrap_or(1),
        })
    }
}

fn group<'a>(line: &'a str, opening: &str) -> Option<&'a str> {
    Some(line.split_once(opening)?.1.split_once(']')?.0)
}

fn value<'a>(group: &'a str, key: &str) -> Option<&'a str> {
    group.split(' ').find_map(|field| field.strip_prefix(key))
}

fn number(group: &str, key: &str) -> Option<u64> {
    value(group, key)?.parse().ok().filter(|&n| n > 0)
}

fn tile(algo: &str) -> Option<[u32; 2]> {
    let (m, n) = value(algo, "tile=MATMUL_TILE_")?.split_once('x')?;
    Some([m.parse().ok()?, n.parse().ok()?])
}

fn data_type(descriptor: &str) -> Option<DataType> {
    Some(match value(descriptor, "type=")? {
        "R_16BF" => DataType::Bf16,
        "R_16F" => DataType::Fp16,
        "R_8F_E4M3" | "R_8F_E5M2" => DataType::Fp8,
        "R_8I" | "R_8U" => DataType::Int8,
        "R_32F" => DataType::Fp32,
        "R_32I" => DataType::Int32,
        "R_64F" => DataType::Fp64,
        _ => DataType::Other,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const LINE: &str = "[cublasLt][1][Trace][cublasLtMatmul] A=0X1 Adesc=[type=R_8F_E4M3 rows=4096 cols=6144 ld=4096] \
        B=0X2 Bdesc=[type=R_8F_E4M3 rows=4096 cols=9 ld=4096] C=0X3 Cdesc=[type=R_16BF rows=6144 cols=9 ld=6144] \
        D=0X3 Ddesc=[type=R_16BF rows=6144 cols=9 ld=6144] computeDesc=[computeType=COMPUTE_32F transa=OP_T] \
        algo=[algoId=66 tile=MATMUL_TILE_64x16 numSplitsK=9 clusterShape=CLUSTER_SHAPE_4x1x1] beta=0";

    #[test]
    fn reads_shape_types_and_algorithm() {
        let call = GemmCall {
            m: 6144,
            n: 9,
            k: 4096,
            batch: 1,
            a: DataType::Fp8,
            b: DataType::Fp8,
            d: DataType::Bf16,
            tile: Some([64, 16]),
            splits: 9,
        };
        assert_eq!(GemmCall::from_log_line(LINE), Some(call));
    }

    #[test]
    fn k_is_the_columns_of_an_untransposed_a() {
        let call = GemmCall::from_log_line(&LINE.replace(" transa=OP_T", "")).unwrap();
        assert_eq!(call.k, 6144);
    }

    #[test]
    fn a_cut_off_line_never_gives_another_shape() {
        for end in 0..LINE.len() {
            if let Some(call) = GemmCall::from_log_line(&LINE[..end]) {
                assert_eq!((call.m, call.n, call.k), (6144, 9, 4096), "cut at {end}");
            }
        }
    }
}
