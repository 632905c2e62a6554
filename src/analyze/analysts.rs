//! Analysts read batches of traces side by side, and one more pass merges what they found. They name the traces;
//! we count them.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    sync::LazyLock,
};

use futures_util::{FutureExt, StreamExt, future::LocalBoxFuture, stream::FuturesOrdered};
use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Analysis, Cause, EXAMPLES, Example, Trace, excerpts, safe_line};
use crate::{
    base::{Result, regex, secrets, text},
    editor::{self, Answer, Edit, Editor, Job},
    harness::Component,
    record::{Files, Role},
    score::json_in,
    services::Services,
};

const READ: (&str, &str) = ("analyze", include_str!("../../templates/missions/analyze.md"));
const MERGE: (&str, &str) = ("analyze-merge", include_str!("../../templates/missions/analyze-merge.md"));
const REMINDER: &str = "\nAn earlier answer could not be read. End with the JSON object described above.\n";

const AT_ONCE: usize = 8;
/// An analyst loses count of more.
const BATCH_TRACES: usize = 40;
/// A trace gets at most this part of a mission; the evidence folder has more of it.
const TRACE_SHARE: usize = 10;
const WHOLE_TRACE_CHARS: usize = 100_000;
/// After so many batches without one readable answer, no more are paid for.
const PATIENCE: usize = 3;

#[derive(Serialize)]
struct Shown {
    handle: String,
    text: String,
    #[serde(skip)]
    id: String,
    #[serde(skip)]
    excerpts: Vec<String>,
}

#[derive(Default)]
struct Batch {
    traces: Vec<Shown>,
    evidence: Files,
    chars: usize,
}

struct Finding {
    cause: Cause,
    /// The traces that show it, by their place in the stream.
    traces: BTreeMap<usize, Option<Example>>,
}

impl Finding {
    fn absorb(&mut self, other: Self) {
        self.traces.extend(other.traces);
        self.traces.values_mut().skip(EXAMPLES).for_each(|example| *example = None);
    }
}

/// One cause as a model words it. Only its name and members are needed.
#[derive(Deserialize)]
struct Claim {
    name: String,
    #[serde(default)]
    why: Option<String>,
    #[serde(default)]
    owner: Option<String>,
    #[serde(default)]
    component: Option<String>,
    #[serde(alias = "findings")]
    traces: Value,
}

impl Claim {
    fn cause(&self) -> Cause {
        use Component::*;
        let word = |value: &Option<String>| text::fold(value.as_deref().unwrap_or_default());
        let owner = [Role::Inv, Role::Dom].into_iter().find(|role| role.name() == word(&self.owner));
        let components =
            [Prompt, Guardrails, Memory, Tools, Skills, Subagents, Scripts, Plugins].map(Component::name);
        let component = components
            .into_iter()
            .find(|name| [*name, name.trim_end_matches('s')].contains(&&*word(&self.component)));
        let why = safe_line(self.why.as_deref().unwrap_or_default(), 500);
        Cause {
            name: safe_line(&self.name, 100),
            why,
            owner,
            component: component.map(Into::into),
            ..Cause::default()
        }
    }

    /// The numbers in handles such as `T12:4,5` or `F3`, each with its steps.
    fn members(&self) -> Vec<(usize, Vec<usize>)> {
        static HANDLE: LazyLock<Regex> = LazyLock::new(|| regex(r"(?i)\b[TF]([0-9]+)((?: *[:,] *[0-9]+)*)"));
        let member = |found: regex::Captures| {
            let steps = found[2].split([':', ',']).filter_map(|step| step.trim().parse().ok());
            Some((found[1].parse().ok()?, steps.collect()))
        };
        HANDLE.captures_iter(&self.traces.to_string()).filter_map(member).collect()
    }
}

/// The last object in `said` that lists causes.
fn claims(said: &str) -> Option<Vec<Claim>> {
    let listed = |answer: &Value| Vec::deserialize(&answer["causes"]).ok();
    listed(&json_in(said, |answer| listed(answer).is_some()).ok()?.0)
}

async fn ask(editor: &Editor, mission: &str, evidence: &Files) -> Result<Option<Vec<Claim>>> {
    let job = Job { role: Role::Analyze, mission, files: &Files::default(), evidence, salt: "" };
    let check = async |edit: &Edit| Ok(claims(&edit.said).ok_or_else(|| REMINDER.trim().to_owned().into()));
    Ok(match editor.ask_until_accepted(job, 1, check).await? {
        Answer::Accepted(claims) => Some(claims),
        _ => None,
    })
}

/// The place of a batch's first trace in the stream, its traces, and the answer.
type Answered = (usize, Vec<Shown>, Option<Vec<Claim>>);

pub struct Analysts<'a> {
    services: &'a Services,
    editor: &'a Editor,
    max_chars: usize,
    batch: Batch,
    running: FuturesOrdered<LocalBoxFuture<'a, Result<Answered>>>,
    /// By folded name.
    findings: BTreeMap<String, Finding>,
    sent: usize,
    unread: usize,
    batches_read: usize,
    batches_unread: usize,
}

impl<'a> Analysts<'a> {
    pub fn new(services: &'a Services, editor: &'a Editor, max_chars: usize) -> Self {
        let (batch, running, findings) = Default::default();
        Self {
            services,
            editor,
            max_chars,
            batch,
            running,
            findings,
            sent: 0,
            unread: 0,
            batches_read: 0,
            batches_unread: 0,
        }
    }

    pub async fn add(&mut self, trace: &Trace) -> Result<()> {
        if self.batches_read == 0 && self.batches_unread >= PATIENCE {
            self.unread += 1;
            return Ok(());
        }
        let render = |limit| {
            let outcome = text::clip(trace.outcome.as_deref().unwrap_or("unknown"), limit / 4);
            secrets::redact(&format!("Outcome: {outcome}\n{}", trace.trajectory.render(limit))).into_owned()
        };
        let (text, whole) = (render((self.max_chars / TRACE_SHARE).max(400)), render(WHOLE_TRACE_CHARS));
        let chars = text.chars().count();
        if self.batch.traces.len() == BATCH_TRACES || self.batch.chars + chars > self.max_chars {
            self.send().await?;
        }
        // Handles start anew in each batch, so that a batch is cached whatever comes before it.
        let handle = format!("T{}", self.batch.traces.len() + 1);
        if whole != text {
            self.batch.evidence.put(format!("traces/{handle}.txt"), whole);
        }
        self.batch.chars += chars;
        let (id, excerpts) = (trace.id.clone(), excerpts(&trace.trajectory));
        self.batch.traces.push(Shown { handle, text: text::fenced(&text), id, excerpts });
        Ok(())
    }

    async fn send(&mut self) -> Result<()> {
        let Batch { traces, evidence, .. } = std::mem::take(&mut self.batch);
        if traces.is_empty() {
            return Ok(());
        }
        let values = json!({ "traces": traces, "shortened": !evidence.is_empty() });
        let mission = editor::mission(&self.services.project, READ.0, READ.1, values)?;
        let (editor, first) = (self.editor, self.sent);
        self.sent += traces.len();
        self.running.push_back(
            async move { Ok((first, traces, ask(editor, &mission, &evidence).await?)) }.boxed_local(),
        );
        if self.running.len() >= AT_ONCE {
            self.receive().await?;
        }
        Ok(())
    }

    /// Takes in the oldest running batch, if there is one.
    async fn receive(&mut self) -> Result<bool> {
        let Some((first, traces, claims)) = self.running.next().await.transpose()? else { return Ok(false) };
        let Some(claims) = claims else {
            self.unread += traces.len();
            self.batches_unread += 1;
            return Ok(true);
        };
        self.batches_read += 1;
        if self.batches_read.is_multiple_of(AT_ONCE) {
            self.services.progress.note(&format!("analysts: {} traces read", first + traces.len()));
        }
        for claim in claims {
            let known = claim.members().into_iter().filter_map(|(handle, steps)| {
                let shown = traces.get(handle.checked_sub(1)?)?;
                Some((first + handle, Some(Example::new(&shown.id, steps, &shown.excerpts))))
            });
            let finding = Finding { cause: claim.cause(), traces: known.collect() };
            match self.findings.entry(text::fold(&finding.cause.name)) {
                _ if finding.traces.is_empty() => {}
                Entry::Occupied(same) => same.into_mut().absorb(finding),
                Entry::Vacant(place) => drop(place.insert(finding)),
            }
        }
        Ok(true)
    }

    pub async fn finish(mut self, analysis: &mut Analysis) -> Result<()> {
        self.send().await?;
        while self.receive().await? {}
        let mut findings: Vec<Finding> = std::mem::take(&mut self.findings).into_values().collect();
        findings.sort_by_key(|finding| std::cmp::Reverse(finding.traces.len()));
        if self.batches_read > 1 && findings.len() > 1 {
            findings = self.merge(findings).await?;
        }
        (analysis.analyst, analysis.unread) = (Some(self.editor.name()), self.unread);
        analysis.causes.extend(findings.into_iter().map(|Finding { cause, traces }| Cause {
            count: traces.len(),
            examples: traces.into_values().flatten().take(EXAMPLES).collect(),
            ..cause
        }));
        Ok(())
    }

    /// A finding that the answer leaves out, or that does not fit in the mission, stays as it is.
    async fn merge(&self, findings: Vec<Finding>) -> Result<Vec<Finding>> {
        let each = (self.max_chars / findings.len()).max(120);
        let line = |(Finding { cause, traces }, number): (&Finding, usize)| {
            text::line(
                &format!("F{number} ({}) {}: {}", text::count(traces.len(), "trace"), cause.name, cause.why),
                each,
            )
        };
        let lines: Vec<String> = findings.iter().zip(1..).take(self.max_chars / each).map(line).collect();
        let values = json!({ "findings": text::fenced(&lines.join("\n")) });
        let mission = editor::mission(&self.services.project, MERGE.0, MERGE.1, values)?;
        let mut left: BTreeMap<usize, Finding> = (1..).zip(findings).collect();
        let mut merged = Vec::new();
        for claim in ask(self.editor, &mission, &Files::default()).await?.into_iter().flatten() {
            let mut members = claim.members().into_iter().filter_map(|(number, _)| left.remove(&number));
            let Some(mut whole) = members.next() else { continue };
            members.for_each(|member| whole.absorb(member));
            let (new, old) = (claim.cause(), whole.cause);
            let why = if new.why.is_empty() { old.why } else { new.why };
            let cause = Cause {
                why,
                owner: new.owner.or(old.owner),
                component: new.component.or(old.component),
                ..new
            };
            merged.push(Finding { cause, traces: whole.traces });
        }
        Ok(merged.into_iter().chain(left.into_values()).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_is_found_among_prose_and_its_handles_in_any_shape() {
        let said = r#"The form is {"causes": [...]}. Mine:
            ```json
            {"causes": [{"name": "x", "owner": "DOM", "component": "Skill", "traces": ["T2:4, 5", {"id": "t7"}, 9]}]}
            ``` That is all."#;
        let claim = &claims(said).unwrap()[0];
        assert_eq!(claim.members(), [(2, vec![4, 5]), (7, vec![])]);
        assert_eq!(
            (claim.cause().owner, claim.cause().component.as_deref()),
            (Some(Role::Dom), Some("skills"))
        );
        assert!(claims("I found three causes.").is_none());
    }
}
