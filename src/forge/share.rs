//! Candidates and notes, to and from a remote. Nothing is forced, so neither side loses anything.

use std::{
    collections::{BTreeMap, HashSet},
    time::Duration,
};

use backon::{BlockingRetryable, ConstantBuilder};
use serde::Serialize;

use crate::{
    base::{Error, Result},
    git::{NOTES_REF, Oid, Remote},
    history::{ARCHIVE, History, Proposal, Pull},
    library::WAITING,
};

/// While others keep pushing first.
const RETRIES: ConstantBuilder =
    ConstantBuilder::new().with_delay(Duration::from_millis(20)).with_max_times(20).with_jitter();

pub struct Share<'a> {
    pub(super) history: &'a History<'a>,
    pub remote: Remote<'a>,
}

#[derive(Debug, Serialize)]
pub struct Fetched {
    /// How many records the notes gained.
    pub records: usize,
    /// The remote's candidates, by the names that they go by here.
    pub candidates: Vec<String>,
}

#[derive(Debug, Default, Serialize)]
pub struct Sent {
    /// The remote's refs that moved.
    pub refs: BTreeMap<String, Oid>,
    /// The candidates whose label another one has there, with the name that they got instead.
    pub renamed: BTreeMap<String, String>,
}

impl<'a> Share<'a> {
    pub fn new(history: &'a History<'a>, remote: Option<&str>) -> Result<Self> {
        Ok(Self { history, remote: history.repo().remote(remote)? })
    }

    fn archive(&self) -> String {
        format!("{ARCHIVE}{}", self.history.branch_name(""))
    }

    /// The remote's branches as last fetched, by label.
    pub fn branches(&self) -> Result<BTreeMap<String, Oid>> {
        self.remote.references(&self.history.branch_ref(""))
    }

    /// Its candidates become remote-tracking branches, and its notes join ours.
    pub fn fetch(&self) -> Result<Fetched> {
        let (history, repo) = (self.history, self.history.repo());
        let before = history.notes()?;
        self.remote.fetch(&[&history.branch_ref(""), &self.archive(), NOTES_REF])?;
        self.remote.reference(NOTES_REF)?.map(|theirs| repo.merge_notes(theirs)).transpose()?;
        let (mut theirs, notes, checked_out) = (self.branches()?, history.notes()?, repo.checked_out()?);
        theirs.remove(WAITING).map(|tip| self.take_entries(tip)).transpose()?;

        // Somebody has committed on top of a candidate of ours.
        for (label, tip) in history.branches()? {
            let newer = theirs.get(&self.place(&label, tip, &theirs)).filter(|&&newer| newer != tip);
            if let Some(&newer) = newer.filter(|&&newer| repo.is_ancestor(tip, newer))
                && !checked_out.contains(&history.branch_ref(&label))
            {
                history.set_branch(&label, Some(tip), newer)?;
            }
        }
        // An open run goes on from its branches, so those of a teammate's are made here, once.
        for run in notes.open_runs().iter().map(|open| open.start.run) {
            let proposals = notes.of_run::<Proposal>(run).skip(before.of_run::<Proposal>(run).count());
            for Proposal { label, commit, .. } in proposals.map(|noted| noted.record) {
                let tip =
                    theirs.get(&label).filter(|&&tip| commit.is_some_and(|made| repo.is_ancestor(made, tip)));
                if let (Some(&tip), None) = (tip, history.tip(&label)?) {
                    history.set_branch(&label, None, tip)?;
                }
            }
        }
        let ours = history.branches()?;
        let name = |(label, tip): (String, Oid)| match ours.get(&label).is_none_or(|&own| own == tip) {
            true => label,
            false => format!("{}/{}", self.remote.name, history.branch_name(&label)),
        };
        Ok(Fetched {
            records: notes.size().saturating_sub(before.size()),
            candidates: theirs.into_iter().map(name).collect(),
        })
    }

    /// The name that a candidate has among `theirs`, or else a free one. Two clones may use one label.
    pub fn place(&self, label: &str, tip: Oid, theirs: &BTreeMap<String, Oid>) -> String {
        let repo = self.history.repo();
        // The user's branch is behind every candidate, so sharing its commits means nothing.
        let grew = |from: Oid, to: Oid| {
            repo.is_ancestor(from, to) && repo.head().is_ok_and(|head| !repo.is_ancestor(from, head))
        };
        let same = namesakes(label, theirs)
            .find(|&(_, &there)| there == tip || grew(there, tip) || grew(tip, there));
        match same {
            Some((name, _)) => name.clone(),
            None if theirs.contains_key(label) => format!("{label}-{}", tip.short()),
            None => label.into(),
        }
    }

    /// Sends the notes, the waiting entries and every candidate.
    pub fn push(&self) -> Result<Sent> {
        self.fetch()?;
        self.push_planned(|| self.everything())
    }

    /// Sends the notes and one branch. The remote has been fetched.
    pub fn push_branch(&self, label: &str, tip: Oid) -> Result<()> {
        let refs = BTreeMap::from([(self.history.branch_ref(label), tip)]);
        self.push_planned(|| Ok(Sent { refs: refs.clone(), ..Sent::default() })).map(drop)
    }

    pub fn push_notes(&self) -> Result<()> {
        self.push_planned(|| Ok(Sent::default())).map(drop)
    }

    fn push_planned(&self, plan: impl Fn() -> Result<Sent>) -> Result<Sent> {
        let with_notes = || -> Result<Sent> {
            let (mut sent, notes) = (plan()?, self.history.repo().reference(NOTES_REF)?);
            if notes != self.remote.reference(NOTES_REF)? {
                sent.refs.extend(notes.map(|notes| (NOTES_REF.to_owned(), notes)));
            }
            Ok(sent)
        };
        let state = || -> Result<_> { Ok((self.branches()?, self.remote.reference(NOTES_REF)?)) };
        let mut all = Sent::default();
        // The inner error is one that another try cannot mend.
        let push = || {
            let (sent, before) = match with_notes().and_then(|sent| Ok((sent, state()?))) {
                Ok(planned) => planned,
                Err(error) => return Ok(Err(error)),
            };
            // A refused push may have moved some of its refs.
            all.refs.retain(|name, tip| self.remote.reference(name).is_ok_and(|there| there == Some(*tip)));
            let pushed = self.remote.push(&sent.refs);
            all.refs.extend(sent.refs);
            all.renamed.extend(sent.renamed);
            match pushed {
                Err(error) if self.fetch().and_then(|_| state()).is_ok_and(|now| now != before) => Err(error),
                ended => Ok(ended),
            }
        };
        push.retry(RETRIES).call().flatten().map_err(|error| self.blocked().unwrap_or(error))?;
        Ok(all)
    }

    fn blocked(&self) -> Option<Error> {
        let (remote, prefix) = (&self.remote.name, self.history.prefix());
        self.remote.has_branch(prefix).ok()?.then(|| {
            Error::input(format!("the branch {prefix} on {remote} blocks our branches, {prefix}/*"))
                .hint("set another `prefix` under [harness] in .harness.toml, or rename that branch")
        })
    }

    fn everything(&self) -> Result<Sent> {
        let (history, repo, archive) = (self.history, self.history.repo(), self.archive());
        let (theirs, their_archive) = (self.branches()?, self.remote.references(&archive)?);
        let mut sent = Sent::default();
        let mut ours = history.branches()?;
        if let Some(tip) = ours.remove(WAITING) {
            let (there, name) = (theirs.get(WAITING).copied(), history.branch_ref(WAITING));
            sent.refs.extend(
                Some(self.offer_entries(tip, there)?)
                    .filter(|&new| Some(new) != there)
                    .map(|new| (name, new)),
            );
        }
        let known: HashSet<&Oid> = theirs.values().chain(their_archive.values()).collect();
        let reviewed: HashSet<String> =
            history.notes()?.all::<Pull>().map(|pull| pull.record.branch).collect();
        let live = ours.into_iter().map(|(label, tip)| (label, tip, false));
        let finished = repo.references(&archive)?.into_iter().map(|(label, tip)| (label, tip, true));
        // What `solve` made, in folders, may repeat its task's text.
        for (label, tip, finished) in
            live.chain(finished).filter(|(label, tip, _)| !label.contains('/') && !known.contains(tip))
        {
            let place = self.place(&label, tip, &theirs);
            // A branch that was deleted after its review does not come back.
            let is_over = finished || reviewed.contains(&history.branch_name(&place));
            let (start, place, there) = match theirs.get(&place) {
                None if is_over => {
                    let place = self.place(&label, tip, &their_archive);
                    (archive.clone(), place.clone(), their_archive.get(&place))
                }
                there => (history.branch_ref(""), place, there),
            };
            if !there.is_some_and(|&there| repo.is_ancestor(tip, there)) {
                sent.refs.insert(start + &place, tip);
                sent.renamed.extend((place != label).then_some((label, place)));
            }
        }
        Ok(sent)
    }

    /// The remote's branch that holds the same candidate, but rebased, or with other commits on top than `tip` has.
    pub fn diverged(&self, label: &str, tip: Oid) -> Result<Option<String>> {
        let (history, repo, theirs) = (self.history, self.history.repo(), self.branches()?);
        if theirs.get(label) == Some(&tip) {
            return Ok(None);
        }
        let own = history.candidate(tip).map(|candidate| candidate.label);
        let forked = |there: Oid| {
            let fork = repo.merge_base(tip, there).filter(|&fork| fork != tip && fork != there);
            own.is_some()
                && fork.and_then(|fork| history.candidate(fork)).map(|candidate| candidate.label) == own
        };
        Ok(namesakes(label, &theirs)
            .find(|&(_, &there)| forked(there) || history.is_rebased(tip, there))
            .map(|(name, _)| name.clone()))
    }
}

/// `inv3`, and every `inv3-ID`.
fn namesakes<'a>(
    label: &str,
    refs: &'a BTreeMap<String, Oid>,
) -> impl Iterator<Item = (&'a String, &'a Oid)> + use<'a> {
    refs.range(label.to_owned()..format!("{label}."))
}
