//! This module feeds recorded samples to the store, at the pace of a clock.

use std::path::Path;
use std::time::{Duration, Instant};

use tokio::sync::mpsc;

use super::RecordingError;
use super::reader::PinnedFile;
use crate::sample::{Periods, Sample};

/// The queue is short, because a sample can hold a whole trace window.
const QUEUE_CAPACITY: usize = 8;

#[derive(Clone, Copy, Debug)]
pub struct Pace {
    /// The replay plays this many recorded seconds per second.
    pub speed: f64,
    /// The replay stops at the end, and does not start over.
    pub once: bool,
}

pub(super) struct Player {
    samples: mpsc::Sender<Sample>,
    started: Instant,
    speed: f64,
}

impl Player {
    /// Runs `play` on a thread of its own.
    pub fn start(speed: f64, play: impl FnOnce(&Self) + Send + 'static) -> mpsc::Receiver<Sample> {
        let (samples, receiver) = mpsc::channel(QUEUE_CAPACITY);
        std::thread::spawn(move || {
            play(&Self {
                samples,
                started: Instant::now(),
                speed,
            })
        });
        receiver
    }

    /// Waits for the sample's time. Returns `None` once nobody listens.
    pub fn send(&self, sample: Sample) -> Option<()> {
        let due = Duration::try_from_secs_f64(sample.at / self.speed).unwrap_or_default();
        std::thread::sleep(due.saturating_sub(self.started.elapsed()));
        self.samples.blocking_send(sample).ok()
    }
}

/// Reads the whole file first, so that a damaged one is refused before anything is served.
pub fn replay(
    path: &Path,
    pace: Pace,
) -> Result<(Periods, mpsc::Receiver<Sample>), RecordingError> {
    let mut file = PinnedFile::open(path)?;
    let mut reader = file.read()?;
    let periods = reader.periods();
    let length =
        reader.try_fold(0.0, |_, sample| sample.map(|sample| sample.at))? + periods.interval;
    let samples = Player::start(pace.speed, move |player| {
        for iteration in 0..if pace.once { 1 } else { u32::MAX } {
            match play_once(player, &mut file, f64::from(iteration) * length) {
                Ok(true) => {}
                Ok(false) => return,
                Err(error) => return tracing::error!("{error}"),
            }
        }
    });
    Ok((periods, samples))
}

/// Plays the file once, and returns whether playing it again is of any use.
fn play_once(player: &Player, file: &mut PinnedFile, start: f64) -> Result<bool, RecordingError> {
    let mut received = false;
    for sample in file.read()? {
        let Sample { at, event } = sample?;
        received = player
            .send(Sample {
                at: start + at,
                event,
            })
            .is_some();
        if !received {
            break;
        }
    }
    Ok(received)
}
