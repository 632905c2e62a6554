//! A copy of the code with one harness in place, and whether a command reads the harness from there.

use std::{
    collections::BTreeSet,
    env, fs,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use rustc_hash::FxHashSet;

use super::{
    Code,
    tree::{DEPENDENCIES, Tree, branch},
    watch::Watch,
};
use crate::{
    base::{AtPath, Result, blocking, folders},
    process::{self, Child, Exit, Pipes, Program, Sandbox, Scratch},
    record::{File, Files, Mode},
};

/// A harness file of these kinds is code, whichever component it belongs to.
const PROGRAMS: &[&str] = &[".py", ".js", ".mjs", ".cjs", ".ts", ".sh", ".rb"];

const REDIRECT: &str = include_str!("../../../templates/sitecustomize.py");

pub struct Export {
    _scratch: Scratch,
    program: Program,
    sandbox: Option<Sandbox>,
    /// On the harness files.
    watch: Option<Watch>,
}

impl Code {
    /// Whether the command runs in the sandbox.
    pub fn confines(&self, harness: &Files) -> bool {
        let is_program = |path: &String| PROGRAMS.iter().any(|extension| path.ends_with(extension));
        self.always_confined || harness.keys().any(is_program)
    }

    /// A fresh copy without the files `withheld`. Nothing that a command stores for one harness reaches another.
    pub async fn export(
        &self,
        harness: &Files,
        confined: bool,
        withheld: &BTreeSet<String>,
    ) -> Result<Export> {
        let scratch = Scratch::new("code")?;
        let top = scratch.path().join("repo");
        let root: PathBuf = top.join(&self.prefix).components().collect();
        let (hosts, mut packed) = (&self.hosts.0, self.hosts.1.clone());
        packed.extend(harness.clone());
        hosts.pack(&mut packed)?;
        let own: Files =
            packed.iter().map(|(path, file)| (format!("{}{path}", self.prefix), file.clone())).collect();
        let (tree, withheld, to, home) = (self.tree.clone(), withheld.clone(), top.clone(), root.clone());
        let (readable, watch) = blocking(move || {
            let readable = lay_out(&tree, &own, &withheld, &to)?;
            fs::create_dir_all(&home).at(&home)?;
            let ordinary = own.iter().filter(|(_, file)| matches!(file.mode, Mode::Plain | Mode::Executable));
            Ok((readable, Watch::start(ordinary.map(|(name, _)| to.join(name)).collect())))
        })
        .await?;
        let is_copied = |name: &Path| top.join(name).canonicalize().is_ok_and(|real| real.starts_with(&top));
        let argv = self.argv.iter().map(|word| match Path::new(word).strip_prefix(&self.tree.top) {
            Ok(name) if is_copied(name) => top.join(name).display().to_string(),
            _ => word.clone(),
        });
        let mut program = Program::new(argv, &root);
        program.env.push(("HARNESS_DIR".into(), root.display().to_string()));
        if self.tree.files().chain(harness.keys()).any(|name| name.ends_with(".py")) {
            program.env.push(self.redirect_python(&scratch.path().join("python"), &top)?);
        }
        program.read = readable.into_iter().chain([scratch.path().to_owned()]).collect();
        Ok(Export { _scratch: scratch, program, sandbox: confined.then(|| self.sandbox.clone()), watch })
    }

    /// Has every Python that the command starts import the repo's packages from `copy`.
    fn redirect_python(&self, folder: &Path, copy: &Path) -> Result<(String, String)> {
        let places = serde_json::to_string(&(&self.worktrees, copy)).at(copy)?;
        let mut module = Files::default();
        module.put("sitecustomize.py", format!("WORKTREES, COPY = {places}\n{REDIRECT}"));
        module.write(folder)?;
        let theirs = env::var("PYTHONPATH").ok().filter(|path| !path.is_empty());
        let all = [folder.display().to_string()].into_iter().chain(theirs);
        Ok(("PYTHONPATH".into(), Vec::from_iter(all).join(":")))
    }
}

/// Gives the targets of the links that the sandbox lets through.
fn lay_out(tree: &Tree, harness: &Files, withheld: &BTreeSet<String>, to: &Path) -> Result<Vec<PathBuf>> {
    let mut files = tree.copied.filtered(|name| !withheld.contains(name));
    files.extend(harness.clone());
    // Git lists a folder in which all is ignored beside its files, and a script of those may have been copied.
    let filled: FxHashSet<&str> = files.keys().flat_map(|name| folders(name)).collect();
    let ignored = Vec::from_iter(tree.ignored.iter().filter(|name| !filled.contains(name.as_str())));
    // A link to a folder would bring all that is in it.
    let apart = tree.left_out.iter().chain(withheld).chain(ignored.iter().copied());
    let open: FxHashSet<&str> = apart.flat_map(|name| folders(name)).chain(filled).collect();
    let linked = tree.linked.keys().filter(|name| !withheld.contains(*name));
    let linked = BTreeSet::from_iter(linked.map(|name| branch(name, &open)));

    let mut links = Files::default();
    for name in linked.iter().copied().chain(ignored.iter().map(|name| name.as_str())) {
        match name.ends_with("node_modules") {
            _ if folders(name).any(|folder| links.contains_key(folder)) => {}
            true => link_packages(&tree.top, name, &mut links),
            false => drop(links.insert(name.into(), link(&tree.top.join(name)))),
        }
    }
    let packages = ignored.into_iter().chain(&tree.untracked).map(String::as_str);
    let packages =
        packages.filter(|name| DEPENDENCIES.iter().any(|folder| Path::new(name).ends_with(folder)));
    let readable = linked.into_iter().chain(packages).map(|name| tree.top.join(name)).collect();
    links.write(to).and_then(|()| files.write(to)).map(|()| readable)
}

/// A workspace's package is a relative link in `node_modules`. Made again here, it leads to the package's copy.
fn link_packages(top: &Path, folder: &str, links: &mut Files) {
    for entry in fs::read_dir(top.join(folder)).into_iter().flatten().flatten() {
        let own = entry.file_name().to_string_lossy().into_owned();
        let name = format!("{folder}/{own}");
        match fs::read_link(entry.path()) {
            Err(_) if own.starts_with('@') || own == ".bin" => link_packages(top, &name, links),
            target => drop(links.insert(name, link(&target.unwrap_or_else(|_| entry.path())))),
        }
    }
}

fn link(target: &Path) -> File {
    File { mode: Mode::Symlink, bytes: target.as_os_str().as_bytes().into() }
}

impl Export {
    /// The command, set to run in the copy of the config's folder.
    pub fn program(&self) -> Program {
        self.program.clone()
    }

    /// Whether a harness file of this copy has been read, if this machine can tell.
    pub fn is_read(&self) -> Option<bool> {
        self.watch.as_ref().map(Watch::saw_a_read)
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
