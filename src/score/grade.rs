//! One attempt against its labels.

use super::{
    Scheme, Tally,
    reply::{Found, Unparsed},
    scheme::Answers,
    tally::{Class, Count},
};
use crate::{
    base::text,
    cases::{Case, label},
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

/// Without the quotes, emphasis and full stop that a model puts around a bare answer.
fn undecorated(answer: &str) -> &str {
    answer
        .trim_matches(|c: char| c.is_whitespace() || "\"'`*“”「」".contains(c) || c == '。')
        .trim_end_matches(['.', '"', '*'])
}

impl Scheme {
    /// Grades a reply by the labels alone.
    pub fn compare_with_labels(&self, case: &Case, attempt: &Attempt) -> Grade {
        let (reasoning, reply) = text::split_reasoning(&attempt.reply);
        let found = match attempt.failure {
            Some(failure) => Err(Unparsed(failure, attempt.detail.clone())),
            None => self.reader.read(reply, self.itemised),
        };
        let mut grade = match found {
            Ok(found) => self.answered(case, attempt, found),
            Err(unparsed) => self.unparsed(case, attempt, unparsed),
        };
        grade.reason = grade.reason.or(reasoning.map(str::to_owned));
        grade
    }

    pub(super) fn answered(&self, case: &Case, attempt: &Attempt, mut found: Found) -> Grade {
        let reason = found.reason.take();
        let (cells, found) =
            match self.settle(case, &mut found).and_then(|cells| Ok((cells, self.strictly(found)?))) {
                Ok(settled) => settled,
                Err(unparsed) => return Grade { reason, ..self.unparsed(case, attempt, unparsed) },
            };
        let right = cells.iter().filter(|(label, answer)| label == answer).count();
        let mut grade = self.scored(attempt, right as f64 / cells.len() as f64, found.repaired);
        cells
            .into_iter()
            .for_each(|(label, answer)| grade.tally.count(Count::Items(label, Some(answer)), 1.0));
        Grade { answers: Some(found.answers), reason, ..grade }
    }

    /// Puts the answers in the data's words, and gives the classes of each item's label and answer.
    fn settle(&self, case: &Case, found: &mut Found) -> Result<Vec<(Class, Class)>, Unparsed> {
        if found.answers.len() != case.expected.len() {
            let cause = format!(
                "{} for {}",
                text::count(found.answers.len(), "answer"),
                text::count(case.expected.len(), "item")
            );
            return Err(Unparsed(Failure::ItemCount, Some(cause)));
        }
        let mut cells = Vec::with_capacity(case.expected.len());
        for (expected, answer) in case.expected.iter().zip(&mut found.answers) {
            let refuse = |failure, what| {
                Unparsed(failure, Some(format!("{:?} is not {what}", text::line(answer, 80))))
            };
            let bare = undecorated(answer);
            cells.push(match self.answers {
                Answers::Classes => {
                    let exact = self.class(self.mapped(answer));
                    let class = exact.or_else(|| self.class(self.mapped(bare)));
                    let class = class.ok_or_else(|| refuse(Failure::UnknownLabel, "one of the labels"))?;
                    found.repaired |= exact.is_none();
                    *answer = self.name(class).to_owned();
                    (self.label_class(expected), class)
                }
                Answers::Numbers => {
                    let given = label::number(self.mapped(bare))
                        .ok_or_else(|| refuse(Failure::NoAnswer, "a number"))?;
                    // The second term forgives only what binary fractions get wrong: 0.4 - 0.3 is above 0.1.
                    let within = self.config.tolerance.unwrap_or(0.0) + given.abs() * 4.0 * f64::EPSILON;
                    (
                        0,
                        Class::from(
                            !label::number(expected).is_some_and(|label| (label - given).abs() <= within),
                        ),
                    )
                }
                _ => (
                    0,
                    Class::from(
                        label::key(undecorated(self.mapped(bare))) != label::key(undecorated(expected)),
                    ),
                ),
            });
        }
        Ok(cells)
    }

    pub(super) fn strictly(&self, found: Found) -> Result<Found, Unparsed> {
        if found.repaired && self.config.strict {
            Err(Unparsed(Failure::NeedsRepair, None))
        } else {
            Ok(found)
        }
    }

    fn mapped<'a>(&'a self, answer: &'a str) -> &'a str {
        if self.map.is_empty() {
            answer
        } else {
            self.map.get(&label::key(answer)).map_or(answer, String::as_str)
        }
    }

    pub(super) fn label_class(&self, label: &str) -> Class {
        self.class(label).unwrap_or(0)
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
        case.expected.iter().for_each(|label| tally.count(Count::Items(self.label_class(label), None), 1.0));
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
