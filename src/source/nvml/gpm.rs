//! GPU Performance Monitoring gives means between two samples of the hardware's counters.

use std::time::{Duration, Instant};

use nvml_wrapper::enums::gpm::GpmMetricId as Id;
use nvml_wrapper::error::NvmlError;
use nvml_wrapper::gpm::gpm_metrics_get;
use nvml_wrapper::{Device, GpmSample};

use super::error::{Faults, is_fatal, is_unsupported};
use crate::sample::Field;
use crate::source::device::{SLOW_ROUNDS, Unit, Values, is_activity, trimmed};

/// The driver refreshes its counters every 100 ms. Closer samples give values that are plausible and wrong.
const MIN_SPAN: Duration = Duration::from_millis(150);

/// These metrics are in percent.
const ACTIVITY: [(Id, Field); 5] = [
    (Id::GraphicsUtil, Field::EngineActive),
    (Id::SmUtil, Field::SmActive),
    (Id::SmOccupancy, Field::SmOccupancy),
    (Id::AnyTensorUtil, Field::TensorActive),
    (Id::DramBwUtil, Field::DramActive),
];

/// These metrics are in MiB/s.
const LINKS: [(Id, Field); 4] = [
    (Id::PcieTxPerSec, Field::PcieTransmit),
    (Id::PcieRxPerSec, Field::PcieReceive),
    (Id::NvlinkTotalTxPerSec, Field::NvlinkTransmit),
    (Id::NvlinkTotalRxPerSec, Field::NvlinkReceive),
];

pub struct Gpm<'a> {
    instance: Option<u32>,
    metrics: Vec<(Id, Field)>,
    last: Option<(GpmSample<'a>, Instant)>,
    /// GPM is skipped for this many rounds after a refusal. Another profiler can be its cause, so
    /// it is not for good.
    refused: u32,
}

impl<'a> Gpm<'a> {
    pub fn whole() -> Self {
        Self::new(None, [&ACTIVITY[..], &LINKS].concat())
    }

    /// Reads only the links, for a GPU under MIG: its instances share them, and have their own
    /// activity.
    pub fn links() -> Self {
        Self::new(None, LINKS.into())
    }

    pub fn instance(id: u32) -> Self {
        Self::new(Some(id), ACTIVITY.into())
    }

    fn new(instance: Option<u32>, metrics: Vec<(Id, Field)>) -> Self {
        Self {
            instance,
            metrics,
            last: None,
            refused: 0,
        }
    }

    pub fn forget(&mut self) {
        self.last = None;
    }

    /// Takes a first sample if there is none, and says how long to wait before [`Self::read`].
    pub fn prepare(
        &mut self,
        gpu: &Device<'a>,
        first_span: Duration,
        faults: &mut Faults,
    ) -> Result<Duration, NvmlError> {
        if let Some((_, at)) = &self.last {
            return Ok(MIN_SPAN.saturating_sub(at.elapsed()));
        }
        if self.refused > 0 {
            self.refused -= 1;
            return self
                .note(NvmlError::NotSupported, faults)
                .map(|()| Duration::ZERO);
        }
        self.sample(gpu, faults)?;
        Ok(if self.last.is_some() {
            first_span.max(MIN_SPAN)
        } else {
            Duration::ZERO
        })
    }

    pub fn read(&mut self, gpu: &Device<'a>, faults: &mut Faults) -> Result<Values, NvmlError> {
        let mut values = Values::new();
        let Some((before, _)) = self.last.take() else {
            return Ok(values);
        };
        self.sample(gpu, faults)?;
        let Some((after, _)) = &self.last else {
            return Ok(values);
        };
        let ids: Vec<_> = self.metrics.iter().map(|&(id, _)| id).collect();
        let results = match gpm_metrics_get(gpu.nvml(), &before, after, &ids) {
            Ok(results) => results,
            Err(error) => return self.note(error, faults).map(|()| values),
        };
        for (&(_, field), result) in self.metrics.iter().zip(results) {
            match result {
                Ok(metric) if is_activity(field) => {
                    values.extend([(field, trimmed(field, Unit::Percent.to_base(metric.value)))])
                }
                Ok(metric) => values.extend([(field, Unit::Mebi.to_base(metric.value))]),
                // Not every GPU has NVLink.
                Err(_) if !is_activity(field) => {}
                Err(error) => faults.note("a GPM metric", error)?,
            }
        }
        Ok(values)
    }

    fn sample(&mut self, gpu: &Device<'a>, faults: &mut Faults) -> Result<(), NvmlError> {
        match self
            .instance
            .map_or_else(|| gpu.gpm_sample(), |id| gpu.gpm_mig_sample(id))
        {
            Ok(sample) => self.last = Some((sample, Instant::now())),
            Err(error) => {
                self.refused = if is_unsupported(&error) {
                    SLOW_ROUNDS
                } else {
                    0
                };
                self.note(error, faults)?;
            }
        }
        Ok(())
    }

    /// A GPU under MIG need not give its links.
    fn note(&self, error: NvmlError, faults: &mut Faults) -> Result<(), NvmlError> {
        let expected = self.metrics.iter().any(|&(_, field)| is_activity(field));
        if expected || is_fatal(&error) {
            faults.note("GPM", error)
        } else {
            Ok(())
        }
    }
}
