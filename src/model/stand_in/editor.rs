//! The stand-in as editor. Through the tools, it reads the prompt and the evidence, patches, and gives its reasons.

use std::collections::BTreeMap;

use serde_json::json;

use super::{
    between, call,
    labeller::{DISAGREE, mentions, words},
    listed, results, role, say,
};
use crate::{
    base::text::count,
    model::{Reply, Request},
};

/// Words of four letters or more that say nothing about a subject.
const COMMON_WORDS: &str = "about after again along back been came could every from front have into itself keep \
    left over rear right some that then there they under went were what when while with would your";
const MAX_NEW_RULES: usize = 8;

/// One case of the evidence.
struct Case<'a> {
    path: &'a str,
    input: &'a str,
    reply: &'a str,
    reason: &'a str,
    label: &'a str,
    answered: Option<&'a str>,
}

struct Patch {
    old: String,
    new: String,
    reason: String,
}

pub fn reply(request: &Request) -> Reply {
    let (mut paths, results) = (listed(request), results(request));
    paths.retain(|path| !path.contains("/library/") && !path.ends_with("/summary.md"));
    if results.is_empty() {
        return call(request, paths.iter().map(|path| ("read", json!({ "path": path }))));
    }
    let (prompt, files) = (results[0], paths.iter().copied().zip(results.iter().copied()));
    let cases: Vec<Case> = files.clone().flat_map(|(path, text)| cases(path, text)).collect();
    let diffs: String = files.filter(|(path, _)| path.ends_with(".diff")).map(|(_, text)| text).collect();
    let (summary, patches) = match role(request) {
        "inv" => ("Settle how to answer", procedure(prompt, &cases)),
        "dom" => ("Add rules for what was missed", knowledge(prompt, &cases)),
        "undivided" => (
            "Mend the commonest failures",
            procedure(prompt, &cases).into_iter().chain(knowledge(prompt, &cases)).collect(),
        ),
        "compose" => ("Drop the rules that did harm", harmful(prompt, &cases, &diffs)),
        "reflect" => return say(lesson(&diffs)),
        _ => return say(""),
    };
    if patches.is_empty() {
        say("No change: the evidence shows nothing more that I can mend.")
    } else if results.len() == paths.len() {
        let replace =
            |patch: &Patch| ("replace", json!({ "path": paths[0], "old": patch.old, "new": patch.new }));
        call(request, patches.iter().map(replace))
    } else {
        say(patches.iter().fold(format!("{summary}\n"), |said, patch| format!("{said}\n- {}", patch.reason)))
    }
}

fn cases<'a>(path: &'a str, text: &'a str) -> impl Iterator<Item = Case<'a>> {
    text.split("### Case ").skip(1).filter_map(move |case| {
        let block = |name: &str| case.split_once(&format!("\n{name}:\n"))?.1.lines().nth(1);
        let label = |name: &str| between(case.lines().find_map(|line| line.strip_prefix(name))?, '"').next();
        Some(Case {
            path,
            input: block("Input")?,
            reply: block("Reply").unwrap_or_default(),
            reason: block("Its reason").unwrap_or_default(),
            label: label("Label: ")?,
            answered: label("Answered: "),
        })
    })
}

impl Case<'_> {
    fn is_wrong(&self) -> bool {
        self.answered.is_some_and(|answered| answered != self.label)
    }
}

/// The rule that catches what no other does. New rules go around it.
fn last_rule(prompt: &str) -> Option<&str> {
    prompt.lines().find(|line| line.starts_with("- Otherwise"))
}

/// The commonest item that occurs at least twice, and how often.
fn commonest<T: Ord>(items: impl Iterator<Item = T>) -> Option<(T, usize)> {
    let mut counts = BTreeMap::new();
    items.for_each(|item| *counts.entry(item).or_insert(0) += 1);
    counts.into_iter().max_by_key(|(_, count)| *count).filter(|(_, count)| *count >= 2)
}

/// INV: an example that teaches the wrong format, and rules with no order of priority.
fn procedure(prompt: &str, cases: &[Case]) -> Vec<Patch> {
    let fenced = cases.iter().filter(|case| case.reply.starts_with("```")).count();
    let example = prompt.split("```").nth(1).filter(|_| fenced > 0).map(|block| Patch {
        old: format!("```{block}```"),
        new: block.split_once('\n').map_or(block, |(_, example)| example).trim_end().into(),
        reason: format!("The example's code fence was copied in {}, so it goes.", count(fenced, "case")),
    });
    let clashes = cases.iter().filter(|case| case.is_wrong() && case.reason.starts_with(DISAGREE));
    let priority =
        commonest(clashes.map(|case| case.label)).zip(last_rule(prompt)).map(|((label, times), last)| {
            Patch {
                old: last.into(),
                new: format!("{last}\n- When rules disagree, `{label}` wins."),
                reason: format!(
                    "Two rules applied in {}, and `{label}` should have won.",
                    count(times, "failure")
                ),
            }
        });
    example.into_iter().chain(priority).collect()
}

/// DOM: the words that the most failures of one label share, and that no case of another label holds.
fn knowledge(prompt: &str, cases: &[Case]) -> Vec<Patch> {
    let Some(last) = last_rule(prompt) else { return Vec::new() };
    let mut open: Vec<&Case> =
        cases.iter().filter(|case| case.is_wrong() && !case.reason.contains('"')).collect();
    let mut patches = Vec::new();
    while patches.len() < MAX_NEW_RULES {
        let telling = |(word, label): &(String, &str)| {
            word.len() >= 4
                && !mentions(COMMON_WORDS, word)
                && !mentions(prompt, word)
                && cases.iter().all(|case| case.label == *label || !mentions(case.input, word))
        };
        let clues = open.iter().flat_map(|case| words(case.input).into_iter().map(|word| (word, case.label)));
        let Some(((word, label), times)) = commonest(clues.filter(telling)) else { break };
        open.retain(|case| !mentions(case.input, &word));
        patches.push(Patch {
            old: last.into(),
            new: format!("- A report that mentions \"{word}\" is `{label}`.\n{last}"),
            reason: format!("\"{word}\" is in {} labelled `{label}`.", count(times, "failure")),
        });
    }
    patches
}

/// The composer: new rules that were the model's reason in at least as many broken cases as fixed ones.
fn harmful(prompt: &str, cases: &[Case], diffs: &str) -> Vec<Patch> {
    let new_rules =
        prompt.lines().filter(|rule| diffs.lines().any(|line| line.strip_prefix('+') == Some(rule)));
    let judge = |rule: &str| {
        let word = format!("\"{}\"", between(rule, '"').next()?);
        let cited = |kind| {
            cases.iter().filter(|case| case.path.contains(kind) && case.reason.contains(&word)).count()
        };
        let (fixed, broken) = (cited("/fixed"), cited("/broken"));
        let reason = format!("The rule on {word} fixed {fixed} and broke {broken}.");
        (broken >= fixed.max(1)).then(|| Patch { old: format!("{rule}\n"), new: String::new(), reason })
    };
    new_rules.filter_map(judge).collect()
}

fn lesson(diffs: &str) -> String {
    let findings = [
        ("\n-```", "The model copied the fence around the example, so the example now stands bare."),
        ("\n+- When rules", "Rules overlapped with no priority, so one line now says which label wins."),
        ("\n+- A report", "Failures shared words that no rule named, so each such word now has a rule."),
    ];
    let found: Vec<_> =
        findings.iter().filter(|(sign, _)| diffs.contains(sign)).map(|(_, said)| *said).collect();
    if found.is_empty() {
        String::new()
    } else {
        format!("Say what the model cannot guess\n\n{}", found.join("\n"))
    }
}
