//! Feedback without scores: editors compare what the agent did with and without an edit.

use std::collections::BTreeSet;

use crate::{
    history::{Measurement, Version},
    library::Tried,
    probe::{Probe, Reference},
    record::Role,
    round::{evidence::Shown, feedback::Feedback, mission::Goal, plan::Standing, search::Measured},
    validate::Author,
};

pub struct Blind;

impl Feedback for Blind {
    fn author(&self, role: Role) -> Author {
        Author::Solver(role)
    }

    fn goal(&self) -> Goal {
        Goal { blind: true, cost: false, scoring: String::new() }
    }

    fn reference<'m>(&self, _: &'m Measured) -> Option<Reference<'m>> {
        None
    }

    fn work(&self, probe: &Probe) -> usize {
        probe.outcomes.len()
    }

    /// Only the selector can say otherwise, at the end.
    fn standing(&self, _: &Version, _: &Probe, _: &Measured, _: &Measured) -> Standing {
        Standing { gain: Some(1.0), ..Standing::default() }
    }

    fn best<'m>(&self, made: &'m [Measured]) -> Option<&'m Measured> {
        made.last()
    }

    fn supports(&self, _: &Measured, _: &Measured) -> bool {
        true
    }

    fn doubt(&self, candidate: &Measured, _: &Measured) -> Option<String> {
        Some(format!("no score says whether {} helped", candidate.short_label()))
    }

    fn results<'p>(&self, probe: &'p Probe) -> Shown<'p> {
        Shown::of_runs("What the agent did", "runs", probe)
    }

    fn contrast<'p>(&self, name: &str, probe: &'p Probe, parent: &'p Probe) -> Shown<'p> {
        let mut shown = Shown::of_runs("The run before the edits", "before", parent);
        shown
            .groups
            .extend(Shown::of_runs(&format!("The run with {name}"), &format!("{name}/run"), probe).groups);
        shown
    }

    /// There is no held-out test to spoil.
    fn secret(&self, _: &[String]) -> BTreeSet<usize> {
        BTreeSet::new()
    }

    fn measurement(&self, _: &Measured, _: &Measured) -> Option<Measurement> {
        None
    }

    fn tried(&self, _: &Measured, _: &Measured) -> Tried {
        Tried::default()
    }
}
