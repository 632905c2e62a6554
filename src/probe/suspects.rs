//! Labels that may be wrong: every version gives their case the same other answer.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::{Bench, Outcome};
use crate::{
    base::{Result, text},
    cases::Case,
    history::{History, Measurement, Part, RunStart},
};

/// Older versions add little, and each costs a pass over the cache.
const LATEST_VERSIONS: usize = 50;

#[derive(Clone, Debug, Serialize)]
pub struct Suspect {
    pub id: String,
    /// Which item of the record, from 1, if it has several.
    pub item: Option<usize>,
    pub input: String,
    pub label: String,
    pub answer: String,
    /// The newest version's.
    pub reason: Option<String>,
    /// How many versions gave that answer. None gave another.
    pub versions: usize,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Suspects {
    /// The versions whose replies to training cases are in the cache.
    pub versions: usize,
    /// Those that most versions agree on come first.
    pub suspects: Vec<Suspect>,
}

/// From the cache only, among the cases that editors learn from.
pub async fn find(bench: &Bench) -> Result<Suspects> {
    let (project, setup) = (bench.project(), bench.conditions().setup);
    let notes = History::new(project).notes()?;
    let probes = notes.all::<Measurement>().rev();
    let probes = probes
        .filter(|noted| noted.record.conditions.setup == setup && project.repo.has_commit(noted.commit));
    let mut seen = BTreeSet::new();
    let commits = probes.filter(|noted| seen.insert(noted.record.harness)).map(|noted| noted.commit);
    // By case and item; None once a version has answered otherwise.
    let mut found = BTreeMap::<(usize, usize), Option<Suspect>>::new();
    let was_folded = notes.all::<RunStart>().any(|start| start.record.folds.is_some());
    let (mut open, mut versions) = (bench.part(if was_folded { Part::All } else { Part::Train }), 0);
    open.retain(|&case| !bench.cases.all[case].expected.is_empty());
    for commit in commits.take(LATEST_VERSIONS) {
        let probe = bench.cached(&project.harness_at(commit)?, &open, 0, None).await?;
        versions += usize::from(!probe.outcomes.is_empty() || (open.is_empty() && versions > 0));
        for (&place, outcome) in &probe.outcomes {
            for (item, now) in disputed(&bench.cases.all[place], outcome).into_iter().enumerate() {
                let known = found.entry((place, item)).or_insert_with(|| now.clone());
                let agreed = known.take().filter(|known| now.is_some_and(|now| now.answer == known.answer));
                *known = agreed.map(|known| Suspect { versions: known.versions + 1, ..known });
            }
        }
        open.retain(|&case| {
            let mut items = found.range((case, 0)..(case + 1, 0)).peekable();
            items.peek().is_none() || items.any(|(_, suspect)| suspect.is_some())
        });
    }
    let mut suspects: Vec<Suspect> = found.into_values().flatten().collect();
    suspects.retain(|suspect| suspect.versions >= versions.min(2));
    suspects.sort_by_key(|suspect| std::cmp::Reverse(suspect.versions));
    Ok(Suspects { versions, suspects })
}

/// For each item, whether this answer disputes its label. A reply that was not parsed says nothing of any.
fn disputed(case: &Case, outcome: &Outcome) -> Vec<Option<Suspect>> {
    let answers = outcome.grade.answers.iter().flatten();
    let dispute = |((label, answer), item): ((&String, &String), usize)| {
        (!outcome.is_right() && label != answer).then(|| Suspect {
            id: case.id.clone(),
            item: (case.expected.len() > 1).then_some(item),
            input: case.text().into(),
            label: label.clone(),
            answer: answer.clone(),
            reason: outcome.grade.reason.clone(),
            versions: 0,
        })
    };
    case.expected.iter().zip(answers).zip(1..).map(dispute).collect()
}

impl Suspects {
    pub fn csv(&self) -> String {
        let row = |suspect: &Suspect| {
            let Suspect { id, input, label, answer, .. } = suspect;
            let (item, versions) = (suspect.item.map(|item| item.to_string()), suspect.versions.to_string());
            let [item, reason] = [&item, &suspect.reason].map(|cell| cell.as_deref().unwrap_or_default());
            [id, item, input, label, answer, reason, &versions].map(String::from)
        };
        let header = ["id", "item", "input", "label", "answer", "reason", "versions"].map(String::from);
        text::spreadsheet([header].into_iter().chain(self.suspects.iter().map(row)))
    }
}
