//! A harness and some cases give outcomes; two probes give a contrast.

pub mod ablation;
mod calls;
mod measurement;
mod outcome;
mod screen;
mod strata;
pub mod suspects;
pub mod traces;
pub mod triggers;
pub mod worth;

use std::{
    cell::{OnceCell, RefCell},
    collections::HashMap,
    ops::Range,
    rc::Rc,
};

pub use calls::{Attempts, Caller};
use futures_util::{StreamExt, TryStreamExt, stream};
pub use measurement::measurement;
pub use outcome::{Contrast, Outcome, Probe};
pub use screen::{BATCH, ONE_BATCH, Screen};
pub use strata::Strata;
pub use suspects::Suspects;
use tokio::sync::Mutex;

use crate::{
    base::{Error, Result},
    cases::{Cases, families, tasks},
    config::Runner,
    editor::{Edited, Editor, Job},
    executor::Executor,
    harness::{Harness, Project},
    history::{Conditions, Executors, Part},
    record::{Digest, Files, Ran, Role},
    score::{Ask, Scorer},
    services::Services,
};

const DEFAULT_EXECUTOR: &str = "default";
/// Judges and scoring commands have limits of their own; this only bounds memory.
const GRADED_AT_ONCE: usize = 256;

/// What a candidate is measured against.
#[derive(Clone, Copy)]
pub struct Reference<'a> {
    pub harness: &'a Harness,
    pub probe: &'a Probe,
}

/// The cases, with the means to run and score them. A case is known by its place in `cases.all`.
pub struct Bench {
    pub services: Rc<Services>,
    pub cases: Rc<Cases>,
    pub executor: Executor,
    pub scorer: Scorer,
    pub executors: Executors,
    /// The same cases with the executor that this one is to match.
    pub present: Option<Box<Bench>>,
    families: OnceCell<Vec<Digest>>,
    /// Identical candidates take turns, so that the second finds the first one's replies.
    turns: RefCell<HashMap<Digest, Rc<Mutex<()>>>>,
}

impl Bench {
    pub fn new(services: &Rc<Services>) -> Result<Self> {
        Self::with(services, Rc::new(Cases::load(&services.project)?), &services.project.config.executor)
    }

    pub fn of(services: &Rc<Services>, executors: &Executors) -> Result<Self> {
        let cases = Rc::new(Cases::load(&services.project)?);
        let own = Self::named(services, &cases, executors.executor.as_deref().unwrap_or(DEFAULT_EXECUTOR))?;
        let present =
            executors.matches.as_deref().map(|name| Self::named(services, &cases, name)).transpose()?;
        if present.as_ref().is_some_and(|present| present.conditions() == own.conditions()) {
            return Err(Error::input("--executor and --match name the same executor")
                .hint("match `default` with one of the [executors]"));
        } else if present.is_some() && (own.scorer.objective().is_cost() || own.scorer.is_preference()) {
            return Err(Error::input("--match needs a measure of quality, and not a cost or a preference")
                .hint("set [score] metric to one, or give the tasks verifiers"));
        }
        let executors = Executors { matches: executors.matches.clone(), ..own.executors.clone() };
        Ok(Self { executors, present: present.map(Box::new), ..own })
    }

    pub fn named(services: &Rc<Services>, cases: &Rc<Cases>, name: &str) -> Result<Self> {
        let bench = Self::with(services, cases.clone(), services.project.config.executor_named(name)?)?;
        Ok(bench.called(name))
    }

    /// Marks its figures as those of another executor than the default one.
    pub fn called(mut self, name: &str) -> Self {
        self.executors.executor = (name != DEFAULT_EXECUTOR).then(|| name.into());
        self
    }

    pub fn with(services: &Rc<Services>, cases: Rc<Cases>, executor: &Runner) -> Result<Self> {
        tasks::require_tools(&cases.all, executor)?;
        Ok(Self {
            executor: Executor::new(services, executor)?,
            scorer: Scorer::new(services, &cases)?.or_judged_by(editor_as_judge(services)),
            services: services.clone(),
            cases,
            executors: Executors::default(),
            present: None,
            families: OnceCell::new(),
            turns: RefCell::default(),
        })
    }

    pub fn project(&self) -> &Project {
        &self.services.project
    }

    pub fn part(&self, part: Part) -> Vec<usize> {
        (0..self.cases.all.len()).filter(|&case| part.holds(self.cases.all[case].split)).collect()
    }

    /// For each case, the family of near-duplicates that it belongs to.
    pub fn families(&self) -> &[Digest] {
        self.families.get_or_init(|| families::families(&self.cases.all))
    }

    pub fn conditions(&self) -> Conditions {
        Conditions {
            data: self.cases.digest,
            model: self.executor.name(),
            setup: self.executor.identity().with(self.scorer.identity().bytes()),
            metric: self.scorer.objective(),
            preference: self.scorer.is_preference(),
        }
    }

    pub fn repeats(&self) -> u32 {
        self.project().config.score.repeats.unwrap_or(1)
    }

    /// Makes the calls of the usual trials, whose replies every command shares.
    pub fn caller(&self) -> Caller<'_> {
        Caller { bench: self, trials: 0..self.repeats() }
    }

    /// Runs and scores `cases`, calling the executor only for what the cache lacks.
    pub async fn probe(
        &self,
        name: &str,
        harness: &Harness,
        cases: &[usize],
        reference: Option<Reference<'_>>,
    ) -> Result<Probe> {
        // `solve` probes one harness on single tasks, side by side.
        let queue = if let [only] = cases { harness.digest.with(only.to_le_bytes()) } else { harness.digest };
        let turn = self.turns.borrow_mut().entry(queue).or_default().clone();
        let _turn = turn.lock().await;
        let caller = self.caller();
        let known = caller.recall(harness, cases);
        let attempts =
            caller.complete(name, harness, cases, reference.map(|base| base.harness), known).await?;
        calls::require_available(self.grade(cases, &attempts, caller.trials, reference).await?)
    }

    /// Those of `cases` that the cache holds from `trial` on, scored. The executor is not called.
    pub async fn cached(
        &self,
        harness: &Harness,
        cases: &[usize],
        trial: u32,
        reference: Option<Reference<'_>>,
    ) -> Result<Probe> {
        let caller = Caller { bench: self, trials: trial..trial + self.repeats() };
        self.grade(cases, &caller.recall(harness, cases), caller.trials.clone(), reference).await
    }

    async fn grade(
        &self,
        cases: &[usize],
        attempts: &Attempts,
        trials: Range<u32>,
        reference: Option<Reference<'_>>,
    ) -> Result<Probe> {
        let grade = async |place: usize| -> Result<Option<(usize, Ran<Outcome>)>> {
            let case = &self.cases.all[place];
            let against = reference
                .and_then(|reference| reference.probe.outcomes.get(&place))
                .map(|outcome| &outcome.attempt);
            let mut graded = Vec::new();
            for trial in trials.clone() {
                let attempt = match attempts.get(&(case.key, trial)) {
                    Some(Ran::Done(attempt)) => attempt,
                    Some(Ran::Unavailable(reason)) => {
                        return Ok(Some((place, Ran::Unavailable(reason.clone()))));
                    }
                    None => return Ok(None),
                };
                match self.scorer.grade(case, attempt, against).await? {
                    Ran::Done(grade) => graded.push((attempt, grade)),
                    Ran::Unavailable(reason) => return Ok(Some((place, Ran::Unavailable(reason)))),
                }
            }
            Ok(Outcome::of_trials(graded).map(|outcome| (place, Ran::Done(outcome))))
        };
        let mut graded = stream::iter(cases).map(|&place| grade(place)).buffer_unordered(GRADED_AT_ONCE);
        let mut probe = Probe::default();
        while let Some(result) = graded.try_next().await? {
            match result {
                Some((place, Ran::Done(outcome))) => drop(probe.outcomes.insert(place, Rc::new(outcome))),
                Some((place, Ran::Unavailable(reason))) => drop(probe.unavailable.insert(place, reason)),
                None => {}
            }
        }
        Ok(probe)
    }
}

/// An editor that is an agent or a command can judge too, so that no second model has to be set up.
pub fn editor_as_judge(services: &Rc<Services>) -> Ask {
    let services = services.clone();
    Rc::new(move |mission, salt| {
        let services = services.clone();
        Box::pin(async move {
            let none = Files::default();
            let job =
                Job { role: Role::Select, mission: &mission, files: &none, evidence: &none, salt: &salt };
            Ok(match Editor::new(&services)?.run(job).await? {
                Edited::Done(edit) => Ran::Done(edit.said),
                Edited::Failed(reason) => Ran::Unavailable(reason),
            })
        })
    })
}
