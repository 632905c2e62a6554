//! Where a user corrected an agent, interrupted it, or had to ask again.

use std::{collections::BTreeSet, sync::LazyLock};

use regex::Regex;

use super::Tag;
use crate::{
    base::{regex, text},
    record::{Source, Step, Trajectory},
};

/// The share of their words that two requests have in common if one repeats the other.
const SAME_REQUEST: f64 = 0.7;
/// "Go on" and "run the tests" are said again and again, with no complaint in it.
const MIN_REPEATED_WORDS: usize = 5;
/// How Claude Code and Codex record that the user stopped them.
const INTERRUPTIONS: [&str; 2] = ["[Request interrupted by user", "<turn_aborted>"];
/// In the result of a call that the user refused, before what the user said to do instead.
const REFUSAL: (&str, &str) = ("The user doesn't want to proceed with this tool use", "the user said:");

#[derive(Debug, PartialEq)]
pub struct Correction<'a> {
    pub tag: Tag,
    /// The positions among the steps of the request that was being worked on, and of the correction.
    pub request: usize,
    pub at: usize,
    /// Empty if the user only interrupted.
    pub words: &'a str,
}

pub fn find(trajectory: &Trajectory) -> Vec<Correction<'_>> {
    let mut found: Vec<Correction> = Vec::new();
    let (mut request, mut has_worked) = (None::<(usize, BTreeSet<String>)>, false);
    for (at, step) in trajectory.steps.iter().enumerate() {
        let message = step.message.trim();
        has_worked |= step.source == Source::Agent;
        let waiting = found.last().is_some_and(|last| last.words.is_empty()) && !has_worked;
        let (tag, words) = if let Some(instead) = interruption(step) {
            // Claude Code records a refused call twice.
            if !has_worked {
                continue;
            }
            (Some(Tag::Interrupted), instead)
        } else if step.source != Source::User || message.starts_with('<') {
            // The CLIs put their own notices in the user's name, in tags.
            continue;
        } else if waiting && !is_go_ahead(message) {
            found.pop();
            has_worked = true;
            (Some(Tag::Interrupted), message)
        } else if request.as_ref().is_some_and(|(_, asked)| repeats(asked, message)) {
            (Some(Tag::Repeated), message)
        } else {
            (objects(message).then_some(Tag::Corrected), message)
        };
        match (tag, &request) {
            (Some(tag), Some((request, _))) if has_worked => {
                found.push(Correction { tag, request: *request, at, words })
            }
            (_, Some(_)) if is_go_ahead(message) => {}
            _ => request = Some((at, text::terms(message).into_iter().collect())),
        }
        has_worked = false;
    }
    found
}

/// What the user said while stopping the agent, which may be nothing.
fn interruption(step: &Step) -> Option<&str> {
    if step.source != Source::Agent {
        return INTERRUPTIONS.iter().any(|mark| step.message.trim_start().starts_with(mark)).then_some("");
    }
    let refused = step.calls.iter().find_map(|call| call.result.as_deref()?.strip_prefix(REFUSAL.0))?;
    Some(refused.split_once(REFUSAL.1).map_or("", |(_, instead)| instead.trim()))
}

fn is_go_ahead(message: &str) -> bool {
    let words = text::terms(message).join(" ");
    [
        "y",
        "yes",
        "yes please",
        "ok",
        "okay",
        "go",
        "go on",
        "go ahead",
        "continue",
        "proceed",
        "do it",
        "继续",
        "好的",
    ]
    .contains(&words.as_str())
}

fn repeats(asked: &BTreeSet<String>, message: &str) -> bool {
    let again: BTreeSet<String> = text::terms(message).into_iter().collect();
    let shared = asked.intersection(&again).count();
    shared >= MIN_REPEATED_WORDS && shared as f64 >= SAME_REQUEST * asked.union(&again).count() as f64
}

fn objects(message: &str) -> bool {
    static OBJECTION: LazyLock<Regex> = LazyLock::new(|| {
        let forms = [
            r"\A(no+|nope|wrong|stop|wait|undo|revert)\s*([,.!:;—-]|\z)",
            r"\A(please )?(don't|do not|never|stop \w+ing|undo|revert|not (that|this|like|there|what))\b",
            r"\Ano (don't|do not|use|not|i|you|that|it|we)\b",
            r"\b(that's|that is|this is|it's|it is) (wrong|incorrect|not (what|right|correct|how|it))\b",
            r"\bi (already |just )?(said|told you|asked (you|for)|meant|didn't (ask|say|want))\b",
            r"\byou (forgot|missed|didn't|did not|broke|ignored|skipped|shouldn't have|should have|were supposed)\b",
            r"\bwhy (did|didn't|would) you\b|\bwe (don't|never|always) \w+|\bstill (fails|failing|broken|wrong|doesn't)\b",
            r"\A(不对|不是|不要|别|错了)|你(忘了|没有|搞错)|我(说过|说的是|让你)",
        ];
        regex(&forms.join("|"))
    });
    // Further in, such words are likely part of what was pasted.
    let start: String = message.chars().take(300).collect();
    OBJECTION.is_match(&start.to_lowercase().replace('’', "'"))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each word of the user's is followed by a step of the agent's, unless it is an interruption.
    fn found(said: &[&str]) -> Vec<(Tag, String, String)> {
        let mut trajectory = Trajectory::new("claude");
        for words in said {
            trajectory.steps.push(Step::new(Source::User, *words));
            trajectory.steps.extend((!words.starts_with('[')).then(|| Step::new(Source::Agent, "Done.")));
        }
        let told =
            |it: Correction| (it.tag, trajectory.steps[it.request].message.clone(), it.words.to_owned());
        find(&trajectory).into_iter().map(told).collect()
    }

    #[test]
    fn a_correction_belongs_to_the_last_request() {
        let (ask, stop) = ("Add a flag for quiet output to the tool", "[Request interrupted by user]");
        for (said, tag, words) in [
            (&["yes", "No, use argparse."][..], Tag::Corrected, "No, use argparse."),
            (&["You didn’t run the tests"], Tag::Corrected, "You didn’t run the tests"),
            (&[stop, "Use argparse"], Tag::Interrupted, "Use argparse"),
            (&[stop, "continue"], Tag::Interrupted, ""),
            (
                &["add a flag for quiet output to the tool!"],
                Tag::Repeated,
                "add a flag for quiet output to the tool!",
            ),
        ] {
            assert_eq!(found(&[&["Fix the typo", ask], said].concat()), [(tag, ask.into(), words.into())]);
        }
    }

    #[test]
    fn other_talk_is_no_correction() {
        let said = [
            "Don't use tabs; add a flag",
            "No problem. Now the docs",
            "run the tests",
            "run the tests",
            "<bash-input>no, x",
        ];
        assert_eq!(found(&said), []);
    }
}
