//! Cases as an editor reads them. Whatever came from the data or a model stands in a fence or in quotes, so that it
//! reads as data.

use std::{collections::BTreeMap, fmt::Write};

use super::Evidence;
use crate::{
    base::text,
    probe::{Bench, Outcome, Probe},
};

/// How much of one field of a case is quoted in the files.
pub const FIELD_CHARS: usize = 20_000;
/// Of each group, the images and PDFs that editors get.
const ATTACHMENTS: usize = 40;
pub const CASES_PER_FILE: usize = 500;

/// Cases that are shown together, such as the misses.
pub struct Group<'a> {
    pub title: String,
    /// Where all of them are, in the evidence folder.
    pub path: String,
    pub cases: Vec<usize>,
    pub probe: &'a Probe,
    /// Each case is shown with its score.
    pub is_graded: bool,
}

impl<'a> Group<'a> {
    pub fn graded(title: &str, path: &str, cases: Vec<usize>, probe: &'a Probe) -> Self {
        Self { title: title.into(), path: path.into(), cases, probe, is_graded: true }
    }
}

/// Puts every case into the files, and as many as fit into the digest, taking from each group in turn. There they
/// stand by label. Returns whether all of them fit.
pub fn quote(bench: &Bench, evidence: &mut Evidence, groups: &[Group], room: usize) -> bool {
    let ordered: Vec<_> =
        groups.iter().map(|group| interleaved(bench, group.cases.clone(), group.probe)).collect();
    let mut quoted = vec![Vec::new(); groups.len()];
    // A case has about four long fields, and a few cases may have all the room.
    let shares = (4 * ordered.iter().map(Vec::len).sum::<usize>()).clamp(4, 12);
    let (mut left, limit) = (room, (room / shares).max(300));
    for turn in 0..ordered.iter().map(Vec::len).max().unwrap_or(0) {
        for ((group, cases), quoted) in groups.iter().zip(&ordered).zip(&mut quoted) {
            let Some(&case) = cases.get(turn).filter(|_| quoted.len() == turn) else { continue };
            let text = line(bench, case, group, limit).unwrap_or_else(|| block(bench, case, group, limit));
            if let Some(rest) = left.checked_sub(text.chars().count()) {
                left = rest;
                quoted.push((text.starts_with('\n'), bench.cases.all[case].expected.first(), text));
            }
        }
    }
    let is_whole = quoted.iter().zip(&ordered).all(|(quoted, cases)| quoted.len() == cases.len());
    for ((group, cases), mut quoted) in
        groups.iter().zip(&ordered).zip(quoted).filter(|((_, cases), _)| !cases.is_empty())
    {
        let shown = if quoted.len() < cases.len() { format!("{} of ", quoted.len()) } else { String::new() };
        let _ = write!(
            evidence.digest,
            "\n## {} ({shown}{}; all are in {}/)\n",
            group.title,
            cases.len(),
            group.path
        );
        quoted.sort();
        evidence.digest.extend(quoted.into_iter().map(|(.., text)| text));
        put_files(bench, evidence, group, cases);
    }
    is_whole
}

fn put_files(bench: &Bench, evidence: &mut Evidence, group: &Group, cases: &[usize]) {
    for (page, cases) in cases.chunks(CASES_PER_FILE).enumerate() {
        let text: String = cases.iter().map(|&case| block(bench, case, group, FIELD_CHARS)).collect();
        evidence.files.put(format!("{}/cases-{}.md", group.path, page + 1), text);
    }
    for file in cases.iter().flat_map(|&case| bench.cases.all[case].files()).take(ATTACHMENTS) {
        // One that has changed stops the run when it is next sent.
        file.bytes().into_iter().for_each(|bytes| evidence.files.put(file.alias(), bytes));
    }
    for (case, work) in
        cases.iter().filter_map(|case| Some((*case, group.probe.outcomes[case].attempt.work.as_ref()?)))
    {
        let folder = folder(bench, case, group);
        evidence.files.put(format!("{folder}/deliverable.md"), work.changes_text(FIELD_CHARS * 5));
        if let Some(task) = bench.cases.all[case].task() {
            evidence.files.put(format!("{folder}/input.md"), task.inputs_text(FIELD_CHARS * 5));
        }
        if let Some(trajectory) = work.trajectory() {
            evidence.files.put(format!("{folder}/trajectory.md"), trajectory.render(FIELD_CHARS * 10));
        }
    }
}

/// One of each kind of error before a second of any, so that a sample shows every kind.
pub fn interleaved(bench: &Bench, mut cases: Vec<usize>, probe: &Probe) -> Vec<usize> {
    let all = &bench.cases;
    cases.sort_by_key(|&case| all.all[case].key);
    let mut seen = BTreeMap::<_, usize>::new();
    let turn = |case: usize| {
        let grade = &probe.outcomes[&case].grade;
        let labels = (!all.classes.is_empty()).then(|| {
            (all.all[case].expected.first(), grade.answers.as_ref().and_then(|answers| answers.first()))
        });
        (*seen.entry((grade.failure, labels)).and_modify(|turn| *turn += 1).or_default(), case)
    };
    let mut turns: Vec<_> = cases.into_iter().map(turn).collect();
    turns.sort_by_key(|(turn, _)| *turn);
    turns.into_iter().map(|(_, case)| case).collect()
}

fn folder(bench: &Bench, case: usize, group: &Group) -> String {
    let name = text::line(&bench.cases.all[case].id, 50).replace(|c: char| !c.is_alphanumeric(), "-");
    format!("{}/{name}-{case}", group.path)
}

/// As a JSON string, which stays on its line.
pub fn quoted(text: &str, limit: usize) -> String {
    serde_json::Value::from(text::clip(text.trim_end(), limit)).to_string()
}

pub fn labels(labels: &[String]) -> String {
    serde_json::to_string(labels).unwrap_or_default()
}

/// A case with one label and one answer, and nothing else to tell, needs only a line.
fn line(bench: &Bench, place: usize, group: &Group, limit: usize) -> Option<String> {
    let (case, Outcome { attempt, grade, .. }) = (&bench.cases.all[place], &*group.probe.outcomes[&place]);
    let ([label], [answer]) = (&case.expected[..], grade.answers.as_deref()?) else { return None };
    let is_plain = !bench.cases.classes.is_empty() && !case.must_pass && case.files().is_empty();
    (is_plain && grade.feedback.is_none() && attempt.log.is_none() && attempt.work.is_none()).then(|| {
        let reason = grade.reason.as_deref().or(attempt.reasoning.as_deref());
        let reason =
            reason.map(|reason| format!(" because {}", quoted(reason, limit / 4))).unwrap_or_default();
        format!(
            "- {} is {}; answered {}{reason}\n",
            quoted(&case.shown(), limit),
            quoted(label, 80),
            quoted(answer, 80)
        )
    })
}

fn block(bench: &Bench, place: usize, group: &Group, limit: usize) -> String {
    let (case, Outcome { attempt, grade, score, .. }) =
        (&bench.cases.all[place], &*group.probe.outcomes[&place]);
    // A row's id means nothing to a reviewer, so editors get none to cite.
    let name = case.task().map_or((place + 1).to_string(), |task| quoted(&task.name, 80));
    let mut text = format!("\n### Case {name}\n");
    let mut block = |name: &str, content: Option<&str>| {
        if let Some(content) = content.filter(|content| !content.is_empty()) {
            let _ = writeln!(text, "{name}:\n{}", text::fenced(&text::clip(content, limit)));
        }
    };
    block("Input", Some(&case.shown()));
    block("What the pipeline logged", attempt.log.as_deref());
    block(
        "Reply",
        Some(attempt.reply.as_str()).filter(|_| grade.answers.is_none() || grade.reason.is_none()),
    );
    block("Its reason", grade.reason.as_deref().or(attempt.reasoning.as_deref()));
    block("Error", attempt.detail.as_deref());
    block("Feedback", grade.feedback.as_deref());
    if let Some(work) = &attempt.work {
        block("What the agent did", work.trajectory().map(|trajectory| trajectory.render(limit)).as_deref());
        block("Deliverable", Some(&work.changes_text(limit)));
        let _ =
            writeln!(text, "Harness files used: {:?}. In full: {}/", work.used, folder(bench, place, group));
    }
    let clipped = |all: &[String]| text::clip(&labels(all), limit).into_owned();
    let items = case.expected.iter().zip(grade.answers.iter().flatten()).zip(1..);
    let differing: Vec<usize> =
        items.filter(|((label, answer), _)| label != answer).map(|(_, item)| item).collect();
    let facts = [
        (!case.expected.is_empty()).then(|| format!("Label: {}", clipped(&case.expected))),
        grade.answers.as_deref().map(|answers| format!("Answered: {}", clipped(answers))),
        (case.expected.len() > 1 && *score < 1.0 && !differing.is_empty())
            .then(|| format!("Items that differ, counted from 1: {differing:?}")),
        grade.failure.or(attempt.failure).map(|failure| format!("Failure: {}", failure.describe())),
        (group.is_graded && grade.answers.is_none()).then(|| format!("Score: {score:.2} of 1")),
        (group.is_graded && case.must_pass)
            .then(|| "This case must pass: a version that breaks it is refused.".into()),
    ];
    facts.into_iter().flatten().fold(text, |text, fact| text + &fact + "\n")
}
