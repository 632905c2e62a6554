//! From counts to figures. Every metric is a mean of ratios of sums, so one piece of statistics serves all.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{
    Metric, Scheme, Tally,
    scheme::Answers,
    tally::{Amount, Class, Count, NOTHING, OTHER_TAG, Part, Tag, WRONG},
};
use crate::record::Failure;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Figures {
    pub rows: usize,
    pub unparsed: usize,
    pub unparsed_by_cause: BTreeMap<Failure, usize>,
    pub repaired: usize,
    /// The measures of quality that apply, and the objective. One that is undefined here is null.
    pub metrics: BTreeMap<Metric, Option<f64>>,
    /// The same with the unparsed records dropped, as other pipelines count.
    pub parsed_only: BTreeMap<Metric, Option<f64>>,
    /// Per case: tokens, seconds and dollars; for an agent, also its tool use and whether it delivered.
    pub usage: BTreeMap<Metric, Option<f64>>,
    pub per_class: Vec<ClassFigures>,
    /// The cells that are not empty.
    pub confusion: Vec<Confusion>,
    /// For each field of the labels, the share that is right.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub fields: BTreeMap<String, f64>,
    /// Each check's mean score.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub checks: BTreeMap<String, f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ClassFigures {
    pub class: String,
    /// The items with this label.
    pub support: usize,
    pub precision: Option<f64>,
    pub recall: Option<f64>,
    pub f1: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Confusion {
    pub label: String,
    /// None for the items of unparsed records.
    pub answer: Option<String>,
    pub count: usize,
}

impl Figures {
    pub fn get(&self, metric: Metric) -> Option<f64> {
        *self.metrics.get(&metric).or(self.usage.get(&metric))?
    }

    /// Whether these beat `base` only when the unparsed records are dropped.
    pub fn leads_only_when_parsed(&self, base: &Self, metric: Metric) -> bool {
        let parsed = |figures: &Self| figures.parsed_only.get(&metric).copied().flatten();
        parsed(self) > parsed(base) && self.get(metric) <= base.get(metric)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Ratio {
    pub above: f64,
    pub below: f64,
}

impl Ratio {
    fn value(&self) -> Option<f64> {
        (self.below > NOTHING).then(|| self.above / self.below)
    }
}

/// The mean of the ratios that are defined.
pub(super) fn mean<'a>(ratios: impl IntoIterator<Item = &'a Ratio>) -> Option<f64> {
    let add = |sum: Ratio, value: f64| Ratio { above: sum.above + value, below: sum.below + 1.0 };
    ratios.into_iter().filter_map(Ratio::value).fold(Ratio::default(), add).value()
}

/// Positive is better. For a cost it is the share saved.
pub fn gain(metric: Metric, base: Option<f64>, new: Option<f64>) -> Option<f64> {
    // A base that never answers positive has no precision, but can be beaten.
    let (base, new) = base.or((metric == Metric::Precision).then_some(0.0)).zip(new)?;
    match (metric.is_cost(), metric.lower_is_better()) {
        (true, _) if base > 0.0 => Some(1.0 - new / base),
        (true, _) => (new <= 0.0).then_some(0.0),
        (false, true) => Some(base - new),
        (false, false) => Some(new - base),
    }
}

/// A metric's ratios: one, or for macro F1 one per class. Those of two tallies add up to those of their sum.
/// `focus` holds the positive classes, none for all of them; or else the one part that is meant.
pub(super) fn ratios(metric: Metric, focus: &[Class], tally: &Tally) -> BTreeMap<Class, Ratio> {
    let per_record = |above| Ratio { above, below: tally.get(Count::Records) };
    let average =
        |amount| Ratio { above: tally.get(Count::Sum(amount)), below: tally.get(Count::Reported(amount)) };
    let ratio = match metric {
        Metric::MacroF1 => {
            return by_class(Metric::F1, tally)
                .into_iter()
                .filter(|(class, _)| *class != OTHER_TAG)
                .collect();
        }
        Metric::Part => focus.first().map_or_else(Ratio::default, |&part| Ratio {
            above: tally.get(Count::PartScore(part)),
            below: tally.get(Count::PartRecords(part)),
        }),
        Metric::Accuracy => tally.items().fold(Ratio::default(), |sum, (label, answer, number)| Ratio {
            above: sum.above + if answer == Some(label) { number } else { 0.0 },
            below: sum.below + number,
        }),
        Metric::Precision | Metric::Recall | Metric::F1 => {
            let own = by_class(metric, tally)
                .into_iter()
                .filter(|(class, _)| focus.is_empty() || focus.contains(class));
            own.fold(Ratio::default(), |sum, (_, part)| Ratio {
                above: sum.above + part.above,
                below: sum.below + part.below,
            })
        }
        Metric::Mean => per_record(tally.get(Count::Score)),
        Metric::Unparsed => per_record(tally.unparsed().fold(0.0, |sum, (_, number)| sum + number)),
        Metric::Repaired => per_record(tally.get(Count::Repaired)),
        Metric::ToolErrors => {
            Ratio { below: tally.get(Count::Sum(Amount::ToolCalls)), ..average(Amount::ToolErrors) }
        }
        Metric::Delivered => average(Amount::Delivered),
        Metric::ToolCalls => average(Amount::ToolCalls),
        Metric::Tokens => average(Amount::Tokens),
        Metric::Seconds => average(Amount::Seconds),
        Metric::Usd => average(Amount::Usd),
    };
    BTreeMap::from([(0, ratio)])
}

/// Recall counts each item under its label, precision under its answer, and F1 under both.
fn by_class(metric: Metric, tally: &Tally) -> BTreeMap<Class, Ratio> {
    let mut classes = BTreeMap::<Class, Ratio>::new();
    for (count, number) in tally.iter() {
        let (label, answer) = match count {
            Count::Items(label, answer) => (Some(label), answer),
            Count::Tags(class, tag) => (
                (tag != Tag::Extra).then_some(class),
                matches!(tag, Tag::Found | Tag::Extra).then_some(class),
            ),
            _ => continue,
        };
        let under =
            [label.filter(|_| metric != Metric::Precision), answer.filter(|_| metric != Metric::Recall)];
        for class in under.into_iter().flatten().filter(|class| *class < WRONG) {
            let ratio = classes.entry(class).or_default();
            ratio.above += if answer == label { number } else { 0.0 };
            ratio.below += number;
        }
    }
    classes
}

pub(super) fn value(metric: Metric, focus: &[Class], tally: &Tally) -> Option<f64> {
    let unreported = metric == Metric::ToolErrors && tally.get(Count::Reported(Amount::ToolErrors)) < NOTHING;
    mean(ratios(metric, focus, tally).values()).filter(|_| !unreported)
}

impl Scheme {
    pub fn value(&self, metric: Metric, tally: &Tally) -> Option<f64> {
        value(metric, &self.positive, tally).filter(|_| self.applies(metric, &self.positive))
    }

    pub fn figures(&self, tally: &Tally) -> Figures {
        let whole = |number: f64| number.round() as usize;
        let judged = self.config.gives_scores() || self.answers == Answers::Scores;
        let answered = !judged || tally.items().any(|(_, answer, _)| answer.is_some());
        let shown = |metric: &Metric| match *metric {
            metric if metric == self.objective() => true,
            Metric::Mean => judged || self.answers == Answers::Objects,
            metric => metric.is_quality() && answered && self.applies(metric, &self.positive),
        };
        let metrics = || Metric::all().filter(shown);
        let values = |metrics: &mut dyn Iterator<Item = Metric>, tally| {
            metrics.map(|metric| (metric, self.value(metric, tally))).collect()
        };
        let of_agent = [Metric::Delivered, Metric::ToolCalls, Metric::ToolErrors];
        let of_agent =
            of_agent.into_iter().filter(|_| tally.get(Count::Reported(Amount::Delivered)) > NOTHING);
        let parsed = tally.parsed();
        let mut figures = Figures {
            rows: whole(tally.get(Count::Records)),
            unparsed: whole(tally.unparsed().map(|(_, number)| number).sum()),
            unparsed_by_cause: tally.unparsed().map(|(cause, number)| (cause, whole(number))).collect(),
            repaired: whole(tally.get(Count::Repaired)),
            metrics: values(&mut metrics(), tally),
            parsed_only: values(&mut metrics().filter(|metric| metric.is_quality()), &parsed),
            usage: values(
                &mut [Metric::Tokens, Metric::Seconds, Metric::Usd].into_iter().chain(of_agent),
                tally,
            ),
            fields: Self::parts(self.fields.all.iter().map(|(name, _)| name).zip(0..), tally),
            checks: Self::parts(
                self.config.checks.iter().map(|check| &check.name).zip(self.check_parts()),
                tally,
            ),
            ..Figures::default()
        };
        if !self.classes.is_empty() && answered {
            let [precision, recall, f1] =
                [Metric::Precision, Metric::Recall, Metric::F1].map(|metric| by_class(metric, tally));
            let class = |(class, f1): (&Class, &Ratio)| ClassFigures {
                class: self.name(*class).to_owned(),
                support: recall.get(class).map_or(0, |ratio| whole(ratio.below)),
                precision: precision.get(class).and_then(Ratio::value),
                recall: recall.get(class).and_then(Ratio::value),
                f1: f1.value(),
            };
            let cell = |(label, answer, number): (Class, Option<Class>, f64)| Confusion {
                label: self.name(label).to_owned(),
                answer: answer.filter(|class| *class < WRONG).map(|class| self.name(class).to_owned()),
                count: whole(number),
            };
            figures.per_class = f1.iter().filter(|(class, _)| **class != OTHER_TAG).map(class).collect();
            figures.confusion = tally.items().filter(|(label, ..)| *label < WRONG).map(cell).collect();
        }
        figures
    }

    fn parts<'a>(named: impl Iterator<Item = (&'a String, Part)>, tally: &Tally) -> BTreeMap<String, f64> {
        named.filter_map(|(name, part)| Some((name.clone(), value(Metric::Part, &[part], tally)?))).collect()
    }
}
