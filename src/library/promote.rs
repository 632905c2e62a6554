//! Components that several solved tasks adopted on their own.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::Library;
use crate::{
    base::{Result, folders},
    harness::Project,
    record::{Digest, Files},
};

#[derive(Debug, Serialize)]
pub struct Promotion {
    /// A skill's folder, or a file.
    pub path: String,
    pub tasks: BTreeSet<String>,
    /// The entry whose copy is taken: the newest with the commonest content.
    pub entry: String,
    /// The component in that entry's base, and in its harness.
    #[serde(skip)]
    pub before: Files,
    #[serde(skip)]
    pub after: Files,
}

impl Library {
    /// What at least `min_tasks` tasks adopted and `current` lacks, most adopted first. A new component counts by
    /// its path. A changed one counts only where the change is the same, since every task edits the prompt.
    pub fn promotions(&self, project: &Project, current: &Files, min_tasks: usize) -> Result<Vec<Promotion>> {
        let mut copies = BTreeMap::<(String, Option<Digest>), Vec<Promotion>>::new();
        let mut bases = BTreeMap::new();
        for entry in self.all().iter().filter(|entry| entry.facts.tried.iter().any(|tried| tried.chosen)) {
            let Some(task) = &entry.facts.task else { continue };
            let base = entry.facts.base.filter(|&base| self.repo.has_commit(base));
            if let Some(base) = base.filter(|base| !bases.contains_key(base)) {
                bases.insert(base, project.harness_at(base)?.files);
            }
            let base = base.map_or(current, |base| &bases[&base]);
            let harness = project.layout.harness(&self.harness(entry)?).files;
            let changed = base.changes(&harness).into_iter().filter(|change| change.after.is_some());
            for path in changed.map(|change| component(&harness, change.path)).collect::<BTreeSet<_>>() {
                let part =
                    |files: &Files| files.filtered(|file| std::path::Path::new(file).starts_with(path));
                let (before, after) = (part(base), part(&harness));
                let present = part(current);
                if present == after || (before.is_empty() && !present.is_empty()) {
                    continue;
                }
                let key = (path.to_owned(), (!before.is_empty()).then(|| after.digest()));
                let (path, tasks, entry) = (path.to_owned(), [task.clone()].into(), entry.id.clone());
                copies.entry(key).or_default().push(Promotion { path, tasks, entry, before, after });
            }
        }
        let mut promotions: Vec<Promotion> = copies.into_values().filter_map(commonest).collect();
        promotions.retain(|promotion| promotion.tasks.len() >= min_tasks);
        promotions.sort_by_key(|promotion| std::cmp::Reverse(promotion.tasks.len()));
        Ok(promotions)
    }
}

/// The folder of the skill that `path` belongs to, or else `path`.
fn component<'a>(harness: &Files, path: &'a str) -> &'a str {
    folders(path).find(|folder| harness.contains_key(&format!("{folder}/SKILL.md"))).unwrap_or(path)
}

fn commonest(copies: Vec<Promotion>) -> Option<Promotion> {
    let tasks = copies.iter().flat_map(|copy| copy.tasks.clone()).collect();
    let mut counts = BTreeMap::<Digest, usize>::new();
    copies.iter().for_each(|copy| *counts.entry(copy.after.digest()).or_default() += 1);
    let copy = copies.into_iter().rev().max_by_key(|copy| counts[&copy.after.digest()])?;
    Some(Promotion { tasks, ..copy })
}
