//! One attempt against its labels.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{
    Scheme, Tally, fields,
    reply::{Found, Layout, Unparsed},
    scheme::Answers,
    tally::{Class, Count, OTHER_TAG, Tag, UNCLASSED, WRONG},
    wording::Read,
};
use crate::{
    base::text,
    cases::{Case, label, loose_json},
    config::Lists,
    record::{Attempt, Failure},
};

#[derive(Clone, Debug, Default)]
pub struct Grade {
    /// One per item, in the data's spelling. An unparsed reply has none, and nor has one that only got a score.
    pub answers: Option<Vec<String>>,
    pub failure: Option<Failure>,
    pub repaired: bool,
    /// The model's own reason.
    pub reason: Option<String>,
    /// What the parser, the scoring command or the judge had to say.
    pub feedback: Option<String>,
    /// From 0 to 1, which is wholly right.
    pub score: f64,
    pub tally: Tally,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Fault {
    Format,
    Miss,
    FalseAlarm,
    Wrong,
}

impl Grade {
    /// Adds a line to the feedback.
    pub(super) fn remark(&mut self, line: Option<String>) {
        let lines = self.feedback.take().into_iter().chain(line).filter(|line| !line.is_empty());
        self.feedback = lines.reduce(|all, more| format!("{all}\n{more}"));
    }
}

/// One answer against one label.
struct Item {
    /// In the data's spelling.
    answer: String,
    score: f64,
    repaired: bool,
    feedback: Option<String>,
    tally: Tally,
}

impl Item {
    /// An item that is of no class.
    fn new(answer: String, score: f64, repaired: bool) -> Self {
        let mut tally = Tally::default();
        tally.count(Count::Items(UNCLASSED, Some(if score < 1.0 { WRONG } else { UNCLASSED })), 1.0);
        Self { answer, score, repaired, feedback: None, tally }
    }
}

fn label_value(label: &str) -> Value {
    loose_json::parse(label).map(fields::unpacked).unwrap_or_default()
}

impl Scheme {
    /// Grades a reply by the labels alone.
    pub fn compare_with_labels(&self, case: &Case, attempt: &Attempt) -> Grade {
        let (reasoning, reply) = text::split_reasoning(&attempt.reply);
        let found = match attempt.failure {
            Some(failure) => Err(Unparsed(failure, attempt.detail.clone())),
            None => self.reader.read(reply, self.layout()),
        };
        let mut grade = match found {
            Ok(found) => self.answered(case, attempt, found),
            Err(unparsed) => self.unparsed(case, attempt, unparsed),
        };
        grade.reason = grade.reason.or(reasoning.map(str::to_owned));
        grade
    }

    pub(super) fn layout(&self) -> Layout {
        match self.answers {
            _ if self.itemised => Layout::Items,
            Answers::Tags | Answers::Objects => Layout::Whole,
            _ => Layout::One,
        }
    }

    pub(super) fn answered(&self, case: &Case, attempt: &Attempt, mut found: Found) -> Grade {
        let (reason, unmatched) = (found.reason.take(), found.unmatched);
        let items = self.items(case, &found.answers).and_then(|items| {
            // Any reply is free text, so without its marker only a right one is known to be an answer.
            if unmatched && self.answers == Answers::Text && items.iter().any(|item| item.score < 1.0) {
                return Err(Unparsed(Failure::NoAnswer, None));
            }
            found.repaired |= items.iter().any(|item| item.repaired);
            Ok((items, self.strictly(found)?.repaired))
        });
        let (items, repaired) = match items {
            Ok(items) => items,
            Err(unparsed) => {
                let unparsed = if unmatched { Unparsed(Failure::NoAnswer, None) } else { unparsed };
                return Grade { reason, ..self.unparsed(case, attempt, unparsed) };
            }
        };
        let score = items.iter().map(|item| item.score).sum::<f64>() / items.len() as f64;
        let mut grade = self.scored(attempt, score, repaired);
        for item in &items {
            grade.tally.add(&item.tally, 1.0);
            grade.remark(item.feedback.clone());
        }
        Grade { answers: Some(items.into_iter().map(|item| item.answer).collect()), reason, ..grade }
    }

    fn items(&self, case: &Case, answers: &[String]) -> Result<Vec<Item>, Unparsed> {
        if answers.len() != case.expected.len() {
            let (answers, items) =
                (text::count(answers.len(), "answer"), text::count(case.expected.len(), "item"));
            return Err(Unparsed(Failure::ItemCount, Some(format!("{answers} for {items}"))));
        }
        let best = |(label, answer): (&String, &String)| {
            let mut tried = self.options(label).into_iter().map(|option| self.item(&option, answer));
            let first = tried.next().unwrap_or(Err(Unparsed(Failure::NoAnswer, None)))?;
            let rank = |item: &Item| (item.score, !item.repaired);
            Ok(tried.flatten().fold(first, |best, item| if rank(&item) > rank(&best) { item } else { best }))
        };
        case.expected.iter().zip(answers).map(best).collect()
    }

    /// The answers that are right by this label.
    fn options<'a>(&self, label: &'a str) -> Vec<std::borrow::Cow<'a, str>> {
        if self.config.lists == Some(Lists::Any) { label::members(label) } else { vec![label.into()] }
    }

    fn item(&self, label: &str, answer: &str) -> Result<Item, Unparsed> {
        let refuse =
            |failure, what| Unparsed(failure, Some(format!("{:?} is not {what}", text::line(answer, 80))));
        Ok(match self.answers {
            Answers::Classes => {
                let Read(class, repaired) = self
                    .class_in(answer)
                    .ok_or_else(|| refuse(Failure::UnknownLabel, "one of the labels"))?;
                let (label, mut tally) = (self.label_class(label), Tally::default());
                tally.count(Count::Items(label, Some(class)), 1.0);
                let answer = self.name(class).to_owned();
                Item { answer, score: f64::from(label == class), repaired, feedback: None, tally }
            }
            Answers::Numbers => {
                let Read(given, repaired) =
                    self.number_in(answer).ok_or_else(|| refuse(Failure::NoAnswer, "a number"))?;
                // A model may write `1.200` as the labels do, or as JSON does.
                let as_labels = label::beside_decimal_commas(answer).filter(|_| self.has_decimal_commas);
                let readings = [given].into_iter().chain(as_labels.as_deref().and_then(label::number));
                let right = label::number(label).is_some_and(|label| {
                    readings.clone().any(|given| fields::is_within(label, given, self.config.tolerance))
                });
                Item::new(
                    if repaired { given.to_string() } else { answer.into() },
                    f64::from(right),
                    repaired,
                )
            }
            Answers::Tags => {
                let tags = self
                    .tags_in(answer)
                    .ok_or_else(|| refuse(Failure::UnknownLabel, "a list of the tags"))?;
                self.tags(label, tags)
            }
            Answers::Objects => self.object(label, self.object_in(answer)?),
            Answers::Text | Answers::Scores => match self.text_in(answer, label) {
                Some(Read((), repaired)) => {
                    Item::new(if repaired { label } else { answer }.into(), 1.0, repaired)
                }
                None => Item::new(answer.into(), 0.0, false),
            },
        })
    }

    /// A record's score is the F1 of its own tags.
    fn tags(&self, label: &str, Read(given, repaired): Read<Vec<String>>) -> Item {
        let members = label::members(label);
        let mut tags: BTreeMap<_, _> =
            members.iter().map(|tag| (label::key(tag), (tag.as_ref(), Tag::Missed))).collect();
        for tag in &given {
            let (_, state) = tags.entry(label::key(tag)).or_insert((tag, Tag::Extra));
            *state = if *state == Tag::Extra { Tag::Extra } else { Tag::Found };
        }
        let those =
            |wanted: Tag| tags.values().filter(move |(_, state)| *state == wanted).map(|(tag, _)| *tag);
        let found = those(Tag::Found).count();
        let score = if tags.is_empty() { 1.0 } else { 2.0 * found as f64 / (tags.len() + found) as f64 };
        let mut item = Item::new(label::set(given.clone()), score, repaired);
        for (tag, state) in tags.values() {
            item.tally.count(Count::Tags(self.class(tag).unwrap_or(OTHER_TAG), *state), 1.0);
        }
        let faults = [("missing", Tag::Missed), ("not wanted", Tag::Extra)].into_iter().filter_map(
            |(fault, state)| {
                Some(those(state).collect::<Vec<_>>().join(", "))
                    .filter(|tags| !tags.is_empty())
                    .map(|tags| format!("{fault}: {tags}"))
            },
        );
        item.feedback = faults.reduce(|all, more| format!("{all}; {more}"));
        item
    }

    fn object(&self, label: &str, Read(given, repaired): Read<Value>) -> Item {
        let expected = label_value(label);
        let marks = self.fields.marks(&expected, &given);
        let (mut shares, score) = self.fields.shares(&marks);
        if score < 1.0 {
            // A field that was not asked for costs its case. A field's own figure is over the same cases for every version.
            let asked = self.fields.parts_of(&expected);
            shares.retain(|part, _| asked.contains(part));
        }
        // A right answer is the label, however it was written.
        let mut item = Item::new(if score < 1.0 { given.to_string() } else { label.into() }, score, repaired);
        shares.into_iter().for_each(|(part, share)| item.tally.count_part(part, share));
        Item { feedback: self.fields.describe(&marks), ..item }
    }

    pub(super) fn strictly(&self, found: Found) -> Result<Found, Unparsed> {
        if found.repaired && self.config.strict {
            Err(Unparsed(Failure::NeedsRepair, None))
        } else {
            Ok(found)
        }
    }

    pub(super) fn label_class(&self, label: &str) -> Class {
        let class = |option: &str| self.class(option).filter(|_| self.answers == Answers::Classes);
        self.options(label).first().and_then(|option| class(option)).unwrap_or(UNCLASSED)
    }

    pub(super) fn scored(&self, attempt: &Attempt, score: f64, repaired: bool) -> Grade {
        let mut tally = Tally::of(attempt);
        tally.count(Count::Score, score);
        if repaired {
            tally.count(Count::Repaired, 1.0);
        }
        Grade { score, repaired, tally, ..Grade::default() }
    }

    /// Every item is wrong. A positive one is a miss; a negative one is no false alarm.
    pub(super) fn unparsed(
        &self,
        case: &Case,
        attempt: &Attempt,
        Unparsed(failure, feedback): Unparsed,
    ) -> Grade {
        let mut tally = Tally::of(attempt);
        tally.count(Count::Unparsed(failure), 1.0);
        for label in case.expected.iter().filter(|_| self.answers != Answers::Scores) {
            tally.count(Count::Items(self.label_class(label), None), 1.0);
            if self.answers == Answers::Tags {
                for tag in label::members(label) {
                    tally.count(Count::Tags(self.class(&tag).unwrap_or(OTHER_TAG), Tag::Unread), 1.0);
                }
            } else if self.answers == Answers::Objects {
                let expected =
                    self.options(label).first().map(|option| label_value(option)).unwrap_or_default();
                self.fields.parts_of(&expected).into_iter().for_each(|part| tally.count_part(part, 0.0));
            }
        }
        Grade { failure: Some(failure), feedback, tally, ..Grade::default() }
    }

    /// The gravest kind of thing that is wrong with a grade.
    pub fn fault(&self, case: &Case, grade: &Grade) -> Option<Fault> {
        if grade.failure.is_some() {
            return Some(Fault::Format);
        }
        let positive = |label: &String| self.class(label).is_some_and(|class| self.positive.contains(&class));
        let wrong = case
            .expected
            .iter()
            .zip(grade.answers.iter().flatten())
            .filter(|(label, answer)| label != answer);
        let faults = wrong.map(|(label, answer)| match (positive(label), positive(answer)) {
            (true, _) => Fault::Miss,
            (false, true) => Fault::FalseAlarm,
            (false, false) => Fault::Wrong,
        });
        if grade.score < 1.0 {
            faults.min().or(Some(Fault::Wrong))
        } else {
            grade.repaired.then_some(Fault::Format)
        }
    }
}
