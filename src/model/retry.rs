//! How often, and after what pause, a failed call is tried again.

use std::{cell::Cell, time::Duration};

use backon::ExponentialBuilder;
use tokio::time::Instant;

use super::{Cause, Fault};
use crate::{base::Error, config::Tier};

/// Tries at one call that meets outages.
const TRIES: u32 = 10;
/// Three tries, where each is paid for or takes a whole `timeout`.
const COSTLY: u32 = TRIES / 3 + 1;
const REFUSALS: u32 = 100;
const AMENDMENTS: u32 = 3;
/// An endpoint that has never answered is given up on after this long without a connection.
const FIRST_CONTACT: Duration = Duration::from_millis(500);

/// Nine of them add up to about eight seconds.
pub const PAUSES: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(50))
    .with_max_delay(Duration::from_secs(1))
    .with_jitter()
    .without_max_times();

/// Why one try gave no reply.
pub enum Miss {
    Fault(Fault),
    /// The next try will differ: it has a new key, or the form that the server asked for.
    Amended(Fault),
    Stop(Error),
}

impl From<Error> for Miss {
    fn from(error: Error) -> Self {
        Self::Stop(error)
    }
}

impl Miss {
    pub fn into_fault(self) -> Result<Fault, Error> {
        match self {
            Self::Fault(fault) | Self::Amended(fault) => Ok(fault),
            Self::Stop(error) => Err(error),
        }
    }
}

/// The tries at one call so far.
pub struct Tries {
    /// The longest that we wait for a rate limit to lift.
    pub patience: Duration,
    pub refusals: Cell<u32>,
    outages: Cell<u32>,
    amendments: Cell<u32>,
    started: Instant,
    failing_since: Cell<Option<Instant>>,
}

impl Tries {
    pub fn new(tier: Tier) -> Self {
        Self {
            // A quota per minute has lifted after two. Flex calls wait for spare capacity.
            patience: Duration::from_secs(if tier == Tier::Flex { 900 } else { 120 }),
            refusals: Cell::new(0),
            outages: Cell::new(0),
            amendments: Cell::new(0),
            started: Instant::now(),
            failing_since: Cell::new(None),
        }
    }

    /// The pause before the next try, if there is to be one. `planned` is the next of [`PAUSES`].
    pub fn pause(
        &self,
        miss: &Miss,
        planned: Option<Duration>,
        last_answer: Option<Instant>,
    ) -> Option<Duration> {
        let within = |count: &Cell<u32>, step, most| count.replace(count.get() + step) + step < most;
        let fault = match miss {
            Miss::Fault(fault) => fault,
            Miss::Amended(_) => return within(&self.amendments, 1, AMENDMENTS + 1).then_some(Duration::ZERO),
            Miss::Stop(_) => return None,
        };
        let since = self.failing_since.get().unwrap_or_else(Instant::now);
        self.failing_since.set(Some(since));
        let goes_on = match fault.cause {
            _ if self.is_too_long(fault) => false,
            Cause::RateLimit => {
                last_answer.unwrap_or(since).max(since).elapsed() <= self.patience
                    && within(&self.refusals, 1, REFUSALS)
            }
            Cause::Unreachable if last_answer.is_none() && self.started.elapsed() > FIRST_CONTACT => false,
            Cause::Silence => within(&self.outages, COSTLY, TRIES),
            Cause::Unreachable | Cause::Outage => {
                within(&self.outages, if fault.is_unusable { COSTLY } else { 1 }, TRIES)
            }
            _ => false,
        };
        fault.retry_after.or(planned).filter(|_| goes_on)
    }

    pub fn is_too_long(&self, fault: &Fault) -> bool {
        fault.retry_after.is_some_and(|delay| delay > self.patience)
    }

    /// Whether this one call was refused again and again, while others were answered.
    pub fn was_starved(&self) -> bool {
        self.refusals.get() >= REFUSALS
    }
}
