//! When two labels are the same, and what kind of answers a set of them makes.

use std::{borrow::Cow, collections::BTreeMap};

use regex::Regex;
use serde_json::Value;

use super::{Case, field::as_text};
use crate::{
    base::{Error, Result, text},
    config::{Metric, ScoreConfig},
};

const MAX_CLASSES: usize = 10_000;
/// More distinct numbers than this are quantities, not the names of classes.
const MAX_NUMBERED_CLASSES: usize = 20;

/// The form in which labels are compared: `Urgent ` is `urgent`, and `1.0` is `1`. `1.10` stays apart from `1.1`.
pub fn key(label: &str) -> String {
    text::fold(&whole_number(tidy(label)))
}

fn tidy(label: &str) -> &str {
    label.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\u{FEFF}' | '\u{200B}'))
}

/// `1` for `1.0`, `1,0` and `1.0e+00`; anything else as it is.
fn whole_number(label: &str) -> Cow<'_, str> {
    let zeros = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte == b'0');
    let point = label.split_once('.').or_else(|| label.split_once(',').filter(|(_, rest)| rest.len() < 3));
    match (point, label.parse::<f64>()) {
        (Some((whole, rest)), _) if zeros(rest) && whole.parse::<i64>().is_ok() => whole.into(),
        (_, Ok(number)) if label.contains('+') && label.contains(['e', 'E']) && number.is_finite() => {
            number.to_string().into()
        }
        _ => label.into(),
    }
}

/// Blank, or what a spreadsheet or a data frame writes for a value that it lacks.
pub fn is_missing(label: &str) -> bool {
    ["", "NaN", "nan", "<NA>", "#N/A", "#DIV/0!", "#NAME?", "#NUM!", "#REF!", "#VALUE!"].contains(&label)
}

/// The number in `18`, `$1,250.50`, `50%` or `３`.
pub fn number(label: &str) -> Option<f64> {
    let folded = text::fold(label).replace('−', "-").replace(['$', '€', '£', '¥'], "");
    let bare = folded.trim_end_matches(['%', '.']).trim();
    let whole = bare.split('.').next()?;
    let digits = match whole.split(',').skip(1).all(|group| group.len() == 3) && !whole.starts_with("0,") {
        true => bare.replace(',', ""),
        false => bare.replace(',', "."),
    };
    digits.parse().ok().filter(|number: &f64| number.is_finite())
}

/// One label per item: of a list, of a list written in a cell, or of a single value.
pub fn items(value: &Value) -> Vec<String> {
    match value {
        Value::Array(values) => values.iter().flat_map(items).collect(),
        Value::String(cell) if cell.trim_start().starts_with('[') => {
            // The second form is how Python prints a list.
            let list =
                serde_json::from_str(cell).or_else(|_| serde_json::from_str(&cell.replace('\'', "\"")));
            list.map_or_else(|_| vec![tidy(cell).to_owned()], |list| items(&list))
        }
        single => vec![tidy(&as_text(single)).to_owned()],
    }
}

pub fn pattern(setting: &str, source: &str) -> Result<Regex> {
    Regex::new(source).map_err(|error| {
        Error::input(format!("{setting}: {error}"))
            .hint("correct the regular expression, and put it in 'single quotes'")
    })
}

/// Each match's first group, or all of it where there is no group.
pub fn matches<'a>(pattern: &Regex, text: &'a str) -> Vec<&'a str> {
    let group = |found: regex::Captures<'a>| found.iter().skip(1).flatten().next().or(found.get(0));
    pattern.captures_iter(text).filter_map(group).map(|found| found.as_str().trim()).collect()
}

/// The classes, most frequent first, or none for numbers and free text. Each label of a class is given the
/// spelling that most of them have.
pub fn unify(cases: &mut [Case], score: &ScoreConfig) -> Result<Vec<String>> {
    let mut spellings: BTreeMap<String, BTreeMap<Cow<str>, usize>> = BTreeMap::new();
    for label in cases.iter().flat_map(|case| &case.expected) {
        *spellings.entry(key(label)).or_default().entry(whole_number(label)).or_default() += 1;
    }
    let items: usize = cases.iter().map(|case| case.expected.len()).sum();
    let numbers = spellings.keys().all(|label| number(label).is_some());
    let limit = if numbers { MAX_NUMBERED_CLASSES } else { MAX_CLASSES };
    let asked = !score.positive.is_empty()
        || !score.classes.is_empty()
        || score.metric.is_some_and(|metric| metric.needs_positive() || metric == Metric::MacroF1);
    let repeat =
        spellings.len() <= limit.min(items / 2) && score.tolerance.is_none() && score.rubric.is_none();
    if !asked && !repeat {
        return Ok(Vec::new());
    }
    if spellings.len() > MAX_CLASSES {
        return Err(Error::input(format!(
            "the labels make {} classes; the limit is {MAX_CLASSES}",
            spellings.len()
        ))
        .hint(r#"check [data] label, or score free text with metric = "accuracy""#));
    }
    let class = |counts: BTreeMap<Cow<str>, usize>| {
        let usual = counts.iter().max_by_key(|(_, count)| **count).map(|(spelling, _)| spelling.to_string());
        (counts.values().sum::<usize>(), usual.unwrap_or_default())
    };
    let classes: BTreeMap<_, _> = spellings.into_iter().map(|(key, counts)| (key, class(counts))).collect();
    for label in cases.iter_mut().flat_map(|case| &mut case.expected) {
        label.clone_from(&classes[&key(label)].1);
    }
    let mut classes: Vec<_> = classes.into_values().collect();
    classes.sort_by_key(|(count, _)| std::cmp::Reverse(*count));
    Ok(classes.into_iter().map(|(_, name)| name).collect())
}
