//! SM coverage is the share of SMs that a launch has a block for.

pub fn sm_coverage(blocks: u64, sms: u32) -> Option<f64> {
    (blocks > 0 && sms > 0).then(|| blocks.min(sms.into()) as f64 / f64::from(sms))
}
