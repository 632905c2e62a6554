//! The cases that each version fixed and broke, with both replies.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{Block, CaseText, Format, Source, Tone};
use crate::{
    base::{secrets, text},
    history::Part,
    probe::Outcome,
    report::thousands,
};

/// The page shares this much text among its rows, so that its size has a bound.
const PAGE_CHARS: usize = 24_000_000;

/// In the order in which they are listed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
enum Change {
    Broken,
    Fixed,
    /// As wrong as under the base.
    Wrong,
    /// A task that went as well as under the base.
    Same,
}

#[derive(Serialize)]
pub struct CaseList {
    versions: Vec<String>,
    changes: Vec<Change>,
    rows: Vec<Row>,
}

#[derive(Serialize)]
struct Row {
    version: String,
    change: Change,
    id: String,
    is_held_out: bool,
    input: String,
    expected: String,
    /// The base's, then the version's, unless they are one.
    replies: Vec<Reply>,
}

#[derive(Serialize)]
struct Reply {
    version: String,
    /// What the scorer made of it.
    grade: String,
    tone: Tone,
    text: String,
    /// Texts by their titles, such as the trajectory.
    more: Vec<(&'static str, String)>,
}

impl Source<'_> {
    pub(super) fn cases(&self, format: Format, shown: CaseText) -> Vec<Block> {
        let Some(replies) = &self.replies else { return Vec::new() };
        let parts = shown.parts();
        let (max_rows, max_chars) = if format == Format::Html { (20_000, 40_000) } else { (20, 1_500) };
        let others = self.candidates().filter(|&place| place != self.subject && format == Format::Html);
        let mut listed = Vec::new();
        let inherited = if parts.is_empty() { BTreeMap::new() } else { self.inherited() };
        for place in [self.subject].into_iter().chain(others) {
            let mut own: Vec<_> = parts.iter().flat_map(|&part| self.changes(place, part)).collect();
            let fixed_before = inherited.keys().filter(|_| place == self.subject);
            own.extend(fixed_before.map(|&case| (Change::Fixed, case, Part::Train)));
            own.sort_by_key(|&(change, case, _)| (change, case));
            listed.extend(own.into_iter().map(|(change, case, part)| (place, change, case, part)));
        }
        let total = listed.len();
        if total == 0 {
            return Vec::new();
        }
        listed.truncate(max_rows);
        // An input, and for each of two replies its text and what goes with it.
        let limit = (PAGE_CHARS / (5 * listed.len())).min(max_chars);
        let row = |(place, change, case, part): (usize, Change, usize, Part)| {
            let reply = |place: usize| {
                let place = inherited
                    .get(&case)
                    .filter(|_| place == self.subject && place > 0)
                    .map_or(place, |&from| from);
                let outcome = &replies.probe(place, part).outcomes[&case];
                Reply::of(&self.summary.versions[place].label, outcome, limit)
            };
            let given = &replies.bench.cases.all[case];
            Row {
                version: self.summary.versions[place].label.clone(),
                change,
                id: text::line(&given.id, 80),
                is_held_out: part == Part::Holdout,
                input: excerpt(&given.text(), limit),
                expected: excerpt(&given.expected.join(", "), limit),
                replies: [0].into_iter().chain((place > 0).then_some(place)).map(reply).collect(),
            }
        };
        let rows: Vec<Row> = listed.into_iter().map(row).collect();
        let mut versions: Vec<String> = rows.iter().map(|row| row.version.clone()).collect();
        versions.dedup();
        let changes = [Change::Broken, Change::Fixed, Change::Wrong, Change::Same];
        let changes =
            changes.into_iter().filter(|change| rows.iter().any(|row| row.change == *change)).collect();
        let remarks = [
            (total > max_rows).then(|| {
                let more = if format == Format::Html { "" } else { " `git harness report --html` lists more, for every version." };
                format!("The first {} of {}.{more}", thousands(max_rows), thousands(total))
            }),
            (!inherited.is_empty()).then(|| {
                let subject = &self.summary.versions[self.subject].label;
                format!("{subject} was not run again on every case that an earlier round fixed. For those, the earlier version's reply is shown.")
            }),
            (shown == CaseText::Train && !replies.cases(Part::Holdout).is_empty())
                .then(|| "Training cases only. `--text all` adds the held-out ones, which then prove less of an edit that you make.".into()),
        ];
        let remarks = remarks.into_iter().flatten().map(Block::Aside);
        remarks.chain([Block::Cases(CaseList { versions, changes, rows })]).collect()
    }

    /// The training cases that the subject is taken to have right, since a version that it was made from fixed them.
    /// Each comes with the latest such version.
    fn inherited(&self) -> BTreeMap<usize, usize> {
        let is_sampled = self.noted(self.subject, Part::Train).is_some_and(|probe| probe.partial);
        let Some(replies) = self.replies.as_ref().filter(|_| is_sampled) else { return BTreeMap::new() };
        let [base, own] = [0, self.subject].map(|place| replies.probe(place, Part::Train));
        let fixed_by = |place: usize| {
            let earlier = replies.probe(place, Part::Train);
            let fixed = earlier.contrast(base).fixed.into_iter();
            let kept =
                fixed.filter(|case| earlier.outcomes[case].is_right() && !own.outcomes.contains_key(case));
            kept.map(move |case| (case, place))
        };
        self.lineage().into_iter().flat_map(fixed_by).collect()
    }

    /// What a version changed. For the subject, also what it left wrong, and every task.
    fn changes(&self, place: usize, part: Part) -> Vec<(Change, usize, Part)> {
        let Some(replies) = &self.replies else { return Vec::new() };
        let probe = replies.probe(place, part);
        let contrast = probe.contrast(replies.probe(0, part));
        let change = |(&case, outcome): (&usize, &std::rc::Rc<Outcome>)| {
            let among = |cases: &[usize]| cases.binary_search(&case).is_ok();
            let change = match replies.probe(0, part).outcomes.get(&case)? {
                _ if among(&contrast.broken) => Change::Broken,
                _ if among(&contrast.fixed) => Change::Fixed,
                _ if place != self.subject => return None,
                _ if !outcome.is_right() && !replies.bench.scorer.is_preference() => Change::Wrong,
                _ => replies.bench.cases.all[case].task().map(|_| Change::Same)?,
            };
            Some((change, case, part))
        };
        probe.outcomes.iter().filter_map(change).collect()
    }
}

impl Reply {
    fn of(version: &str, outcome: &Outcome, limit: usize) -> Self {
        let (attempt, grade) = (&outcome.attempt, &outcome.grade);
        let work = attempt.work.as_ref();
        let more = [
            ("feedback", grade.feedback.clone()),
            ("verifier's output", work.and_then(|work| text::read(&work.verifier_output_path()).ok())),
            ("reasoning", attempt.reasoning.clone()),
            ("deliverable", work.map(|work| work.deliverable_text(limit * 3 / 4))),
            ("trajectory", work.and_then(|work| work.trajectory()).map(|steps| steps.render(limit * 3 / 4))),
        ];
        // An object or a call would only repeat the reply.
        let is_object = |answer: &String| answer.trim_start_matches('[').starts_with('{');
        let said = match (grade.failure, &grade.answers) {
            (Some(failure), _) => failure.describe().into(),
            (None, Some(answers)) if !answers.iter().any(is_object) => answers.join(", "),
            (None, _) => format!("score {:.2}", outcome.score),
        };
        Self {
            version: version.into(),
            grade: excerpt(&said, limit),
            tone: match outcome.score {
                1.0.. => Tone::Good,
                ..=0.0 => Tone::Bad,
                _ => Tone::Unclear,
            },
            text: excerpt(&attempt.reply, limit),
            more: more
                .into_iter()
                .filter_map(|(title, text)| Some((title, excerpt(&text?, limit))))
                .collect(),
        }
    }
}

/// Keys go first: one that is cut in two would no longer be recognised.
pub(super) fn excerpt(text: &str, limit: usize) -> String {
    text::clip(&secrets::redact(text.trim()), limit).into_owned()
}
