//! `blame`: where each line came from. Git says which commit of this branch brought it; trailers, or after a
//! squash the notes on that harness's digest, say which round and editor stand behind that commit.

use std::collections::{BTreeMap, HashMap, hash_map::Entry};

use serde::Serialize;

use super::ablate::{Effect, Effects, line_key};
use crate::{
    base::{Error, Result},
    git::{Commit, Oid, Repo, git},
    history::{History, Label, Look, Measurement, Message, Noted, Trailer},
    record::Digest,
    score::Metric,
};

#[derive(Clone, Debug, Serialize)]
pub struct Origin {
    /// The commit that brought the line onto this branch.
    pub commit: Oid,
    pub date: String,
    pub round: Option<u32>,
    /// The label of the candidate that wrote it. None when a person did.
    pub editor: Option<String>,
    /// Git's author of the commit that wrote it.
    pub author: String,
    pub reason: String,
    pub adoption: Option<Gain>,
}

/// What the whole adoption gained on the held-out cases.
#[derive(Clone, Debug, Serialize)]
pub struct Gain {
    pub label: String,
    pub metric: Metric,
    pub gain: Option<f64>,
    /// No case was held out.
    pub fitted: bool,
}

#[derive(Debug, Serialize)]
pub struct Line {
    pub line: usize,
    pub text: String,
    /// Empty while the line is uncommitted.
    #[serde(flatten)]
    pub origin: Option<Origin>,
    /// What `ablate` measured for each edit on this line.
    pub effects: Vec<LineEffect>,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct LineEffect {
    pub metric: Metric,
    #[serde(flatten)]
    pub effect: Effect,
}

/// `path` is relative to the config.
pub fn blame(history: &History, path: &str) -> Result<Vec<Line>> {
    let repo = history.repo();
    if repo.file_at(repo.head()?, path)?.is_none() {
        return Err(Error::input(format!("{path} is not a file of HEAD")).hint("name a committed file"));
    }
    let origins = Origins::new(history)?;
    let effects = effects(history)?;
    let mut known = HashMap::new();
    let mut lines = Vec::new();
    for ((commit, text), line) in git_blame(repo, &["--first-parent"], path)?.into_iter().zip(1..) {
        let mut origin = None;
        if repo.has_commit(commit) {
            let (whole, writers) = match known.entry(commit) {
                Entry::Occupied(place) => &*place.into_mut(),
                Entry::Vacant(place) => {
                    let (whole, tip) = origins.of(commit)?;
                    let writers = tip.map(|tip| writers(repo, commit, tip, path)).transpose()?;
                    place.insert((whole, writers.unwrap_or_default()))
                }
            };
            origin = Some(
                writers.get(&text).map_or_else(|| whole.clone(), |writer| written_by(writer, whole.clone())),
            );
        }
        let effects = effects.get(&line_key(path, &text)).cloned().unwrap_or_default();
        lines.push(Line { line, text, origin, effects });
    }
    Ok(lines)
}

/// Each line with its commit, in order.
fn git_blame(repo: &Repo, options: &[&str], path: &str) -> Result<Vec<(Oid, String)>> {
    let output = git(&repo.folder(), &[&["blame", "--porcelain"], options, &["--", path]].concat())?;
    let (mut lines, mut commit) = (Vec::new(), None);
    for line in String::from_utf8_lossy(&output).lines() {
        match (line.strip_prefix('\t'), commit) {
            (Some(text), _) => lines.extend(commit.take().map(|commit| (commit, text.to_owned()))),
            (None, None) => {
                commit = Some(Oid::try_from(line.split(' ').next().unwrap_or_default().to_owned())?)
            }
            (None, Some(_)) => {}
        }
    }
    Ok(lines)
}

/// For each line that the work up to `tip` added before `merge` took it in, the commit that wrote it.
fn writers(repo: &Repo, merge: Oid, tip: Oid, path: &str) -> Result<HashMap<String, Commit>> {
    let fork = repo.commit(merge)?.parents.first().and_then(|&parent| repo.merge_base(parent, tip));
    let Some(fork) = fork.filter(|_| repo.file_at(tip, path).is_ok_and(|file| file.is_some())) else {
        return Ok(HashMap::new());
    };
    let lines = git_blame(repo, &[&format!("{fork}..{tip}")], path)?.into_iter();
    lines
        .filter(|(commit, _)| *commit != fork)
        .map(|(commit, text)| Ok((text, repo.commit(commit)?)))
        .collect()
}

/// `origin`, with the author and the reason of `commit`.
fn written_by(commit: &Commit, origin: Origin) -> Origin {
    let message = Message::parse(&commit.message);
    let editor: Option<String> = message.get(Trailer::Adopted).or(message.get(Trailer::Label));
    let round = editor.as_deref().and_then(Label::parse).map(|label| label.round).or(origin.round);
    let reason = if editor.is_some() && !message.body.is_empty() { message.body } else { message.subject };
    Origin { round, editor, author: commit.author.clone(), reason, ..origin }
}

/// The latest ablation of each line.
fn effects(history: &History) -> Result<BTreeMap<Digest, Vec<LineEffect>>> {
    let mut latest = BTreeMap::new();
    for Effects { metric, edits } in history.notes()?.all::<Effects>().map(|noted| noted.record) {
        let mut found = BTreeMap::<Digest, Vec<LineEffect>>::new();
        for (lines, effect) in edits {
            lines
                .into_iter()
                .for_each(|line| found.entry(line).or_default().push(LineEffect { metric, effect }));
        }
        latest.extend(found);
    }
    Ok(latest)
}

/// What the notes know of harnesses, by digest.
pub(super) struct Origins<'a> {
    history: &'a History<'a>,
    looks: HashMap<Digest, Noted<Look>>,
    candidates: HashMap<Digest, Oid>,
}

impl<'a> Origins<'a> {
    pub fn new(history: &'a History<'a>) -> Result<Self> {
        let notes = history.notes()?;
        let probes = notes.mentioning::<Measurement>(r#""label":"#);
        Ok(Self {
            history,
            looks: notes.all::<Look>().map(|noted| (noted.record.winner, noted)).collect(),
            candidates: probes.map(|noted| (noted.record.harness, noted.commit)).collect(),
        })
    }

    /// The origin of a commit of this branch as a whole, and the tip of the work that it merged or squashed.
    pub fn of(&self, id: Oid) -> Result<(Origin, Option<Oid>)> {
        let (history, repo) = (self.history, self.history.repo());
        let commit = repo.commit(id)?;
        let date = commit.time.strftime("%F").to_string();
        let (author, reason) = Default::default();
        let mut origin = written_by(
            &commit,
            Origin { commit: id, date, round: None, editor: None, author, reason, adoption: None },
        );
        let digest = |commit: Oid| history.project.harness_at(commit).map(|harness| harness.digest);
        let parent = commit.parents.first().filter(|&&parent| repo.has_commit(parent));
        let (own, before) = (digest(id)?, parent.map(|&parent| digest(parent)).transpose()?);
        let adoption = history.adoption(&commit);
        // A revert also arrives at a winner's digest, but not from that winner's base.
        let mut look = self.looks.get(&own).filter(|look| Some(look.record.base) == before);
        if look.is_none() && adoption.is_none() && origin.editor.is_some() {
            look = self.look_after(id)?;
        }
        let from_parent =
            |tip: &Oid| history.candidate(*tip).is_some_and(|made| digest(made.origin).ok() == before);
        let tip = commit.parents.get(1).copied().or(look.map(|look| look.commit));
        let tip = tip.or(self.candidates.get(&own).copied().filter(from_parent));
        let noted = look.map(|Noted { record: look, .. }| Gain {
            label: look.label.clone(),
            metric: look.conditions.metric,
            gain: look.comparison.gain,
            fitted: look.fitted,
        });
        origin.adoption = noted.or(adoption.and_then(|adoption| {
            let metric: Metric = serde_json::from_value(adoption.metric?.into()).ok()?;
            let gain = |(before, after): (f64, f64)| {
                if metric.is_cost() { 1.0 - after / before } else { after - before }
            };
            let gain = adoption.before.zip(adoption.after).map(gain);
            Some(Gain {
                label: adoption.label,
                metric,
                gain,
                fitted: adoption.proof.as_deref() == Some("fitted"),
            })
        }));
        origin.editor = origin.editor.or(origin.adoption.as_ref().map(|gain| gain.label.clone()));
        origin.round = origin.editor.as_deref().and_then(Label::parse).map(|label| label.round);
        Ok((origin, tip.filter(|&tip| tip != id && repo.has_commit(tip))))
    }

    /// A rebase merge lays a winner's commits in a row: its figures are on the digest where the row ends.
    fn look_after(&self, first: Oid) -> Result<Option<&Noted<Look>>> {
        let (project, repo) = (self.history.project, self.history.repo());
        let later = repo.run(&["rev-list", "--first-parent", "--reverse", &format!("{first}..HEAD")])?;
        for id in [Ok(first)].into_iter().chain(later.lines().map(|id| Oid::try_from(id.to_owned()))) {
            let commit = repo.commit(id?)?;
            if Message::parse(&commit.message).get::<String>(Trailer::Label).is_none() {
                break;
            }
            if let Some(look) = self.looks.get(&project.harness_at(commit.id)?.digest) {
                return Ok(Some(look));
            }
        }
        Ok(None)
    }
}
