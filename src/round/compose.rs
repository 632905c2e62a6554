//! Composing: a scripted merge, and the composer only where the merge needs judgement.

use futures_util::future::try_join_all;

use super::{
    evidence,
    propose::{self, Work},
    search::{Measured, Search, Step},
};
use crate::{
    base::{Result, text},
    config::Compose,
    git::Oid,
    harness::{diff::Edits, merge::merge},
    history::{Label, Message, ProposalStatus, Trailer, Version},
    record::{Files, Role},
};

/// The best INV with the best DOM, the second with the second, and so on. A candidate without support is left out.
pub async fn compose_all(search: &Search<'_>, step: &Step, proposed: &[Measured]) -> Result<Vec<Measured>> {
    if search.context.config().round.compose == Compose::Off {
        return Ok(Vec::new());
    }
    let labels = |role| Label::siblings(role, step.number, search.plan.width());
    let ranked = [Role::Inv, Role::Dom, Role::Undivided].map(|role| {
        let is_own = |candidate: &&Measured| {
            labels(role).any(|label| search.branches.name(label) == candidate.label())
        };
        let mut own: Vec<&Measured> = proposed.iter().filter(is_own).collect();
        own.retain(|candidate| search.feedback.supports(candidate, &step.parent));
        own.sort_by(|a, b| rank(b).total_cmp(&rank(a)));
        own
    });
    let composed = labels(Role::Compose).enumerate().map(async |(place, label)| {
        let inputs = ranked.iter().filter_map(|own| own.get(place).or(own.first()).copied()).collect();
        Composition { search, step, label, inputs }.run().await
    });
    Ok(try_join_all(composed).await?.into_iter().flatten().collect())
}

fn rank(candidate: &Measured) -> f64 {
    candidate.standing.gain.unwrap_or(f64::MIN)
}

struct Composition<'a> {
    search: &'a Search<'a>,
    step: &'a Step,
    label: Label,
    inputs: Vec<&'a Measured>,
}

/// The scripted merge of some candidates.
struct Merge {
    files: Files,
    parents: Vec<Oid>,
    /// What keeps it from being probed: conflicts, or rules that only the merged files break.
    defects: Vec<String>,
}

impl Composition<'_> {
    async fn run(&self) -> Result<Option<Measured>> {
        let (branches, repo) = (&self.search.branches, self.search.context.history.repo());
        let old = branches.tip(self.label)?;
        let outdated = old.map_or(Ok(false), |old| self.holds_withdrawn(old))?;
        let kept = old.filter(|_| !outdated);
        // What a person has committed on a candidate since is merged into the composition.
        let is_new =
            |input: &&Measured| kept.is_none_or(|kept| !repo.is_ancestor(input.version.commit, kept));
        let new: Vec<&Measured> = self.inputs.iter().copied().filter(is_new).collect();
        let version = match new.is_empty() || (old.is_none() && branches.was_asked(self.label)?) {
            true if outdated => None,
            true => propose::existing(self.search, self.step, self.label).await?,
            false => self.make(self.merge(kept, &new).await?, old).await?,
        };
        match version {
            Some(version) => self.measure(version).await.map(Some),
            None if outdated => {
                branches.decline(self.label, ProposalStatus::Failed, "it holds edits that were withdrawn")
            }
            None => Ok(None),
        }
    }

    /// Against its best input, which has been tried on most of what it would need.
    async fn measure(&self, version: Version) -> Result<Measured> {
        let nearest = self.inputs.iter().copied().max_by(|a, b| rank(a).total_cmp(&rank(b)));
        self.search.measure(version, nearest.unwrap_or(&self.step.parent), self.step).await
    }

    /// Whether `tip` holds a commit that a person has since amended, reset or deleted with its branch. A composition
    /// that they have committed on is their own.
    fn holds_withdrawn(&self, tip: Oid) -> Result<bool> {
        let (branches, repo) = (&self.search.branches, self.search.context.history.repo());
        let proposals = branches.proposals()?;
        let is_ours = Message::parse(&repo.commit(tip)?.message).get::<String>(Trailer::Label).is_some()
            && proposals.iter().any(|made| made.commit == Some(tip));
        for label in self.search.labels(self.step.number) {
            let holders = [branches.tip(label)?, Some(repo.head()?)];
            let is_gone = |commit| !holders.iter().flatten().any(|&holder| repo.is_ancestor(commit, holder));
            let mut made = proposals
                .iter()
                .filter(|made| made.label == branches.name(label))
                .filter_map(|made| made.commit);
            if is_ours && made.any(|commit| repo.is_ancestor(commit, tip) && is_gone(commit)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn merge(&self, old: Option<Oid>, inputs: &[&Measured]) -> Result<Merge> {
        let (context, parent) = (self.search.context, &self.step.parent.version);
        let history = &context.history;
        let old = old.map(|old| history.version("composition", old)).transpose()?;
        let versions: Vec<&Version> = old.iter().chain(inputs.iter().map(|input| &input.version)).collect();
        let first = versions[0];
        let mut all =
            Merge { files: first.harness.files.clone(), parents: vec![first.commit], defects: Vec::new() };
        for next in &versions[1..] {
            let fork = history.repo().merge_base(first.commit, next.commit).unwrap_or(parent.commit);
            let fork = history.project.harness_at(fork)?.files;
            let merged = merge(&fork, &all.files, &next.harness.files, [&first.label, &next.label]);
            all.files = merged.files;
            all.parents.push(next.commit);
            all.defects.extend(merged.conflicts.iter().map(|path| format!("the edits conflict in {path}")));
        }
        if all.defects.is_empty() && versions.len() > 1 {
            let author = self.search.feedback.author(Role::Compose);
            let findings = context.validator.check_all(author, &parent.harness.files, &all.files).await?;
            all.defects.extend(
                (!findings.violations.is_empty()).then(|| format!("the merge breaks the rules:\n{findings}")),
            );
        }
        Ok(all)
    }

    async fn make(&self, merge: Merge, old: Option<Oid>) -> Result<Option<Version>> {
        let Self { search, step, label, .. } = *self;
        let (context, setting) = (search.context, search.context.config().round.compose);
        let reasons_of = |input: &&Measured| {
            Some(context.reasons(&input.version))
                .filter(|reasons| !reasons.is_empty())
                .map(|reasons| format!("{}: {reasons}", input.label()))
        };
        let inherited = self.inputs.iter().filter_map(reasons_of).collect::<Vec<_>>().join("\n\n");
        let names: Vec<&str> = self.inputs.iter().map(|input| input.label()).collect();
        let is_merge = merge.parents.len() > 1;
        let plain = || Work {
            files: merge.files.clone(),
            reasons: format!("Merge {}\n\n{inherited}", names.join(" and ")),
            used: Vec::new(),
        };
        let merged = (is_merge && merge.defects.is_empty())
            .then(|| propose::commit(search, step, label, &merge.parents, plain()));
        let mut result = merged.transpose()?;

        let mut doubts = self.doubts(&merge);
        let mut probed = None;
        if let Some(merged) = result.clone().filter(|_| doubts.is_empty() && setting == Compose::Auto) {
            let measured = probed.insert(self.measure(merged).await?);
            doubts.extend(search.feedback.doubt(measured, &step.parent));
        }
        if !doubts.is_empty() && setting != Compose::Merge {
            let shown: Vec<&Measured> = self.inputs.iter().copied().chain(&probed).collect();
            let why = text::line(&context.validator.scrub(&doubts.join("; ")), 200);
            context.say(&format!("{}: the composer is asked because {why}", search.branches.name(label)));
            let preface = format!("You are called because {}.", doubts.join("; "));
            let evidence = evidence::of_contrasts(search, &step.parent, &shown, &preface);
            match propose::ask(search, label, &step.parent.version.harness.files, &merge.files, &evidence)
                .await?
            {
                Ok(work) if work.files != merge.files => {
                    let parents = result.map_or(merge.parents.clone(), |merged| vec![merged.commit]);
                    let work = Work { reasons: format!("{}\n\n{inherited}", work.reasons), ..work };
                    result = Some(propose::commit(search, step, label, &parents, work)?);
                }
                Ok(_) => {
                    let outcome = if result.is_some() { "the plain merge stands" } else { "no candidate" };
                    let state = format!("{outcome}: the composer changed nothing");
                    context.bench.services.progress.status(&search.branches.name(label), &state)
                }
                Err((status, reason)) if result.is_none() => {
                    return search.branches.decline(label, status, &reason);
                }
                Err((_, reason)) => {
                    context.say(&format!("{}: the plain merge stands: {reason}", search.branches.name(label)))
                }
            }
        }
        match result {
            Some(version) => search.branches.publish(version, old),
            None if is_merge => {
                search.branches.decline(label, ProposalStatus::Failed, &merge.defects.join("; "))
            }
            None => Ok(None),
        }
    }

    /// The reasons to call the composer that are known before the merge is probed.
    fn doubts(&self, merge: &Merge) -> Vec<String> {
        let (mut doubts, parent) = (merge.defects.clone(), &self.step.parent);
        if let [first, second] = self.inputs[..] {
            let [first, second] = [first, second]
                .map(|input| Edits::between(&parent.version.harness.files, &input.version.harness.files));
            for (path, title) in first.sections().intersection(&second.sections()) {
                doubts.push(format!(
                    "both edited {}, so their rules may clash",
                    format!("{path} {title}").trim_end()
                ));
            }
        }
        if self.search.context.config().round.compose == Compose::Editor {
            doubts.push("every composition is reviewed".into());
        }
        doubts.extend(self.inputs.iter().filter_map(|input| self.search.feedback.doubt(input, parent)));
        doubts
    }
}
