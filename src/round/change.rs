//! A person's change to the harness, held to its base's rules and compared on its base's cases.

use std::{path::Path, rc::Rc};

use serde::Serialize;

use super::Round;
use crate::{
    base::{Error, Progress, Result, text},
    cases::Cases,
    config::{Config, FILE_NAME},
    git::{Oid, Repo, Worktree},
    harness::{Harness, Project, merge::merge},
    history::{Look, Measurement, Version},
    probe::Bench,
    process::Scratch,
    services::Services,
    validate::{Author, Validator, Violation},
};

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Ruling {
    Unchanged,
    /// The change adds the config, so its base has no rules or data to hold it to.
    Unconfigured,
    /// It keeps the rules, and no model was to be called.
    Unmeasured,
    Passed,
    Violation,
    Regression,
}

#[derive(Debug, Serialize)]
pub struct Gated {
    pub verdict: Ruling,
    pub base: Oid,
    pub head: Oid,
    pub violations: Vec<Violation>,
    pub comparison: Option<Look>,
    /// Of the base and of the head.
    pub probes: Vec<Measurement>,
    /// The head's config and data that differ, and were not used.
    pub ignored: Vec<String>,
}

impl Gated {
    pub fn new(verdict: Ruling, base: Oid, head: Oid) -> Self {
        Self {
            verdict,
            base,
            head,
            violations: Vec::new(),
            comparison: None,
            probes: Vec::new(),
            ignored: Vec::new(),
        }
    }
}

/// `project` has the base's config. Nothing of the head is used but its harness files.
pub async fn gate(
    project: &Project,
    base: Oid,
    head: Oid,
    measure: bool,
    progress: Rc<dyn Progress>,
) -> Result<Gated> {
    let repo = &project.repo;
    let fork = repo.merge_base(base, head).filter(|&fork| fork != head).unwrap_or(base);
    let ignored = [FILE_NAME].into_iter().chain(project.config.data.sources());
    let differs = |path: &&str| repo.fingerprint(fork, &[path]).ok() != repo.fingerprint(head, &[path]).ok();
    let ignored = ignored.filter(differs).map(str::to_owned).collect();
    let mut gated = Gated { ignored, ..Gated::new(Ruling::Unchanged, base, head) };
    let [before, after] = sides(project, fork, base, head)?;
    if before.harness.digest == after.harness.digest {
        return Ok(gated);
    }

    let scratch = Scratch::new("gate")?;
    let is_at_base = repo.resolve("HEAD") == Some(base) && repo.is_clean()?;
    let worktree = (!is_at_base).then(|| Worktree::new(repo, base, scratch.path())).transpose()?;
    let root = worktree.as_ref().map_or(repo.top(), |worktree| &worktree.top).join(repo.prefix());
    let services = Services::new(Project::new(moved(&project.config, repo, &root))?, progress)?;
    let cases = Rc::new(Cases::load(&services.project)?);
    let validator = Validator::new(&services.project, Some(&cases))?;
    gated.violations =
        validator.check_all(Author::Person, &before.harness.files, &after.harness.files).await?.violations;
    gated.violations.iter_mut().for_each(|violation| violation.problem = validator.scrub(&violation.problem));
    if !gated.violations.is_empty() || !measure {
        let verdict = if gated.violations.is_empty() { Ruling::Unmeasured } else { Ruling::Violation };
        return Ok(Gated { verdict, ..gated });
    }

    let bench = Bench::with(&services, cases.clone(), &services.project.config.executor)?;
    let round = Round::new(&bench)?;
    let part = round.tested_on();
    if bench.part(part).is_empty() {
        return Err(Error::input(format!(
            "none of the {} is held out",
            text::count(cases.all.len(), "case")
        ))
        .hint("add cases, or set [data] holdout = 0 to compare on all of them"));
    }
    // Nothing is chosen by this comparison, so it is no look: the next round's test is as strict as before.
    let look = Look { look: 1, alpha: project.config.adopt.alpha, ..round.compare(&before, &after).await? };
    let is_loss = look.comparison.p_loss <= look.alpha || !look.broken_guards.is_empty();
    let notes = round.history.notes()?;
    let probe = |version: &Version| notes.measurement(version.harness.digest, part, Some(&look.conditions));
    gated.probes = [&before, &after].into_iter().filter_map(probe).collect();
    Ok(Gated {
        verdict: if is_loss { Ruling::Regression } else { Ruling::Passed },
        comparison: Some(look),
        ..gated
    })
}

/// The base, and the base with the head's edits. If those conflict, the head and what it started from.
fn sides(project: &Project, fork: Oid, base: Oid, head: Oid) -> Result<[Version; 2]> {
    let version = |label: &str, commit, harness| Version { label: label.into(), commit, harness };
    let (old, ours, theirs) =
        (project.harness_at(fork)?, project.harness_at(base)?, project.harness_at(head)?);
    let merged = merge(&old.files, &ours.files, &theirs.files, ["base", "head"]);
    Ok(match merged.conflicts.is_empty() {
        true => [version("base", base, ours), version("head", head, Harness::new(merged.files))],
        false => [version("base", fork, old), version("head", head, theirs)],
    })
}

/// The config for a checkout at `root`. Data beyond the repo stays where it is.
fn moved(config: &Config, repo: &Repo, root: &Path) -> Config {
    let mut moved = Config { root: root.components().collect(), ..config.clone() };
    let data = &mut moved.data;
    for path in [&mut data.path, &mut data.tasks, &mut data.holdout_path].into_iter().flatten() {
        if let Some(outside) =
            config.root.join(&*path).canonicalize().ok().filter(|real| !real.starts_with(repo.top()))
            && path.starts_with("..")
        {
            *path = outside.display().to_string();
        }
    }
    moved.library.enabled = false;
    moved
}
