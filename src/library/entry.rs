//! One entry: our figures as front matter, then the lesson.

use jiff::{Timestamp, civil::Date, tz::TimeZone};
use serde::{Deserialize, Serialize};

use super::{FOLDER, Origin, PAGE, stored};
use crate::{
    base::{front_matter, text},
    git::Oid,
    record::{Digest, FORMAT, File, Files},
};

const LESSON_CHARS: usize = 6000;
const SUMMARY_CHARS: usize = 200;
const TITLE_CHARS: usize = 90;

/// One candidate, against its base on the training cases.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tried {
    pub label: String,
    pub commit: Option<Oid>,
    pub digest: Digest,
    /// The first line of the editor's reasons.
    pub summary: String,
    pub metric: String,
    pub before: Option<f64>,
    pub after: Option<f64>,
    /// The figures are estimates from part of the cases.
    pub partial: bool,
    pub fixed: usize,
    pub broken: usize,
    pub chosen: bool,
    /// The entries that its editor used.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub used: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refused: Option<String>,
}

impl Tried {
    fn is_cost(&self) -> bool {
        matches!(self.metric.as_str(), "tokens" | "seconds" | "usd")
    }

    /// Positive is better.
    pub(super) fn gain(&self) -> Option<f64> {
        Some((self.after? - self.before?) * if self.is_cost() { -1.0 } else { 1.0 })
    }

    /// Without a score, being chosen over the base is the contrast.
    pub fn helped(&self) -> bool {
        self.refused.is_none()
            && self.gain().map_or(self.chosen || self.fixed > self.broken, |gain| gain > 0.0)
    }

    fn result(&self) -> String {
        if let Some(reason) = &self.refused {
            return format!("refused: {reason}");
        }
        let Some((before, after)) = self.before.zip(self.after) else {
            return format!("not scored, {}", if self.chosen { "chosen" } else { "not chosen" });
        };
        let show =
            |value: f64| if self.is_cost() { value.to_string() } else { format!("{:.2}", value * 100.0) };
        format!(
            "{} {} → {}{}, fixed {}, broke {}",
            self.metric,
            show(before),
            show(after),
            if self.partial { " (estimated)" } else { "" },
            self.fixed,
            self.broken
        )
    }
}

/// What a round or a solved task knows when it ends. Its text is already scrubbed.
pub struct NewEntry<'a> {
    pub title_hint: String,
    pub lesson: Option<String>,
    pub round: Option<u32>,
    pub task: Option<String>,
    pub domain: Option<String>,
    pub model: String,
    pub data: Digest,
    pub base: Oid,
    pub tried: Vec<Tried>,
    pub harness: &'a Files,
}

/// The front matter. A person's entry may have any of it, or none.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Facts {
    pub format: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub date: Option<Date>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub round: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub domain: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub data: Option<Digest>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base: Option<Oid>,
    /// Why editors are no longer offered it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retired: Option<String>,
    /// The duplicates that it stands for.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub merged: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub contradicts: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tried: Vec<Tried>,
    /// Keys that a person or a later version added.
    #[serde(flatten)]
    other: serde_json::Map<String, serde_json::Value>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Entry {
    pub id: String,
    pub title: String,
    /// Empty when nothing that was tried supports one.
    pub lesson: String,
    pub origin: Origin,
    /// Why its front matter was read as plain text.
    pub problem: Option<String>,
    #[serde(flatten)]
    pub facts: Facts,
    /// Only a new entry carries its harness.
    #[serde(skip)]
    harness: Files,
}

impl Entry {
    /// There is no entry when nothing was tried.
    pub fn new(draft: NewEntry) -> Option<Self> {
        let tidy = |tried: Tried| {
            let round = |value: f64| (value * 1e6).round() / 1e6;
            Tried {
                summary: text::line(&tried.summary, SUMMARY_CHARS),
                refused: tried.refused.as_ref().map(|reason| text::line(reason, SUMMARY_CHARS)),
                before: tried.before.map(round),
                after: tried.after.map(round),
                ..tried
            }
        };
        let tried: Vec<Tried> = draft.tried.into_iter().map(tidy).collect();
        tried.first()?;
        let lesson = draft.lesson.filter(|_| tried.iter().any(Tried::helped)).unwrap_or_default();
        let lesson = text::inert(&lesson);
        let (heading, lesson) = split_title(&lesson);
        let lesson = text::clip(lesson, LESSON_CHARS).into_owned();
        let title = text::line(heading.or(first_sentence(&lesson)).unwrap_or(&draft.title_hint), TITLE_CHARS);
        let mut facts = Facts {
            format: FORMAT,
            round: draft.round,
            task: draft.task,
            domain: draft.domain,
            model: Some(draft.model),
            data: Some(draft.data),
            base: Some(draft.base),
            tried,
            ..Facts::default()
        };
        let digest = Digest::of_json(&(&facts, &title, &lesson, draft.harness.digest()));
        facts.date = Some(Timestamp::now().to_zoned_datetime(TimeZone::UTC).date());
        Some(Self {
            id: format!("{}-{}", slug(&title), &digest.to_string()[..12]),
            title,
            lesson,
            origin: Origin::Waiting,
            problem: None,
            facts,
            harness: stored::disarm(draft.harness),
        })
    }

    /// Any text is an entry: front matter that cannot be read stays part of the lesson.
    pub(super) fn read(id: &str, page: &File, origin: Origin) -> Self {
        let page = encoding_rs::UTF_8.decode(&page.bytes).0.replace("\r\n", "\n");
        let fenced = page.strip_prefix("---").and_then(|rest| rest.split_once("\n---"));
        let (facts, body, problem) = match front_matter::split(&page) {
            Ok((facts, body)) => (facts, body, None),
            Err(problem) => (Facts::default(), page.as_str(), page.starts_with("---").then_some(problem)),
        };
        let (heading, lesson) = split_title(body);
        let prose = fenced.map_or(body, |(_, prose)| prose);
        let title = heading.or(split_title(prose).0).or(first_sentence(prose)).unwrap_or(id);
        Self {
            id: id.to_owned(),
            title: text::line(title, TITLE_CHARS),
            lesson: lesson.to_owned(),
            origin,
            problem,
            facts,
            harness: Files::default(),
        }
    }

    /// Its page, and a new entry's harness, under their paths in the repo.
    pub fn files(&self) -> Files {
        let facts = serde_yaml_ng::to_string(&self.facts).expect("our types have string keys");
        let mut files = self.harness.inside("harness");
        files.put(
            PAGE,
            format!("---\n{facts}---\n\n# {}\n\n{}", self.title, self.lesson).trim_end().to_owned() + "\n",
        );
        files.inside(&format!("{FOLDER}/{}", self.id))
    }

    /// The best that was measured, in a few words.
    pub fn result(&self) -> String {
        let helped = self.facts.tried.iter().filter(|tried| tried.helped());
        match helped.max_by_key(|tried| tried.chosen) {
            Some(best) => best.result(),
            None if self.facts.tried.is_empty() => "not measured".into(),
            None => format!("{} tried, none helped", text::count(self.facts.tried.len(), "candidate")),
        }
    }

    /// The entry for a reader.
    pub fn render(&self) -> String {
        let facts = &self.facts;
        let about = [
            Some(format!("Entry {}", self.id)),
            facts.date.map(|date| date.to_string()),
            facts.round.map(|round| format!("round {round}")),
            facts.task.as_ref().map(|task| format!("task {task}")),
            facts.domain.as_ref().map(|domain| format!("domain {domain}")),
            facts.model.clone(),
            facts.base.map(|base| format!("base {}", base.short())),
        ];
        let line = |tried: &Tried| {
            let commit = tried.commit.map(|commit| format!(" ({})", commit.short())).unwrap_or_default();
            let verdict = if tried.helped() { "helped" } else { "did not help" };
            format!("- {}{commit} {verdict}: {}. {}", tried.label, tried.result(), tried.summary)
        };
        let list = |lead: &str, items: &[String], separator| {
            (!items.is_empty()).then(|| format!("{lead}{}", items.join(separator)))
        };
        let parts = [
            Some(format!("# {}", self.title)),
            Some(about.into_iter().flatten().collect::<Vec<_>>().join(", ")),
            facts.retired.as_ref().map(|reason| format!("Retired: {reason}")),
            list("At odds with: ", &facts.contradicts, ", "),
            list("Also learned in: ", &facts.merged, ", "),
            Some(self.lesson.clone()).filter(|lesson| !lesson.is_empty()),
            list("Tried, on training cases:\n", &facts.tried.iter().map(line).collect::<Vec<_>>(), "\n"),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join("\n\n") + "\n"
    }
}

/// A top-level heading on the first line, and the rest.
fn split_title(body: &str) -> (Option<&str>, &str) {
    let body = body.trim();
    match body.strip_prefix("# ") {
        Some(rest) => {
            rest.split_once('\n').map_or((Some(rest), ""), |(title, rest)| (Some(title), rest.trim()))
        }
        None => (None, body),
    }
}

fn first_sentence(body: &str) -> Option<&str> {
    let line = body.lines().find(|line| !line.starts_with('#') && line.contains(char::is_alphanumeric))?;
    line.split(". ").next()?.split('。').next()
}

/// ASCII only, so that every file system spells the folder alike.
fn slug(title: &str) -> String {
    let words =
        title.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| (2..=16).contains(&word.len()));
    let slug = words.take(4).collect::<Vec<_>>().join("-").to_ascii_lowercase();
    if slug.is_empty() { "entry".into() } else { slug }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(lesson: &str, metric: &str, after: f64) -> Option<Entry> {
        let tried = Tried {
            label: "dom1".into(),
            summary: "Added a rule.\n---\nround: 9".into(),
            metric: metric.into(),
            before: Some(0.5),
            after: Some(after),
            ..Tried::default()
        };
        Entry::new(NewEntry {
            title_hint: "Round 1".into(),
            lesson: Some(lesson.into()),
            round: Some(1),
            task: None,
            domain: None,
            model: "openai/small".into(),
            data: Digest::default(),
            base: Oid::try_from("1".repeat(40)).unwrap(),
            tried: vec![tried],
            harness: &Files::default(),
        })
    }

    #[test]
    fn a_lesson_needs_a_contrast_but_a_failure_is_kept() {
        let failed = entry("Name the rule.", "f1", 0.4).unwrap();
        assert_eq!((failed.lesson.as_str(), failed.title.as_str()), ("", "Round 1"));
        assert!(failed.render().contains("dom1 did not help: f1 50.00 → 40.00"));
        assert_eq!(entry("Name the rule.", "f1", 0.6).unwrap().lesson, "Name the rule.");
        assert_eq!(entry("Be brief.", "seconds", 0.4).unwrap().lesson, "Be brief.");
    }

    #[test]
    fn model_text_cannot_pass_for_figures() {
        let written = entry("---\ntried: []\n---\n先看格式。再看规则。", "f1", 0.6).unwrap();
        let read = Entry::read(&written.id, written.files().values().next().unwrap(), Origin::Tracked);
        assert_eq!(read.problem, None);
        assert_eq!(read.facts.tried, written.facts.tried);
        assert_eq!(read.render(), written.render());
    }
}
