//! Markdown for a forge: a pull request's body, and the gate's summary. All text that is not ours stands in code.

use super::{Table, figures, markdown, run, thousands};
use crate::{
    base::text,
    history::{GateTest, Measurement, Part, Verdict, defused},
    proof::{must_pass, verdict::Ruling},
    round::{CheckedChange, Reasoned, Review},
    score::Metric,
};

/// GitHub takes 65,536 characters, and GitLab 1,048,576. No character is shorter than a byte.
const MAX_BODY_BYTES: usize = 60_000;
const MAX_REASON_CHARS: usize = 2_000;
const MAX_DIFF_CHARS: usize = 6_000;
const MAX_CLASSES: usize = 10;
const MAX_PATHS: usize = 30;
const WIDTH: usize = 100;

pub fn body(review: &Review) -> String {
    let Review { label, summary, .. } = review;
    let mut parts = vec![match (&summary.holdout, &review.objection) {
        (None, _) if review.is_measured => format!(
            "**{label} has only training figures.** Its editors saw those cases; it is not tested on held-out ones."
        ),
        (None, _) => format!("**{label} is not measured** as it now stands."),
        (Some(look), None) if look.fitted => format!("**{label} gains on the cases that it was fitted to.**"),
        (Some(look), None) if look.parity.is_some() => {
            format!(
                "**With {label}, the harness is for {}.** Switch the model when you merge.",
                code(&look.conditions.model)
            )
        }
        (Some(look), None) if look.folds.is_some() => {
            format!("**The search that made {label} passed cross-validation.**")
        }
        (Some(_), None) => format!("**{label} passed the held-out gate.**"),
        (Some(_), Some((Verdict::Inconclusive, why))) => format!("**{label} is inconclusive:** {why}."),
        (Some(_), Some((_, why))) => format!("**{label} did not pass the gate:** {}.", defused(why)),
    }];
    parts.extend(summary.holdout.as_ref().map(comparison));
    if !review.needs_approval.is_empty() {
        parts.push(format!("**Needs approval:** {}", paths(&review.needs_approval)));
    }
    parts.push(table(&run::versions(summary)));
    let training = summary.versions.iter().filter_map(|version| version.train.as_ref());
    parts.extend(figures::caveats(training));

    let own = summary.versions.iter().find(|version| version.label == *label).filter(|_| review.is_measured);
    let pair = summary.versions.first().zip(own).and_then(|(base, own)| {
        let held_out = base.holdout.as_ref().zip(own.holdout.as_ref()).filter(|_| summary.holdout.is_some());
        held_out.or(base.train.as_ref().zip(own.train.as_ref()))
    });
    parts.push(changes(pair, review.size));
    let mut body = defused(&parts.join("\n\n")) + "\n\n### Edits";
    let mut left_out = 0;
    for Reasoned { label, reasons, diff } in &review.edits {
        let (reasons, diff) =
            (wrapped(&text::clip(reasons, MAX_REASON_CHARS)), text::clip(diff, MAX_DIFF_CHARS));
        let part = format!("\n\n{}\n\n{}\n\n{}", code(label), block("", &reasons), block("diff", &diff));
        match body.len() + part.len() <= MAX_BODY_BYTES {
            true => body += &part,
            false => left_out += 1,
        }
    }
    if left_out > 0 {
        body += &format!(
            "\n\nThe edits of {} do not fit here; the commits have them.",
            text::count(left_out, "more candidate")
        );
    }
    format!(
        "{body}\n\nTo look closer: `git harness fetch`, then {}.\n",
        code(&format!("git harness show {label}"))
    )
}

pub fn gate(gated: &CheckedChange) -> String {
    let mut parts = vec![format!(
        "### Harness gate: {}",
        match gated.verdict {
            Ruling::Unchanged => "passed, since the harness is unchanged",
            Ruling::Unconfigured => "nothing is checked, since this change adds the config",
            Ruling::Unmeasured => "the rules are kept, but the change is not measured",
            Ruling::Passed => "passed, with no large loss",
            Ruling::Inconclusive => "no loss is shown, but a large one cannot be ruled out",
            Ruling::Violation => "failed, since the change breaks the rules",
            Ruling::Regression => "failed, since the change is a regression",
        }
    )];
    if !gated.violations.is_empty() {
        let list: String = gated.violations.iter().map(|violation| format!("{violation}\n")).collect();
        parts.push(block("", &text::clip(&list, MAX_DIFF_CHARS)));
    }
    if let (Some(look), [base, head]) = (&gated.comparison, &gated.probes[..]) {
        let loss = format!(
            "A loss this large has {}; the gate fails at {}.",
            figures::p_value(look.comparison.p_loss),
            look.alpha
        );
        parts.push(format!(
            "{}. {}",
            run::change(look, &text::count(look.comparison.records, "case")),
            contrast(look)
        ));
        let worst = gated.worst_case.filter(|_| gated.verdict == Ruling::Inconclusive);
        parts.extend(worst.map(|worst| {
            format!(
                "These cases are too few or too noisy to rule out {}. Add cases, or review it yourself.",
                figures::gain(look.conditions.metric, Some(worst))
            )
        }));
        parts.extend(
            must_pass::objection(look.course.must_pass_failed)
                .map(|objection| format!("It is refused: {objection}.")),
        );
        parts.extend(look.course.drafts.map(|drafts| format!("Labels: {drafts}.")));
        parts.extend(run::model_change(look).map(|change| defused(&change)));
        parts.extend((look.comparison.gain < Some(0.0)).then_some(loss));
        parts
            .extend(look.broken_guards.iter().map(|guard| format!("It breaks a guard: {}.", defused(guard))));
        parts.push(table(&figures::probes(
            "version",
            [("base".into(), Some(base)), ("head".into(), Some(head))],
        )));
        parts.push(changes(Some((base, head)), [base.size, head.size]));
    }
    if !gated.ignored.is_empty() {
        parts.push(format!(
            "The change to {} was not used or judged: review it yourself.",
            paths(&gated.ignored)
        ));
    }
    let (head, base) = (gated.head.short(), gated.base.short());
    parts.push(match gated.verdict {
        Ruling::Unconfigured => {
            format!("The gate takes its rules from the base, and {base} has none. Review {head} yourself.\n")
        }
        _ => format!("Compared {head} with {base}, under the latter's config and data.\n"),
    });
    parts.join("\n\n")
}

fn comparison(look: &GateTest) -> String {
    format!("{} {}", run::comparison(look).replace('\n', " "), contrast(look))
}

fn contrast(look: &GateTest) -> String {
    format!(
        "With {}, it fixed {} and broke {}.",
        code(&look.conditions.model),
        text::count(look.fixed, "case"),
        look.broken
    )
}

/// Size, cost per call, and the classes that changed most.
fn changes(pair: Option<(&Measurement, &Measurement)>, size: [usize; 2]) -> String {
    let mut rows = Table::new(["", "before", "after"]);
    rows.row(["always-on characters".into(), thousands(size[0]), thousands(size[1])]);
    let Some((before, after)) = pair else { return table(&rows) };
    let pair = [("before".into(), before), ("after".into(), after)];
    let tokens = [before, after].map(|probe| {
        figures::known(probe.figures.get(Metric::Tokens).map(|tokens| Metric::Tokens.show(tokens)))
    });
    rows.row(["tokens per call".into()].into_iter().chain(tokens));
    rows.row(["cost per 1,000 calls".into(), figures::per_thousand(before), figures::per_thousand(after)]);
    // The names come from the data and the tasks.
    let in_code = |mut table: Table| {
        table.rows.iter_mut().for_each(|row| row[0] = code(&row[0]));
        self::table(&table)
    };
    let details = [figures::parts(&pair), figures::skills(&pair)].map(|table| table.map(in_code));

    let old = |class: &str| before.figures.per_class.iter().find(|old| old.class == class);
    let mut changed: Vec<_> = after
        .figures
        .per_class
        .iter()
        .filter_map(|new| Some((old(&new.class).filter(|old| *old != new)?, new)))
        .collect();
    let moved = |old: Option<f64>, new: Option<f64>| (new.unwrap_or(0.0) - old.unwrap_or(0.0)).abs();
    changed.sort_by(|a, b| moved(b.0.f1, b.1.f1).total_cmp(&moved(a.0.f1, a.1.f1)));
    let mut classes = Table::new([
        match after.split {
            Part::Holdout if after.folds.is_some() => "class, cross-validated",
            Part::Holdout => "class, held out",
            Part::Train => "class, training",
            Part::All => "class",
        },
        "items",
        "precision",
        "recall",
        "f1",
    ]);
    for (_, new) in changed.iter().take(MAX_CLASSES) {
        let names = [code(&text::line(&new.class, 60)), thousands(new.support)];
        classes.row(names.into_iter().chain(figures::class_trends(&pair, &new.class)));
    }
    let more =
        changed.len().checked_sub(MAX_CLASSES + 1).map(|more| format!("{} more changed less.", more + 1));
    let classes = [(!changed.is_empty()).then(|| table(&classes)), more];
    [Some(table(&rows))].into_iter().chain(details).chain(classes).flatten().collect::<Vec<_>>().join("\n\n")
}

fn table(table: &Table) -> String {
    let line = |cells: &[String]| {
        let cells: Vec<String> = cells.iter().map(|cell| cell.replace('|', "¦")).collect();
        format!("| {} |", cells.join(" | "))
    };
    let rule: Vec<String> =
        (0..table.header.len()).map(|at| if at == 0 { "---" } else { "--:" }.into()).collect();
    [&table.header, &rule]
        .into_iter()
        .chain(&table.rows)
        .map(|cells| line(cells))
        .collect::<Vec<_>>()
        .join("\n")
}

fn paths(paths: &[String]) -> String {
    let more = (paths.len() > MAX_PATHS).then(|| format!("and {} more", paths.len() - MAX_PATHS));
    paths.iter().take(MAX_PATHS).map(|path| code(path)).chain(more).collect::<Vec<_>>().join(", ")
}

fn code(text: &str) -> String {
    markdown::code(&defused(&text::line(text, 120)))
}

/// Code is not enough by itself: a squash merge copies the body into a commit, and GitLab runs lines that start with `/`.
fn block(language: &str, text: &str) -> String {
    text::fenced(&defused(&text::inert(text))).replace("\n/", "\n /").replacen(
        '\n',
        &format!("{language}\n"),
        1,
    )
}

/// Forges do not wrap code.
fn wrapped(text: &str) -> String {
    let (mut result, mut column) = (String::new(), 0);
    for word in text.split_inclusive(|c: char| c.is_whitespace() || text::is_cjk(c)) {
        let width = word.chars().map(|c| 1 + usize::from(text::is_cjk(c))).sum::<usize>();
        if column > 0 && column + width > WIDTH {
            (result, column) = (result + "\n", 0);
        }
        result += word;
        column = if word.ends_with('\n') { 0 } else { column + width };
    }
    result
}
