//! The stand-in as executor. It understands three kinds of list item, each with a label in backticks:
//! one with "quoted" words, one that starts with Otherwise, and one that says which label wins.

use serde_json::json;

use super::{between, say};
use crate::{
    base::text,
    model::{Reply, Request},
    record::Digest,
};

pub const DISAGREE: &str = "The rules disagree";
/// Like real models, it now and then copies the fence from the prompt's example.
const FENCED_SHARE: f64 = 0.15;

pub fn reply(request: &Request) -> Reply {
    let (prompt, input) =
        (request.system.text(), request.messages.last().map_or("", |message| message.text()));
    let items =
        prompt.lines().filter_map(|line| Some((line.strip_prefix("- ")?, between(line, '`').next()?)));
    let label_of = |word: &str| items.clone().find(|(item, _)| item.contains(word)).map(|(_, label)| label);
    let applies = |(item, label)| Some((between(item, '"').find(|word| mentions(input, word))?, label));
    let matches: Vec<(&str, &str)> = items.clone().filter_map(applies).collect();
    let winner = matches.iter().find(|(_, label)| Some(*label) == label_of("wins"));
    let (label, reason) = match (winner, matches.first()) {
        (None, Some((word, label))) if matches.iter().any(|(_, other)| other != label) => {
            (*label, format!("{DISAGREE}, so I took the first: it mentions \"{word}\"."))
        }
        (Some((word, label)), _) | (None, Some((word, label))) => {
            (*label, format!("It mentions \"{word}\"."))
        }
        (None, None) => (label_of("Otherwise").unwrap_or("unknown"), "No rule applies.".into()),
    };
    let answer = json!({ "label": label, "reason": reason });
    match prompt.contains("```") && Digest::of([input]).fraction() < FENCED_SHARE {
        true => say(format!("```json\n{answer}\n```")),
        false => say(answer.to_string()),
    }
}

/// The words of `text`, in lower case and without a plural s.
pub fn words(text: &str) -> Vec<String> {
    let singular = |word: String| {
        word.strip_suffix('s').filter(|stem| !stem.ends_with('s')).map(Into::into).unwrap_or(word)
    };
    text::terms(text).into_iter().map(singular).collect()
}

pub fn mentions(text: &str, phrase: &str) -> bool {
    let phrase = words(phrase);
    !phrase.is_empty() && words(text).windows(phrase.len()).any(|window| window == phrase)
}
