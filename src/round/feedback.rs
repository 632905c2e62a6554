//! What a search learns from. `run` has scores; `solve` has only the contrast between two runs of one task.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    Context,
    evidence::{self, Group, Shown},
    mission::Goal,
    plan::{self, Standing},
    search::Measured,
};
use crate::{
    base::text,
    history::{Measurement, Part, Version},
    library::Tried,
    probe::{self, Probe, Reference},
    record::Role,
    score::{Fault, totals},
    validate::Author,
};

pub trait Feedback {
    /// Whose rules bind an editor.
    fn author(&self, role: Role) -> Author;

    fn goal(&self) -> Goal;

    /// What a judge would compare a candidate's work with.
    fn reference<'m>(&self, base: &'m Measured) -> Option<Reference<'m>>;

    /// How many of a probe's cases give editors something to work on.
    fn work(&self, probe: &Probe) -> usize;

    fn standing(&self, version: &Version, probe: &Probe, parent: &Measured, base: &Measured) -> Standing;

    /// The version that a step ends with, unless that is its parent.
    fn best<'m>(&self, made: &'m [Measured]) -> Option<&'m Measured>;

    /// Whether any part of a candidate is worth taking into a composition.
    fn supports(&self, candidate: &Measured, parent: &Measured) -> bool;

    /// Why the composer should look at a candidate.
    fn doubt(&self, candidate: &Measured, parent: &Measured) -> Option<String>;

    /// How one version did.
    fn results<'p>(&self, probe: &'p Probe) -> Shown<'p>;

    /// What a candidate changed.
    fn contrast<'p>(&self, name: &str, probe: &'p Probe, parent: &'p Probe) -> Shown<'p>;

    /// The places of those `texts` from the library that an editor must not see.
    fn secret(&self, texts: &[String]) -> BTreeSet<usize>;

    /// The figures for a version's note.
    fn measurement(&self, version: &Measured, base: &Measured) -> Option<Measurement>;

    /// The figures for a library entry.
    fn tried(&self, candidate: &Measured, base: &Measured) -> Tried;
}

/// Every case has a score.
pub struct Scores<'a> {
    pub context: &'a Context<'a>,
    /// In a cross-validated run, editors may have seen any case.
    pub shows_all_cases: bool,
    /// Causes from elsewhere, which editors are to work on even if no case fails.
    pub has_analysis: bool,
}

impl Scores<'_> {
    /// The objective's value for `base` and for `probe`, on the cases that they share.
    fn values(&self, probe: &Probe, base: &Probe) -> [Option<f64>; 2] {
        let bench = self.context.bench;
        totals(&probe.pairs(base, bench.families()))
            .map(|tally| bench.scorer.value(bench.scorer.objective(), &tally))
    }
}

impl Feedback for Scores<'_> {
    fn author(&self, role: Role) -> Author {
        if self.shows_all_cases { Author::Insider(role) } else { Author::Editor(role) }
    }

    fn goal(&self) -> Goal {
        let scorer = &self.context.bench.scorer;
        Goal { blind: false, cost: scorer.objective().is_cost(), scoring: scorer.rules() }
    }

    fn reference<'m>(&self, base: &'m Measured) -> Option<Reference<'m>> {
        Some(base.reference())
    }

    fn work(&self, probe: &Probe) -> usize {
        match self.has_analysis || self.context.bench.scorer.objective().is_cost() {
            true => probe.outcomes.len(),
            false => probe.failures().count(),
        }
    }

    fn standing(&self, version: &Version, probe: &Probe, parent: &Measured, base: &Measured) -> Standing {
        let (bench, contrast) = (self.context.bench, probe.contrast(&parent.probe));
        let (own, level) = (probe.only_own(), self.context.config().adopt.guard_level());
        let guards = bench.scorer.guards_broken_in_sample(&own.pairs(&base.probe, bench.families()), level);
        Standing {
            gain: bench
                .scorer
                .credited_gain(&probe.pairs(&parent.probe, bench.families()))
                .filter(|_| !probe.stopped),
            veto: (!guards.is_empty()).then(|| format!("it breaks a guard ({})", guards.join("; "))),
            net: contrast.fixed.len() as i64 - contrast.broken.len() as i64,
            bytes: version.harness.files.bytes(),
        }
    }

    fn best<'m>(&self, made: &'m [Measured]) -> Option<&'m Measured> {
        let standings: Vec<&Standing> = made.iter().map(|candidate| &candidate.standing).collect();
        plan::best(&standings, self.context.config().adopt.min_gain).map(|place| &made[place])
    }

    fn supports(&self, candidate: &Measured, parent: &Measured) -> bool {
        candidate.standing.gain > Some(0.0) || !candidate.probe.contrast(&parent.probe).fixed.is_empty()
    }

    fn doubt(&self, candidate: &Measured, parent: &Measured) -> Option<String> {
        // Any change to a prompt may flip one case.
        let is_harmful = candidate.probe.contrast(&parent.probe).broken.len() > 1;
        let harm = is_harmful.then(|| "it broke cases that were right".to_owned());
        candidate.standing.veto.clone().or(harm).map(|doubt| format!("of {}: {doubt}", candidate.label()))
    }

    fn results<'p>(&self, probe: &'p Probe) -> Shown<'p> {
        let bench = self.context.bench;
        if bench.scorer.is_preference() {
            return Shown::of_runs("What the agent did", "runs", probe);
        }
        let mut by_fault = BTreeMap::<_, Vec<usize>>::new();
        for case in probe.failures() {
            let fault = bench.scorer.fault(&bench.cases.all[case], &probe.outcomes[&case].grade);
            by_fault.entry(fault.unwrap_or(Fault::Wrong)).or_default().push(case);
        }
        let group = |(fault, cases)| match fault {
            Fault::Format => Group::graded("Format failures", "format-failures", cases, probe),
            Fault::Miss => Group::graded("Misses", "misses", cases, probe),
            Fault::FalseAlarm => Group::graded("False alarms", "false-alarms", cases, probe),
            Fault::Wrong => Group::graded("Wrong answers", "wrong", cases, probe),
        };
        Shown {
            text: evidence::figures(bench, probe),
            groups: by_fault.into_iter().map(group).collect(),
            right: Some(probe),
        }
    }

    fn contrast<'p>(&self, name: &str, probe: &'p Probe, parent: &'p Probe) -> Shown<'p> {
        let (metric, contrast) = (self.context.bench.scorer.objective(), probe.contrast(parent));
        let [before, after] = self
            .values(probe, parent)
            .map(|value| value.map_or("unknown".into(), |value| metric.show(value)));
        let text = format!(
            "\n{} {before} → {after}. Of {}: {} fixed, {} broken, {} still wrong.\n",
            metric.name(),
            text::count(probe.outcomes.len(), "training case"),
            contrast.fixed.len(),
            contrast.broken.len(),
            contrast.unfixed.len(),
        );
        let groups = [
            ("Broken by", "broken", contrast.broken),
            ("Still wrong with", "still-wrong", contrast.unfixed),
            ("Fixed by", "fixed", contrast.fixed),
        ];
        let group = |(title, path, cases)| {
            Group::graded(&format!("{title} {name}"), &format!("{name}/{path}"), cases, probe)
        };
        Shown { text, groups: groups.map(group).into(), right: Some(parent) }
    }

    fn secret(&self, texts: &[String]) -> BTreeSet<usize> {
        // Entries may come from other data, other repos or a person's hand.
        self.context.validator.quoting_held_out(texts)
    }

    fn measurement(&self, version: &Measured, base: &Measured) -> Option<Measurement> {
        let is_candidate = version.version.commit != base.version.commit;
        let (label, base) = is_candidate.then_some((version.label(), &base.probe)).unzip();
        let part = if self.shows_all_cases { Part::All } else { Part::Train };
        Some(probe::measurement(
            self.context.bench,
            label,
            &version.version.harness,
            part,
            &version.probe,
            base,
        ))
    }

    fn tried(&self, candidate: &Measured, base: &Measured) -> Tried {
        let ([before, after], contrast) =
            (self.values(&candidate.probe, &base.probe), candidate.probe.contrast(&base.probe));
        Tried {
            metric: self.context.bench.scorer.objective().name().into(),
            before,
            after,
            partial: candidate.probe.is_partial(),
            fixed: contrast.fixed.len(),
            broken: contrast.broken.len(),
            ..Tried::default()
        }
    }
}
