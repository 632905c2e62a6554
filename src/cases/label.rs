//! When two labels are the same, and what kind of answers a set of them makes.

use std::{borrow::Cow, collections::BTreeMap};

use regex::Regex;
use serde_json::Value;

use super::{Case, field::as_text, loose_json};
use crate::{
    base::{Error, Result, text},
    config::{Config, Lists, Metric, ScoreConfig},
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

/// The number in `18`, `$1,250.50`, `1.250,50 €`, `1 250`, `50%` or `３`.
pub fn number(label: &str) -> Option<f64> {
    let bare = bare_number(label);
    let digits = match has_decimal_comma(&bare) {
        true => bare.replace('.', "").replace(',', "."),
        false => bare.replace(',', ""),
    };
    digits.parse().ok().filter(|number: &f64| number.is_finite())
}

/// Without its currency, its percent sign and the spaces between thousands.
fn bare_number(label: &str) -> String {
    let folded = text::fold(label).replace('−', "-").replace(['$', '€', '£', '¥'], "");
    let bare = folded.trim_end_matches(['%', '.']).trim();
    if is_grouped(bare.split([',', '.']).next().unwrap_or(bare), ' ') {
        bare.replace(' ', "")
    } else {
        bare.into()
    }
}

/// Whether `mark` stands only between thousands.
fn is_grouped(whole: &str, mark: char) -> bool {
    let first = whole.trim_start_matches('-').split(mark).next().unwrap_or_default();
    !whole.contains(mark)
        || first.len() <= 3 && first != "0" && whole.split(mark).skip(1).all(|group| group.len() == 3)
}

/// `1,250` is taken for thousands.
fn has_decimal_comma(bare: &str) -> bool {
    bare.split_once(',').is_some_and(|(whole, fraction)| match whole.contains('.') {
        true => is_grouped(whole, '.') && !fraction.contains('.'),
        false => {
            !is_grouped(&format!("{whole},{}", fraction.split('.').next().unwrap_or(fraction)), ',')
                && !fraction.contains('.')
        }
    })
}

/// Whether the labels are numbers in which a comma comes before the fraction, as in `37,25`.
pub fn have_decimal_commas(cases: &[Case]) -> bool {
    let labels = || cases.iter().flat_map(|case| &case.expected);
    let fits = |label: &String| {
        let bare = bare_number(label);
        number(label).is_some() && is_grouped(bare.split(',').next().unwrap_or(&bare), '.')
    };
    labels().all(fits) && labels().any(|label| has_decimal_comma(&bare_number(label)))
}

/// Among such labels, `1.200` is twelve hundred and `1,250` is one and a quarter. `None` if `written` needs no such help.
pub fn beside_decimal_commas(written: &str) -> Option<String> {
    let bare = bare_number(written);
    let is_unclear = written.contains(['.', ',']) && !has_decimal_comma(&bare);
    let is_unclear = is_unclear && is_grouped(bare.split(',').next()?, '.');
    is_unclear.then(|| bare.replace('.', "").replace(',', "."))
}

fn settle_marks(cases: &mut [Case]) {
    if have_decimal_commas(cases) {
        for label in cases.iter_mut().flat_map(|case| &mut case.expected) {
            beside_decimal_commas(label).into_iter().for_each(|plain| *label = plain);
        }
    }
}

/// One label per item: of a list, of a list written in a cell, or of a single value.
pub fn items(value: &Value) -> Vec<String> {
    match value {
        Value::Array(values) => values.iter().flat_map(items).collect(),
        Value::String(cell) if cell.trim_start().starts_with('[') => {
            loose_json::parse(cell).map_or_else(|| vec![tidy(cell).to_owned()], |list| items(&list))
        }
        single => vec![tidy(&as_text(single)).to_owned()],
    }
}

/// The members of a label that is a set or a choice of answers. Any other label is its own only member.
pub fn members(label: &str) -> Vec<Cow<'_, str>> {
    match label.starts_with('[') {
        true => items(&label.into()).into_iter().map(Cow::from).collect(),
        false => vec![label.into()],
    }
}

/// The tags of a list, or of a cell such as `bug, ui`.
pub fn tags(value: &Value) -> Vec<String> {
    let separators = ["\n", "|", ";", "；", "、", "，", ",", "#"];
    // doccano joins tags with a hash, which may also end one: `C#`.
    let is_joined =
        value.as_str().is_some_and(|cell| cell.split('#').all(|tag| tag.starts_with(char::is_alphanumeric)));
    let mut tags = divided(value, &separators[..separators.len() - usize::from(!is_joined)]);
    tags.retain(|tag| !is_nothing(tag));
    tags
}

/// The items of a list, or of a cell by the first of these separators that it holds.
fn divided(value: &Value, separators: &[&str]) -> Vec<String> {
    let plain = value.as_str().filter(|cell| loose_json::parse(cell).is_none());
    match plain.and_then(|cell| Some(cell.split(separators.iter().find(|mark| cell.contains(**mark))?))) {
        Some(pieces) => pieces.map(tidy).filter(|piece| !piece.is_empty()).map(Into::into).collect(),
        None => items(value),
    }
}

/// Whether it is how people and models write that there is nothing to give.
pub fn is_nothing(label: &str) -> bool {
    let words = ["", "-", "none", "(none)", "null", "n/a", "no tags", "no labels", "无"];
    words.iter().any(|word| word.eq_ignore_ascii_case(tidy(label).trim_end_matches(['.', '。'])))
}

/// Whether it says yes or no, if it says either.
pub fn truth(label: &str) -> Option<bool> {
    match key(label).as_str() {
        "1" | "true" | "yes" | "y" | "是" => Some(true),
        "0" | "false" | "no" | "n" | "否" => Some(false),
        _ => None,
    }
}

/// The object that a label holds, as JSON or as Python prints it.
pub fn object(label: &str) -> Option<Value> {
    label.starts_with('{').then(|| loose_json::parse(label))?
}

/// Whether the labels are objects, where a record may also have none.
pub fn are_objects(cases: &[Case]) -> bool {
    let labels = cases.iter().flat_map(|case| &case.expected).flat_map(|label| members(label));
    let mut labels = labels.filter(|label| !is_nothing(label)).peekable();
    // One broken cell must be found and named, not turn all of them into text.
    labels.peek().is_some() && labels.take(100).map(|label| object(&label).map_or(-1, |_| 1)).sum::<i32>() > 0
}

/// How the cells that `[data] label` names make a row's labels.
pub struct Form {
    lists: Lists,
    pattern: Option<Regex>,
    /// The columns' names, where there are several.
    names: Vec<String>,
    are_fields: bool,
}

impl Form {
    pub fn new(config: &Config) -> Result<Self> {
        let (data, score) = (&config.data, &config.score);
        let names = if data.label.len() > 1 { data.label.to_vec() } else { Vec::new() };
        Ok(Self {
            lists: score.lists.unwrap_or(Lists::Items),
            pattern: data.label_pattern.as_ref().map(|it| pattern("[data] label_pattern", it)).transpose()?,
            are_fields: !names.is_empty() && !score.fields.is_empty(),
            names,
        })
    }

    /// `None` for a row that has not been labelled.
    pub fn labels(&self, cells: Vec<Value>) -> Result<Option<Vec<String>>, String> {
        let lacks = |cell: &Value| !cell.is_array() && !cell.is_object() && is_missing(tidy(&as_text(cell)));
        if cells.is_empty() {
            return Ok(Some(Vec::new()));
        }
        if self.are_fields {
            let is_labelled = !cells.iter().all(lacks);
            let values = cells.into_iter().map(|cell| if lacks(&cell) { Value::Null } else { cell });
            let object: Value = self.names.iter().cloned().zip(values).collect();
            return Ok(is_labelled.then(|| vec![object.to_string()]));
        }
        let filled = || cells.iter().filter(|cell| !lacks(cell));
        let ticked = || filled().map(|cell| truth(&as_text(cell)));
        let mut labels: Vec<String> = match self.lists {
            Lists::Items => cells.iter().flat_map(items).collect(),
            Lists::Any => filled().flat_map(|cell| divided(cell, &["|"])).collect(),
            // A column of yes and no for each tag.
            Lists::Set if !self.names.is_empty() && ticked().all(|tick| tick.is_some()) => {
                let named = self.names.iter().zip(&cells);
                named
                    .filter(|(_, cell)| truth(&as_text(cell)) == Some(true))
                    .map(|(name, _)| name.clone())
                    .collect()
            }
            Lists::Set => filled().flat_map(tags).collect(),
        };
        let is_unlabelled = match self.lists {
            Lists::Items => labels.is_empty() || labels.iter().any(|label| is_missing(label)),
            Lists::Any => labels.is_empty(),
            Lists::Set => cells.iter().all(|cell| lacks(cell) && cell.as_str().map(tidy) != Some("")),
        };
        if is_unlabelled {
            return Ok(None);
        }
        if let Some(pattern) = &self.pattern {
            for label in &mut labels {
                let found = matches(pattern, label).pop();
                *label = found.ok_or("[data] label_pattern does not match the label")?.to_owned();
            }
        }
        Ok(Some(match self.lists {
            Lists::Items => labels,
            Lists::Any => vec![list(labels)],
            Lists::Set => vec![set(labels)],
        }))
    }
}

fn list(members: Vec<String>) -> String {
    members.into_iter().map(|member| object(&member).unwrap_or(member.into())).collect::<Value>().to_string()
}

/// The one way to write a set: sorted, with each tag once. Equal records may well occur twice.
pub fn set(mut members: Vec<String>) -> String {
    members.sort_by_cached_key(|member| key(member));
    members.dedup_by(|a, b| !a.starts_with('{') && key(a) == key(b));
    list(members)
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
    if are_objects(cases) {
        return Ok(Vec::new());
    }
    settle_marks(cases);
    let mut spellings: BTreeMap<String, BTreeMap<String, usize>> = BTreeMap::new();
    let mut items = 0;
    for label in cases.iter().flat_map(|case| &case.expected).flat_map(|label| members(label)) {
        *spellings.entry(key(&label)).or_default().entry(whole_number(&label).into()).or_default() += 1;
        items += 1;
    }
    // `urgent.` is a slip for `urgent`, where that is a label too.
    let bare = |key: &str| key.trim_end_matches(['.', '。']).to_owned();
    let slips: BTreeMap<String, String> = spellings
        .keys()
        .filter(|key| key.ends_with(['.', '。']) && spellings.contains_key(&bare(key)))
        .map(|key| (key.clone(), bare(key)))
        .collect();
    spellings.retain(|key, _| !slips.contains_key(key));
    let is_set = score.lists == Some(Lists::Set);
    let numbers = spellings.keys().all(|label| number(label).is_some());
    let limit = if numbers && !is_set { MAX_NUMBERED_CLASSES } else { MAX_CLASSES };
    let asked = !score.positive.is_empty()
        || !score.classes.is_empty()
        || score
            .metric
            .is_some_and(|metric| (metric.needs_positive() && !is_set) || metric == Metric::MacroF1);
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
    let class = |counts: BTreeMap<String, usize>| {
        let usual = counts.iter().max_by_key(|(_, count)| **count).map(|(spelling, _)| spelling.to_string());
        (counts.values().sum::<usize>(), usual.unwrap_or_default())
    };
    let class_key = |key: String| slips.get(&key).cloned().unwrap_or(key);
    let classes: BTreeMap<_, _> = spellings.into_iter().map(|(key, counts)| (key, class(counts))).collect();
    for label in cases.iter_mut().flat_map(|case| &mut case.expected) {
        let mut usual: Vec<String> =
            members(label).iter().map(|member| classes[&class_key(key(member))].1.clone()).collect();
        *label = match score.lists {
            Some(Lists::Set | Lists::Any) => list(usual),
            _ => usual.pop().unwrap_or_default(),
        };
    }
    let mut classes: Vec<_> = classes.into_values().collect();
    classes.sort_by_key(|(count, _)| std::cmp::Reverse(*count));
    Ok(classes.into_iter().map(|(_, name)| name).collect())
}
