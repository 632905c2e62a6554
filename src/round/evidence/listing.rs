//! The cases that were right, one to a line and grouped by label. They show where each label ends.

use std::{collections::BTreeMap, fmt::Write};

use super::{Evidence, quote};
use crate::{
    base::text,
    probe::{Bench, Probe},
};

const DIGEST_CHARS: usize = 500;

/// Puts all of them into the files, and as many as fit into the digest, taking from each label in turn.
pub fn right_cases(bench: &Bench, evidence: &mut Evidence, probe: &Probe, room: usize) {
    let right = probe.outcomes.iter().filter(|(_, outcome)| outcome.is_right()).map(|(&case, _)| case);
    let right = quote::interleaved(bench, right.collect(), probe);
    let mut left = room;
    let fits = |case: &&usize| {
        let (_, line) = line(bench, **case, DIGEST_CHARS);
        left = left.saturating_sub(line.chars().count());
        left > 0
    };
    let shown = right.iter().take_while(fits).count();
    if shown > 0 {
        let some = if shown < right.len() { format!("{shown} of ") } else { String::new() };
        let list = by_label(bench, &right[..shown], DIGEST_CHARS);
        let _ = write!(
            evidence.digest,
            "\n## Right, and must stay so ({some}{}; all are in right/)\n{list}",
            right.len()
        );
    }
    for (page, cases) in right.chunks(quote::CASES_PER_FILE).enumerate() {
        evidence
            .files
            .put(format!("right/cases-{}.md", page + 1), by_label(bench, cases, quote::FIELD_CHARS));
    }
}

fn by_label(bench: &Bench, cases: &[usize], limit: usize) -> String {
    let mut groups = BTreeMap::<Option<&str>, String>::new();
    for (label, line) in cases.iter().map(|&case| line(bench, case, limit)) {
        *groups.entry(label).or_default() += &line;
    }
    let group = |(label, lines): (Option<&str>, String)| match label {
        Some(label) => format!("\n### Labelled {}\n{lines}", quote::quoted(label, 80)),
        None => format!("\n{lines}"),
    };
    groups.into_iter().map(group).collect()
}

/// The class that a case is listed under, and its line. Any other label stands on the line.
fn line(bench: &Bench, place: usize, limit: usize) -> (Option<&str>, String) {
    let case = &bench.cases.all[place];
    let input = quote::quoted(&case.shown(), limit);
    match &case.expected[..] {
        [class] if !bench.cases.classes.is_empty() => (Some(class), format!("- {input}\n")),
        [] => (None, format!("- {input}\n")),
        labels => (None, format!("- {input} → {}\n", text::clip(&quote::labels(labels), limit))),
    }
}
