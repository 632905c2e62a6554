//! A model's view: of one reply by a rubric, or of two deliverables, blind and in both orders.

use std::rc::Rc;

use futures_util::future::{LocalBoxFuture, try_join};
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use super::{outside::Opinion, reply};
use crate::{
    base::{Error, Result, template, text},
    cases::{Case, attachment::Attachment},
    model::{Account, Message, Model, Request, System},
    record::{Attempt, Digest, Ran},
    services::Services,
};

const TRIES: usize = 3;
const ASKED_AT_ONCE: usize = 8;
const MAX_CHARS: usize = 60_000;
const GRADE: &str = include_str!("../../templates/judge/grade.md");
const PREFER: &str = include_str!("../../templates/judge/prefer.md");

/// Answers a question, given a salt that tells one try from another. It caches its own answers.
pub type Ask = Rc<dyn Fn(String, String) -> LocalBoxFuture<'static, Result<Ran<String>>>>;

pub struct Judge {
    /// Without a model of its own, the judge is whoever `ask` leads to.
    model: Option<Model>,
    pub ask: Option<Ask>,
    /// Each use of `ask` may start an agent CLI, and a task can have dozens of criteria.
    asking: Semaphore,
    pub rubric: Option<String>,
    pub identity: Digest,
}

impl Judge {
    pub fn new(services: &Services) -> Result<Self> {
        let config = &services.project.config;
        let rubric =
            config.score.rubric.as_ref().map(|path| text::read(&config.root.join(path))).transpose()?;
        let editor = &config.editor;
        let builtin = editor.agent == Some(crate::config::AgentName::Builtin);
        let runner = Some(&config.score.judge).filter(|judge| judge.is_set());
        let runner = runner.or((editor.is_plain_model() || builtin).then_some(editor));
        let model = runner.map(|runner| services.models.open(runner, Account::Judge)).transpose()?;
        let who = model.as_ref().map_or_else(
            || Digest::of_json(&(&editor.model, editor.agent, &editor.command)),
            Model::identity,
        );
        let identity = who.with(Digest::of_json(&(&rubric, GRADE, PREFER)).bytes());
        let asking = Semaphore::new(editor.concurrency.unwrap_or(ASKED_AT_ONCE).min(Semaphore::MAX_PERMITS));
        Ok(Self { model, ask: None, asking, rubric, identity })
    }

    /// With `classes`, the judge names the labels that the reply gives, and is not shown the right ones.
    pub async fn grade(
        &self,
        rubric: &str,
        classes: Option<&[String]>,
        case: &Case,
        reply: &str,
    ) -> Result<Ran<Opinion>> {
        let reference =
            Some(case.expected.join("\n")).filter(|labels| !labels.is_empty() && classes.is_none());
        let values = json!({
            "rubric": rubric,
            "input": quoted(&case.shown()),
            "reference": reference.as_deref().map(quoted),
            "reply": quoted(reply),
            "classes": classes,
            "items": case.expected.len(),
        });
        let key = if classes.is_some() { "labels" } else { "score" };
        let read = |value: &Value| {
            Opinion::read(&json!({ key: value.get(key)?, "feedback": value["feedback"] })).ok()
        };
        self.question_about(template::render("grade.md", GRADE, values)?, case.files(), read).await
    }

    /// 1 if `attempt` wins more of the two orders than it loses, 0 if fewer, else 0.5; and the judge's reasons.
    pub async fn prefer(
        &self,
        case: &Case,
        attempt: &Attempt,
        reference: &Attempt,
    ) -> Result<Ran<(f64, Option<String>)>> {
        let (ours, theirs) = (deliverable(attempt), deliverable(reference));
        if ours == theirs {
            return Ok(Ran::Done((0.5, None)));
        }
        let order = async |first: &str, second: &str| {
            let values = json!({ "rubric": self.rubric, "task": quoted(&case.shown()), "first": first, "second": second });
            let read = |value: &Value| {
                let place = ["b", "tie", "a"]
                    .iter()
                    .position(|word| Some(*word) == value["winner"].as_str().map(text::fold).as_deref())?;
                Some((place, value["reason"].as_str().unwrap_or_default().to_owned()))
            };
            self.question(template::render("prefer.md", PREFER, values)?, read).await
        };
        Ok(match try_join(order(&ours, &theirs), order(&theirs, &ours)).await? {
            (Ran::Done((as_first, why_first)), Ran::Done((as_second, why_second))) => {
                let score = (f64::from(as_first.cmp(&as_second) as i8) + 1.0) / 2.0;
                let reasons =
                    format!("With this version as A: {why_first}\nWith this version as B: {why_second}");
                Ran::Done((score, Some(reasons)))
            }
            (Ran::Unavailable(why), _) | (_, Ran::Unavailable(why)) => Ran::Unavailable(why),
        })
    }

    /// A judge that gives no usable verdict is an outage: that says nothing about the harness.
    pub(super) async fn question<T>(
        &self,
        question: String,
        read: impl Fn(&Value) -> Option<T>,
    ) -> Result<Ran<T>> {
        self.question_about(question, &[], read).await
    }

    async fn question_about<T>(
        &self,
        question: String,
        files: &[Attachment],
        read: impl Fn(&Value) -> Option<T>,
    ) -> Result<Ran<T>> {
        let mut said = String::new();
        for attempt in 0..TRIES {
            said = match self.say(&question, files, &format!("judge {attempt}")).await? {
                Ran::Done(said) => said,
                Ran::Unavailable(why) => return Ok(Ran::Unavailable(format!("the judge: {why}"))),
            };
            let verdict = reply::json_in(text::split_reasoning(&said).1, |value| read(value).is_some());
            if let Some(verdict) = verdict.ok().and_then(|(value, _)| read(&value)) {
                return Ok(Ran::Done(verdict));
            }
        }
        Ok(Ran::Unavailable(format!("the judge gave no verdict: {}", text::line(&said, 200))))
    }

    async fn say(&self, question: &str, files: &[Attachment], salt: &str) -> Result<Ran<String>> {
        match (&self.model, &self.ask) {
            (Some(model), _) => {
                let mut request =
                    Request::new(&System::new("You are a careful and impartial judge."), question);
                for (at, file) in files.iter().enumerate() {
                    request.messages.insert(at, Message::File(file.upload().await?));
                }
                Ok(model.ask(&request, salt).await?.map(|reply| reply.text))
            }
            (None, Some(ask)) => {
                let _turn = self.asking.acquire().await;
                ask(question.to_owned(), salt.to_owned()).await
            }
            (None, None) => {
                Err(Error::input("these cases need a judge, and there is none")
                    .hint("set [score.judge] model"))
            }
        }
    }
}

fn quoted(content: &str) -> String {
    text::fenced(&text::clip(content, MAX_CHARS))
}

fn deliverable(attempt: &Attempt) -> String {
    let files =
        attempt.work.as_ref().map(|work| work.deliverable_text(MAX_CHARS * 3 / 4)).unwrap_or_default();
    let answer = text::clip(text::split_reasoning(&attempt.reply).1, MAX_CHARS / 4);
    text::fenced(format!("{files}\n\nLast answer:\n{answer}").trim_start())
}
