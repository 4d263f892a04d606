//! A load is the work of one launch of a tensor kernel.

/// This is what one launch did.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Load {
    pub fill: f64,
    pub operations: Option<Operations>,
    /// These are the blocks that had work.
    pub tiles: Option<u64>,
    /// These are the experts whose weights it read, and the rows that they got.
    pub experts: Option<(u32, f64)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Operations {
    pub useful: f64,
    pub issued: f64,
    /// These are the operands and the result.
    pub bytes: f64,
    /// The tensor cores run such operations at twice their rate.
    pub in_8_bits: bool,
}

impl Load {
    pub fn of_fill(fill: f64) -> Self {
        Self {
            fill,
            operations: None,
            tiles: None,
            experts: None,
        }
    }

    /// Returns `None` for counts that cannot be true.
    pub fn of_operations(operations: Operations) -> Option<Self> {
        let fill = operations.useful / operations.issued;
        (fill > 0.0 && fill <= 1.0).then(|| Self {
            operations: Some(operations),
            ..Self::of_fill(fill)
        })
    }
}
