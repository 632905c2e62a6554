//! Counts that add up: of one record, or of any weighted set of them.

use std::collections::BTreeMap;

use crate::record::{Attempt, Failure, Usage};

/// Less than this is what subtraction leaves of nothing.
pub(super) const NOTHING: f64 = 1e-9;

/// A position in the scheme's classes.
pub(super) type Class = u16;
/// A position in the scheme's fields and checks.
pub(super) type Part = u16;

/// The class of every label where there are no classes, and of its answer when that is right.
pub(super) const UNCLASSED: Class = Class::MAX;
/// An answer that is wrong without being another class.
pub(super) const WRONG: Class = Class::MAX - 1;
/// A tag that is none of the classes.
pub(super) const OTHER_TAG: Class = Class::MAX - 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Count {
    Records,
    Score,
    Repaired,
    Unparsed(Failure),
    Sum(Amount),
    /// The records that reported this amount.
    Reported(Amount),
    /// Items by label and answer. Those of an unparsed record have no answer.
    Items(Class, Option<Class>),
    Tags(Class, Tag),
    PartScore(Part),
    /// The records that this part applies to.
    PartRecords(Part),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Tag {
    Found,
    Missed,
    Extra,
    /// Missed by a reply that is unparsed.
    Unread,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Amount {
    Tokens,
    Seconds,
    Usd,
    ToolCalls,
    ToolErrors,
    Delivered,
}

/// Sorted by what is counted. A record has about ten entries, and a whole set one per kind of confusion.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tally(BTreeMap<Count, f64>);

impl Tally {
    /// A negative weight takes `other` out again.
    pub fn add(&mut self, other: &Self, weight: f64) {
        for (count, number) in other.iter() {
            self.count(count, number * weight);
        }
    }

    #[cfg(test)]
    pub fn sum<'a>(parts: impl IntoIterator<Item = (&'a Self, f64)>) -> Self {
        let mut sum = Self::default();
        parts.into_iter().for_each(|(part, weight)| sum.add(part, weight));
        sum
    }

    /// One record, with what its attempt spent and left behind.
    pub(super) fn of(attempt: &Attempt) -> Self {
        let mut tally = Self::default();
        tally.count(Count::Records, 1.0);
        let (usage, work): (Usage, _) = (attempt.usage, attempt.work.as_deref());
        let delivered = |files: &[String]| !files.is_empty() || !attempt.reply.trim().is_empty();
        for (amount, number) in [
            (Amount::Tokens, usage.tokens().map(|tokens| tokens as f64)),
            (Amount::Seconds, Some(attempt.seconds)),
            (Amount::Usd, usage.usd),
            (Amount::ToolCalls, work.and_then(|work| work.tool_calls).map(f64::from)),
            (Amount::ToolErrors, work.and_then(|work| work.tool_errors).map(f64::from)),
            (Amount::Delivered, work.map(|work| f64::from(delivered(&work.files)))),
        ] {
            if let Some(number) = number {
                tally.count(Count::Sum(amount), number);
                tally.count(Count::Reported(amount), 1.0);
            }
        }
        tally
    }

    pub(super) fn count(&mut self, count: Count, number: f64) {
        *self.0.entry(count).or_default() += number;
    }

    pub(super) fn count_part(&mut self, part: Part, score: f64) {
        self.count(Count::PartScore(part), score);
        self.count(Count::PartRecords(part), 1.0);
    }

    /// What was right no longer is. What was wrong stays, or failing would hide a false alarm.
    pub(super) fn forfeit(&mut self) {
        for (count, number) in std::mem::take(&mut self.0) {
            let count = match count {
                Count::Items(label, answer) if answer == Some(label) => Count::Items(label, Some(WRONG)),
                Count::Tags(class, Tag::Found) => Count::Tags(class, Tag::Missed),
                other => other,
            };
            self.count(count, number);
        }
    }

    pub(super) fn get(&self, count: Count) -> f64 {
        self.0.get(&count).copied().unwrap_or(0.0)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (Count, f64)> {
        self.0.iter().map(|(count, number)| (*count, *number)).filter(|(_, number)| number.abs() > NOTHING)
    }

    pub(super) fn items(&self) -> impl Iterator<Item = (Class, Option<Class>, f64)> {
        self.iter().filter_map(|(count, number)| match count {
            Count::Items(label, answer) => Some((label, answer, number)),
            _ => None,
        })
    }

    pub(super) fn unparsed(&self) -> impl Iterator<Item = (Failure, f64)> {
        self.iter().filter_map(|(count, number)| match count {
            Count::Unparsed(cause) => Some((cause, number)),
            _ => None,
        })
    }

    /// What is left when the unparsed records are dropped, as far as quality goes.
    pub(super) fn parsed(&self) -> Self {
        let mut parsed = self.clone();
        parsed.0.retain(|count, _| {
            !matches!(count, Count::Items(_, None) | Count::Tags(_, Tag::Unread) | Count::Unparsed(_))
        });
        parsed.count(Count::Records, -self.unparsed().map(|(_, number)| number).sum::<f64>());
        parsed
    }
}
