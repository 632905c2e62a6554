//! From a winner to a verdict and, if all is well, a merge on the user's branch.

use super::Round;
use crate::{
    base::{Error, Result},
    config::Via,
    git::Oid,
    history::{Close, Landing, Look, Verdict, Version},
    record::Digest,
    validate::{Author, Findings},
};

/// What the user has allowed.
#[derive(Clone, Debug, Default)]
pub struct Consent {
    /// Why the branch must not move, whatever the figures.
    pub withheld: Option<String>,
    /// They named the winner, so it needs no proof.
    pub unproven: bool,
    /// It may change the paths that need approval.
    pub approved: bool,
}

impl Round<'_> {
    /// Holds each step from the user's branch to `version` to the rules that bind its author.
    pub async fn validate(&self, version: &Version) -> Result<Findings> {
        let (history, validator) = (&self.history, &self.validator);
        let origin = history.origin(version.commit, history.repo().head()?)?;
        let (before, after) = validator.sides(origin, version.commit)?;
        let mut findings =
            Findings { needs_approval: validator.needs_approval(&before, &after), ..Findings::default() };
        let mut tip = version.commit;
        while tip != origin {
            let made = history
                .candidate(tip)
                .filter(|made| history.repo().is_ancestor(origin, made.base) && made.base != tip);
            let label = made.as_ref().map_or(&version.label, |made| &made.label);
            let author = Author::of_candidate(label);
            let base = made.as_ref().map_or(origin, |made| made.base);
            let (before, after) = validator.sides(base, tip)?;
            findings.violations.extend(validator.check_all(author, &before, &after).await?.violations);
            tip = base;
        }
        Ok(findings)
    }

    /// Like [`Round::validate`], but a violation is an error.
    pub async fn require_valid(&self, version: &Version) -> Result<Findings> {
        let findings = self.validate(version).await?;
        match findings.violations.is_empty() {
            true => Ok(findings),
            false => Err(Error::refused(format!("{} breaks the rules:\n{findings}", version.label))
                .hint("commit a fix on its branch")),
        }
    }

    /// Gates the winner against the user's branch as it is now, adopts it if it may, and notes the verdict.
    pub async fn conclude(&self, run: Option<Digest>, winner: &Version, consent: &Consent) -> Result<Close> {
        let (history, repo) = (&self.history, self.history.repo());
        let needs_approval = self.require_valid(winner).await?.needs_approval;
        let branch = repo.branch();
        let (verdict, reason, harness, adoption) = loop {
            let head = history.version("base", repo.head()?)?;
            let landed = match history.onto(&head, winner)? {
                Landing::Ready(landed) => landed,
                Landing::Conflicts(paths) => {
                    let reason = format!(
                        "it conflicts with what your branch has changed since, in {}",
                        paths.join(", ")
                    );
                    break (Verdict::Review, reason, winner.harness.digest, None);
                }
            };
            let digest = landed.harness.digest;
            if digest == head.harness.digest {
                let ours = repo
                    .first_parents(head.commit)
                    .find_map(|commit| Some((commit.id, history.adoption(&commit)?)));
                let adoption =
                    ours.filter(|(_, adoption)| adoption.harness == Some(digest)).map(|(commit, _)| commit);
                break (Verdict::Adopted, "your branch holds it already".into(), digest, adoption);
            }
            if landed.commit != winner.commit {
                self.require_valid(&landed).await?;
            }
            let look = self.look(&head, &landed).await?;
            if repo.head()? != head.commit && repo.branch() == branch {
                continue;
            }
            let objection = self.objection(&look);
            let proven = objection.is_none();
            let is_loss = self.is_loss(&head, &landed, &look).await?;
            if let Some((verdict, reason)) = objection.filter(|_| !consent.unproven || is_loss) {
                break (verdict, reason, digest, None);
            }
            let switched =
                (repo.branch() != branch).then(|| "another branch was checked out meanwhile".to_owned());
            if let Some(reason) = switched.or(self.obstacle(&head, &landed, consent, &needs_approval)?) {
                break (Verdict::Review, reason, digest, None);
            }
            let reason = if proven { "it passed the gate" } else { "you named it; its gain is unproven" };
            break (
                Verdict::Adopted,
                reason.into(),
                digest,
                Some(self.merge(&head, &landed, &look, proven, &needs_approval)?),
            );
        };
        if verdict == Verdict::Adopted {
            self.library.clear_waiting()?;
        }
        let spent = self.bench.services.models.meter.spent();
        let close = Close {
            run,
            verdict,
            winner: winner.label.clone(),
            harness,
            reason,
            adoption,
            needs_approval,
            spent,
        };
        history.note(winner.commit, &close)?;
        Ok(close)
    }

    /// Why a winner that may be adopted has to wait for a person.
    fn obstacle(
        &self,
        head: &Version,
        winner: &Version,
        consent: &Consent,
        needs_approval: &[String],
    ) -> Result<Option<String>> {
        if !needs_approval.is_empty() && !consent.approved {
            return Ok(Some(format!("it changes {}, which needs approval", needs_approval.join(", "))));
        }
        if self.config().adopt.via == Via::Pr {
            return Ok(Some("winners go through a pull request here".into()));
        }
        let changed: Vec<&str> =
            head.harness.files.changes(&winner.harness.files).iter().map(|change| change.path).collect();
        let dirty = self.history.repo().uncommitted(&changed)?;
        Ok(consent
            .withheld
            .clone()
            .or((!dirty.is_empty()).then(|| format!("you have uncommitted changes in {}", dirty.join(", ")))))
    }

    fn merge(
        &self,
        head: &Version,
        winner: &Version,
        look: &Look,
        proven: bool,
        approved: &[String],
    ) -> Result<Oid> {
        let history = &self.history;
        let message = history.adoption_message(winner, look, proven, approved);
        let commit = history.merge_commit(head, winner, &self.library.waiting(head.commit)?, &message)?;
        history
            .repo()
            .fast_forward(commit)
            .map_err(|error| Error { kind: crate::base::Kind::Stopped, ..error })?;
        Ok(commit)
    }
}
