//! Composing: a scripted merge, and the composer only where the merge needs judgement.

use futures_util::future::try_join_all;

use super::{
    Measured,
    propose::Answer,
    search::{Search, Step},
};
use crate::{
    base::Result,
    config::Compose,
    git::Oid,
    harness::{diff::Edits, merge::merge},
    history::{Fate, Label, Message, Trailer, Version},
    record::{Files, Role},
};

/// The scripted merge of some candidates.
struct Draft {
    files: Files,
    parents: Vec<Oid>,
    /// What keeps it from being probed: conflicts, or rules that only the merged files break.
    defects: Vec<String>,
}

impl Search<'_> {
    /// The best INV with the best DOM, the second with the second, and so on.
    pub async fn compose_all(&self, step: &Step, proposed: &[Measured]) -> Result<Vec<Measured>> {
        if self.round.config().round.compose == Compose::Off {
            return Ok(Vec::new());
        }
        let ranked = |role: Role| {
            let names: Vec<String> =
                Label::siblings(role, step.number, self.width()).map(|label| self.name(label)).collect();
            let mut own: Vec<&Measured> =
                proposed.iter().filter(|candidate| names.contains(&candidate.version.label)).collect();
            let rank =
                |candidate| self.gain(candidate).filter(|_| self.solving.is_none()).unwrap_or(f64::MIN);
            own.sort_by(|a, b| rank(b).total_cmp(&rank(a)));
            own
        };
        let ranked = [Role::Inv, Role::Dom, Role::Undivided].map(ranked);
        let composed =
            Label::siblings(Role::Compose, step.number, self.width()).enumerate().map(|(place, label)| {
                let inputs =
                    ranked.iter().filter_map(|own| own.get(place).or(own.first()).copied()).collect();
                self.compose(step, label, inputs)
            });
        Ok(try_join_all(composed).await?.into_iter().flatten().collect())
    }

    async fn compose(&self, step: &Step, label: Label, inputs: Vec<&Measured>) -> Result<Option<Measured>> {
        let (history, name) = (&self.round.history, self.name(label));
        let old = history.tip(&name)?;
        let outdated = self.holds_withdrawn(step, &name)?;
        let kept = old.filter(|_| !outdated);
        // What a person has committed on a candidate since is merged into the composition.
        let is_new = |input: &&Measured| {
            kept.is_none_or(|kept| !history.repo().is_ancestor(input.version.commit, kept))
        };
        let new: Vec<&Measured> = inputs.iter().copied().filter(is_new).collect();
        let version = match new.is_empty() || (old.is_none() && self.was_asked(&name)?) {
            true if outdated => None,
            true => self.existing(step, label).await?,
            false => self.make(step, label, &inputs, self.draft(step, kept, &new).await?, old).await?,
        };
        match version {
            Some(version) => self.measure(version, step).await.map(Some),
            None if outdated => self.decline(&name, Fate::Failed, "it holds edits that were withdrawn"),
            None => Ok(None),
        }
    }

    /// Whether a composition holds a commit that a person has since amended, reset or deleted with its branch.
    /// One that they have committed on is their own.
    fn holds_withdrawn(&self, step: &Step, name: &str) -> Result<bool> {
        let (history, repo) = (&self.round.history, self.round.history.repo());
        let Some(tip) = history.tip(name)? else { return Ok(false) };
        let proposals: Vec<_> = self.proposals()?.collect();
        let is_ours = Message::parse(&repo.commit(tip)?.message).get::<String>(Trailer::Label).is_some()
            && proposals.iter().any(|made| made.commit == Some(tip));
        for label in self.labels(step.number).map(|label| self.name(label)) {
            let holders = [history.tip(&label)?, Some(repo.head()?)];
            let is_gone = |commit| !holders.iter().flatten().any(|&holder| repo.is_ancestor(commit, holder));
            let mut made = proposals.iter().filter(|made| made.label == label).filter_map(|made| made.commit);
            if is_ours && made.any(|commit| repo.is_ancestor(commit, tip) && is_gone(commit)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn draft(&self, step: &Step, old: Option<Oid>, inputs: &[&Measured]) -> Result<Draft> {
        let (history, parent) = (&self.round.history, &step.parent.version);
        let old = old.map(|old| history.version("composition", old)).transpose()?;
        let versions: Vec<&Version> = old.iter().chain(inputs.iter().map(|input| &input.version)).collect();
        let first = versions[0];
        let mut draft =
            Draft { files: first.harness.files.clone(), parents: vec![first.commit], defects: Vec::new() };
        for next in &versions[1..] {
            let fork = history.repo().merge_base(first.commit, next.commit).unwrap_or(parent.commit);
            let merged = merge(
                &history.project.harness_at(fork)?.files,
                &draft.files,
                &next.harness.files,
                [&first.label, &next.label],
            );
            draft.files = merged.files;
            draft.parents.push(next.commit);
            draft.defects.extend(merged.conflicts.iter().map(|path| format!("the edits conflict in {path}")));
        }
        if draft.defects.is_empty() && versions.len() > 1 {
            let findings = self
                .round
                .validator
                .check_all(self.author(Role::Compose), &parent.harness.files, &draft.files)
                .await?;
            draft.defects.extend(
                (!findings.violations.is_empty()).then(|| format!("the merge breaks the rules:\n{findings}")),
            );
        }
        Ok(draft)
    }

    async fn make(
        &self,
        step: &Step,
        label: Label,
        inputs: &[&Measured],
        draft: Draft,
        old: Option<Oid>,
    ) -> Result<Option<Version>> {
        let (history, name, parent) = (&self.round.history, self.name(label), &step.parent.version);
        let commit = |parents: &[Oid], files: &Files, reasons: String, used: Vec<String>| {
            history.commit_candidate(&self.candidate(step, &name, reasons, used), parents, files)
        };
        let names: Vec<&str> = inputs.iter().map(|input| input.label()).collect();
        let reasons_of = |input: &&Measured| {
            let reasons = self.reasons(&input.version);
            (!reasons.is_empty()).then(|| format!("{}: {reasons}", input.label()))
        };
        let inherited = inputs.iter().filter_map(reasons_of).collect::<Vec<_>>().join("\n\n");
        let is_merge = draft.parents.len() > 1;
        let reasons = format!("merge {}\n\n{inherited}", names.join(" and "));
        let merged = (is_merge && draft.defects.is_empty())
            .then(|| commit(&draft.parents, &draft.files, reasons, Vec::new()))
            .transpose()?;

        let mut why = self.doubts(step, inputs, &draft);
        let mut probed = None;
        if let Some(merged) =
            merged.as_ref().filter(|_| why.is_empty() && self.round.config().round.compose == Compose::Auto)
        {
            let measured = self.measure(merged.clone(), step).await?;
            why.extend(self.broke(step, &measured));
            probed = Some(measured);
        }

        let mut result = merged.clone();
        if !why.is_empty() && self.round.config().round.compose != Compose::Merge {
            let shown: Vec<&Measured> = inputs.iter().copied().chain(&probed).collect();
            let evidence =
                self.contrasts(step, &shown, &format!("You are called because {}.", why.join("; ")));
            match self.ask(label, &parent.harness.files, &draft.files, &evidence).await? {
                Answer::Edits { files, reasons, used } if files != draft.files => {
                    let parents = merged.map_or(draft.parents.clone(), |merged| vec![merged.commit]);
                    result = Some(commit(&parents, &files, format!("{reasons}\n\n{inherited}"), used)?);
                }
                Answer::Nothing(fate, reason) if merged.is_none() => {
                    return self.decline(&name, fate, &reason);
                }
                Answer::Nothing(_, reason) => {
                    self.round.say(&format!("{name}: the plain merge stands: {reason}"))
                }
                Answer::Edits { .. } => {}
            }
        }
        match result {
            Some(version) => {
                history.set_branch(&name, old, version.commit)?;
                self.accept(version).map(Some)
            }
            None if is_merge => self.decline(&name, Fate::Failed, &draft.defects.join("; ")),
            None => Ok(None),
        }
    }

    /// The reasons to call the composer that are known before the merge is probed.
    fn doubts(&self, step: &Step, inputs: &[&Measured], draft: &Draft) -> Vec<String> {
        let mut why = draft.defects.clone();
        if let [first, second] = inputs {
            let [first, second] = [first, second].map(|input| {
                Edits::between(&step.parent.version.harness.files, &input.version.harness.files)
            });
            let both = first
                .sections()
                .intersection(&second.sections())
                .map(|(path, title)| format!("{path} {title}"))
                .collect::<Vec<_>>();
            why.extend(
                both.iter()
                    .map(|place| format!("both edited {}, so their rules may clash", place.trim_end())),
            );
        }
        if self.solving.is_some() || self.round.config().round.compose == Compose::Editor {
            why.push("every composition is reviewed".into());
        }
        // A lone candidate that fixed nothing has no part worth saving.
        let is_futile = matches!(inputs, [only] if only.probe.contrast(&step.parent.probe).fixed.is_empty());
        if self.solving.is_none() && !is_futile {
            why.extend(inputs.iter().filter_map(|input| self.broke(step, input)));
        }
        why
    }

    fn broke(&self, step: &Step, candidate: &Measured) -> Option<String> {
        let edits = Edits::between(&step.parent.version.harness.files, &candidate.version.harness.files);
        let contrast = candidate.probe.contrast(&step.parent.probe);
        self.screen
            .broke_beyond_noise(&contrast, &edits)
            .then(|| format!("{} broke cases that were right", candidate.label()))
    }
}
