//! The repo as a user's command sees it: the working tree, without the data, and with any version of the harness.

use std::{
    fs,
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::{Path, PathBuf},
};

use super::{Component, Harness, Project, strays};
use crate::{
    base::{AtPath, Result},
    config::{Config, FILE_NAME, OWN_FOLDER},
    git::git,
    process::{self, Child, Exit, Pipes, Program, Sandbox, Scratch},
    record::{Digest, File, Files, Mode},
};

/// A larger file is linked instead of copied, and known by its size and time.
const LARGE_FILE: u64 = 16 << 20;

/// The ignored folders that stay readable in the sandbox.
const DEPENDENCIES: &[&str] = &["node_modules", ".venv", "venv", "vendor"];

/// A harness file of these kinds is code, whichever component it belongs to.
const PROGRAMS: &[&str] = &[".py", ".js", ".mjs", ".cjs", ".ts", ".sh", ".rb"];

/// One command and all that it runs on but the harness. It is read once, so later edits do not reach a run.
pub struct Code {
    /// Changes with the command and the code, committed or not; never with the harness, the data or the library.
    pub digest: Digest,
    /// By their paths from the top of the repo.
    files: Files,
    /// The targets of links in `files` that the sandbox lets through.
    readable: Vec<PathBuf>,
    argv: Vec<String>,
    top: PathBuf,
    /// The config's folder, from the top.
    prefix: String,
    sandbox: Sandbox,
    /// The command is an agent, or may run what an editor wrote.
    always_confined: bool,
}

impl Code {
    pub fn read(project: &Project, command: &[String]) -> Result<Self> {
        let Project { config, layout, repo } = project;
        let top = repo.top();
        let argv = process::resolve(command, &repo.folder());
        let answers = answers(config, command);
        let is_code = |name: &str| {
            let (path, ours) = (top.join(name), [FILE_NAME, OWN_FOLDER, ".git", "__pycache__"]);
            !name.split('/').any(|part| ours.contains(&part))
                && !layout.contains(&repo.relative(name))
                && !answers.iter().any(|answers| path.starts_with(answers) || answers.starts_with(&path))
        };
        let (mut files, mut readable, mut stamps) = (Files::default(), Vec::new(), Vec::new());
        let mut pending = list(top, &["--cached"])?;
        let mut untracked = list(top, &["--others"])?;
        untracked.retain(|name| !is_our_output(&top.join(name)));
        pending.extend(untracked.iter().cloned());
        let ignored = list(top, &["--others", "--ignored", "--directory"])?;
        let named: Vec<&Path> =
            argv.iter().map(Path::new).filter(|path| path.is_absolute() && path.is_file()).collect();
        // An ignored script must run from the copy too, or it would find the working tree's harness.
        pending.extend(ignored.iter().filter(|name| named.contains(&&*top.join(name))).cloned());
        while let Some(name) = pending.pop() {
            let path = top.join(&name);
            match path.symlink_metadata() {
                // A submodule, or another repo inside this one.
                Ok(found) if found.is_dir() && path.join(".git").exists() => {
                    pending.extend(
                        list(&path, &["--cached", "--others"])?.iter().map(|inner| format!("{name}/{inner}")),
                    );
                }
                Ok(found) if !is_code(&name) || !(found.is_file() || found.is_symlink()) => {}
                Ok(found) if found.len() > LARGE_FILE => {
                    stamps.push(stamp(&path)?);
                    files.insert(name, link(&path));
                    readable.push(path);
                }
                Ok(_) => drop(files.insert(name, File::read(&path)?)),
                Err(_) => {}
            }
        }
        for path in named {
            let name = path.strip_prefix(top).map(Path::to_string_lossy);
            if !name.is_ok_and(|name| files.contains_key(&*name) || layout.contains(&repo.relative(&name))) {
                stamps.push(stamp(path)?);
            }
        }
        let strays = strays::find(&files, &untracked, command, repo.prefix());
        // What the digest does not cover must not be there to read, or a cached reply could be stale.
        files.retain(|name, _| !strays.contains(name.as_str()));
        let copied = files.filtered(|name| !readable.contains(&top.join(name))).digest();
        let digest = Digest::of_json(&(command, copied, stamps));
        for name in ignored.into_iter().filter(|name| is_code(name)) {
            let path = top.join(&name);
            // Git also lists a folder, beside its files, if all in it is ignored.
            if !Path::new(&name).ancestors().any(|above| files.contains_key(&*above.to_string_lossy())) {
                readable
                    .extend(DEPENDENCIES.iter().any(|folder| path.ends_with(folder)).then(|| path.clone()));
                files.insert(name, link(&path));
            }
        }
        let holds_programs = [Component::Scripts, Component::Plugins, Component::Skills]
            .iter()
            .any(|&component| !layout.paths(component).patterns.is_empty());
        let (sandbox, always_confined) =
            (Sandbox::new(config, repo), holds_programs || config.data.tasks.is_some());
        Ok(Self {
            digest,
            files,
            readable,
            argv,
            top: top.to_owned(),
            prefix: repo.prefix().into(),
            sandbox,
            always_confined,
        })
    }

    /// A fresh copy, so that nothing which a command stores for one harness reaches another.
    pub fn export(&self, harness: &Harness) -> Result<Export> {
        let scratch = Scratch::new("code")?;
        let root: PathBuf = scratch.path().join(&self.prefix).components().collect();
        self.files.write(scratch.path())?;
        harness.files.write(&root)?;
        let is_copied = |name: &Path| {
            let copy = scratch.path().join(name);
            copy.canonicalize().is_ok_and(|real| real.starts_with(scratch.path()))
        };
        let argv = self.argv.iter().map(|word| match Path::new(word).strip_prefix(&self.top) {
            Ok(name) if is_copied(name) => scratch.path().join(name).display().to_string(),
            _ => word.clone(),
        });
        let mut program = Program::new(argv, &root);
        program.env.push(("HARNESS_DIR".into(), root.display().to_string()));
        program.read = self.readable.iter().cloned().chain([scratch.path().to_owned()]).collect();
        let is_program = |path: &String| PROGRAMS.iter().any(|extension| path.ends_with(extension));
        let confined = self.always_confined || harness.files.keys().any(is_program);
        Ok(Export { _scratch: scratch, program, sandbox: confined.then(|| self.sandbox.clone()) })
    }
}

/// The code with one harness in place.
pub struct Export {
    _scratch: Scratch,
    program: Program,
    sandbox: Option<Sandbox>,
}

impl Export {
    /// The command, set to run in the copy of the config's folder.
    pub fn program(&self) -> Program {
        self.program.clone()
    }

    pub async fn spawn(&self, program: &Program) -> Result<(Child, Pipes)> {
        match &self.sandbox {
            Some(sandbox) => sandbox.spawn(program).await,
            None => process::spawn(program),
        }
    }

    pub async fn run(&self, program: Program) -> Result<Exit> {
        let (child, pipes) = self.spawn(&program).await?;
        Ok(child.finish(pipes, &program).await)
    }
}

/// The data and the scorer's files. Not its schema, which a pipeline may send to its model.
fn answers(config: &Config, command: &[String]) -> Vec<PathBuf> {
    let is_shared =
        |path: &str| config.score.schema.as_deref() == Some(path) || command.iter().any(|word| word == path);
    let paths =
        config.score.sources(&config.root).filter(|path| !is_shared(path)).chain(config.data.sources());
    paths.flat_map(|path| config.root.join(path).canonicalize()).collect()
}

fn list(folder: &Path, which: &[&str]) -> Result<Vec<String>> {
    let listing = git(folder, &[&["ls-files", "-z", "--exclude-standard"], which].concat())?;
    let listing = String::from_utf8_lossy(&listing);
    Ok(listing.split_terminator('\0').map(|name| name.trim_end_matches('/').to_owned()).collect())
}

fn link(target: &Path) -> File {
    File { mode: Mode::Symlink, bytes: target.as_os_str().as_bytes().into() }
}

fn stamp(path: &Path) -> Result<Digest> {
    let found = path.metadata().at(path)?;
    Ok(match found.len() {
        0..=LARGE_FILE => Digest::of([fs::read(path).at(path)?]),
        size => Digest::of_json(&(size, found.mtime(), found.mtime_nsec())),
    })
}

/// A log, or the file that our own output is sent to: it changes with every run, and must not empty the cache.
fn is_our_output(path: &Path) -> bool {
    let identity = |path: &Path| path.metadata().ok().map(|found| (found.dev(), found.ino()));
    path.extension().is_some_and(|extension| extension == "log")
        || ["/dev/stdout", "/dev/stderr"].iter().any(|stream| identity(Path::new(stream)) == identity(path))
}
