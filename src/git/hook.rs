//! Our block in the pre-commit hook, beside whatever is there.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use super::Repo;
use crate::{
    base::{AtPath, Error, Result},
    record::{File, Mode},
};

const SCRIPT: &str = include_str!("../../hooks/pre-commit");
const START: &str = "# >>> git-harness";
const END: &str = "# <<< git-harness\n";
/// A hook that cannot take a block of shell is moved to this name, and run after ours.
const MOVED: &str = "pre-commit.before-harness";

pub struct Hook {
    pub path: PathBuf,
}

impl Hook {
    /// Where git looks, with `core.hooksPath` and linked worktrees in mind.
    pub fn locate(repo: &Repo) -> Result<Self> {
        let folder = repo.folder().join(repo.run(&["rev-parse", "--git-path", "hooks"])?);
        if folder.exists() && !folder.is_dir() {
            return Err(Error::input(format!(
                "hooks are switched off: core.hooksPath is {}",
                folder.display()
            ))
            .hint("run `git config --unset core.hooksPath`, or point it at a folder"));
        }
        Ok(Self { path: folder.canonicalize().unwrap_or(folder).join("pre-commit") })
    }

    pub fn install(&self) -> Result<()> {
        self.uninstall()?;
        let block = &SCRIPT[SCRIPT.find(START).expect("the script has the block")..];
        let Some(file) = self.read()? else { return self.write(SCRIPT) };
        let shell =
            file.as_str().filter(|_| file.mode == Mode::Executable).and_then(|text| text.split_once('\n'));
        if let Some((first, rest)) = shell.filter(|(first, _)| is_shell(first)) {
            // At the top, since the rest may end in `exit` or `exec`.
            return self.write(&format!("{first}\n{block}{rest}"));
        }
        let moved = self.path.with_file_name(MOVED);
        if moved.symlink_metadata().is_ok() {
            return Err(
                Error::input(format!("{} is in the way", moved.display())).hint("rename or delete it")
            );
        }
        fs::rename(&self.path, &moved).at(&moved)?;
        self.write(&format!("{SCRIPT}{}", chain()))
    }

    /// Leaves the hook as it was before, and returns whether our block was in it.
    pub fn uninstall(&self) -> Result<bool> {
        let file = self.read()?;
        let parts = file.as_ref().and_then(File::as_str).and_then(|text| text.split_once(START));
        let Some((before, (_, after))) =
            parts.and_then(|(before, rest)| Some((before, rest.split_once(END)?)))
        else {
            return Ok(false);
        };
        let moved = self.path.with_file_name(MOVED);
        match (before, after) {
            _ if after == chain() && moved.symlink_metadata().is_ok() => {
                fs::rename(moved, &self.path).at(&self.path)?
            }
            ("#!/bin/sh\n", "") => fs::remove_file(&self.path).at(&self.path)?,
            _ => self.write(&format!("{before}{after}"))?,
        }
        Ok(true)
    }

    fn read(&self) -> Result<Option<File>> {
        self.path.symlink_metadata().is_ok().then(|| File::read(&self.path)).transpose()
    }

    fn write(&self, script: &str) -> Result<()> {
        let folder = self.path.parent().unwrap_or(Path::new("."));
        let written = fs::create_dir_all(folder).and_then(|()| fs::write(&self.path, script));
        written
            .and_then(|()| fs::set_permissions(&self.path, fs::Permissions::from_mode(0o755)))
            .at(&self.path)
    }
}

fn chain() -> String {
    format!("moved=\"$(dirname \"$0\")/{MOVED}\"\n[ ! -x \"$moved\" ] || exec \"$moved\" \"$@\"\n")
}

fn is_shell(first_line: &str) -> bool {
    let is_named = |word: &str| ["sh", "bash", "dash", "zsh", "ksh"].contains(&word);
    first_line.starts_with("#!") && first_line.split(['/', ' ']).any(is_named)
}
