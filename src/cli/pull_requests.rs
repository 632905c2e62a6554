//! From a candidate to its pull request, for `pr`, `run`, `adopt` and `revert`.

use serde::Serialize;

use super::Ui;
use crate::{
    base::{Error, Result},
    config::Via,
    forge::{Address, Forge, Share, State},
    git::{Oid, Remote},
    history::{History, Message, Pull, Summary, Verdict, Version, adoption, archive, summary, timeline},
    report,
    round::{Context, review},
};

#[derive(Serialize)]
pub struct Opened {
    /// `opened`, `updated` or `merged`.
    action: &'static str,
    number: u64,
    url: String,
    branch: String,
    title: String,
    body: String,
}

impl std::fmt::Display for Opened {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "The pull request for {} is {}: {}", self.branch, self.action, self.url)
    }
}

/// Where pull requests are handed in.
pub struct PullRequests<'a> {
    history: &'a History<'a>,
    share: Share<'a>,
    /// Has the branch to merge into. It is the remote of `share`, or that fork's parent.
    target: Remote<'a>,
    forge: Forge,
    base: Option<String>,
}

impl<'a> PullRequests<'a> {
    pub fn new(
        history: &'a History<'a>,
        remote: Option<&str>,
        into: Option<&str>,
        base: Option<String>,
    ) -> Result<Self> {
        let share = Share::new(history, remote)?;
        let target = history.repo().remote(into.or(Some(&share.remote.name)))?;
        let address = |remote: &Remote| {
            Address::of(remote, &history.project.config.forge)?.ok_or_else(|| {
                Error::input(format!("the remote {} is not known to be on GitHub or GitLab", remote.name))
                    .hint("set `kind` under [forge]; for another forge, run `git harness push` and `git harness pr --dry-run`")
            })
        };
        let forge = Forge::new(address(&share.remote)?, address(&target)?)?;
        Ok(Self { history, share, target, forge, base })
    }

    /// Where winners go by themselves. Without a forge they only wait for review.
    pub fn for_winners(history: &'a History<'a>, ui: &Ui) -> Result<Option<Self>> {
        let config = &history.project.config;
        if config.adopt.via != Via::Pr {
            return Ok(None);
        }
        let remote = history.repo().remote(None).ok();
        if remote.map(|remote| Address::of(&remote, &config.forge)).transpose()?.flatten().is_none() {
            ui.progress
                .note("No remote here is known to be on GitHub or GitLab, so no pull request is opened.");
            return Ok(None);
        }
        Self::new(history, None, None, None).map(Some)
    }

    /// The winner that waits for review, if its branch is still there and has yet to be merged.
    pub fn waiting(&self, summary: &Summary) -> Result<Option<Version>> {
        let history = self.history;
        let Some(winner) = winner(history, summary)?.filter(|_| summary.verdict == Some(Verdict::Review))
        else {
            return Ok(None);
        };
        let head = history.repo().head()?;
        let is_merged =
            archive::is_merged(history, winner.commit, head, &timeline::log(history, head, usize::MAX)?)?;
        Ok((!is_merged && history.tip(&winner.label)? == Some(winner.commit)).then_some(winner))
    }

    /// Sends a candidate with the waiting library entries on top.
    pub async fn send(&self, context: &Context<'_>, version: Version) -> Result<Opened> {
        let (history, repo, share) = (self.history, self.history.repo(), &self.share);
        let label = version.label.as_str();
        if history.project.harness_at(repo.head()?)?.digest == version.harness.digest
            && repo.branch() != Some(history.branch_name(label))
        {
            return Err(Error::input(format!("your branch holds {label} already"))
                .hint(r#"push it as usual; with via = "pr" under [adopt], or `run --no-adopt`, a winner waits for review"#));
        }
        share.fetch()?;
        if let Some(name) = share.diverged(label, version.commit)? {
            let (remote, ours, there) =
                (&share.remote.name, history.branch_name(label), history.branch_name(&name));
            let is_rebased =
                share.branches()?.get(&name).is_some_and(|&tip| history.is_rebased(version.commit, tip));
            let hint = match is_rebased {
                true => format!(
                    "one was rebased: `git branch -f {ours} {remote}/{there}` takes theirs, and `git push --force-with-lease {remote} {ours}:{there}` sends yours"
                ),
                false => format!("merge {remote}/{there} into {ours}"),
            };
            return Err(Error::input(format!(
                "{label} and {remote}/{there} each have commits that the other lacks"
            ))
            .hint(hint));
        }
        let theirs = share.branches()?;
        let place = share.place(label, version.commit, &theirs);
        let newer = theirs.get(&place).filter(|&&there| repo.is_ancestor(version.commit, there));
        let version = history.version(label, newer.copied().unwrap_or(version.commit))?;
        let review = review::review(context, &version).await?;
        let tip = adoption::with_entries(history, version.commit, &context.library.waiting(version.commit)?)?;
        let is_free = !repo.is_checked_out(&history.branch_ref(label))?;
        if tip != version.commit && is_free && history.tip(label)? == Some(version.commit) {
            history.set_branch(label, Some(version.commit), tip)?;
        }
        let origin = history.origin(version.commit, repo.head()?)?;
        let opened =
            self.open(&place, origin, tip, review.title.clone(), report::pull_request::body(&review)).await?;
        let (branch, url) = (opened.branch.clone(), opened.url.clone());
        let pull =
            Pull { label: label.into(), harness: version.harness.digest, branch, number: opened.number, url };
        history.note(tip, &pull)?;
        share.push_notes()?;
        Ok(opened)
    }

    /// Sends a commit that is no candidate.
    pub async fn send_commit(&self, label: &str, tip: Oid) -> Result<Opened> {
        self.share.fetch()?;
        let commit = self.history.repo().commit(tip)?;
        let message = Message::parse(&commit.message);
        let there = self.share.branches()?.get(label).copied();
        self.open(label, commit.parents[0], there.unwrap_or(tip), message.subject, message.body).await
    }

    /// `origin` is the commit of the user's branch that `tip` is built on.
    async fn open(&self, place: &str, origin: Oid, tip: Oid, title: String, body: String) -> Result<Opened> {
        let (history, branch) = (self.history, self.history.branch_name(place));
        let known = self.forge.requests_from(&branch).await?;
        let open = known.iter().find(|known| known.state == State::Open);
        // A branch's name may have served another candidate before.
        let noted =
            summary::pull(history, tip)?.and_then(|pull| known.iter().find(|known| known.url == pull.url));
        let (action, request) = match (open, noted) {
            (Some(open), _) => {
                self.share.push_branch(place, tip)?;
                ("updated", self.forge.update(open.number, &title, &body).await?)
            }
            (None, Some(merged)) if merged.state == State::Merged => ("merged", merged.clone()),
            (None, Some(closed)) => {
                return Err(Error::input(format!(
                    "the pull request for {branch} was closed: {}",
                    closed.url
                ))
                .hint("reopen it there, then run the same command again"));
            }
            (None, None) => {
                let base = self.base(origin)?;
                self.share.push_branch(place, tip)?;
                ("opened", self.forge.create(&branch, &base, &title, &body).await?)
            }
        };
        Ok(Opened { action, number: request.number, url: request.url, branch, title, body })
    }

    /// The branch to merge into. It must hold `origin`, or the request would publish the user's other commits.
    fn base(&self, origin: Oid) -> Result<String> {
        let (repo, remote) = (self.history.repo(), &self.target);
        let own = repo.branch().filter(|branch| !branch.starts_with(&self.history.branch_name("")));
        let base = match self.base.clone().or(own.map(|own| remote.name_of(&own))) {
            Some(base) => base,
            None => remote.default_branch()?.unwrap_or("main".into()),
        };
        let name = format!("refs/heads/{base}");
        remote.fetch(&[&name])?;
        match remote.reference(&name)?.is_some_and(|there| repo.is_ancestor(origin, there)) {
            true => Ok(base),
            false => Err(Error::input(format!(
                "{}/{base} lacks commit {}, which the change is built on",
                remote.name,
                origin.short()
            ))
            .hint("push your branch first, or name another with `git harness pr --base`")),
        }
    }
}

/// A run's winner, unless it is the base.
pub fn winner(history: &History, summary: &Summary) -> Result<Option<Version>> {
    let winner =
        summary.versions.iter().skip(1).find(|version| Some(&version.label) == summary.winner.as_ref());
    winner.map(|winner| history.version(&winner.label, winner.commit)).transpose()
}
