//! `[editor] model`: the tool loop with file tools, or the same patches as JSON from a model without tools.

use std::{cell::RefCell, collections::BTreeSet, rc::Rc};

use serde::Deserialize;
use serde_json::{Value, json};

use super::{EVIDENCE, Ended, Job, JobFolders};
use crate::{
    agent::{
        file_tools::FileTools,
        tool_loop::{self, Finished, Limits, Steering, ToolResult, Toolbox},
    },
    base::{Error, Kind, Result, text},
    cases::attachment,
    model::{Account, Message, Model, System, Tool, ToolCall},
    record::{Digest, Failure, Ran},
    services::Services,
};

const WITH_TOOLS: &str = include_str!("../../templates/editor/tools.md");
const WITH_PATCHES: &str = include_str!("../../templates/editor/patches.md");
const READING: &str = include_str!("../../templates/editor/reading.md");

const TURNS: usize = 60;
const PATCH_TURNS: usize = 3;
/// Beyond the always-on text, which is always quoted, other files are quoted up to this many bytes.
const QUOTED_BYTES: usize = 40_000;
/// How many of the cases' images and PDFs an editor is shown, and their size in all. Every turn resends them.
const SHOWN_FILES: usize = 12;
const SHOWN_BYTES: usize = 12 << 20;

pub struct ModelEditor {
    services: Rc<Services>,
    model: Model,
}

impl ModelEditor {
    pub fn new(services: &Rc<Services>) -> Result<Self> {
        let model = services.models.open(&services.project.config.editor, Account::Editor)?;
        Ok(Self { services: services.clone(), model })
    }

    pub fn name(&self) -> String {
        self.model.name().into()
    }

    pub fn identity(&self) -> Digest {
        self.model.identity().with([WITH_TOOLS, WITH_PATCHES, READING].concat())
    }

    pub async fn run(&self, job: Job<'_>, folders: &JobFolders) -> Result<Ended> {
        let pictures = pictures(job);
        if !pictures.is_empty() {
            match self.edit(job, folders, &pictures).await {
                // Not every model can see.
                Err(error) if error.kind == Kind::Input => {}
                ended => return ended,
            }
        }
        self.edit(job, folders, &[]).await
    }

    async fn edit(&self, job: Job<'_>, folders: &JobFolders, opening: &[Message]) -> Result<Ended> {
        let files = FileTools::new(&folders.harness)?.with_read_only(EVIDENCE, &folders.evidence)?;
        let task = format!("{}Your role: {}\n\n{}", self.quoted_files(job), job.role.name(), job.mission);
        let edits = job.role.edits();
        if !self.model.refuses_tools() {
            let system = if edits { WITH_TOOLS } else { READING };
            let listed = format!("# Your files\n\n{}\n\n{task}", files.list("")?);
            match self.converse(job, system, &listed, &Tools { files: &files, edits, opening }).await {
                Err(error) if error.kind == Kind::Input && self.model.refuses_tools() => {}
                // Some servers drop the tools without a word. Their model then only talks of its edits.
                Ok(finished) if edits && only_talked(&finished) => {}
                finished => return Ok(ended(finished?, &files)),
            }
        }
        if edits {
            let why = if self.model.refuses_tools() { "takes no tools" } else { "called no tool" };
            self.services.progress.note(&format!(
                "The editor {} {why}, so it is asked for its edits as JSON. It cannot search the evidence.",
                self.model.name()
            ));
        }
        let paths: Vec<&str> = job.files.keys().map(String::as_str).collect();
        let patches =
            |schema| Patches { files: &files, edits, opening, schema, progress: RefCell::default() };
        let mut toolbox = patches(edits.then(|| patch_schema(&paths)));
        // After a long mission, a small model has lost sight of what it is to send.
        let (system, task) = match edits {
            true => (
                WITH_PATCHES,
                format!("{task}\n\nNow send the JSON object with your edits to: {}", paths.join(", ")),
            ),
            false => ("", task),
        };
        let mut finished = self.converse(job, system, &task, &toolbox).await;
        if edits && finished.as_ref().is_err_and(|error| error.kind == Kind::Input) {
            // Not every server takes a schema.
            toolbox = patches(None);
            finished = self.converse(job, system, &task, &toolbox).await;
        }
        let (finished, progress) = (finished?, toolbox.progress.into_inner());
        Ok(match progress.problem {
            _ if !edits || finished.failure.is_some() => ended(finished, &files),
            Some(problem) if progress.applied == 0 => {
                Ended::Failed(format!("gave no usable patch: {problem}"))
            }
            _ => Ended::Said { said: progress.reasons, opened: BTreeSet::new() },
        })
    }

    async fn converse(
        &self,
        job: Job<'_>,
        system: &str,
        task: &str,
        toolbox: &impl Toolbox,
    ) -> Result<Finished> {
        let salt = format!("{} {}", job.role.name(), job.salt);
        let limits = Limits { turns: TURNS, time: None, salt: Some(&salt) };
        match tool_loop::run(&self.model, &System::new(system), task, toolbox, limits).await? {
            Ran::Done(finished) => Ok(finished),
            Ran::Unavailable(reason) => Err(Error::stopped(format!("the editor is unavailable: {reason}"))
                .hint("run the same command later to resume")),
        }
    }

    /// Every editor needs to read the prompt, so quoting it saves a turn. It comes before the mission, where
    /// the provider's prefix cache can share it between editors.
    fn quoted_files(&self, job: Job) -> String {
        let (mut quoted, mut room) = (String::new(), QUOTED_BYTES);
        for (path, file) in job.files.iter().filter(|_| job.role.edits()) {
            let always_on =
                self.services.project.layout.component(path).is_some_and(|kind| kind.is_always_on());
            if let Some(text) = file.as_str().filter(|text| always_on || text.len() <= room) {
                room -= if always_on { 0 } else { text.len() };
                quoted += &format!("# The file {path}\n\n{}\n\n", text::fenced(&text.replace("\r\n", "\n")));
            }
        }
        quoted
    }
}

/// The files of the cases that the mission names first, each after its name.
fn pictures(job: Job) -> Vec<Message> {
    let mut files: Vec<_> = job.evidence.iter().collect();
    files.sort_by_cached_key(|(path, _)| job.mission.find(*path).unwrap_or(usize::MAX));
    let (mut shown, mut room) = (Vec::new(), SHOWN_BYTES);
    for (path, file) in files {
        let fits = shown.len() < SHOWN_FILES && file.bytes.len() <= room;
        if let Some(upload) = fits.then(|| attachment::in_evidence(path, &file.bytes)).flatten() {
            room -= file.bytes.len();
            shown.push([Message::User(format!("{path}:")), Message::File(upload)]);
        }
    }
    shown.concat()
}

fn only_talked(finished: &Finished) -> bool {
    let opening = text::fold(finished.answer.trim_start_matches(|c: char| !c.is_alphanumeric()));
    finished.failure.is_none()
        && finished.trajectory.calls().next().is_none()
        && !opening.starts_with("no change")
}

fn ended(finished: Finished, files: &FileTools) -> Ended {
    let Some(failure) = finished.failure else {
        let evidence = |name: &String| Some(name.strip_prefix(EVIDENCE)?.trim_start_matches('/').to_owned());
        return Ended::Said {
            said: finished.answer,
            opened: files.opened().iter().filter_map(evidence).collect(),
        };
    };
    let last = finished.trajectory.steps.last();
    let only_reasoned =
        last.is_some_and(|step| step.reasoning.is_some() && step.message.is_empty() && step.calls.is_empty());
    let reason = match failure {
        Failure::CutOff | Failure::Timeout if only_reasoned => {
            "only reasoned until its time or tokens ran out; lower its reasoning effort in [editor] params"
        }
        Failure::CutOff => "was cut off; raise its output limit in [editor] params",
        Failure::Timeout => "did not finish in time",
        Failure::TooLong => "cannot take so long a request; lower [round] evidence_chars",
        other => other.describe(),
    };
    Ended::Failed(finished.detail.map_or(reason.into(), |detail| format!("{reason} ({detail})")))
}

/// The file tools; for a role that only speaks, those that read.
struct Tools<'a> {
    files: &'a FileTools,
    edits: bool,
    opening: &'a [Message],
}

impl Toolbox for Tools<'_> {
    fn opening(&self) -> Vec<Message> {
        self.opening.into()
    }

    fn tools(&self) -> Vec<Tool> {
        let offered = |tool: &Tool| self.edits || ["list", "read", "search"].contains(&tool.name.as_str());
        self.files.tools().into_iter().filter(offered).collect()
    }

    async fn run(&self, call: &ToolCall) -> Result<ToolResult> {
        self.files.run(call).await
    }

    async fn before_request(&self, turn: usize) -> Result<Steering> {
        let note =
            (turn + 5 == TURNS).then(|| "You have five turns left. Finish, and give your answer.".into());
        Ok(Steering { note, model: None })
    }
}

/// No tools: the answer holds the patches, and those that fail go back to the model.
struct Patches<'a> {
    files: &'a FileTools,
    edits: bool,
    opening: &'a [Message],
    schema: Option<Value>,
    progress: RefCell<PatchProgress>,
}

#[derive(Default)]
struct PatchProgress {
    answers: usize,
    applied: usize,
    reasons: String,
    problem: Option<String>,
}

#[derive(Deserialize)]
struct PatchAnswer {
    #[serde(default)]
    reasons: String,
    edits: Vec<serde_json::Map<String, Value>>,
}

/// Small models invent paths, so only `create` may name one that does not exist.
fn patch_schema(paths: &[&str]) -> Value {
    let object = |properties: Value| {
        let required: Vec<_> =
            properties.as_object().into_iter().flat_map(|all| all.keys().cloned()).collect();
        json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false })
    };
    let (string, one_of) =
        (json!({ "type": "string" }), |values: &[&str]| json!({ "type": "string", "enum": values }));
    let edits = [
        object(
            json!({ "action": one_of(&["replace"]), "path": one_of(paths), "old": string, "new": string }),
        ),
        object(json!({ "action": one_of(&["create"]), "path": string, "new": string })),
        object(json!({ "action": one_of(&["delete"]), "path": one_of(paths) })),
    ];
    object(json!({ "reasons": string, "edits": { "type": "array", "items": { "anyOf": edits } } }))
}

impl Patches<'_> {
    /// Returns what went wrong.
    async fn apply(&self, answer: &str) -> Result<Vec<String>> {
        let json = &answer[answer.find('{').unwrap_or(0)..];
        let answer = match PatchAnswer::deserialize(&mut serde_json::Deserializer::from_str(json)) {
            Ok(answer) => answer,
            Err(error) => return Ok(vec![format!("That is not the JSON object asked for: {error}.")]),
        };
        let mut problems = Vec::new();
        for (edit, number) in answer.edits.into_iter().zip(1..) {
            let name = edit.get("action").and_then(Value::as_str).unwrap_or("replace").to_owned();
            match self.run(&ToolCall { id: String::new(), name, arguments: edit.into() }).await? {
                ToolResult { text, is_error: true } => problems.push(format!("Edit {number}: {text}")),
                _ => self.progress.borrow_mut().applied += 1,
            }
        }
        let reasons = &mut self.progress.borrow_mut().reasons;
        if !reasons.contains(&answer.reasons) {
            *reasons = format!("{reasons}\n{}", answer.reasons);
        }
        Ok(problems)
    }
}

impl Toolbox for Patches<'_> {
    fn opening(&self) -> Vec<Message> {
        self.opening.into()
    }

    fn tools(&self) -> Vec<Tool> {
        Vec::new()
    }

    async fn run(&self, call: &ToolCall) -> Result<ToolResult> {
        self.files.run(call).await
    }

    fn schema(&self) -> Option<Value> {
        self.schema.clone()
    }

    async fn before_finish(&self, answer: &str) -> Result<Option<String>> {
        let problems = if self.edits { self.apply(answer).await? } else { Vec::new() };
        let mut progress = self.progress.borrow_mut();
        progress.answers += 1;
        progress.problem = problems.first().cloned();
        let again = !problems.is_empty() && progress.answers < PATCH_TURNS;
        Ok(again.then(|| {
            format!(
                "{}\nAny other edits were applied. Send only the corrected ones, as JSON.",
                problems.join("\n")
            )
        }))
    }
}
