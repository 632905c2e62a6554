//! What is done by running the user's own `git`.

use std::{
    collections::BTreeSet,
    io::{Seek, Write},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Command, Output, Stdio},
};

use super::{Oid, Repo};
use crate::{
    base::{AtPath, Error, Result},
    record::{File, Files, Mode},
};

/// Runs git in `folder`, and returns what it printed.
pub fn git(folder: &Path, args: &[&str]) -> Result<Vec<u8>> {
    succeeded(args, Command::new("git").current_dir(folder).args(args).output().at("git")?)
}

pub(super) fn succeeded(args: &[&str], output: Output) -> Result<Vec<u8>> {
    if output.status.success() {
        return Ok(output.stdout);
    }
    let said = String::from_utf8_lossy(&output.stderr);
    let command = args.iter().find(|word| !word.starts_with('-') && !word.contains('=')).unwrap_or(&"");
    let message = format!("`git {command}` failed: {}", said.trim());
    let error = if said.contains("No space left") { Error::stopped(message) } else { Error::input(message) };
    Err(error.hint("fix what git reports, then run the same command again"))
}

fn input(text: &str) -> Result<Stdio> {
    let mut file = tempfile::tempfile().at(std::env::temp_dir())?;
    file.write_all(text.as_bytes()).and_then(|()| file.rewind()).at(std::env::temp_dir())?;
    Ok(file.into())
}

/// What git printed under `-z`.
pub(super) fn paths(output: &[u8]) -> Vec<String> {
    String::from_utf8_lossy(output).split_terminator('\0').map(str::to_owned).collect()
}

impl Repo {
    /// Runs git in the repo's folder, and returns what it printed, trimmed.
    pub fn run(&self, args: &[&str]) -> Result<String> {
        Ok(String::from_utf8_lossy(&git(&self.folder(), args)?).trim().to_owned())
    }

    /// Runs git with `text` as its input, and returns what it printed.
    fn feed(&self, args: &[&str], text: &str) -> Result<Vec<u8>> {
        let mut git = Command::new("git");
        succeeded(args, git.current_dir(self.folder()).args(args).stdin(input(text)?).output().at("git")?)
    }

    fn is_set(&self, key: &str) -> Result<bool> {
        Ok(self.run(&["config", "--type=bool", "--default=false", key])? == "true")
    }

    /// Runs a command that takes locks. In a process group of its own, and with no pipe to us, it finishes and
    /// releases them even if we are killed.
    pub(super) fn run_to_its_end(&self, args: &[&str], stdin: Stdio) -> Result<()> {
        let mut log = tempfile::tempfile().at(std::env::temp_dir())?;
        let mut command = Command::new("git");
        command.current_dir(self.folder()).args(args).stdin(stdin).process_group(0);
        command.stdout(log.try_clone().at("git")?).stderr(log.try_clone().at("git")?);
        let mut output = command.output().at("git")?;
        log.rewind().and_then(|()| std::io::copy(&mut log, &mut output.stderr)).at("git")?;
        succeeded(args, output).map(drop)
    }

    /// Moves, makes or deletes a ref, but only if it is now at `old`. Returns whether it was.
    pub fn swap_ref(&self, name: &str, old: Option<Oid>, new: Option<Oid>) -> Result<bool> {
        let expected = old.map(String::from).unwrap_or_default();
        let update = ["update-ref", "-m", "git harness"];
        let result = match new {
            Some(new) => self
                .run_to_its_end(&[&update[..], &[name, &new.to_string(), &expected]].concat(), Stdio::null()),
            None => self.run_to_its_end(&[&update[..], &["-d", name, &expected]].concat(), Stdio::null()),
        };
        match result {
            Ok(()) => Ok(true),
            Err(_) if self.reference(name)? != old => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// Renames refs, all or none. Each is its old name, its new name, and where it must now be.
    pub fn move_refs(&self, moves: &[(String, String, Oid)]) -> Result<()> {
        if moves.is_empty() {
            return Ok(());
        }
        let orders = moves.iter().map(|(from, to, tip)| format!("update {to} {tip}\ndelete {from} {tip}\n"));
        self.run_to_its_end(
            &["update-ref", "-m", "git harness", "--stdin"],
            input(&orders.collect::<String>())?,
        )
    }

    /// Makes a commit object with the user's identity, signed if they sign their commits. No ref moves.
    pub fn write_commit(&self, tree: Oid, parents: &[Oid], message: &str) -> Result<Oid> {
        let ids: Vec<String> = parents.iter().map(Oid::to_string).collect();
        let tree = tree.to_string();
        let mut args = vec!["commit-tree", &tree];
        args.extend(ids.iter().flat_map(|id| ["-p", id]));
        if self.is_set("commit.gpgsign")? {
            args.push("-S");
        }
        String::from_utf8_lossy(&self.feed(&args, message)?).trim().to_owned().try_into()
    }

    /// Fails, before anything is paid for, if git could not make a commit.
    pub fn require_identity(&self) -> Result<()> {
        self.run(&["var", "GIT_COMMITTER_IDENT"]).map(drop).map_err(|_| {
            Error::input("git does not know who you are, so it cannot commit")
                .hint("run `git config user.name NAME` and `git config user.email ADDRESS`")
        })
    }

    /// Whether any worktree has this branch checked out, by its full name.
    pub fn is_checked_out(&self, name: &str) -> Result<bool> {
        Ok(self.checked_out()?.contains(name))
    }

    pub fn checked_out(&self) -> Result<BTreeSet<String>> {
        Ok(self.of_worktrees("branch ")?.into_iter().collect())
    }

    /// The top of each of the repository's working trees.
    pub fn worktrees(&self) -> Result<Vec<PathBuf>> {
        Ok(self.of_worktrees("worktree ")?.into_iter().map(PathBuf::from).collect())
    }

    fn of_worktrees(&self, field: &str) -> Result<Vec<String>> {
        let listing = self.run(&["worktree", "list", "--porcelain"])?;
        Ok(listing.lines().filter_map(|line| line.strip_prefix(field)).map(String::from).collect())
    }

    /// Whether every tracked file is there, as HEAD has it.
    pub fn is_clean(&self) -> Result<bool> {
        Ok(!self.is_set("core.sparseCheckout")?
            && self
                .run(&["--no-optional-locks", "status", "--porcelain", "--untracked-files=no"])?
                .is_empty())
    }

    /// The files in `folder` that HEAD's history has ever deleted.
    pub fn deleted_paths(&self, folder: &str) -> Result<BTreeSet<String>> {
        let log = [
            "log",
            "--first-parent",
            "--no-renames",
            "--no-relative",
            "--diff-filter=D",
            "--name-only",
            "--format=",
        ];
        Ok(self.list(&log, &[folder])?.iter().map(|path| self.relative(path)).collect())
    }

    pub(super) fn list(&self, args: &[&str], within: &[&str]) -> Result<Vec<String>> {
        let within = within.iter().map(|path| if path.is_empty() { "." } else { path });
        let start = ["--no-optional-locks", "--literal-pathspecs"].into_iter().chain(args.iter().copied());
        Ok(paths(&git(&self.folder(), &start.chain(["-z", "--"]).chain(within).collect::<Vec<_>>())?))
    }

    /// The paths in `within` that are staged, modified or untracked.
    pub fn uncommitted(&self, within: &[&str]) -> Result<Vec<String>> {
        let entries =
            self.list(&["status", "--porcelain", "--no-renames", "--untracked-files=all"], within)?;
        Ok(entries.iter().filter_map(|entry| entry.get(3..)).map(|path| self.relative(path)).collect())
    }

    pub fn is_tracked(&self, path: &str) -> bool {
        self.list(&["ls-files"], &[path]).is_ok_and(|tracked| !tracked.is_empty())
    }

    /// The first of `paths` that git stores through a filter, such as LFS or git-crypt, and that filter's name.
    pub fn filtered(
        &self,
        paths: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Option<(String, String)>> {
        let args = ["check-attr", "-z", "--stdin", "filter"];
        let names: String = paths.into_iter().map(|path| format!("{}\0", path.as_ref())).collect();
        let fields = self::paths(&self.feed(&args, &names)?);
        let is_set = |[_, _, filter]: &&[String; 3]| !["unspecified", "unset", ""].contains(&filter.as_str());
        Ok(fields.as_chunks().0.iter().find(is_set).map(|[path, _, filter]| (path.clone(), filter.clone())))
    }

    /// Like [`Repo::files`], for the working tree: HEAD's files with the uncommitted changes on top.
    pub fn working_files(&self, roots: &[&str], keep: impl Fn(&str) -> bool) -> Result<Files> {
        let mut files = match self.resolve("HEAD") {
            Some(head) => self.files(head, roots, &keep)?,
            None => Files::default(),
        };
        for name in self.uncommitted(roots)?.into_iter().filter(|name| keep(name)) {
            let path = self.folder().join(&name);
            if !path.symlink_metadata().is_ok_and(|found| !found.is_dir()) {
                files.remove(&name);
                continue;
            }
            let mut file = File::read(&path)?;
            if file.mode != Mode::Symlink && file.bytes.contains(&b'\r') {
                // Only git knows which line ends it would store.
                let blob: Oid = self.run(&["hash-object", "-w", "--", &name])?.try_into()?;
                file = file.with(self.blob(blob.0)?);
            }
            files.insert(name, file);
        }
        Ok(files)
    }
}
