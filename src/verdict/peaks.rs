//! The peaks of each card, from NVIDIA's data sheets.

use crate::snapshot::Device;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Peaks {
    /// These are dense BF16 operations. In FP8 there are twice as many.
    pub operations_per_second: f64,
    pub bytes_per_second: f64,
}

/// The first row whose words all occur in a card's name gives its TFLOP/s and TB/s.
const CARDS: &[(&[&str], f64, f64)] = &[
    (&["GH200", "144G"], 989.4, 4.9),
    (&["GH200"], 989.4, 4.0),
    (&["H200", "NVL"], 835.5, 4.8),
    (&["H200"], 989.4, 4.8),
    (&["H100", "NVL"], 835.5, 3.9),
    (&["H100", "PCIE"], 756.5, 2.0),
    (&["H100"], 989.4, 3.35),
];

impl Peaks {
    /// A MIG instance has none.
    pub fn of(device: &Device) -> Option<Self> {
        Self::named(device.gpu.name.as_deref()?).filter(|_| device.instance.is_none())
    }

    pub fn named(card: &str) -> Option<Self> {
        let card = card.to_ascii_uppercase();
        let (_, operations, bytes) = CARDS
            .iter()
            .find(|(words, ..)| words.iter().all(|word| card.contains(word)))?;
        Some(Self {
            operations_per_second: operations * 1e12,
            bytes_per_second: bytes * 1e12,
        })
    }
}
