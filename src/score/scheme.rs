//! The scoring rules of one config and one set of cases, checked once.

use std::{collections::HashMap, ops::RangeFrom};

use serde_json::Value;

use super::{
    Metric,
    checks::own_weight,
    fields::{self, Fields},
    reply::Reader,
    tally::{Class, Part},
    wording::Wording,
};
use crate::{
    base::{Error, Result, text},
    cases::{Case, Cases, label},
    config::{Config, FILE_NAME, Lists, ScoreConfig},
};

/// How far a figure that is guarded by default may worsen.
const DEFAULT_SLACK: f64 = 0.005;

/// All of scoring that needs no call.
pub struct Scheme {
    pub(super) config: ScoreConfig,
    pub(super) reader: Reader,
    pub(super) answers: Answers,
    /// The data's classes, most frequent first, then those that only the config names.
    pub(super) classes: Vec<String>,
    /// By the key of a class's name.
    positions: HashMap<String, Class>,
    pub(super) wording: Wording,
    pub(super) has_decimal_commas: bool,
    pub(super) fields: Fields,
    /// None where every tag is.
    pub(super) positive: Vec<Class>,
    /// Classes with under half of an even share of the items.
    rare: Vec<bool>,
    /// Whether some record has more than one item.
    pub(super) itemised: bool,
    objective: Metric,
    pub(super) guards: Vec<Guard>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Answers {
    Classes,
    Numbers,
    Text,
    Tags,
    Objects,
    /// There are no labels, only scores.
    Scores,
}

pub(super) struct Guard {
    pub name: String,
    pub metric: Metric,
    /// The classes that count as positive for it.
    pub focus: Vec<Class>,
    pub slack: f64,
}

fn invalid(problem: impl std::fmt::Display, remedy: &str) -> Error {
    Error::input(format!("{FILE_NAME}: {problem}")).hint(remedy)
}

/// Of two classes, the one that precision and recall are about unless the config says.
fn default_positive(classes: &[String]) -> Option<Class> {
    let yes = |class: &String| label::truth(class).unwrap_or(label::key(class) == "positive");
    (classes.len() == 2).then(|| classes.iter().position(yes).unwrap_or(1) as Class)
}

/// The labels as objects. A record that has none is null.
fn objects(cases: &Cases) -> Result<Vec<Value>> {
    let mut objects = Vec::new();
    for case in &cases.all {
        for label in case.expected.iter().flat_map(|label| label::members(label)) {
            let object = label::object(&label).or(label::is_nothing(&label).then_some(Value::Null));
            objects.push(fields::unpacked(object.ok_or_else(|| {
                Error::input(format!(
                    "the labels are objects, but that of case {} is {:?}",
                    case.id,
                    text::line(&label, 80)
                ))
                .hint("write it as a JSON object")
            })?));
        }
    }
    Ok(objects)
}

impl Scheme {
    pub fn new(config: &Config, cases: &Cases) -> Result<Self> {
        let score = &config.score;
        let labels =
            || cases.all.iter().flat_map(|case| &case.expected).flat_map(|label| label::members(label));
        let not_number = labels().find(|label| label::number(label).is_none());
        let is_judged = score.command.is_some() || score.rubric.is_some();
        let answers = match () {
            _ if cases.all.iter().all(|case| case.expected.is_empty()) || own_weight(score) == 0.0 => {
                Answers::Scores
            }
            // What the labels mean to a scorer of the user's own is its business.
            _ if label::are_objects(&cases.all) && (!is_judged || objects(cases).is_ok()) => Answers::Objects,
            _ if score.lists == Some(Lists::Set) => Answers::Tags,
            _ if !cases.classes.is_empty() => Answers::Classes,
            _ if not_number.is_none() => Answers::Numbers,
            _ => Answers::Text,
        };
        let fields = match answers {
            Answers::Objects => Fields::new(&objects(cases)?, score),
            Answers::Scores => Fields::default(),
            _ if score.fields.is_empty() => Fields::default(),
            _ => {
                return Err(invalid(
                    "[score] fields needs labels that are objects",
                    "correct [data] label, or leave fields out",
                ));
            }
        };
        if let Some(path) = fields.unknown.first() {
            let known: Vec<_> = fields.all.iter().map(|(path, _)| path.as_str()).collect();
            return Err(invalid(
                format_args!(
                    "[score] fields names {path:?}, but the labels have: {}",
                    text::line(&known.join(", "), 300)
                ),
                "name one of them",
            ));
        }
        if score.tolerance.is_some() && !matches!(answers, Answers::Numbers | Answers::Objects) {
            let cause = not_number.map(|label| format!(", but one is {:?}", text::line(&label, 40)));
            return Err(invalid(
                format_args!(
                    "[score] tolerance needs labels that are quantities{}",
                    cause.unwrap_or_default()
                ),
                "correct the labels, or leave out either tolerance or the settings about classes",
            ));
        }
        let (mut classes, mut positions) = (Vec::new(), HashMap::new());
        let named = score.classes.iter().chain(score.map.values()).map(ToString::to_string);
        let has_classes = matches!(answers, Answers::Classes | Answers::Tags) && !cases.classes.is_empty();
        for class in cases.classes.iter().cloned().chain(named).filter(|_| has_classes) {
            positions.entry(label::key(&class)).or_insert_with(|| {
                classes.push(class);
                (classes.len() - 1) as Class
            });
        }
        let quality = match answers {
            _ if !score.positive.is_empty() => Metric::F1,
            _ if score.gives_scores() => Metric::Mean,
            Answers::Scores | Answers::Objects => Metric::Mean,
            Answers::Tags => Metric::F1,
            Answers::Classes | Answers::Numbers | Answers::Text => Metric::Accuracy,
        };
        let mut scheme = Self {
            config: score.clone(),
            reader: Reader::new(config)?,
            answers,
            rare: vec![false; classes.len()],
            wording: Wording::new(&classes, score),
            has_decimal_commas: label::have_decimal_commas(&cases.all),
            classes,
            positions,
            fields,
            positive: Vec::new(),
            itemised: cases.all.iter().any(|case| case.expected.len() > 1),
            objective: score.metric.unwrap_or(quality),
            guards: Vec::new(),
        };
        scheme.positive = match &score.positive[..] {
            [] => {
                default_positive(&cases.classes).into_iter().filter(|_| answers == Answers::Classes).collect()
            }
            named => named
                .iter()
                .map(|name| scheme.known("[score] positive", &name.to_string()))
                .collect::<Result<_>>()?,
        };
        let items = labels().count();
        for (rare, (_, count)) in scheme.rare.iter_mut().zip(cases.class_counts()) {
            *rare = count * 2 * cases.classes.len() < items;
        }
        scheme.require(scheme.objective, &scheme.positive)?;
        if !scheme.objective.is_quality() && !scheme.objective.is_cost() {
            return Err(invalid(
                format_args!("[score] metric = \"{}\" can only be guarded", scheme.objective),
                "move it to [adopt] guards, and improve a measure of quality or cost",
            ));
        }
        scheme.guards = scheme.read_guards(config, quality)?;
        Ok(scheme)
    }

    fn known(&self, setting: &str, name: &str) -> Result<Class> {
        self.class(name).ok_or_else(|| {
            invalid(
                format_args!(
                    "{setting} names {name:?}, but the classes are: {}",
                    text::line(&self.classes.join(", "), 300)
                ),
                "name one of them",
            )
        })
    }

    pub(super) fn applies(&self, metric: Metric, focus: &[Class]) -> bool {
        match metric {
            Metric::Accuracy => self.answers != Answers::Scores,
            Metric::MacroF1 => !self.classes.is_empty(),
            _ => !metric.needs_positive() || !focus.is_empty() || self.answers == Answers::Tags,
        }
    }

    fn require(&self, metric: Metric, focus: &[Class]) -> Result<()> {
        let (need, remedy) = match self.answers {
            _ if self.applies(metric, focus) => return Ok(()),
            Answers::Classes => ("a positive class", "set [score] positive, or use macro_f1"),
            Answers::Scores => ("labels", "use mean"),
            Answers::Objects => ("classes", "use mean or accuracy"),
            _ => ("classes", "list them as [score] classes, or use accuracy"),
        };
        Err(invalid(format_args!("{metric} needs {need}"), remedy))
    }

    fn read_guards(&self, config: &Config, quality: Metric) -> Result<Vec<Guard>> {
        let mut guards = Vec::new();
        for (name, slack) in &config.adopt.guards {
            let part = self.part(name);
            let (metric, class) =
                name.split_once(':').map_or((name.as_str(), None), |(metric, class)| (metric, Some(class)));
            let metric = Metric::named(metric).filter(|metric| class.is_none() || metric.needs_positive());
            let metric = part.map(|_| Metric::Part).or(metric).ok_or_else(|| {
                let names = Metric::all().map(Metric::name).collect::<Vec<_>>().join(", ");
                invalid(
                    format_args!("[adopt] guards names {name:?}"),
                    &format!(r#"use one of {names}, "recall:CLASS", "field:NAME", or a check's name"#),
                )
            })?;
            if slack.is_nan() || (slack.abs() > 1.0 && !metric.is_cost()) {
                return Err(invalid(
                    format_args!("[adopt] the guard on {name} is not a share"),
                    "two points are 0.02",
                ));
            }
            let focus = match (part, class) {
                (Some(part), _) => vec![part],
                (None, Some(class)) => vec![self.known("[adopt] guards", class)?],
                (None, None) => self.positive.clone(),
            };
            self.require(metric, &focus)?;
            guards.push(Guard { name: name.clone(), metric, focus, slack: slack.abs() });
        }
        // The cheapest harness is one that answers nothing.
        let unguarded = self.objective.is_cost() && !guards.iter().any(|guard| guard.metric.is_quality());
        for metric in [Metric::Unparsed, Metric::Repaired].into_iter().chain(unguarded.then_some(quality)) {
            if guards.iter().all(|guard| guard.metric != metric) {
                guards.push(Guard {
                    name: metric.to_string(),
                    metric,
                    focus: self.positive.clone(),
                    slack: DEFAULT_SLACK,
                });
            }
        }
        Ok(guards)
    }

    /// The field or check that a guard names.
    fn part(&self, name: &str) -> Option<Part> {
        let check = name.strip_prefix("check:").unwrap_or(name);
        let mut checks = self.config.checks.iter().zip(self.check_parts());
        checks.find(|(found, _)| found.name == check).map(|(_, part)| part).or_else(|| {
            let key = fields::path_key(name.strip_prefix("field:")?);
            self.fields.all.iter().position(|(path, _)| fields::path_key(path) == key).map(|at| at as Part)
        })
    }

    /// The checks come after the fields.
    pub(super) fn check_parts(&self) -> RangeFrom<Part> {
        self.fields.all.len() as Part..
    }

    /// Whether the config says where in a reply the answer is, or the answer is JSON itself.
    pub fn names_answer(&self) -> bool {
        self.config.answer.is_some() || self.config.pattern.is_some() || self.answers == Answers::Objects
    }

    pub fn objective(&self) -> Metric {
        self.objective
    }

    /// The classes that precision, recall and F1 are about.
    pub fn positive(&self) -> Vec<&str> {
        self.positive.iter().map(|&class| self.name(class)).collect()
    }

    /// The positive or rare class that a case holds. The bulk of the cases have none.
    pub fn stratum(&self, case: &Case) -> Option<&str> {
        let few = |class: &Class| match self.objective.needs_positive() && !self.positive.is_empty() {
            true => self.positive.contains(class),
            false => self.rare[usize::from(*class)],
        };
        case.expected
            .iter()
            .flat_map(|label| label::members(label))
            .filter_map(|label| self.class(&label))
            .filter(few)
            .max()
            .map(|class| self.name(class))
    }

    pub(super) fn class(&self, label: &str) -> Option<Class> {
        self.positions.get(label).or_else(|| self.positions.get(&label::key(label))).copied()
    }

    pub(super) fn name(&self, class: Class) -> &str {
        &self.classes[usize::from(class)]
    }
}

impl Guard {
    /// "0.50 points", or "10.0%" for a cost.
    pub fn margin(&self, change: f64) -> String {
        match self.metric.is_cost() {
            true => format!("{:.1}%", change * 100.0),
            false => format!("{:.2} points", change * 100.0),
        }
    }
}
