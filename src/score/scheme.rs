//! The scoring rules of one config and one set of cases, checked once.

use std::collections::HashMap;

use super::{Metric, reply::Reader, tally::Class};
use crate::{
    base::{Error, Result, text},
    cases::{Case, Cases, label},
    config::{Config, FILE_NAME, ScoreConfig},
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
    /// By the key of the model's word.
    pub(super) map: HashMap<String, String>,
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
    let yes =
        |class: &String| ["1", "true", "yes", "y", "positive", "是"].contains(&label::key(class).as_str());
    (classes.len() == 2).then(|| classes.iter().position(yes).unwrap_or(1) as Class)
}

impl Scheme {
    pub fn new(config: &Config, cases: &Cases) -> Result<Self> {
        let score = &config.score;
        let labels = || cases.all.iter().flat_map(|case| &case.expected);
        let not_number = labels().find(|label| label::number(label).is_none());
        let answers = match () {
            _ if labels().next().is_none() => Answers::Scores,
            _ if !cases.classes.is_empty() => Answers::Classes,
            _ if not_number.is_none() => Answers::Numbers,
            _ => Answers::Text,
        };
        if score.tolerance.is_some() && answers != Answers::Numbers {
            let cause = not_number.map(|label| format!(", but one is {:?}", text::line(label, 40)));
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
        for class in cases.classes.iter().cloned().chain(named).filter(|_| answers == Answers::Classes) {
            positions.entry(label::key(&class)).or_insert_with(|| {
                classes.push(class);
                (classes.len() - 1) as Class
            });
        }
        let judged = answers == Answers::Scores || score.command.is_some() || score.rubric.is_some();
        let quality = match (score.positive.is_empty(), judged) {
            (false, _) => Metric::F1,
            (true, true) => Metric::Mean,
            (true, false) => Metric::Accuracy,
        };
        let mut scheme = Self {
            config: score.clone(),
            reader: Reader::new(config)?,
            answers,
            rare: vec![false; classes.len()],
            classes,
            positions,
            map: score.map.iter().map(|(word, label)| (label::key(word), label.to_string())).collect(),
            positive: Vec::new(),
            itemised: cases.all.iter().any(|case| case.expected.len() > 1),
            objective: score.metric.unwrap_or(quality),
            guards: Vec::new(),
        };
        scheme.positive = match &score.positive[..] {
            [] => default_positive(&cases.classes).into_iter().collect(),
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
            Metric::MacroF1 => self.answers == Answers::Classes,
            _ => !metric.needs_positive() || !focus.is_empty(),
        }
    }

    fn require(&self, metric: Metric, focus: &[Class]) -> Result<()> {
        let (need, remedy) = match self.answers {
            _ if self.applies(metric, focus) => return Ok(()),
            Answers::Classes => ("a positive class", "set [score] positive, or use macro_f1"),
            Answers::Scores => ("labels", "use mean"),
            Answers::Numbers | Answers::Text => ("classes", "list them as [score] classes, or use accuracy"),
        };
        Err(invalid(format_args!("{metric} needs {need}"), remedy))
    }

    fn read_guards(&self, config: &Config, quality: Metric) -> Result<Vec<Guard>> {
        let mut guards = Vec::new();
        for (name, slack) in &config.adopt.guards {
            let (metric, class) =
                name.split_once(':').map_or((name.as_str(), None), |(metric, class)| (metric, Some(class)));
            let metric = Metric::named(metric).filter(|metric| class.is_none() || metric.needs_positive());
            let metric = metric.ok_or_else(|| {
                let names = Metric::ALL.map(Metric::name).join(", ");
                invalid(
                    format_args!("[adopt] guards names {name:?}"),
                    &format!(r#"use one of {names}, or "recall:CLASS""#),
                )
            })?;
            if slack.is_nan() || (slack.abs() > 1.0 && !metric.is_cost()) {
                return Err(invalid(
                    format_args!("[adopt] the guard on {name} is not a share"),
                    "two points are 0.02",
                ));
            }
            let focus = match class {
                Some(class) => vec![self.known("[adopt] guards", class)?],
                None => self.positive.clone(),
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

    pub fn objective(&self) -> Metric {
        self.objective
    }

    /// The classes that precision, recall and F1 are about.
    pub fn positive(&self) -> Vec<&str> {
        self.positive.iter().map(|&class| self.name(class)).collect()
    }

    /// The positive or rare class that a case holds. The bulk of the cases have none.
    pub fn stratum(&self, case: &Case) -> Option<&str> {
        let few = |class: &Class| match self.objective.needs_positive() {
            true => self.positive.contains(class),
            false => self.rare[usize::from(*class)],
        };
        case.expected
            .iter()
            .filter_map(|label| self.class(label))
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

    /// How a reply is read, in words.
    pub(super) fn reading_rules(&self) -> Vec<String> {
        let config = &self.config;
        let mut rules = vec![match (&config.answer, &config.pattern) {
            (Some(path), _) => format!("The reply is parsed as JSON, and the answer is read at `{path}`."),
            (_, Some(pattern)) => {
                format!("The answer is what the regular expression `{pattern}` finds in the reply.")
            }
            _ => "The whole reply is the answer, so it must hold nothing else.".into(),
        }];
        if config.strict {
            rules.push(
                "The parser is strict: a code fence or any text around the answer is a format failure."
                    .into(),
            );
        }
        rules.extend(
            self.reader.schema_text().map(|schema| format!("The reply must meet this JSON Schema: {schema}")),
        );
        if self.itemised {
            rules.push("A record needs one answer per item, in order. Any other number of answers is a format failure.".into());
        }
        rules.push(match self.answers {
            Answers::Classes => format!(
                "The labels are: {}. Any other is a format failure.",
                text::clip(&self.classes.join(", "), 8000)
            ),
            Answers::Numbers => format!(
                "The answer is a number, right when within {} of the label.",
                config.tolerance.unwrap_or(0.0)
            ),
            _ => "The answer must equal the label, letter case and spacing aside.".into(),
        });
        if !config.map.is_empty() {
            let pairs: Vec<_> =
                config.map.iter().map(|(word, label)| format!("{word} means {label}")).collect();
            rules.push(format!("In a reply, {}.", pairs.join("; ")));
        }
        rules
    }

    /// What is improved and what is guarded, in words.
    pub(super) fn metric_rules(&self) -> Vec<String> {
        let direction = if self.objective.is_cost() { "lower" } else { "raise" };
        let about = match self.objective.needs_positive() {
            true => format!(" for {}, counted over items", self.positive().join(", ")),
            false => String::new(),
        };
        let guards: Vec<_> = self
            .guards
            .iter()
            .map(|guard| format!("{} by {}", guard.name, guard.margin(guard.slack)))
            .collect();
        vec![
            format!("The figure to {direction} is {}{about}.", self.objective),
            "A case with a format failure counts as wrong; it is never left out.".into(),
            format!(
                "A version is refused if it worsens any of these by more than its margin: {}.",
                guards.join(", ")
            ),
        ]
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
