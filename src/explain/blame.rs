//! `blame`: where each line came from. Git says which commit of this branch brought it, the log says which
//! adoption that was, and the winner's own commits say who wrote it.

use std::collections::{BTreeMap, HashMap, HashSet, hash_map::Entry};

use serde::Serialize;
use similar::{Algorithm, DiffTag, capture_diff_slices};

use super::ablate::{Effect, Effects, line_key};
use crate::{
    base::{Error, Result},
    git::{Commit, Oid, Repo, git},
    harness::Project,
    history::{Arrival, History, Label, Logged, Measurement, Message, Proof, Trailer, adoption, timeline},
    record::{Digest, File},
    score::{self, Metric},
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
    pub cross_validated: bool,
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
    if history.project.file_at(repo.head()?, path)?.is_none() {
        let harness = history.project.harness_at(repo.head()?)?.files;
        let inside = harness.keys().find(|file| file.starts_with(path));
        let hint = inside.map_or("name a committed file".into(), |file| format!("name one such as {file}"));
        return Err(Error::input(format!("{path:?} is not a file of HEAD")).hint(hint));
    }
    let origins = Origins::new(history)?;
    let effects = effects(history)?;
    let mut known = HashMap::new();
    let mut lines = Vec::new();
    let brought = match history.project.layout.hosts.holds(path) {
        true => string_blame(history.project, &origins.log, path)?,
        false => git_blame(repo, path)?,
    };
    for ((commit, text), line) in brought.into_iter().zip(1..) {
        let mut origin = None;
        if let Some(commit) = commit.filter(|&commit| repo.has_commit(commit)) {
            let (whole, writers) = match known.entry(commit) {
                Entry::Occupied(place) => &*place.into_mut(),
                Entry::Vacant(place) => {
                    let (whole, tip) = origins.of(commit)?;
                    let writers = tip.map(|tip| writers(history.project, commit, tip, path)).transpose()?;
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
fn git_blame(repo: &Repo, path: &str) -> Result<Vec<(Option<Oid>, String)>> {
    let output = git(&repo.folder(), &["blame", "--porcelain", "--first-parent", "--", path])?;
    let (mut lines, mut commit) = (Vec::new(), None);
    for line in String::from_utf8_lossy(&output).lines() {
        match (line.strip_prefix('\t'), commit) {
            (Some(text), _) => lines.extend(commit.take().map(|commit| (Some(commit), text.to_owned()))),
            (None, None) => {
                commit = Some(Oid::try_from(line.split(' ').next().unwrap_or_default().to_owned())?)
            }
            (None, Some(_)) => {}
        }
    }
    Ok(lines)
}

/// The same for a string inside a file, which git cannot see. `log` has the newest version first.
fn string_blame(project: &Project, log: &[Logged], path: &str) -> Result<Vec<(Option<Oid>, String)>> {
    let lines = |file: Option<File>| {
        Vec::from_iter(file.iter().flat_map(|file| file.as_str()).flat_map(str::lines).map(String::from))
    };
    let mut newer = lines(project.working_harness()?.files.remove(path));
    let mut blamed: Vec<_> = newer.iter().map(|line| (None, line.clone())).collect();
    // For each line of `newer`, its place in `blamed`, if it has lasted.
    let mut places: Vec<_> = (0..newer.len()).map(Some).collect();
    for version in log {
        let older = lines(project.file_at(version.commit, path)?);
        let mut kept = vec![None; older.len()];
        for same in capture_diff_slices(Algorithm::Patience, &older, &newer)
            .iter()
            .filter(|op| op.tag() == DiffTag::Equal)
        {
            kept[same.old_range()].copy_from_slice(&places[same.new_range()]);
        }
        kept.iter().flatten().for_each(|&place: &usize| blamed[place].0 = Some(version.commit));
        (newer, places) = (older, kept);
    }
    Ok(blamed)
}

/// For each line that the work up to `tip` added before `merge` took it in, the commit that wrote it: the one
/// whose parents do not have it yet.
fn writers(project: &Project, merge: Oid, tip: Oid, path: &str) -> Result<HashMap<String, Commit>> {
    let repo = &project.repo;
    let text = |commit: Oid| {
        Ok::<_, Error>(
            project.file_at(commit, path)?.map(|file| file.text().into_owned()).unwrap_or_default(),
        )
    };
    let Some(&onto) = repo.commit(merge)?.parents.first() else { return Ok(HashMap::new()) };
    let before = text(onto)?;
    let mut had = HashMap::<&str, usize>::new();
    before.lines().for_each(|line| *had.entry(line).or_default() += 1);
    let added = |commit: Oid| {
        let (text, mut left) = (text(commit)?, had.clone());
        let is_new =
            |line: &&str| left.get_mut(*line).filter(|left| **left > 0).map(|left| *left -= 1).is_none();
        Ok::<HashSet<String>, Error>(text.lines().filter(is_new).map(String::from).collect())
    };
    let mut writers = HashMap::new();
    let mut pending = vec![(tip, added(tip)?)];
    while let Some((id, mut lines)) = pending.pop() {
        let commit = repo.commit(id)?;
        for &parent in commit.parents.iter().filter(|&&parent| repo.has_commit(parent)) {
            let inherited: HashSet<String> =
                added(parent)?.into_iter().filter(|line| lines.remove(line)).collect();
            pending.extend((!inherited.is_empty()).then_some((parent, inherited)));
        }
        writers.extend(lines.into_iter().map(|line| (line, commit.clone())));
    }
    Ok(writers)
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

/// The versions that this branch has held, by the commits that brought them.
pub(super) struct Origins<'a> {
    history: &'a History<'a>,
    /// Newest first.
    pub log: Vec<Logged>,
    /// Places in `log`. After a rebase merge, several commits share one.
    places: HashMap<Oid, usize>,
    /// The commits of candidates, by their harness.
    candidates: HashMap<Digest, Oid>,
}

impl<'a> Origins<'a> {
    pub fn new(history: &'a History<'a>) -> Result<Self> {
        let head = history.repo().head()?;
        let log = timeline::log(history, head, usize::MAX)?;
        let mut places: HashMap<Oid, usize> = log.iter().map(|version| version.commit).zip(0..).collect();
        let started_at = |commit: &Commit| Message::parse(&commit.message).id::<Oid>(Trailer::Origin);
        for (place, version) in log.iter().enumerate() {
            let mut row = history.repo().first_parents(version.commit);
            if let Some(start) = row.next().as_ref().and_then(started_at) {
                places.extend(
                    row.take_while(|commit| started_at(commit) == Some(start))
                        .map(|commit| (commit.id, place)),
                );
            }
        }
        let notes = history.notes()?;
        let probes = notes.select::<Measurement>(|header| header.label.is_some());
        let candidates = probes.map(|noted| (noted.record.harness, noted.commit)).collect();
        Ok(Self { history, log, places, candidates })
    }

    /// The origin of a commit of this branch as a whole, and the tip of the work that it merged or squashed.
    pub fn of(&self, id: Oid) -> Result<(Origin, Option<Oid>)> {
        let repo = self.history.repo();
        let commit = repo.commit(id)?;
        let adopted = self
            .places
            .get(&id)
            .map(|&place| &self.log[place])
            .filter(|version| version.arrival == Arrival::Adopted);
        let origin = Origin {
            commit: id,
            date: commit.time.strftime("%F").to_string(),
            round: adopted.and_then(|version| version.round),
            editor: None,
            author: String::new(),
            reason: String::new(),
            adoption: adopted.and_then(|version| self.gain(version, &commit)),
        };
        let mut origin = written_by(&commit, origin);
        let squashed =
            adopted.filter(|_| Message::parse(&commit.message).get::<String>(Trailer::Label).is_none());
        let tip =
            commit.parents.get(1).or(squashed.and_then(|version| self.candidates.get(&version.harness)));
        origin.editor = origin.editor.or(squashed.and_then(|version| version.label.clone()));
        Ok((origin, tip.copied().filter(|&tip| tip != id && repo.has_commit(tip))))
    }

    /// From the notes, or in a clone without them from the trailers.
    fn gain(&self, version: &Logged, commit: &Commit) -> Option<Gain> {
        let (label, metric) = (version.label.clone()?, version.metric?);
        if let Some(look) = &version.comparison {
            return Some(Gain {
                label,
                metric: look.conditions.metric,
                gain: look.comparison.gain,
                fitted: look.fitted,
                cross_validated: look.folds.is_some(),
            });
        }
        let adoption = adoption::read(self.history, commit)?;
        let [fitted, cross_validated] =
            [Proof::Fitted, Proof::CrossValidated].map(|proof| adoption.proof == Some(proof));
        Some(Gain {
            label,
            metric,
            gain: score::gain(metric, adoption.before, adoption.after),
            fitted,
            cross_validated,
        })
    }
}
