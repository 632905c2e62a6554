//! From a winner to a verdict and, if all is well, a merge on the user's branch.

use super::{
    Context,
    gate::{self, Question},
    validity,
};
use crate::{
    base::{Error, Kind, Result},
    config::Via,
    git::Oid,
    history::{Decision, GateTest, Landing, Stop, Verdict, Version, adoption},
    proof::verdict::{self, Policy},
    record::Digest,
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

/// Gates the winner against the user's branch as it is now, adopts it if it may, and notes the verdict.
pub async fn conclude(
    context: &Context<'_>,
    run: Option<Digest>,
    stopped: Option<Stop>,
    winner: &Version,
    consent: &Consent,
) -> Result<()> {
    let (history, repo, policy) = (&context.history, context.history.repo(), Policy::of(context.config()));
    let needs_approval = validity::require(context, winner).await?;
    let open = history.notes()?.open_runs().into_iter().find(|open| Some(open.start.run) == run);
    open.map_or(Ok(()), |open| super::spending::charge_to(context, open.base, &open.start))?;
    let branch = repo.branch();
    let (verdict, reason, harness, adoption) = loop {
        let head = history.version("base", repo.head()?)?;
        let landed = match adoption::onto(history, &head, winner)? {
            Landing::Ready(landed) => landed,
            Landing::Conflicts(paths) => {
                let reason =
                    format!("it conflicts with what your branch has changed since, in {}", paths.join(", "));
                break (Verdict::Review, reason, winner.harness.digest, None);
            }
        };
        let digest = landed.harness.digest;
        if digest == head.harness.digest {
            let ours = repo
                .first_parents(head.commit)
                .find_map(|commit| Some((commit.id, adoption::read(history, &commit)?)));
            let adoption =
                ours.filter(|(_, adoption)| adoption.harness == Some(digest)).map(|(commit, _)| commit);
            break (Verdict::Adopted, "your branch holds it already".into(), digest, adoption);
        }
        if landed.commit != winner.commit {
            validity::require(context, &landed).await?;
        }
        let question =
            if consent.unproven { Question::loss(&head, &landed) } else { Question::gain(&head, &landed) };
        let test = gate::look(context, &Question { run, ..question }).await?;
        if repo.head()? != head.commit && repo.branch() == branch {
            continue;
        }
        let switched =
            (repo.branch() != branch).then(|| "another branch was checked out meanwhile".to_owned());
        let obstacle = switched.or(obstacle(context, &head, &landed, consent, &needs_approval)?);
        let (verdict, reason) = verdict::decide(&policy, &test, consent.unproven, obstacle);
        let merge =
            || merge(context, &head, &landed, &test, policy.objection(&test).is_none(), &needs_approval);
        break (verdict, reason, digest, (verdict == Verdict::Adopted).then(merge).transpose()?);
    };
    if verdict == Verdict::Adopted {
        context.library.clear_waiting()?;
    }
    let (label, spent) = (winner.label.clone(), context.bench.services.models.meter.spent());
    let decision =
        Decision { run, verdict, winner: label, harness, reason, adoption, needs_approval, stopped, spent };
    history.note(winner.commit, &decision)
}

/// Why a winner that may be adopted has to wait for a person.
fn obstacle(
    context: &Context,
    head: &Version,
    winner: &Version,
    consent: &Consent,
    needs_approval: &[String],
) -> Result<Option<String>> {
    if !needs_approval.is_empty() && !consent.approved {
        return Ok(Some(format!("it changes {}, which needs approval", needs_approval.join(", "))));
    }
    if context.config().adopt.via == Via::Pr {
        return Ok(Some("winners go through a pull request here".into()));
    }
    let changed: Vec<&str> =
        head.harness.files.changes(&winner.harness.files).iter().map(|change| change.path).collect();
    let dirty = context.history.repo().uncommitted(&changed)?;
    Ok(consent
        .withheld
        .clone()
        .or((!dirty.is_empty()).then(|| format!("you have uncommitted changes in {}", dirty.join(", ")))))
}

fn merge(
    context: &Context,
    head: &Version,
    winner: &Version,
    test: &GateTest,
    proven: bool,
    approved: &[String],
) -> Result<Oid> {
    let history = &context.history;
    let message = adoption::message(history, winner, test, proven, approved);
    let commit =
        adoption::merge_commit(history, head, winner, &context.library.waiting(head.commit)?, &message)?;
    history.repo().fast_forward(commit).map_err(|error| Error { kind: Kind::Stopped, ..error })?;
    Ok(commit)
}
