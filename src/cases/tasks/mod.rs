//! Tasks for an agent: folders of our own, Harbor's, and references to a past commit.

mod container;
mod criteria;
mod fix;
mod inline;
mod trigger;

use std::{
    collections::BTreeMap,
    fs,
    io::Read,
    os::unix::{ffi::OsStrExt, fs::PermissionsExt},
    path::{Path, PathBuf},
};

pub use container::{Container, relocate};
pub use criteria::{Criteria, Criterion};
pub use fix::Fix;
use serde::{Deserialize, Serialize};
pub use trigger::Trigger;
use walkdir::WalkDir;

use super::{Case, Input};
use crate::{
    base::{AtPath, Error, Result, text},
    config::{FILE_NAME, Runner},
    document,
    git::Oid,
    harness::Project,
    record::{Digest, Split},
};

pub const INSTRUCTION: &str = "instruction.md";
pub const SETTINGS: &str = "task.toml";
/// A folder with one of these is a task.
const MARKS: [&str; 3] = [INSTRUCTION, SETTINGS, "tests/test.sh"];
const DEFAULT_DOMAIN: &str = "general";
const MAX_TEXT_BYTES: u64 = 1 << 20;
/// Harbor's default.
const VERIFIER_SECONDS: f64 = 600.0;

#[derive(Clone, Debug)]
pub struct Task {
    /// Its folder's path below `[data] tasks`.
    pub name: String,
    pub instruction: String,
    /// `solve` takes the tasks of one domain in order.
    pub domain: String,
    /// Seconds for the agent.
    pub timeout: Option<f64>,
    pub workspace: Start,
    pub verifier: Option<Verifier>,
    pub criteria: Option<Criteria>,
    pub trigger: Option<Trigger>,
    /// A change that makes it fail is refused.
    pub must_pass: bool,
    /// Its side of the split, where its name is not to decide that.
    pub pinned: Option<Split>,
    /// The logged session of an agent that it was made of.
    pub session: Option<String>,
    /// A task given as a sentence has none.
    pub folder: Option<PathBuf>,
    pub container: Container,
}

/// What the agent finds in its workspace.
#[derive(Clone, Debug)]
pub enum Start {
    Files(Vec<Placed>),
    Before(Fix),
    At(Checkout),
}

/// `[metadata.start]` in `task.toml`: the files of a commit.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Checkout {
    pub commit: Oid,
    /// A shell command that is run once, on those files.
    pub setup: Option<String>,
}

/// A file or folder, and where in the workspace its copy goes.
#[derive(Clone, Debug, PartialEq)]
pub struct Placed {
    pub from: PathBuf,
    pub to: PathBuf,
}

#[derive(Clone, Debug)]
pub struct Verifier {
    pub tests: Tests,
    pub timeout: f64,
    pub env: BTreeMap<String, String>,
}

#[derive(Clone, Debug)]
pub enum Tests {
    /// A folder that holds `test.sh`.
    Folder(PathBuf),
    Of(Fix),
}

/// The keys of Harbor's `task.toml` that matter here. Others are Harbor's business.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Settings {
    metadata: Metadata,
    agent: Phase,
    verifier: Phase,
    environment: container::Environment,
    steps: Vec<toml::Table>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Metadata {
    domain: Option<toml::Value>,
    category: Option<toml::Value>,
    must_pass: bool,
    split: Option<toml::Value>,
    session: Option<toml::Value>,
    fix: Option<Fix>,
    start: Option<Checkout>,
    judge: Option<Criteria>,
    skill: Option<toml::Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Phase {
    timeout_sec: Option<f64>,
    env: BTreeMap<String, String>,
    import_path: Option<String>,
}

/// The folder that `[data] tasks` names.
pub fn root(project: &Project) -> Result<PathBuf> {
    let folder = project.config.data.tasks.as_ref().ok_or_else(|| {
        Error::input(format!("{FILE_NAME} names no folder of tasks"))
            .hint(r#"set tasks = "tasks/" under [data]"#)
    })?;
    Ok(project.config.root.join(folder))
}

/// Whether `[data] tasks` names a folder with no task in it, as it does straight after `init`.
pub fn has_none_yet(project: &Project) -> bool {
    root(project).is_ok_and(|root| {
        let mut entries = WalkDir::new(root).follow_links(true).into_iter().flatten();
        !entries.any(|entry| MARKS.iter().any(|mark| entry.path().ends_with(mark)))
    })
}

/// Every task below `[data] tasks`, by name.
pub fn load(project: &Project) -> Result<Vec<Case>> {
    let root = root(project)?;
    let mut cases = find(&root, &root)?.into_iter().map(Task::into_case).collect::<Result<Vec<_>>>()?;
    // By name, so that a corrected task stays on its side; a copy follows its original.
    let mut sides = BTreeMap::new();
    for case in &mut cases {
        let side = || super::split_of(Digest::of([&case.id]), project.config.data.holdout);
        let pinned = case.task().and_then(|task| task.pinned);
        case.split = pinned.unwrap_or_else(|| *sides.entry(case.key).or_insert_with(side));
    }
    Ok(cases)
}

/// The tasks at or below `folder`, named by their path from `root`. There is at least one.
pub fn find(root: &Path, folder: &Path) -> Result<Vec<Task>> {
    let none = || {
        Error::input(format!("there is no task in {}", folder.display()))
            .hint(format!("run `git harness tasks mine`, or make a folder there that holds {INSTRUCTION}"))
    };
    let root = &root.canonicalize().map_err(|_| none())?;
    let (mut tasks, mut pending) = (Vec::new(), vec![folder.canonicalize().at(folder)?]);
    while let Some(folder) = pending.pop() {
        if MARKS.iter().any(|part| folder.join(part).exists()) {
            let own = Path::new(folder.file_name().unwrap_or_default());
            let name = folder.strip_prefix(root).ok().filter(|_| folder != *root).unwrap_or(own);
            tasks.push(Task::read(&folder, &name.to_string_lossy())?);
            continue;
        }
        for entry in fs::read_dir(&folder).at(&folder)? {
            let entry = entry.at(&folder)?;
            if entry.path().is_dir() && !entry.file_name().as_bytes().starts_with(b".") {
                pending.push(entry.path());
            }
        }
    }
    tasks.sort_by(|a, b| a.name.cmp(&b.name));
    if tasks.is_empty() { Err(none()) } else { Ok(tasks) }
}

impl Task {
    /// A task with no folder and no verifier.
    pub fn new(name: String, instruction: String, workspace: Start) -> Self {
        Self {
            name,
            instruction,
            domain: DEFAULT_DOMAIN.into(),
            timeout: None,
            workspace,
            verifier: None,
            criteria: None,
            trigger: None,
            must_pass: false,
            pinned: None,
            session: None,
            folder: None,
            container: Container::default(),
        }
    }

    pub fn read(folder: &Path, name: &str) -> Result<Self> {
        let invalid =
            |problem: &str, remedy: &str| Error::input(format!("task {name}: {problem}")).hint(remedy);
        let settings: Settings = toml::from_str(&read_text(&folder.join(SETTINGS))?.unwrap_or_default())
            .map_err(|error| {
                invalid(&format!("{SETTINGS}: {}", error.to_string().trim()), "correct that line")
            })?;
        let timeouts = [settings.agent.timeout_sec, settings.verifier.timeout_sec];
        if !timeouts.into_iter().flatten().all(|seconds| seconds > 0.0 && seconds < 1e7) {
            return Err(invalid("timeout_sec is out of range", "give a positive number of seconds"));
        }
        let mut container = Container::read(folder, &settings.environment, settings.verifier.import_path)?;
        let mut instruction = read_text(&folder.join(INSTRUCTION))?.unwrap_or_default();
        for step in &settings.steps {
            let step = step.get("name").and_then(toml::Value::as_str).unwrap_or_default();
            instruction +=
                &read_text(&folder.join("steps").join(step).join(INSTRUCTION))?.unwrap_or_default();
            container.needed_for = Some("it has several steps".into());
        }
        let instruction = container.localize(&instruction);
        if instruction.is_empty() {
            return Err(invalid(
                &format!("{INSTRUCTION} is missing or empty"),
                "write there what the agent must do",
            ));
        }

        let (inputs, tests) = (folder.join("workspace"), folder.join("tests"));
        let (workspace, tests) = match settings.metadata.fix {
            Some(fix) => (Start::Before(fix.clone()), Some(Tests::Of(fix))),
            None => {
                let scripted = tests.join("test.sh").is_file()
                    || !settings.steps.is_empty()
                    || container.verifier.is_some();
                if tests.exists() && !scripted {
                    return Err(invalid("tests/ holds no test.sh", "add the script that runs those tests"));
                }
                let own = inputs.is_dir().then(|| Placed { from: inputs, to: PathBuf::new() });
                let placed = container.copies.iter().cloned().chain(own).collect();
                let start = settings.metadata.start.map_or(Start::Files(placed), Start::At);
                (start, scripted.then_some(Tests::Folder(tests)))
            }
        };
        let criteria = settings.metadata.judge;
        if let Some(problem) = criteria.as_ref().and_then(Criteria::problem) {
            return Err(invalid(problem, "correct [metadata.judge] in its task.toml"));
        }
        // `[metadata]` is free-form in Harbor, where `skill` may be a mere tag.
        let trigger = settings.metadata.skill.filter(toml::Value::is_table).map(Trigger::deserialize);
        let mut trigger = trigger.transpose().map_err(|error| {
            invalid(&format!("[metadata.skill]: {}", error.message()), "give name, and loads = true or false")
        })?;
        if let Some(trigger) = &mut trigger {
            if trigger.within == Some(0) {
                return Err(invalid("[metadata.skill] within is 0", "give a number of tool calls from 1"));
            }
            let is_all = tests.is_none() && criteria.is_none();
            trigger.within = trigger.within.or(is_all.then_some(Trigger::USUAL_CALLS));
        }
        let named = [&settings.metadata.domain, &settings.metadata.category];
        let domain = named.into_iter().find_map(|value| value.as_ref()?.as_str());
        let timeout = settings.verifier.timeout_sec.unwrap_or(VERIFIER_SECONDS);
        Ok(Self {
            name: name.into(),
            instruction,
            domain: domain.or(name.split_once('/').map(|(group, _)| group)).unwrap_or(DEFAULT_DOMAIN).into(),
            timeout: settings.agent.timeout_sec,
            workspace,
            verifier: tests.map(|tests| Verifier { tests, timeout, env: settings.verifier.env }),
            criteria,
            trigger,
            must_pass: settings.metadata.must_pass,
            // Harbor's data sets use the key for their own parts, such as "test".
            pinned: settings.metadata.split.and_then(|side| Split::deserialize(side).ok()),
            session: settings.metadata.session.as_ref().and_then(toml::Value::as_str).map(Into::into),
            folder: Some(folder.to_owned()),
            container,
        })
    }

    /// Whether it has a score of its own, and not just a judge's preference over another version.
    pub fn is_scored(&self) -> bool {
        self.verifier.is_some() || self.criteria.is_some() || self.trigger.is_some()
    }

    /// The trigger, if nothing else is asked. The run may then stop as soon as that is settled.
    pub fn sole_trigger(&self) -> Option<&Trigger> {
        self.trigger.as_ref().filter(|_| self.verifier.is_none() && self.criteria.is_none())
    }

    /// The input files as text, in about `max_chars`.
    pub fn inputs_text(&self, max_chars: usize) -> String {
        let Start::Files(placed) = &self.workspace else { return "The input is a repository.".into() };
        let mut inputs = BTreeMap::new();
        for Placed { from, to } in placed {
            for entry in WalkDir::new(from).into_iter().flatten().filter(|entry| entry.file_type().is_file())
            {
                let name: PathBuf = to.components().chain(entry.relative_path().components()).collect();
                inputs.insert(name.to_string_lossy().into_owned(), entry.into_path());
            }
        }
        let read =
            |name: &str| ("input", document::read(&inputs[name]).unwrap_or_else(|| "[too large]".into()));
        document::excerpts(&Vec::from_iter(inputs.keys().cloned()), read, max_chars).join("\n\n")
    }

    /// A training case. Its key covers the verifier too, since a reward is cached with its attempt.
    pub fn into_case(self) -> Result<Case> {
        let mut key = Digest::of([&self.instruction]);
        match (&self.folder, &self.workspace) {
            (Some(folder), _) => {
                for part in [SETTINGS, "workspace", "environment", "tests", "steps"] {
                    key = key.with(content(&folder.join(part))?.bytes());
                }
                if let Some(code) = &self.container.grading_code {
                    key = key.with(content(code)?.bytes());
                }
            }
            (None, Start::Before(fix)) => key = key.with(Digest::of_json(fix).bytes()),
            (None, Start::At(checkout)) => key = key.with(Digest::of_json(checkout).bytes()),
            (None, Start::Files(placed)) => {
                for Placed { from, to } in placed {
                    key = key.with(to.as_os_str().as_bytes()).with(content(from)?.bytes());
                }
            }
        }
        let id = self.name.clone();
        Ok(Case {
            id,
            key,
            split: Split::Train,
            must_pass: self.must_pass,
            input: Input::Task(Box::new(self)),
            expected: Vec::new(),
        })
    }
}

/// Fails if a task has files or a verifier, and `executor` is a model that could not touch them.
pub fn require_tools(cases: &[Case], executor: &Runner) -> Result<()> {
    let tells_calls = executor.agent.is_some() || executor.harbor.is_some();
    if let Some(task) =
        cases.iter().filter_map(Case::task).find(|task| task.trigger.is_some() && !tells_calls)
    {
        let problem =
            format!("task {} asks whether a skill loads, and the executor reports no tool calls", task.name);
        return Err(Error::input(problem)
            .hint(r#"set agent = "builtin", "claude", "codex" or "opencode" under [executor]"#));
    }
    let in_words = |task: &Task| {
        task.verifier.is_none() && matches!(&task.workspace, Start::Files(files) if files.is_empty())
    };
    match cases.iter().filter_map(Case::task).find(|task| executor.is_plain_model() && !in_words(task)) {
        Some(task) => Err(Error::input(format!(
            "task {} works on files, and the executor is a model with no tools",
            task.name
        ))
        .hint(r#"add agent = "builtin" under [executor]"#)),
        None => Ok(()),
    }
}

/// A folder name from the first words of `text`.
pub fn name_from(text: &str) -> String {
    let lower = text.lines().next().unwrap_or_default().to_lowercase();
    let words: Vec<&str> =
        lower.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let name: String = words.join("-").chars().take(40).collect();
    if name.is_empty() { "task".into() } else { name.trim_end_matches('-').into() }
}

/// The text of a file, if there is one.
fn read_text(path: &Path) -> Result<Option<String>> {
    let Ok(metadata) = path.metadata() else { return Ok(None) };
    if metadata.len() > MAX_TEXT_BYTES {
        return Err(Error::input(format!("{} is larger than 1 MiB", path.display()))
            .hint("put large inputs in the task's workspace/ folder"));
    }
    text::read(path).map(Some)
}

/// Names all that is at or below `root`, without holding a large file in memory.
fn content(root: &Path) -> Result<Digest> {
    let mut digest = Digest::default();
    if !root.exists() {
        return Ok(digest);
    }
    let root = &root.canonicalize().at(root)?;
    let mut block = Vec::new();
    for entry in WalkDir::new(root).sort_by_file_name() {
        let entry = entry.at(root)?;
        let path = entry.path();
        digest = digest.with(entry.relative_path().as_os_str().as_bytes());
        if entry.file_type().is_symlink() {
            digest = digest.with(fs::read_link(path).at(path)?.as_os_str().as_bytes());
        } else if entry.file_type().is_file() {
            let file = fs::File::open(path).at(path)?;
            digest = digest.with([u8::from(file.metadata().at(path)?.permissions().mode() & 0o100 != 0)]);
            while (&file).take(1 << 20).read_to_end(&mut block).at(path)? > 0 {
                digest = digest.with(&block);
                block.clear();
            }
        }
    }
    Ok(digest)
}
