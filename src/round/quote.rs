//! Cases as an editor reads them.

use std::{collections::BTreeMap, fmt::Write};

use super::{
    evidence::{Evidence, RIGHT_CASES},
    search::Search,
};
use crate::{
    base::text,
    probe::{Outcome, Probe},
};

/// How much of one field of a case is quoted in the files.
const FIELD_CHARS: usize = 20_000;
const CASES_PER_FILE: usize = 500;

/// Cases that are shown together, such as the misses.
pub struct Group<'a> {
    pub title: String,
    /// Where all of them are, in the evidence folder.
    pub path: String,
    pub cases: Vec<usize>,
    pub probe: &'a Probe,
}

impl Search<'_> {
    /// Puts every case into the files, and as many as fit into the digest, taking from each group in turn.
    /// Returns whether all of them did.
    pub fn quote(&self, evidence: &mut Evidence, groups: &[Group], room: usize) -> bool {
        let ordered: Vec<_> =
            groups.iter().map(|group| self.interleaved(group.cases.clone(), group.probe)).collect();
        let mut quoted = vec![Vec::new(); groups.len()];
        let mut left = room;
        for turn in 0..ordered.iter().map(Vec::len).max().unwrap_or(0) {
            for ((group, cases), quoted) in groups.iter().zip(&ordered).zip(&mut quoted) {
                let Some(&case) = cases.get(turn).filter(|_| quoted.len() == turn) else { continue };
                let text = self.case(case, group, (room / 12).max(300));
                if let Some(rest) = left.checked_sub(text.chars().count()) {
                    left = rest;
                    quoted.push(text);
                }
            }
        }
        for ((group, cases), quoted) in
            groups.iter().zip(&ordered).zip(&quoted).filter(|((_, cases), _)| !cases.is_empty())
        {
            let shown =
                if quoted.len() < cases.len() { format!("{} of ", quoted.len()) } else { String::new() };
            let _ = write!(
                evidence.digest,
                "\n## {} ({shown}{}; all are in {}/)\n{}",
                group.title,
                cases.len(),
                group.path,
                quoted.concat()
            );
            for (page, cases) in cases.chunks(CASES_PER_FILE).enumerate() {
                let text: String = cases.iter().map(|&case| self.case(case, group, FIELD_CHARS)).collect();
                evidence.files.put(format!("{}/cases-{}.md", group.path, page + 1), text);
            }
            for (case, work) in cases
                .iter()
                .filter_map(|case| Some((case, group.probe.outcomes[case].attempt.work.as_ref()?)))
            {
                let folder = self.folder(*case, group);
                evidence
                    .files
                    .put(format!("{folder}/deliverable.md"), work.deliverable_text(FIELD_CHARS * 5));
                if let Some(task) = self.round.bench.cases.all[*case].task() {
                    evidence.files.put(format!("{folder}/input.md"), task.inputs_text(FIELD_CHARS * 5));
                }
                if let Some(trajectory) = work.trajectory() {
                    evidence
                        .files
                        .put(format!("{folder}/trajectory.md"), trajectory.render(FIELD_CHARS * 10));
                }
            }
        }
        quoted
            .iter()
            .zip(&ordered)
            .all(|(quoted, cases)| quoted.len() == cases.len() || cases.len() <= RIGHT_CASES)
    }

    /// One of each kind of error before a second of any, so that a sample shows every kind.
    pub fn interleaved(&self, cases: Vec<usize>, probe: &Probe) -> Vec<usize> {
        let all = &self.round.bench.cases;
        let mut cases = cases;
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

    fn folder(&self, case: usize, group: &Group) -> String {
        let name =
            text::line(&self.round.bench.cases.all[case].id, 50).replace(|c: char| !c.is_alphanumeric(), "-");
        format!("{}/{name}-{case}", group.path)
    }

    /// Whatever came from the data or a model stands in a fence or in quotes, so that it reads as data.
    fn case(&self, place: usize, group: &Group, limit: usize) -> String {
        let case = &self.round.bench.cases.all[place];
        let Outcome { attempt, grade, score, .. } = &*group.probe.outcomes[&place];
        let mut text = format!("\n### Case {:?}\n", text::line(&case.id, 80));
        let mut block = |name: &str, content: Option<&str>| {
            if let Some(content) = content.filter(|content| !content.is_empty()) {
                let _ = writeln!(text, "{name}:\n{}", text::fenced(&text::clip(content, limit)));
            }
        };
        block("Input", Some(&case.shown()));
        block(
            "Reply",
            Some(attempt.reply.as_str()).filter(|_| grade.answers.is_none() || grade.reason.is_none()),
        );
        block("Its reason", grade.reason.as_deref().or(attempt.reasoning.as_deref()));
        block("Error", attempt.detail.as_deref());
        block("Feedback", grade.feedback.as_deref().filter(|_| self.solving.is_none()));
        if let Some(work) = &attempt.work {
            block(
                "What the agent did",
                work.trajectory().map(|trajectory| trajectory.render(limit)).as_deref(),
            );
            block("Deliverable", Some(&work.deliverable_text(limit)));
            let _ = writeln!(
                text,
                "Harness files used: {:?}. In full: {}/",
                work.used,
                self.folder(place, group)
            );
        }
        let labels = |labels: &[String]| {
            text::clip(&serde_json::to_string(labels).unwrap_or_default(), limit).into_owned()
        };
        let items = case.expected.iter().zip(grade.answers.iter().flatten()).zip(1..);
        let differing: Vec<usize> =
            items.filter(|((label, answer), _)| label != answer).map(|(_, item)| item).collect();
        let facts = [
            (!case.expected.is_empty()).then(|| format!("Label: {}", labels(&case.expected))),
            grade.answers.as_deref().map(|answers| format!("Answered: {}", labels(answers))),
            (case.expected.len() > 1 && *score < 1.0 && !differing.is_empty())
                .then(|| format!("Items that differ, counted from 1: {differing:?}")),
            grade.failure.or(attempt.failure).map(|failure| format!("Failure: {}", failure.describe())),
            (self.is_scored() && grade.answers.is_none()).then(|| format!("Score: {score:.2} of 1")),
        ];
        facts.into_iter().flatten().fold(text, |text, fact| text + &fact + "\n")
    }
}
