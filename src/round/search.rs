//! The search for a better version, step by step. It sees no case that will judge it.

use std::collections::BTreeSet;

use futures_util::future::try_join_all;

use super::{
    Context,
    branches::Branches,
    compose, evidence,
    feedback::Feedback,
    plan::{self, Plan, Standing},
    propose,
};
use crate::{
    base::Result,
    history::{Label, Measurement, Mode, Stop, Version},
    model::Account,
    probe::{BATCH, Probe, Reference, Screen},
    proof::must_pass,
    record::Role,
};

/// A step meets more batches until it has this many failures to learn from.
const ENOUGH_FAILURES: usize = 10;

/// So many broken cases show a composer what to mend.
const AMPLE_HARM: usize = 12;

/// A version with its probe on the training cases.
#[derive(Clone, Debug)]
pub struct Measured {
    pub version: Version,
    pub probe: Probe,
    pub standing: Standing,
}

impl Measured {
    pub fn unmeasured(version: Version) -> Self {
        Self { version, probe: Probe::default(), standing: Standing::default() }
    }

    pub fn reference(&self) -> Reference<'_> {
        Reference { harness: &self.version.harness, probe: &self.probe }
    }

    pub fn label(&self) -> &str {
        &self.version.label
    }

    /// Without the folder of its task or fold.
    pub fn short_label(&self) -> &str {
        self.label().rsplit('/').next().unwrap_or_default()
    }
}

/// What a search is given.
pub struct Search<'a> {
    pub context: &'a Context<'a>,
    pub feedback: Box<dyn Feedback + 'a>,
    pub branches: Branches<'a>,
    pub screen: Screen<'a>,
    pub plan: Plan,
    /// If set, only these editors are asked, each in its round.
    pub editors: Option<BTreeSet<(u32, Role)>>,
    pub first_round: u32,
    pub base: Version,
    /// The version that the editors start from, if not the base.
    pub from: Option<Version>,
    pub knowledge: Knowledge,
    /// The executor calls that must be left when it ends.
    pub reserve: u64,
    /// Is told of each batch of cases before an editor sees it.
    pub on_shown: Box<OnShown<'a>>,
}

type OnShown<'a> = dyn Fn(&[usize]) -> Result<()> + 'a;

/// What editors are told beside the results.
#[derive(Default)]
pub struct Knowledge {
    pub library: bool,
    /// An analysis of failures, as Markdown.
    pub analysis: Option<String>,
}

/// One round of a search.
pub struct Step {
    pub number: u32,
    pub base: Measured,
    /// The version that its editors are given.
    pub parent: Measured,
    /// How many of the screen's cases have been met.
    met: usize,
    /// INV mended nothing last time, and no reply has failed to parse since.
    inv_rests: bool,
}

pub struct Found {
    pub base: Measured,
    /// In the order in which they were made.
    pub candidates: Vec<Measured>,
    /// The base, if nothing beat it.
    pub best: Measured,
    pub stop: Stop,
}

impl Search<'_> {
    pub async fn run(&self) -> Result<Found> {
        let mut step = self.first_step().await?;
        let mut candidates = Vec::from_iter(self.from.as_ref().map(|_| step.parent.clone()));
        let stop = loop {
            if self.feedback.work(&step.parent.probe) == 0 && !self.has_begun(step.number)? {
                break Stop::AllRight;
            }
            let (made, given) = (self.take(&step).await?, self.feedback.work(&step.parent.probe));
            let best = self.feedback.best(&made).cloned();
            let is_inv = |made: &&Measured| {
                Label::parse(made.short_label()).is_some_and(|label| label.role == Role::Inv)
            };
            let inv_helped =
                made.iter().filter(is_inv).any(|made| self.feedback.supports(made, &step.parent));
            let (taken, gain) =
                (step.number - self.first_round + 1, best.as_ref().and_then(|best| best.standing.gain));
            candidates.extend(made);
            step.parent = best.unwrap_or(step.parent);
            step.number += 1;
            let can_pay = self.can_pay(&step) || self.has_begun(step.number)?;
            if let Some(stop) = self.plan.stop(taken, gain, self.context.config().adopt.min_gain, can_pay) {
                break stop;
            }
            if self.labels(step.number).next().is_none() {
                break Stop::AsAsked;
            }
            if self.has_learned_all(&step, given) && !self.has_begun(step.number)? {
                break Stop::FewLeft;
            }
            self.meet(&mut step).await?;
            let is_garbled =
                step.parent.probe.outcomes.values().any(|outcome| outcome.grade.failure.is_some());
            step.inv_rests =
                self.plan.mode == Mode::Stepwise && self.editors.is_none() && !inv_helped && !is_garbled;
        };
        let Step { base, parent: mut best, .. } = step;
        if self.from.is_some() {
            // Each step beat the one before, but the first need not have beaten the base.
            best.standing = self.feedback.standing(&best.version, &best.probe, &base, &base);
            best = if best.standing.lead().is_some() { best } else { base.clone() };
        }
        Ok(Found { base, candidates, best, stop })
    }

    /// Runs the base on the first cases, and then the version that the editors start from, if that is another.
    pub async fn first_step(&self) -> Result<Step> {
        let base = Measured::unmeasured(self.base.clone());
        self.status("measuring the base");
        let mut step =
            Step { number: self.first_round, parent: base.clone(), base, met: 0, inv_rests: false };
        self.meet(&mut step).await?;
        step.base = step.parent.clone();
        if let Some(from) = &self.from {
            // It may differ from the base in any way, so no outcome is taken over.
            let (cases, base) = (&self.screen.cases()[..step.met], self.feedback.reference(&step.base));
            let probe = self.screen.meet(&from.label, &from.harness, &Probe::default(), cases, base).await?;
            step.parent = self.rate(from.clone(), probe, &step).await?;
        }
        Ok(step)
    }

    /// Runs the step's parent on cases that no version has met. That checks the last step, and feeds this one.
    async fn meet(&self, step: &mut Step) -> Result<()> {
        let (cases, already) = (self.screen.cases(), step.met);
        while step.met < cases.len() {
            let batch = &cases[step.met..cases.len().min(step.met + self.batch())];
            let Measured { version, probe, .. } = &mut step.parent;
            let base = self.feedback.reference(&step.base).filter(|_| already > 0);
            *probe = self.screen.meet(&version.label, &version.harness, probe, batch, base).await?;
            step.met += batch.len();
            if self.feedback.work(&step.parent.probe) >= ENOUGH_FAILURES || !self.can_pay(step) {
                break;
            }
        }
        if step.met > already {
            (self.on_shown)(&cases[already..step.met])?;
            self.note(&step.parent, &step.base)?;
        }
        Ok(())
    }

    /// A search of a set length has no later step to keep cases for. A small budget makes a small batch.
    fn batch(&self) -> usize {
        let bench = self.context.bench;
        let is_whole = self.plan.mode != Mode::Stepwise || self.screen.is_full();
        let batch = if is_whole { self.screen.cases().len() } else { self.screen.batch() };
        let room = super::spending::allowance(bench).map(|calls| calls.saturating_sub(self.reserve) / 2);
        let room =
            room.filter(|_| !is_whole).map_or(batch, |calls| calls as usize / bench.repeats() as usize);
        batch.min(room.max(ENOUGH_FAILURES * 4))
    }

    /// Whether another step would leave the reserve: a batch, and three versions on the failures and as many again.
    fn can_pay(&self, step: &Step) -> bool {
        let (bench, probe) = (self.context.bench, &step.parent.probe);
        let tried = if self.screen.is_full() {
            probe.outcomes.len()
        } else {
            2 * probe.failures().count().min(BATCH)
        };
        let cases = self.batch().min(self.screen.cases().len() - step.met) + 3 * tried;
        let calls = cases as u64 * u64::from(bench.repeats());
        bench
            .services
            .models
            .meter
            .affordable(Account::Executor)
            .is_none_or(|left| left >= calls + self.reserve)
    }

    /// Whether no new case is left, and no failure worth another round. `given` were the last round's failures.
    fn has_learned_all(&self, step: &Step, given: usize) -> bool {
        let figure = || self.feedback.measurement(&step.parent, &step.base)?.value();
        self.plan.mode == Mode::Stepwise
            && step.met == self.screen.cases().len()
            && plan::leaves_only_slips(given, self.feedback.work(&step.parent.probe), figure())
    }

    fn has_begun(&self, round: u32) -> Result<bool> {
        self.labels(round).try_fold(false, |any, label| Ok(any || self.branches.is_taken(label)?))
    }

    /// Proposes, probes and composes.
    async fn take(&self, step: &Step) -> Result<Vec<Measured>> {
        let planned = self.first_round + self.plan.most_steps().saturating_sub(1);
        let last = self.editors.as_ref().and_then(BTreeSet::last).map_or(planned, |(round, _)| *round);
        self.status(&format!("round {} of at most {last}", step.number));
        let evidence = evidence::of_step(self, step).await?;
        let labels = self.labels(step.number).filter(|label| !(step.inv_rests && label.role == Role::Inv));
        let proposed =
            labels.map(async |label| match propose::propose(self, step, label, &evidence).await? {
                Some(version) => self.try_out(version, &step.parent, step, AMPLE_HARM).await.map(Some),
                None => Ok(None),
            });
        let mut made: Vec<Measured> = try_join_all(proposed).await?.into_iter().flatten().collect();
        let is_cut_short =
            |&place: &usize| made[place].probe.contrast(&step.parent.probe).broken.len() >= AMPLE_HARM;
        let mut flattered: Vec<usize> = (0..made.len()).filter(is_cut_short).collect();
        made.extend(compose::compose_all(self, step, &made).await?);
        // The rest of a candidate's harm matters only if no composition has mended it.
        while let Some(best) = self.feedback.best(&made)
            && let Some(at) = flattered.iter().position(|&place| made[place].label() == best.label())
        {
            let version = best.version.clone();
            made[flattered.swap_remove(at)] = self.measure(version, &step.parent, step).await?;
        }
        Ok(made)
    }

    fn status(&self, state: &str) {
        self.context.bench.services.progress.status(&format!("{}run", self.branches.folder()), state);
    }

    pub fn labels(&self, round: u32) -> impl Iterator<Item = Label> {
        let roles = if self.context.config().round.divided {
            &[Role::Inv, Role::Dom][..]
        } else {
            &[Role::Undivided]
        };
        let is_asked =
            move |role: &&Role| self.editors.as_ref().is_none_or(|asked| asked.contains(&(round, **role)));
        roles.iter().filter(is_asked).flat_map(move |&role| Label::siblings(role, round, self.plan.width()))
    }

    /// Tries a version on the cases that can tell it from `nearest`, the version that it differs least from.
    pub async fn measure(&self, version: Version, nearest: &Measured, step: &Step) -> Result<Measured> {
        self.try_out(version, nearest, step, usize::MAX).await
    }

    async fn try_out(
        &self,
        version: Version,
        nearest: &Measured,
        step: &Step,
        most_broken: usize,
    ) -> Result<Measured> {
        let (base, nearest) = (self.feedback.reference(&step.base), nearest.reference());
        let probe = self.screen.try_out(&version.label, &version.harness, nearest, base, most_broken).await?;
        self.rate(version, probe, step).await
    }

    async fn rate(&self, version: Version, probe: Probe, step: &Step) -> Result<Measured> {
        let mut standing = self.feedback.standing(&version, &probe, &step.parent, &step.base);
        let (bench, suspects) = (self.context.bench, probe.contrast(&step.base.probe).broken);
        let failed = must_pass::broken(bench, &self.base.harness, &version.harness, &suspects, 0).await?;
        standing.veto = must_pass::objection(failed.len()).or(standing.veto);
        let measured = Measured { version, probe, standing };
        self.note(&measured, &step.base).map(|()| measured)
    }

    fn note(&self, version: &Measured, base: &Measured) -> Result<()> {
        let measurement =
            || self.feedback.measurement(version, base).inspect(|figures| self.show(version, figures));
        self.branches.note(version.version.commit, measurement)
    }

    fn show(&self, version: &Measured, figures: &Measurement) {
        let (metric, value) = (figures.conditions.metric, figures.show_value().unwrap_or("unknown".into()));
        self.context.bench.services.progress.status(version.label(), &format!("{metric} {value}"))
    }
}

impl Found {
    pub fn winner(&self) -> Option<&Measured> {
        (self.best.version.commit != self.base.version.commit).then_some(&self.best)
    }

    pub fn why_none_won(&self) -> String {
        let vetoed = |candidate: &Measured| {
            let veto = candidate.standing.veto.as_ref().filter(|_| candidate.standing.gain > Some(0.0))?;
            Some(format!("{} gains, but {veto}", candidate.label()))
        };
        match self.candidates.iter().filter_map(vetoed).collect::<Vec<_>>() {
            _ if self.candidates.is_empty() && self.stop == Stop::AllRight => {
                "every training case is right, so there is nothing to learn from".into()
            }
            _ if self.candidates.is_empty() => "there was no candidate".into(),
            vetoed if vetoed.is_empty() => "no candidate beat it on the training cases".into(),
            vetoed => vetoed.join(", "),
        }
    }
}
