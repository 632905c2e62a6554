//! Tasks from the moments at which the user corrected an agent.

use std::path::PathBuf;

use futures_util::{StreamExt, stream};
use serde_json::json;

use super::{Mined, Miner, Tried, Written};
use crate::{
    agent::logs::{
        self,
        saved::{self, Occasion},
    },
    analyze::corrections,
    base::{Kind, Result, secrets, text},
    cases::tasks::{self, Checkout, Criteria, Criterion, Start, Task},
    editor,
    executor::workspace::Workspace,
    git::{Oid, Repo},
    record::{Digest, Files, Trajectory},
    task_authoring::{Metadata, NewTask},
};

const MISSION: (&str, &str) =
    ("task-from-correction", include_str!("../../../templates/missions/task-from-correction.md"));
/// Below the tasks' folder. Git ignores it, since a log may hold what its user would not share.
const PRIVATE_FOLDER: &str = "from-logs";
const SESSION_CHARS: usize = 30_000;
const AT_ONCE: usize = 4;

/// A request, and what its user had to say about the work on it.
struct Moment {
    origin: String,
    session: String,
    request: String,
    corrections: Vec<String>,
    /// The session up to the last correction.
    told: String,
    occasion: Option<Occasion>,
}

impl Moment {
    /// It ends the task's name. A session that was resumed repeats its moments, and they get the same.
    fn id(&self) -> String {
        Digest::of([&self.request, &self.corrections[0]]).to_string()[..8].into()
    }
}

impl Miner<'_> {
    pub(super) async fn mine_logs(&self, mined: &mut Mined) -> Result<()> {
        let known = self.existing.iter().filter(|task| task.session.is_some());
        let mut seen: Vec<String> =
            known.filter_map(|task| task.name.rsplit('-').next()).map(String::from).collect();
        let count = seen.len();
        let moments = saved::sessions(&self.services.project.repo.folder()).into_iter().flat_map(moments);
        let fresh = moments.filter(|moment| {
            let is_new = !seen.contains(&moment.id());
            seen.push(moment.id());
            is_new
        });
        let tries = stream::iter(fresh).map(|moment| async move {
            Ok(Tried { task: self.try_moment(&moment).await?, origin: moment.origin })
        });
        self.collect(tries.buffered(AT_ONCE), count, mined).await
    }

    async fn try_moment(&self, moment: &Moment) -> Result<Result<NewTask, String>> {
        let project = &self.services.project;
        let Some(commit) = moment.occasion.as_ref().and_then(|occasion| commit_at(&project.repo, occasion))
        else {
            return Ok(Err("this clone has no commit of that time".into()));
        };
        let written = match &self.editor {
            None => {
                let criterion =
                    |words| format!("The user would have no cause to answer this work with: {words}");
                Written {
                    instruction: moment.request.clone(),
                    criteria: moment.corrections.iter().map(criterion).collect(),
                }
            }
            Some(editor) => {
                let quoted = |content: &String| text::fenced(&text::clip(content, SESSION_CHARS));
                let corrections: Vec<_> = moment.corrections.iter().map(quoted).collect();
                let values = json!({ "session": quoted(&moment.told), "request": quoted(&moment.request), "corrections": corrections });
                let mission = editor::mission(project, MISSION.0, MISSION.1, values)?;
                let fault = |it: &Written| {
                    let is_missing =
                        it.criteria.is_empty() || it.criteria.iter().any(|text| text.trim().is_empty());
                    is_missing.then(|| "a criterion is missing".into())
                };
                match self.write(editor, &mission, fault).await? {
                    Ok(written) => written,
                    Err(why) => return Ok(Err(why)),
                }
            }
        };
        let name = format!("{PRIVATE_FOLDER}/{}-{}", tasks::name_from(&written.instruction), moment.id());
        let list = written.criteria.into_iter().map(Criterion::new).collect();
        let metadata = Metadata {
            session: Some(moment.session.clone()),
            start: Some(self.working_start(&name, commit).await?),
            judge: Some(Criteria { list, ..Criteria::default() }),
            ..Metadata::default()
        };
        self.hide_from_git()?;
        Ok(Ok(NewTask { name, instruction: written.instruction, metadata, inputs: Vec::new() }))
    }

    /// A set-up that fails would stop every probe, and a judge needs none.
    async fn working_start(&self, name: &str, commit: Oid) -> Result<Checkout> {
        let start = Checkout { commit, setup: self.setup(commit)? };
        let case = Task::new(name.into(), String::new(), Start::At(start.clone())).into_case()?;
        match Workspace::prepare(self.services, &case, &self.services.project.working_harness()?).await {
            Ok(_) => Ok(start),
            Err(error) if error.kind == Kind::Input && start.setup.is_some() => {
                self.services
                    .progress
                    .note(&format!("{}; the task goes without it", text::line(&error.message, 200)));
                Ok(Checkout { commit, setup: None })
            }
            Err(error) => Err(error),
        }
    }

    /// Written again for each new task: that a user has shared some does not speak for the next.
    fn hide_from_git(&self) -> Result<()> {
        let mut files = Files::default();
        files.put(".gitignore", "# These tasks quote your sessions. Share one with `git add -f`.\n*\n");
        files.write(&self.root.join(PRIVATE_FOLDER))
    }
}

/// A log that cannot be read has none.
fn moments(file: PathBuf) -> Vec<Moment> {
    let Ok(bytes) = std::fs::read(&file) else { return Vec::new() };
    let log = String::from_utf8_lossy(&bytes);
    let trajectory = logs::read(&log).unwrap_or_default().trajectory;
    let mut found = corrections::find(&trajectory);
    found.retain(|correction| !correction.words.is_empty());
    let safe = |words: &str| secrets::redact(words).into_owned();
    let moment = |of_request: &[corrections::Correction]| {
        let (request, last) =
            (&trajectory.steps[of_request[0].request].message, of_request[of_request.len() - 1].at);
        let told = Trajectory { steps: trajectory.steps[..=last].to_vec(), ..Trajectory::default() };
        Moment {
            origin: format!("{}, step {}", file.display(), of_request[0].at + 1),
            session: trajectory.session.clone().unwrap_or_default(),
            request: safe(request),
            corrections: of_request.iter().map(|correction| safe(correction.words)).collect(),
            told: safe(&told.render(SESSION_CHARS)),
            occasion: saved::occasion(&log, request),
        }
    };
    found.chunk_by(|a, b| a.request == b.request).map(moment).collect()
}

/// What was checked out: by the reflog while that reaches so far, else by the log, else by the commits' dates.
fn commit_at(repo: &Repo, occasion: &Occasion) -> Option<Oid> {
    let time = occasion.time.as_second();
    let by_reflog = || {
        let moves = repo
            .run(&["reflog", "show", "--no-show-signature", "--date=unix", "--format=%H %gd", "HEAD", "--"])
            .ok()?;
        let mut moves = moves.lines().filter_map(|line| line.trim_end_matches('}').split_once(" HEAD@{"));
        repo.resolve(moves.find(|(_, at)| at.parse().is_ok_and(|at: i64| at <= time))?.0)
    };
    let by_date = || {
        let tip =
            occasion.branch.as_deref().and_then(|branch| repo.resolve(branch)).or(repo.resolve("HEAD"))?;
        repo.first_parents(tip).find(|commit| commit.time.as_second() <= time).map(|commit| commit.id)
    };
    by_reflog().or_else(|| repo.resolve(occasion.commit.as_deref()?)).or_else(by_date)
}
