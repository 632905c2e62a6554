//! Tasks from the commits whose tests fail before them and pass after them.

use std::{cell::Cell, collections::HashSet};

use futures_util::{StreamExt, stream};
use serde_json::json;

use super::{Mined, Miner, Tried, toolchain::Toolchain};
use crate::{
    base::{Error, Kind, Result, file_name, secrets, text},
    cases::tasks::{self, Fix, Start},
    editor,
    git::Oid,
    harness::Paths,
    record::Digest,
    task_authoring::past_fix::PastFix,
};

const MISSION: (&str, &str) =
    ("task-from-commit", include_str!("../../../templates/missions/task-from-commit.md"));
/// A commit that changes more is a merge of many needs, or a sweep.
const MAX_CODE_FILES: usize = 10;
const MAX_DIFF_CHARS: usize = 30_000;
const MAX_AT_ONCE: usize = 8;
/// If the set-up fails this often before it ever works, the fault is not in the commits.
const MAX_FAILED_SETUPS: usize = 5;
/// A shorter line of the fix may well be in an instruction by chance.
const MIN_TELLING_CHARS: usize = 16;

impl Miner<'_> {
    pub(super) async fn mine_history(&self, mined: &mut Mined) -> Result<()> {
        let repo = &self.services.project.repo;
        let fixed = |task: &tasks::Task| {
            if let Start::Before(fix) = &task.workspace { Some(fix.commit) } else { None }
        };
        let known: HashSet<Oid> = self.existing.iter().filter_map(fixed).collect();
        if self.options.test.is_none() && Toolchain::at(repo, repo.head()?)?.is_none() {
            let problem = "this is no Python, Node or Rust project, so the test command cannot be inferred";
            if mined.added.is_empty() {
                return Err(
                    Error::input(problem).hint("give it with --test CMD, and what it needs with --setup CMD")
                );
            }
            self.services.progress.note(problem);
            return Ok(());
        }
        let commits = repo.run(&["rev-list", "--no-merges", "--min-parents=1", "HEAD", "--", "."])?;
        let commits = commits.lines().map(|id| Oid::try_from(id.to_owned())).collect::<Result<Vec<_>>>()?;
        let usual_tests = Paths::new(Fix::USUAL_TESTS)?;
        let unknown = commits.into_iter().filter(|commit| !known.contains(commit));
        let candidates = unknown.filter_map(|commit| self.candidate(commit, &usual_tests).transpose());
        let failed_setups = &Cell::new(known.is_empty().then_some(0));
        let at_once = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_AT_ONCE);
        let tries =
            stream::iter(candidates).map(|past| async move { self.try_commit(past?, failed_setups).await });
        self.collect(tries.buffered(at_once), known.len(), mined).await
    }

    /// A commit of a fair size that changes both code and tests.
    fn candidate(&self, commit: Oid, usual_tests: &Paths) -> Result<Option<PastFix>> {
        let project = &self.services.project;
        let mut fix = Fix {
            commit,
            test: self.options.test.clone().unwrap_or_default(),
            setup: None,
            tests: Vec::new(),
        };
        // A shallow clone ends somewhere.
        let Ok(parent) = fix.parent(&project.repo) else { return Ok(None) };
        let changed = project.repo.changed_paths(parent, commit)?;
        let (tests, code): (Vec<_>, Vec<_>) = changed.iter().partition(|path| usual_tests.matches(path));
        let code = code.into_iter().filter(|path| is_code(path)).count();
        if !(1..=MAX_CODE_FILES).contains(&code)
            || changed.iter().any(|path| path.starts_with("../") && is_code(path))
            || tests.is_empty() && fix.with_inline_tests(&project.repo, &changed)?.is_empty()
        {
            return Ok(None);
        }
        let toolchain = Toolchain::at(&project.repo, commit)?;
        if self.options.test.is_none() {
            let inferred = toolchain.as_ref().map(|toolchain| toolchain.test(&tests)).transpose()?;
            let Some(test) = inferred.flatten() else { return Ok(None) };
            fix.test = test;
        }
        fix.setup = self.setup(parent)?;
        PastFix::new(project, fix).map(Some)
    }

    pub(super) fn setup(&self, commit: Oid) -> Result<Option<String>> {
        if let Some(given) = &self.options.setup {
            return Ok(Some(given.clone()).filter(|given| !given.is_empty()));
        }
        match (Toolchain::at(&self.services.project.repo, commit)?, &self.options.test) {
            (Some(toolchain), Some(test)) if !toolchain.is_needed_by(test)? => Ok(None),
            (toolchain, _) => toolchain.map(|it| it.setup()).transpose(),
        }
    }

    /// `failed_setups` is `None` once a set-up has worked.
    async fn try_commit(&self, past: PastFix, failed_setups: &Cell<Option<usize>>) -> Result<Tried> {
        let (project, cache) = (&self.services.project, &self.services.models.cache);
        let commit = project.repo.commit(past.fix.commit)?;
        let (name, origin) = (
            tasks::name_from(commit.subject()),
            format!("{} {}", commit.id.short(), text::line(commit.subject(), 60)),
        );
        let passed_over = |why: String| Ok(Tried { origin: origin.clone(), task: Err(why) });
        let code: Vec<String> = past.to_change.iter().filter(|path| is_code(path)).cloned().collect();
        let (fix, tests) = (self.diff(&past.fix, &code)?, self.diff(&past.fix, &past.tests)?);
        if fix.len() > MAX_DIFF_CHARS {
            return passed_over("the change is too large".into());
        }

        let sandbox = &project.config.sandbox;
        let key = Digest::of_json(&(
            "proof",
            &past.fix,
            sandbox.enabled,
            sandbox.network,
            &sandbox.read,
            &sandbox.env,
        ));
        let objection: Option<String> = match cache.get(key) {
            Some(known) => known,
            None => match past.objection(self.services, &name, true).await {
                Ok(objection) => objection.map(|error| error.message),
                // It is not cached: the network may have been down.
                Err(error) if error.kind == Kind::Input => {
                    failed_setups.set(failed_setups.get().map(|count| count + 1));
                    if failed_setups.get() == Some(MAX_FAILED_SETUPS) {
                        return Err(error.hint("no set-up has worked yet: give one with --setup CMD, or let it have more with `read` and `env` under [sandbox]"));
                    }
                    return passed_over(error.message);
                }
                Err(error) => return Err(error),
            },
        };
        failed_setups.set(None);
        cache.put(key, &objection)?;
        if let Some(objection) = objection {
            return passed_over(objection);
        }

        let mut task = past.task(name, &commit.message);
        if let Some(editor) = &self.editor {
            let quoted = |content: &str| text::fenced(&text::clip(&secrets::redact(content), MAX_DIFF_CHARS));
            let values =
                json!({ "message": quoted(&commit.message), "fix": quoted(&fix), "tests": quoted(&tests) });
            let mission = editor::mission(project, MISSION.0, MISSION.1, values)?;
            let quote = |instruction: &str| quoted_line(instruction, &fix, &tests);
            let fault = |it: &super::Written| {
                quote(&it.instruction).map(|line| format!("it gives away this line of the fix: {line}"))
            };
            match self.write(editor, &mission, fault).await? {
                Ok(written) => task.instruction = written.instruction,
                Err(why) => return passed_over(why),
            }
        }
        Ok(Tried { origin, task: Ok(task) })
    }

    fn diff(&self, fix: &Fix, paths: &[String]) -> Result<String> {
        if paths.is_empty() {
            return Ok(String::new());
        }
        let repo = &self.services.project.repo;
        let (parent, commit) = (fix.parent(repo)?.to_string(), fix.commit.to_string());
        let diff =
            ["--literal-pathspecs", "diff-tree", "-r", "--patch", "--relative", &parent, &commit, "--"];
        repo.run(&diff.into_iter().chain(paths.iter().map(String::as_str)).collect::<Vec<_>>())
    }
}

/// Not a document, a lock file or a tool's setting.
fn is_code(path: &str) -> bool {
    let name = file_name(path);
    let is_other =
        [".md", ".rst", ".txt", ".lock", "-lock.json", "-lock.yaml"].iter().any(|end| name.ends_with(end));
    !is_other && !path.split('/').any(|part| part.starts_with('.') && part != ".." || part == "docs")
}

/// A statement that the fix adds and the instruction repeats. A signature is no secret, and nor is what the tests show.
fn quoted_line(instruction: &str, fix: &str, tests: &str) -> Option<String> {
    let squeezed = |text: &str| text.replace(char::is_whitespace, "");
    let (instruction, tests) = (squeezed(instruction), squeezed(tests));
    let declares = |line: &str| {
        let first = line.split(' ').find(|word| !["pub", "export", "default", "async"].contains(word));
        first.is_some_and(|word| {
            ["def", "class", "fn", "function", "func", "struct", "enum", ">>>", "///"].contains(&word)
        })
    };
    let added = fix.lines().filter_map(|line| line.strip_prefix('+')).map(str::trim);
    let mut statements = added.filter(|line| line.contains(['=', '(']) && !declares(line));
    let is_told = |line: String| {
        line.len() >= MIN_TELLING_CHARS && instruction.contains(&line) && !tests.contains(&line)
    };
    statements.find(|line| is_told(squeezed(line.trim_end_matches([';', ',', ':', '{'])))).map(String::from)
}
