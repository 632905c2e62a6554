//! A harness and some cases give outcomes; two probes give a contrast.

mod ablation;
mod attempts;
mod outcome;
mod screen;
mod suspects;
mod traces;

use std::{cell::RefCell, collections::HashMap, rc::Rc};

use attempts::{Attempts, unavailable};
use futures_util::{StreamExt, TryStreamExt, stream};
pub use outcome::{Contrast, Outcome, Probe};
pub use screen::Screen;
pub use suspects::Suspects;
use tokio::sync::Mutex;

use crate::{
    base::Result,
    cases::{Cases, tasks},
    config::Runner,
    editor::{Edited, Editor, Job},
    executor::Executor,
    harness::{Harness, Project},
    history::{Conditions, Measurement, Part},
    record::{Digest, Files, Ran, Role, Usage},
    score::{Ask, Scorer},
    services::Services,
};

/// With a larger share unavailable, and more than one case, the figures would mislead.
const MAX_UNAVAILABLE: f64 = 0.02;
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
    /// Identical candidates take turns, so that the second finds the first one's replies.
    turns: RefCell<HashMap<Digest, Rc<Mutex<()>>>>,
}

impl Bench {
    pub fn new(services: &Rc<Services>) -> Result<Self> {
        Self::with(services, Rc::new(Cases::load(&services.project)?), &services.project.config.executor)
    }

    pub fn with(services: &Rc<Services>, cases: Rc<Cases>, executor: &Runner) -> Result<Self> {
        tasks::require_tools(&cases.all, executor)?;
        Ok(Self {
            executor: Executor::new(services, executor)?,
            scorer: Scorer::new(services, &cases)?.or_judged_by(editor_as_judge(services)),
            services: services.clone(),
            cases,
            turns: RefCell::default(),
        })
    }

    pub fn project(&self) -> &Project {
        &self.services.project
    }

    pub fn part(&self, part: Part) -> Vec<usize> {
        (0..self.cases.all.len()).filter(|&case| part.holds(self.cases.all[case].split)).collect()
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

    /// Runs and scores `cases`, calling the executor only for what the cache lacks.
    pub async fn probe(
        &self,
        name: &str,
        harness: &Harness,
        cases: &[usize],
        reference: Option<Reference<'_>>,
    ) -> Result<Probe> {
        self.project().layout.require_text(&harness.files)?;
        let turn = self
            .turns
            .borrow_mut()
            .entry(harness.digest.with(Digest::of_json(&cases).bytes()))
            .or_default()
            .clone();
        let _turn = turn.lock().await;
        let tolerated = ((cases.len() as f64 * MAX_UNAVAILABLE) as usize).max(1);
        let attempts = self.gather(name, harness, cases, reference, tolerated).await?;
        let probe = self.grade(cases, &attempts, reference).await?;
        match probe.unavailable.values().next() {
            Some(reason) if probe.unavailable.len() > tolerated || probe.outcomes.is_empty() => {
                Err(unavailable(probe.unavailable.len(), cases.len(), reason))
            }
            _ => Ok(probe),
        }
    }

    /// Those of `cases` that the cache holds, scored. The executor is not called.
    pub async fn cached(
        &self,
        harness: &Harness,
        cases: &[usize],
        reference: Option<Reference<'_>>,
    ) -> Result<Probe> {
        self.grade(cases, &self.recall(harness, cases), reference).await
    }

    async fn grade(
        &self,
        cases: &[usize],
        attempts: &Attempts,
        reference: Option<Reference<'_>>,
    ) -> Result<Probe> {
        let grade = async |place: usize| -> Result<Option<(usize, Ran<Outcome>)>> {
            let case = &self.cases.all[place];
            let against = reference
                .and_then(|reference| reference.probe.outcomes.get(&place))
                .map(|outcome| &outcome.attempt);
            let mut trials = Vec::new();
            for trial in 0..self.repeats() {
                let attempt = match attempts.get(&(case.key, trial)) {
                    Some(Ran::Done(attempt)) => attempt,
                    Some(Ran::Unavailable(reason)) => {
                        return Ok(Some((place, Ran::Unavailable(reason.clone()))));
                    }
                    None => return Ok(None),
                };
                match self.scorer.grade(case, attempt, against).await? {
                    Ran::Done(grade) => trials.push((attempt, grade)),
                    Ran::Unavailable(reason) => return Ok(Some((place, Ran::Unavailable(reason)))),
                }
            }
            Ok(Outcome::of_trials(trials).map(|outcome| (place, Ran::Done(outcome))))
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

    /// A probe's figures, as a note holds them.
    pub fn measurement(
        &self,
        label: Option<&str>,
        harness: &Harness,
        split: Part,
        probe: &Probe,
        base: Option<&Probe>,
    ) -> Measurement {
        let contrast = base.map(|base| probe.contrast(base));
        let mut tokens = Usage::default();
        probe.outcomes.values().for_each(|outcome| tokens += outcome.usage);
        let mut figures = self.scorer.figures(&probe.tally());
        // It grows with the square of the classes, and free answers would put replies into it.
        figures.confusion = Default::default();
        Measurement {
            label: label.map(str::to_owned),
            split,
            partial: probe.is_partial(),
            stopped: probe.was_stopped(),
            scored: probe.outcomes.len(),
            unavailable: probe.unavailable.len(),
            figures,
            fixed: contrast.as_ref().map(|contrast| contrast.fixed.len()),
            broken: contrast.as_ref().map(|contrast| contrast.broken.len()),
            against_base: base
                .filter(|_| split != Part::Holdout && !probe.was_stopped())
                .map(|base| self.scorer.compare(&probe.pairs(base, &self.cases))),
            size: self.project().layout.size(&harness.files),
            tokens,
            seconds: (probe.outcomes.values().map(|outcome| outcome.seconds).sum::<f64>() * 1e3).round()
                / 1e3,
            harness: harness.digest,
            conditions: self.conditions(),
        }
    }
}

/// An editor that is an agent or a command can judge too, so that no second model has to be set up.
fn editor_as_judge(services: &Rc<Services>) -> Ask {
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
