//! An object against its label, field by field.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::tally::Part;
use crate::{
    base::text,
    cases::{
        field::{as_text, name_key},
        label, loose_json,
    },
    config::{FieldRule, Lists, ScoreConfig},
};

/// Where there are more keys than this and they seldom repeat, they are data and not the names of fields.
const MAX_LONE_KEYS: usize = 30;
const MAX_FIELDS: usize = 1_000;
/// Longer lists are paired in order, since each member is otherwise tried against each.
const MAX_UNORDERED: usize = 300;
const ANY_KEY: &str = "*";
const DATES: [&str; 8] =
    ["%Y-%m-%d", "%Y/%m/%d", "%B %d, %Y", "%b %d, %Y", "%d %B %Y", "%d %b %Y", "%d.%m.%Y", "%Y年%m月%d日"];

/// The fields that the labels have, with their rules.
#[derive(Default)]
pub struct Fields {
    root: Shape,
    /// Each field's path and weight, by its `Part`.
    pub all: Vec<(String, f64)>,
    /// The paths of `[score] fields` that no label has.
    pub unknown: Vec<String>,
}

/// What stands at one path, be it once or in a list.
#[derive(Default)]
struct Shape {
    rule: FieldRule,
    /// By the key of their names. A field has none.
    children: BTreeMap<String, Shape>,
    part: Part,
}

/// One value against the one that it should be.
pub struct Mark<'a> {
    pub part: Part,
    pub right: bool,
    expected: &'a Value,
    given: &'a Value,
}

/// `lines.price` for `$.Lines[*].price`.
pub fn path_key(path: &str) -> String {
    name_key(&path.trim_start_matches("$.").replace("[*]", "").replace("[]", ""))
}

/// With the lists and objects that stand in strings unpacked, as a function's arguments and a sheet's cells do.
pub fn unpacked(value: Value) -> Value {
    match value {
        Value::String(text) => loose_json::parse(&text).map_or(text.into(), unpacked),
        Value::Array(values) => values.into_iter().map(unpacked).collect(),
        Value::Object(fields) => fields.into_iter().map(|(key, value)| (key, unpacked(value))).collect(),
        other => other,
    }
}

pub fn is_blank(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => label::is_nothing(text),
        Value::Array(values) => values.is_empty(),
        Value::Object(fields) => fields.values().all(is_blank),
        _ => false,
    }
}

fn members(value: &Value) -> &[Value] {
    match value {
        Value::Array(values) => values,
        blank if is_blank(blank) => &[],
        one => std::slice::from_ref(one),
    }
}

impl Fields {
    pub fn new(labels: &[Value], config: &ScoreConfig) -> Self {
        let mut rules: BTreeMap<_, _> =
            config.fields.iter().map(|(path, rule)| (path_key(path), (path, *rule))).collect();
        let mut fields = Self::default();
        let rule = FieldRule { tolerance: config.tolerance, ..FieldRule::default() };
        fields.root = fields.shape(String::new(), labels.iter().collect(), rule, &mut rules);
        fields.unknown = rules.into_values().map(|(path, _)| path.clone()).collect();
        fields
    }

    fn shape(
        &mut self,
        path: String,
        mut values: Vec<&Value>,
        inherited: FieldRule,
        rules: &mut BTreeMap<String, (&String, FieldRule)>,
    ) -> Shape {
        let own = rules.remove(&path_key(&path)).map(|(_, rule)| rule).unwrap_or_default();
        let rule = FieldRule {
            tolerance: own.tolerance.or(inherited.tolerance),
            weight: own.weight.or(inherited.weight),
            lists: own.lists,
        };
        let mut spelled = BTreeMap::<&str, Vec<&Value>>::new();
        while let Some(value) = values.pop() {
            values.extend(value.as_array().into_iter().flatten());
            for (name, value) in value.as_object().into_iter().flatten() {
                spelled.entry(name).or_default().push(value);
            }
        }
        let uses: usize = spelled.values().map(Vec::len).sum();
        let are_data = (spelled.len() > MAX_LONE_KEYS && spelled.len() * 2 > uses)
            || self.all.len() + spelled.len() > MAX_FIELDS;
        let mut named = BTreeMap::<String, (&str, Vec<&Value>)>::new();
        for (name, values) in spelled {
            let name = if are_data { ANY_KEY } else { name };
            named.entry(name_key(name)).or_insert((name, Vec::new())).1.extend(values);
        }
        let part = self.all.len() as Part;
        if named.is_empty() {
            self.all.push((path.clone(), rule.weight.unwrap_or(1.0)));
        }
        let child = |(key, (name, values)): (String, (&str, _))| {
            let path = if path.is_empty() { name.to_owned() } else { format!("{path}.{name}") };
            (key, self.shape(path, values, rule, rules))
        };
        Shape { rule, children: named.into_iter().map(child).collect(), part }
    }

    /// Whether the labels are function calls, so that a reply in words is the choice to make none.
    pub fn are_calls(&self) -> bool {
        self.root.children.keys().eq(["arguments", "name"])
    }

    /// Whether a value has any of the labels' fields.
    pub fn knows(&self, value: &Value) -> bool {
        let keys = members(value).iter().filter_map(Value::as_object).flat_map(|fields| fields.keys());
        keys.into_iter().any(|key| self.root.child(&name_key(key)).is_some())
    }

    pub fn marks<'a>(&self, expected: &'a Value, given: &'a Value) -> Vec<Mark<'a>> {
        let mut marks = Vec::new();
        self.root.compare(expected, given, &mut marks);
        marks
    }

    /// The fields that a label has.
    pub fn parts_of(&self, label: &Value) -> BTreeSet<Part> {
        self.marks(label, label).iter().map(|mark| mark.part).collect()
    }

    /// The share that is right of each field, and their weighted mean.
    pub fn shares(&self, marks: &[Mark]) -> (BTreeMap<Part, f64>, f64) {
        let mut counts = BTreeMap::<Part, (f64, f64)>::new();
        for mark in marks {
            let (right, all) = counts.entry(mark.part).or_default();
            (*right, *all) = (*right + f64::from(mark.right), *all + 1.0);
        }
        let shares: BTreeMap<_, _> =
            counts.into_iter().map(|(part, (right, all))| (part, right / all)).collect();
        let weighted = shares.iter().map(|(&part, &share)| (share, self.all[usize::from(part)].1));
        let mean = super::weighted_mean(weighted);
        (shares, mean)
    }

    /// What is wrong, for the editors.
    pub fn describe(&self, marks: &[Mark]) -> Option<String> {
        let shown = |value: &Value| text::line(&value.to_string(), 120);
        let wrong = marks.iter().filter(|mark| !mark.right).take(20).map(|mark| {
            let name = &self.all[usize::from(mark.part)].0;
            format!("{name} is {}, and should be {}", shown(mark.given), shown(mark.expected))
        });
        Some(wrong.collect::<Vec<_>>().join("; ")).filter(|said| !said.is_empty())
    }
}

impl Shape {
    fn child(&self, key: &str) -> Option<&Self> {
        self.children.get(key).or_else(|| self.children.get(ANY_KEY))
    }

    /// Gives every field at or under this path the same mark.
    fn mark<'a>(&self, right: bool, expected: &'a Value, given: &'a Value, marks: &mut Vec<Mark<'a>>) {
        if self.children.is_empty() && self.rule.weight != Some(0.0) {
            marks.push(Mark { part: self.part, right, expected, given });
        }
        self.children.values().for_each(|child| child.mark(right, expected, given, marks));
    }

    fn compare<'a>(&self, expected: &'a Value, given: &'a Value, marks: &mut Vec<Mark<'a>>) {
        let holds_fields = |value: &Value| value.is_object() || is_blank(value);
        match (expected, given) {
            (Value::Array(options), _) if self.rule.lists == Some(Lists::Any) && !options.is_empty() => {
                let tried = options.iter().map(|option| self.tried(option, given));
                marks.extend(
                    tried.max_by(|a, b| a.0.total_cmp(&b.0)).into_iter().flat_map(|(_, marks)| marks),
                );
            }
            (Value::Array(list), _) | (_, Value::Array(list)) if !list.is_empty() => {
                self.compare_lists(members(expected), members(given), marks);
            }
            (Value::Object(_), _) | (_, Value::Object(_))
                if holds_fields(expected) && holds_fields(given) && !self.children.is_empty() =>
            {
                self.compare_objects(expected, given, marks);
            }
            // That no function was called says nothing about the arguments of each.
            _ if self.children.contains_key("arguments") && self.children.contains_key("name") => {
                self.children["name"].mark(self.equal(expected, given), expected, given, marks);
            }
            _ => self.mark(self.equal(expected, given), expected, given, marks),
        }
    }

    /// A key that the label lacks counts only where the reply fills it and another label has it.
    fn compare_objects<'a>(&self, expected: &'a Value, given: &'a Value, marks: &mut Vec<Mark<'a>>) {
        let keyed = |value: &'a Value| -> BTreeMap<String, &'a Value> {
            value.as_object().into_iter().flatten().map(|(name, value)| (name_key(name), value)).collect()
        };
        let (expected, mut given) = (keyed(expected), keyed(given));
        let asked: Vec<_> = expected
            .into_iter()
            .map(|(key, value)| (value, given.remove(&key).unwrap_or(&Value::Null), key))
            .collect();
        let unasked = given
            .into_iter()
            .filter(|(_, value)| !is_blank(value))
            .map(|(key, value)| (&Value::Null, value, key));
        for (expected, given, key) in asked.into_iter().chain(unasked) {
            self.child(&key).into_iter().for_each(|child| child.compare(expected, given, marks));
        }
    }

    /// A member that is missing or one too many is wrong in each of its fields.
    fn compare_lists<'a>(&self, expected: &'a [Value], given: &'a [Value], marks: &mut Vec<Mark<'a>>) {
        let in_order = match self.rule.lists {
            Some(lists) => lists == Lists::Items,
            None => expected.iter().all(Value::is_number),
        };
        let in_order = in_order || expected.len().max(given.len()) > MAX_UNORDERED;
        let mut pairs = Vec::new();
        for (left, wanted) in expected.iter().enumerate() {
            let partners = if in_order { left..given.len().min(left + 1) } else { 0..given.len() };
            pairs.extend(partners.map(|right| (self.tried(wanted, &given[right]), left, right)));
        }
        pairs.sort_by(|a, b| b.0.0.total_cmp(&a.0.0));
        let (mut missing, mut extra): (Vec<_>, Vec<_>) =
            (expected.iter().map(Some).collect(), given.iter().map(Some).collect());
        for ((_, own), left, right) in pairs {
            if missing[left].is_some() && extra[right].is_some() {
                (missing[left], extra[right]) = (None, None);
                marks.extend(own);
            }
        }
        let start = marks.len();
        missing.into_iter().flatten().for_each(|value| self.compare(value, &Value::Null, marks));
        for value in extra.into_iter().flatten() {
            let before = marks.len();
            self.compare(&Value::Null, value, marks);
            if marks.len() == before {
                self.mark(false, &Value::Null, value, marks);
            }
        }
        marks[start..].iter_mut().for_each(|mark| mark.right = false);
    }

    /// The marks of a pair, and the share of them that are right.
    fn tried<'a>(&self, expected: &'a Value, given: &'a Value) -> (f64, Vec<Mark<'a>>) {
        let mut marks = Vec::new();
        self.compare(expected, given, &mut marks);
        (super::weighted_mean(marks.iter().map(|mark| (f64::from(mark.right), 1.0))), marks)
    }

    fn equal(&self, expected: &Value, given: &Value) -> bool {
        if is_blank(expected) || is_blank(given) {
            return is_blank(expected) && is_blank(given);
        }
        let (left, right) = (as_text(expected), as_text(given));
        if label::key(&left) == label::key(&right) {
            return true;
        }
        if expected.is_boolean() || given.is_boolean() {
            return label::truth(&left) == label::truth(&right);
        }
        // Two strings of digits, such as a postcode or a version, are equal only as they are written.
        let is_amount = |text: &str| text.contains(['$', '€', '£', '¥', '%', ',']);
        let is_code = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
        let are_quantities = self.rule.tolerance.is_some()
            || ((expected.is_number() || given.is_number() || is_amount(&left) || is_amount(&right))
                && !(is_code(&left) && is_code(&right)));
        let date = |text: &str| {
            DATES.iter().find_map(|format| jiff::civil::Date::strptime(format, text.trim()).ok())
        };
        match label::number(&left).zip(label::number(&right)) {
            Some((left, right)) => are_quantities && is_within(left, right, self.rule.tolerance),
            None => date(&left).is_some_and(|day| Some(day) == date(&right)),
        }
    }
}

pub fn is_within(label: f64, given: f64, tolerance: Option<f64>) -> bool {
    // Rounding forgives only what binary fractions get wrong: 0.4 - 0.3 is above 0.1.
    let rounding = (given.abs() * 4.0 * f64::EPSILON).min(0.001);
    (label - given).abs() <= tolerance.unwrap_or(0.0) + rounding
}
