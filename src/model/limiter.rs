//! How many calls one endpoint takes at once, found by trying.
//!
//! The limit doubles with each round of replies until the server pushes back. It then holds at the level that
//! was accepted, and tries a little more now and then. Halving it instead would idle half of a fixed limit.

use std::{cell::RefCell, collections::BTreeSet, time::Duration};

use tokio::{
    sync::{Mutex, Notify},
    time::{Instant, sleep_until},
};

const FIRST_LIMIT: usize = 16;
/// The fewest replies between two tries at a higher limit, which keeps refusals to about 3%.
const REPLIES_PER_TRY: usize = 32;
/// Fewer refusals in a row than this, at a level that has worked, are chance.
const REFUSALS_IN_A_ROW: usize = 3;
const QUEUED_IN_A_ROW: usize = 6;

pub struct Limiter {
    /// Held by the first in line, so that calls start in order.
    turn: Mutex<()>,
    freed: Notify,
    state: RefCell<State>,
}

struct State {
    ceiling: usize,
    limit: usize,
    growth: Growth,
    /// Whether the limit was raised since the last refusal.
    untested: bool,
    /// The calls in flight, by their place in line.
    flying: BTreeSet<u64>,
    issued: u64,
    not_before: Instant,
    /// The time between starts that a per-minute quota allows.
    gap: Duration,
    refusals: usize,
    /// The last call that had started when a refusal came.
    refused_at: u64,
    /// The highest level at which a call was answered.
    best: usize,
    queued: usize,
    /// The shortest wait for a first byte among the calls after `measured_from`.
    quickest: Option<Duration>,
    measured_from: u64,
}

#[derive(Clone, Copy)]
enum Growth {
    Doubling,
    /// Add `step` after `replies` more replies.
    Careful {
        replies: usize,
        step: usize,
    },
}

/// One call's place under the limit, until it is dropped.
pub struct Permit<'a> {
    limiter: &'a Limiter,
    number: u64,
    /// The calls in flight when it started, itself included.
    level: usize,
}

impl Limiter {
    /// A ceiling that the user chose is used from the start.
    pub fn new(ceiling: usize, chosen: bool) -> Self {
        let state = State {
            ceiling,
            limit: if chosen { ceiling } else { FIRST_LIMIT },
            growth: Growth::Doubling,
            untested: true,
            flying: BTreeSet::new(),
            issued: 0,
            not_before: Instant::now(),
            gap: Duration::ZERO,
            refusals: 0,
            refused_at: 0,
            best: 0,
            queued: 0,
            quickest: None,
            measured_from: 0,
        };
        Self { turn: Mutex::new(()), freed: Notify::new(), state: RefCell::new(state) }
    }

    /// Another user of the endpoint has a ceiling of its own. The lowest holds.
    pub fn lower_ceiling(&self, ceiling: usize) {
        let mut state = self.state.borrow_mut();
        state.ceiling = state.ceiling.min(ceiling);
        state.limit = state.limit.min(ceiling);
    }

    pub async fn acquire(&self) -> Permit<'_> {
        let _turn = self.turn.lock().await;
        loop {
            let not_before = self.state.borrow().not_before;
            if Instant::now() < not_before {
                sleep_until(not_before).await;
            } else if let Some(permit) = self.try_acquire() {
                return permit;
            } else {
                self.freed.notified().await;
            }
        }
    }

    fn try_acquire(&self) -> Option<Permit<'_>> {
        let state = &mut *self.state.borrow_mut();
        (state.flying.len() < state.limit).then(|| {
            state.issued += 1;
            state.flying.insert(state.issued);
            state.not_before = Instant::now() + state.gap;
            Permit { limiter: self, number: state.issued, level: state.flying.len() }
        })
    }
}

impl State {
    fn hold_at(&mut self, limit: usize) {
        self.limit = limit.clamp(1, self.limit);
        self.untested = false;
        self.growth = Growth::Careful { replies: self.limit.max(REPLIES_PER_TRY), step: 1 };
    }

    fn grow(&mut self) {
        let (step, next) = match self.growth {
            Growth::Doubling => (1, Growth::Doubling),
            Growth::Careful { replies: 0, step } => {
                (step, Growth::Careful { replies: self.limit.max(4), step: (step * 2).min(self.limit) })
            }
            Growth::Careful { replies, step } => (0, Growth::Careful { replies: replies - 1, step }),
        };
        self.limit = (self.limit + step).min(self.ceiling);
        self.untested |= step > 0;
        self.growth = next;
    }
}

impl Permit<'_> {
    /// The reply began after `wait`, and the quota allows one call per `gap`. Returns the new limit if the
    /// server turned out to be queueing.
    pub fn answered(self, wait: Duration, gap: Duration) -> Option<usize> {
        let state = &mut *self.limiter.state.borrow_mut();
        (state.refusals, state.gap) = (0, gap);
        if self.number <= state.measured_from {
            return None;
        }
        if self.number > state.refused_at && state.limit * 2 < state.best {
            // Far more once worked, so what pushed the limit down was a quota, and it has lifted.
            (state.growth, state.best) = (Growth::Doubling, 0);
        }
        state.best = state.best.max(self.level);
        let quickest = *state.quickest.insert(state.quickest.map_or(wait, |quickest| quickest.min(wait)));
        // A queue is slow and keeps its order. Calls that are merely slow overtake each other.
        let overtaken = state.flying.range(..self.number).count();
        let slow = wait > (quickest * 3).max(Duration::from_secs(1));
        if !(slow && self.level > 2 && overtaken * 4 < self.level) {
            state.queued = 0;
            // A limit that is not in use has not been tried.
            if self.level.max(state.flying.len()) * 2 > state.limit {
                state.grow();
            }
            return None;
        }
        state.queued += 1;
        (state.queued >= QUEUED_IN_A_ROW).then(|| {
            let served = self.level as f64 * quickest.div_duration_f64(wait);
            state.hold_at((served.ceil() as usize).max(2));
            // Measure afresh: if the calls just became slower, that is the new normal and the limit recovers.
            (state.queued, state.best, state.quickest, state.measured_from) = (0, 0, None, state.issued);
            state.limit
        })
    }

    /// The server said 429, and the call will try again after `delay`. Returns whether every call must wait.
    pub fn refused(self, delay: Duration) -> bool {
        let state = &mut *self.limiter.state.borrow_mut();
        (state.refusals, state.refused_at) = (state.refusals + 1, state.issued);
        let persistent = state.refusals >= REFUSALS_IN_A_ROW;
        let pause = persistent && self.level == 1;
        if pause {
            // Even one call is too many, so it is a quota over time: everyone waits.
            state.not_before = state.not_before.max(Instant::now() + delay);
            (state.limit, state.growth, state.untested) = (1, Growth::Doubling, true);
        } else if self.level > 1 && (persistent || state.untested || self.level > state.limit) {
            state.hold_at(state.flying.len() - 1);
        }
        pause
    }

    /// Nothing came back in time, as happens at the end of a long queue.
    pub fn timed_out(self) {
        let state = &mut *self.limiter.state.borrow_mut();
        state.hold_at(self.level / 2);
        state.best = 0;
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        self.limiter.state.borrow_mut().flying.remove(&self.number);
        self.limiter.freed.notify_one();
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use rand::{RngExt, SeedableRng};

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    /// Keeps the limiter full for 2000 replies. `refuses` sees the calls in flight; `serve` picks the call to
    /// answer and its wait. Returns the mean number in flight, and the refusals.
    fn simulate(
        mut refuses: impl FnMut(usize) -> bool,
        mut serve: impl FnMut(&VecDeque<Permit>) -> (usize, Duration),
    ) -> (usize, usize) {
        let limiter = Limiter::new(256, false);
        let (mut flying, mut levels, mut refusals) = (VecDeque::new(), 0, 0);
        for _ in 0..2000 {
            while let Some(permit) = limiter.try_acquire() {
                if refuses(flying.len()) {
                    refusals += 1;
                    permit.refused(Duration::ZERO);
                } else {
                    flying.push_back(permit);
                }
            }
            levels += flying.len();
            let (index, wait) = serve(&flying);
            flying.remove(index).unwrap().answered(wait, Duration::ZERO);
        }
        (levels / 2000, refusals)
    }

    #[test]
    fn finds_a_fixed_limit_with_few_refusals() {
        for limit in [1, 3, 20, 100] {
            let (level, refusals) = simulate(|flying| flying >= limit, |_| (0, SECOND));
            assert!(level * 10 >= limit * 9 && refusals <= 100, "{limit}: {level}, {refusals}");
        }
    }

    #[test]
    fn chance_refusals_do_not_starve_it() {
        let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(1);
        let (level, _) = simulate(|_| random.random_bool(0.1), |_| (0, SECOND));
        assert!(level >= 8, "{level}");
    }

    #[test]
    fn climbs_back_when_a_quota_lifts() {
        let limiter = Limiter::new(64, true);
        let fill = || std::iter::from_fn(|| limiter.try_acquire()).collect::<Vec<_>>();
        let round = || {
            let permits = fill();
            let level = permits.len();
            for permit in permits {
                permit.answered(SECOND, Duration::ZERO);
            }
            level
        };
        round();
        for permit in fill() {
            permit.refused(Duration::ZERO);
        }
        let levels: Vec<usize> = (0..10).map(|_| round()).collect();
        assert!(levels[0] == 1 && levels[9] >= 16, "{levels:?}");
    }

    #[test]
    fn backs_off_from_a_queue_but_not_from_uneven_replies() {
        let (level, _) = simulate(|_| false, |flying| (0, SECOND * flying[0].level as u32));
        assert!(level <= 8, "{level}");
        let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(1);
        let uneven = |flying: &VecDeque<Permit>| {
            (random.random_range(0..flying.len()), SECOND * random.random_range(1..30))
        };
        let (level, _) = simulate(|_| false, uneven);
        assert!(level >= 150, "{level}");
    }
}
