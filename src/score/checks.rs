//! `[[score.checks]]`: more scorers beside the main one, weighted or required.

use std::sync::LazyLock;

use futures_util::future::try_join_all;
use regex::Regex;
use serde_json::{Value, json};

use super::{
    Grade, Grader, Scorer,
    command::Command,
    fields,
    judge::Judge,
    outside::Opinion,
    reply::{self, Schema},
    tally::Count,
};
use crate::{
    base::{Error, Result, regex, text},
    cases::{
        Case, Cases,
        field::{Path, as_text},
        label,
    },
    config::{Check, ScoreConfig},
    record::{Attempt, Digest, Ran},
    services::Services,
};

/// From this score on, a required check is passed.
const PASS_MARK: f64 = 0.5;

static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| regex(r"\{\{\s*(label(?:[.\[][^{}]*?)?)\s*\}\}"));

pub struct Checks {
    all: Vec<(Check, Test)>,
    pub judge: Option<Judge>,
    pub identity: Digest,
}

/// What a check needs beyond its settings.
enum Test {
    Text,
    /// `None` for a pattern that differs from row to row.
    Pattern(Option<Regex>),
    Schema(Schema),
    Command(Command),
    Rubric(String),
}

/// A score, and what to tell the editors if it is not full. None where the check does not apply.
type Finding = Option<(f64, Option<String>)>;

fn texts(check: &Check) -> impl Iterator<Item = &String> {
    check.contains.iter().chain(&*check.excludes).chain(&*check.equals).chain(&check.pattern)
}

/// How much the main scorer counts. A label that the checks read is their material, and no answer.
pub fn own_weight(config: &ScoreConfig) -> f64 {
    let is_material = config.command.is_none()
        && config.rubric.is_none()
        && config.checks.iter().flat_map(texts).any(|text| PLACEHOLDER.is_match(text));
    config.weight.unwrap_or(f64::from(!is_material))
}

/// The text with the row's values in it. A lone placeholder may give several texts, and a blank one gives none.
fn filled(template: &str, case: &Case) -> Vec<String> {
    let value = |path: &str| {
        let label = if let [only] = &case.expected[..] { json!(only) } else { json!(case.expected) };
        Path::parse(path).read(&mut json!({ "label": label }), false)
    };
    let mut is_blank = false;
    let text = PLACEHOLDER.replace_all(template, |found: &regex::Captures| {
        let value = value(&found[1]);
        is_blank |= value.is_null() || matches!(as_text(&value).as_ref(), "" | "[]");
        as_text(&value).into_owned()
    });
    match PLACEHOLDER.captures(template).filter(|found| found[0].len() == template.len()) {
        _ if is_blank => Vec::new(),
        Some(found) => match value(&found[1]) {
            Value::Array(values) => values.iter().map(|value| as_text(value).into_owned()).collect(),
            Value::String(list) if &found[1] == "label" => label::items(&list.into()),
            _ => vec![text.into()],
        },
        None => vec![text.into()],
    }
}

impl Checks {
    pub fn new(services: &Services, cases: &Cases) -> Result<Self> {
        let config = &services.project.config;
        let judge =
            config.score.checks.iter().any(|check| check.rubric.is_some()).then(|| Judge::new(services));
        let (judge, mut all, mut identity) = (judge.transpose()?, Vec::new(), Digest::default());
        for check in &config.score.checks {
            let test = match check {
                Check { schema: Some(path), .. } => Test::Schema(Schema::read(config, path)?),
                Check { command: Some(argv), .. } => Test::Command(Command::new(&services.project, argv)?),
                Check { rubric: Some(path), .. } => Test::Rubric(text::read(&config.root.join(path))?),
                Check { pattern: Some(source), .. } if PLACEHOLDER.is_match(source) => Test::Pattern(None),
                Check { pattern: Some(source), .. } => Test::Pattern(Some(pattern(check, source)?)),
                _ => Test::Text,
            };
            let (material, rubric) = match &test {
                Test::Schema(schema) => (Digest::of([&schema.text]), None),
                Test::Command(command) => (command.identity, None),
                Test::Rubric(rubric) => {
                    (Digest::of_json(&(rubric, judge.as_ref().map(|it| it.identity))), Some(rubric))
                }
                Test::Text | Test::Pattern(_) => (Digest::default(), None),
            };
            let templates: Vec<_> = texts(check).chain(rubric).collect();
            let applies = |case| templates.iter().any(|template| !filled(template, case).is_empty());
            if !templates.is_empty() && !cases.all.iter().any(applies) {
                return Err(Error::input(format!(
                    "the check {:?} reads a label that no row has",
                    check.name
                ))
                .hint("correct its {{ label }}, or [data] label"));
            }
            identity = Digest::of_json(&(identity, check, material));
            all.push((check.clone(), test));
        }
        Ok(Self { all, judge, identity })
    }

    /// In words, for the editors. They are not shown a rubric or a program, only its feedback.
    pub fn rules(&self) -> impl Iterator<Item = String> {
        self.all.iter().map(|(check, test)| {
            let listed = || texts(check).map(|text| format!("{text:?}")).collect::<Vec<_>>().join(", ");
            let what = match (test, check.max_chars) {
                (Test::Schema(schema), _) => format!("meet this JSON Schema: {}", schema.text),
                (Test::Command(_), _) => "satisfy the team's own program".into(),
                (Test::Rubric(_), _) => "satisfy a judge".into(),
                (Test::Pattern(_), _) => format!("match {}", listed()),
                (Test::Text, Some(most)) => format!("have at most {most} characters"),
                _ if !check.contains.is_empty() => format!("hold {}", listed()),
                _ if !check.excludes.is_empty() => format!("be without {}", listed()),
                _ => format!("be {}", listed()),
            };
            let stake = if check.required { "required".into() } else { format!("weight {}", check.weight()) };
            let must = if check.negate { "must not" } else { "must" };
            format!("Check {} ({stake}): the reply {must} {what}.", check.name)
        })
    }
}

fn pattern(check: &Check, source: &str) -> Result<Regex> {
    label::pattern(&format!("the pattern of the check {:?}", check.name), source)
}

/// What is wrong with a reply by `contains`, `excludes`, `equals` or `max_chars`.
fn flaw(check: &Check, case: &Case, reply: &str) -> Option<String> {
    let form = |text: &str| if check.match_case { text.to_owned() } else { text::fold(text) };
    let (folded, length) = (form(reply), reply.chars().count());
    // A row's value is a whole fact. What the config spells out may be meant as a stem.
    let mut wanted = texts(check).flat_map(|template| {
        let is_whole = PLACEHOLDER.is_match(template);
        filled(template, case).into_iter().map(move |text| (text, is_whole))
    });
    let holds = |(text, is_whole): &(String, bool)| match is_whole {
        true => text::holds_whole(&folded, &form(text)),
        false => folded.contains(&form(text)),
    };
    let is_same = |text: &String| {
        let json = |text: &str| serde_json::from_str(text).map(fields::unpacked).ok();
        form(text) == folded || json(text).is_some_and(|value| Some(value) == json(reply))
    };
    match check.max_chars {
        Some(most) => (length > most).then(|| format!("it has {length} characters, and may have {most}")),
        None if !check.contains.is_empty() => {
            wanted.find(|text| !holds(text)).map(|(text, _)| format!("it lacks {text:?}"))
        }
        None if !check.excludes.is_empty() => {
            wanted.find(holds).map(|(text, _)| format!("it holds {text:?}"))
        }
        None => {
            let wanted: Vec<String> = wanted.map(|(text, _)| text).collect();
            (!wanted.iter().any(is_same)).then(|| format!("it is not {:?}", wanted.join(" | ")))
        }
    }
}

impl Scorer {
    /// Weighs the checks into a grade.
    pub(super) async fn checked(
        &self,
        case: &Case,
        attempt: &Attempt,
        mut grade: Grade,
    ) -> Result<Ran<Grade>> {
        let all = &self.checks.all;
        let findings =
            try_join_all(all.iter().map(|(check, test)| self.find(check, test, case, attempt))).await?;
        let own = if matches!(self.grader, Grader::Checks) { 0.0 } else { own_weight(&self.config) };
        let (mut scores, mut is_forfeit) = (vec![(grade.score, own)], false);
        for (((check, _), finding), part) in all.iter().zip(findings).zip(self.check_parts()) {
            let (score, feedback) = match finding {
                Ran::Done(Some(finding)) => finding,
                Ran::Done(None) => continue,
                Ran::Unavailable(why) => return Ok(Ran::Unavailable(why)),
            };
            if score < 1.0 && attempt.failure.is_none() {
                let feedback = feedback.unwrap_or_else(|| format!("{score:.2} of 1"));
                grade.remark(Some(format!("Check {}: {feedback}", check.name)));
            }
            grade.tally.count_part(part, score);
            scores.push((score, check.weight()));
            is_forfeit |= check.required && score < PASS_MARK;
        }
        if is_forfeit {
            grade.tally.forfeit();
        }
        let score = if is_forfeit || grade.failure.is_some() {
            0.0
        } else {
            super::weighted_mean(scores.into_iter())
        };
        grade.tally.count(Count::Score, score - grade.score);
        Ok(Ran::Done(Grade { score, ..grade }))
    }

    async fn find(&self, check: &Check, test: &Test, case: &Case, attempt: &Attempt) -> Result<Ran<Finding>> {
        let reply = text::split_reasoning(&attempt.reply).1;
        let rubric = if let Test::Rubric(rubric) = test { Some(rubric) } else { None };
        let wanted: Vec<String> = texts(check).chain(rubric).flat_map(|text| filled(text, case)).collect();
        let is_exempt = check.when.as_ref().is_some_and(|value| filled(value, case).is_empty());
        if is_exempt || (wanted.is_empty() && texts(check).chain(rubric).next().is_some()) {
            return Ok(Ran::Done(None));
        }
        // Or saying nothing would pass every check that only forbids.
        if attempt.failure.is_some() || (reply.is_empty() && case.task().is_none()) {
            return Ok(Ran::Done(Some((0.0, Some("there is no reply".into())))));
        }
        let by_flaw = |flaw: Option<String>| Ran::Done(Some((f64::from(flaw.is_none()), flaw)));
        let by_opinion = |opinion: Ran<Opinion>| match opinion {
            Ran::Done(opinion) => opinion.score().map(|score| Ran::Done(Some(score))).ok_or_else(|| {
                Error::input(format!("the check {:?} gave labels", check.name)).hint("have it print a score")
            }),
            Ran::Unavailable(why) => Ok(Ran::Unavailable(why)),
        };
        let finding = match (test, &self.checks.judge) {
            (Test::Command(command), _) => {
                by_opinion(command.ask(&self.services, case, attempt, reply).await?)?
            }
            (Test::Rubric(_), Some(judge)) => {
                by_opinion(judge.grade(&wanted.join("\n"), None, case, reply).await?)?
            }
            (Test::Schema(schema), _) => by_flaw(match reply::json_in(reply, |_| true) {
                Ok((value, repaired)) if !(repaired && self.config.strict) => schema.breach(&value),
                _ => Some("it is not JSON".into()),
            }),
            (Test::Pattern(fixed), _) => {
                let compiled = |source: &String| fixed.clone().map_or_else(|| pattern(check, source), Ok);
                let patterns = wanted.iter().map(compiled).collect::<Result<Vec<_>>>()?;
                by_flaw(
                    patterns.iter().find(|it| !it.is_match(reply)).map(|it| format!("nothing matches {it}")),
                )
            }
            _ => by_flaw(flaw(check, case, reply)),
        };
        Ok(match finding {
            Ran::Done(Some((score, _))) if check.negate => {
                Ran::Done(Some((1.0 - score, Some("it meets a test that it must fail".into()))))
            }
            other => other,
        })
    }
}
