//! A person's change to the harness, held to its base's rules and compared on its base's cases.

use std::{path::Path, rc::Rc};

use serde::Serialize;

use super::{
    Context,
    gate::{self, Question, Terms},
};
use crate::{
    base::{Progress, Result},
    cases::Cases,
    config::{Config, FILE_NAME},
    git::{Oid, Repo, Worktree},
    harness::{Harness, Project, merge::merge},
    history::{GateTest, Measurement, Part, Version},
    probe::{Bench, Caller},
    process::Scratch,
    proof::{
        Power,
        verdict::{self, Policy, Ruling},
    },
    services::Services,
    validate::{Author, Validator, Violation},
};

#[derive(Debug, Serialize)]
pub struct CheckedChange {
    pub verdict: Ruling,
    pub base: Oid,
    pub head: Oid,
    pub violations: Vec<Violation>,
    pub comparison: Option<GateTest>,
    /// The lowest gain that the cases do not rule out.
    pub worst_case: Option<f64>,
    /// Of the base and of the head.
    pub probes: Vec<Measurement>,
    /// The head's config and data that differ, and were not used.
    pub ignored: Vec<String>,
}

impl CheckedChange {
    pub fn new(verdict: Ruling, base: Oid, head: Oid) -> Self {
        Self {
            verdict,
            base,
            head,
            violations: Vec::new(),
            comparison: None,
            worst_case: None,
            probes: Vec::new(),
            ignored: Vec::new(),
        }
    }
}

/// `project` has the base's config. Nothing of the head is used but its harness files.
pub async fn check_change(
    project: &Project,
    base: Oid,
    head: Oid,
    measure: bool,
    progress: Rc<dyn Progress>,
) -> Result<CheckedChange> {
    let repo = &project.repo;
    let fork = repo.merge_base(base, head).filter(|&fork| fork != head).unwrap_or(base);
    let ignored = [FILE_NAME].into_iter().chain(project.config.data.sources());
    let differs = |path: &&str| repo.fingerprint(fork, &[path]).ok() != repo.fingerprint(head, &[path]).ok();
    let ignored = ignored.filter(differs).map(str::to_owned).collect();
    let mut gated = CheckedChange { ignored, ..CheckedChange::new(Ruling::Unchanged, base, head) };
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
    // A change that mends a base which cannot be sent has nothing to be compared with.
    let is_sendable = |version: &Version| project.layout.require_text(&version.harness.files).is_ok();
    let is_mending = !is_sendable(&before) && is_sendable(&after);
    if !gated.violations.is_empty() || !measure || is_mending {
        let verdict = if gated.violations.is_empty() { Ruling::Unmeasured } else { Ruling::Violation };
        return Ok(CheckedChange { verdict, ..gated });
    }

    let bench = Bench::with(&services, cases.clone(), &services.project.config.executor)?;
    // Nothing is chosen by this comparison, so every case may judge, and it is no look.
    let (cases, policy) = (bench.part(Part::All), Policy::of(&project.config));
    let telling = Power::telling(&bench, &cases);
    let terms = Terms {
        cases,
        part: Part::All,
        fitted: false,
        look: 1,
        level: policy.alpha,
        trial: Caller::fresh_trial(),
    };
    let (test, probes) = gate::test(&Context::new(&bench)?, &Question::loss(&before, &after), terms).await?;
    Ok(CheckedChange {
        verdict: policy.ruling(&test, telling),
        worst_case: Some(verdict::worst_case(&test, telling)),
        comparison: Some(test),
        probes: probes.into(),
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
