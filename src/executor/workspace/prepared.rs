//! A past commit's files, exported and set up once, then copied for every attempt.

use std::{
    fs,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::copy::{clear, copy};
use crate::{
    base::{AtPath, Error, Result, blocking, lock},
    cases::tasks::{Checkout, Fix},
    git::{self, Oid},
    harness::Project,
    process::{Program, Sandbox, Scratch},
    record::{Digest, File, Files},
    services::Services,
};

const SETUP_TIMEOUT: Duration = Duration::from_secs(3600);
const MAX_SCRIPT_BYTES: u64 = 1 << 20;
/// Agents load these by themselves, whether or not the config lists them today.
const AGENT_FILES: [&str; 8] =
    ["CLAUDE.md", "AGENTS.md", "GEMINI.md", ".claude", ".agents", ".codex", ".opencode", ".gemini"];

#[derive(Serialize, Deserialize)]
pub struct Prepared {
    #[serde(skip)]
    folder: PathBuf,
    /// Where the set-up ran.
    built_at: String,
    /// The scripts and links that name that place, as a virtual environment's do.
    mentions: Vec<String>,
}

impl Prepared {
    /// With `fix`, its tests are kept beside the files.
    pub async fn get(services: &Services, name: &str, start: &Checkout, fix: Option<&Fix>) -> Result<Self> {
        let Project { repo, config, layout } = &services.project;
        start.require_commit(repo)?;
        let sources: Vec<&str> = config.data.sources().collect();
        let key = Digest::of_json(&(
            start,
            fix.map(|fix| (fix.commit, &fix.tests)),
            repo.prefix(),
            layout.roots(),
            sources,
        ));
        let folder = repo.state_dir().join("prepared").join(key.to_string());
        // Versions are probed side by side; one sets up while the others wait.
        let _lock = lock(&folder.with_extension("lock")).await?;
        let record = folder.join("prepared.json");
        if let Some(done) = fs::read(&record).ok().and_then(|json| serde_json::from_slice(&json).ok()) {
            return Ok(Self { folder, ..done });
        }
        clear(&folder)?;
        let prepared = Self::build(services, name, start, fix, folder).await?;
        fs::write(&record, serde_json::to_vec(&prepared).at(&record)?).at(&record)?;
        Ok(prepared)
    }

    async fn build(
        services: &Services,
        name: &str,
        start: &Checkout,
        fix: Option<&Fix>,
        folder: PathBuf,
    ) -> Result<Self> {
        let project = &services.project;
        let (_scratch, source) = export(project, start.commit).await?;
        let mut prepared = Self { folder, built_at: source.display().to_string(), mentions: Vec::new() };
        let top = source.clone();
        blocking(move || backdate(&top).and_then(|()| git::start_history(&top))).await?;
        if let Some(command) = &start.setup {
            services.progress.note(&format!("setting up {name}: {command}"));
            set_up(project, name, command, &source).await?;
            prepared.mentions = mentions(&source, &prepared.built_at);
        }
        let files = prepared.files();
        blocking(move || copy(&source, &files, |_| true)).await?;

        if let Some(fix) = fix {
            let (_scratch, source) = export(project, fix.commit).await?;
            let tests = fix.test_paths()?;
            copy(&source, &prepared.tests(), |path| tests.matches(&path.to_string_lossy()))?;
        }
        Ok(prepared)
    }

    /// The commit's files, without harness, data or history.
    pub fn files(&self) -> PathBuf {
        self.folder.join("files")
    }

    /// The fix's tests.
    pub fn tests(&self) -> PathBuf {
        self.folder.join("tests")
    }

    /// Makes what the set-up installed point into `workspace`, a copy of [`Prepared::files`].
    pub fn relocate(&self, workspace: &Path) -> Result<()> {
        let mut files = Files::default();
        for path in &self.mentions {
            let file = File::read(&workspace.join(path))?;
            files.insert(
                path.clone(),
                file.with(file.text().replace(&self.built_at, &workspace.to_string_lossy())),
            );
        }
        files.write(workspace)
    }
}

/// The config's folder as `commit` holds it, but for harness and data, inside a scratch folder.
async fn export(project: &Project, commit: Oid) -> Result<(Scratch, PathBuf)> {
    let scratch = Scratch::new("export")?;
    let (folder, top) = (project.repo.folder(), scratch.path().join("repo"));
    let inside: PathBuf = top.join(project.repo.prefix()).components().collect();
    fs::create_dir_all(&inside).at(&inside)?;
    blocking(move || git::export(&folder, commit, &top)).await?;
    remove(&inside, |path| {
        let is_agents = AGENT_FILES.iter().any(|own| Path::new(path).starts_with(own));
        is_agents || project.layout.contains(path) || project.layout.is_reserved(path)
    })?;
    Ok((scratch, inside))
}

/// Python knows a source by its size and the second of its last change, so it would miss an edit made at once.
fn backdate(folder: &Path) -> Result<()> {
    let earlier = SystemTime::now() - Duration::from_secs(2);
    let mut files = WalkDir::new(folder).into_iter().flatten().filter(|entry| entry.file_type().is_file());
    files.try_for_each(|entry| fs::File::open(entry.path())?.set_modified(earlier)).at(folder)
}

async fn set_up(project: &Project, name: &str, command: &str, folder: &Path) -> Result<()> {
    let mut program = Program::new(["sh", "-c", command], folder);
    program.timeout = SETUP_TIMEOUT;
    let exit = Sandbox::new(&project.config, &project.repo).run(program).await?;
    if exit.succeeded() {
        return Ok(());
    }
    Err(Error::input(format!("the set-up of {name} {}", exit.describe()))
        .hint("it runs in the sandbox, in the parent commit's files; [sandbox] read and env give it more"))
}

/// Removes the files and folders that `unwanted` names.
fn remove(folder: &Path, unwanted: impl Fn(&str) -> bool) -> Result<()> {
    let mut entries = WalkDir::new(folder).min_depth(1).into_iter();
    while let Some(entry) = entries.next().transpose().at(folder)? {
        if !unwanted(&entry.relative_path().to_string_lossy()) {
            continue;
        }
        if entry.file_type().is_dir() {
            entries.skip_current_dir();
            clear(entry.path())?;
        } else {
            fs::remove_file(entry.path()).at(entry.path())?;
        }
    }
    Ok(())
}

fn mentions(folder: &Path, place: &str) -> Vec<String> {
    let names_place = |path: &Path| {
        path.symlink_metadata()
            .is_ok_and(|it| (it.is_file() || it.is_symlink()) && it.len() <= MAX_SCRIPT_BYTES)
            && File::read(path).is_ok_and(|file| {
                str::from_utf8(&file.bytes).is_ok_and(|text| !text.contains('\0') && text.contains(place))
            })
    };
    let entries = WalkDir::new(folder).into_iter().flatten().filter(|entry| names_place(entry.path()));
    entries.filter_map(|entry| entry.relative_path().to_str().map(String::from)).collect()
}
