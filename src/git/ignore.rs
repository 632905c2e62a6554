//! Keeping a file with private text from `git add -A`, in whichever repo it is.

use std::{fs, io::Write, path::Path};

use super::git;
use crate::base::{AtPath, Error, Result};

/// What git prints in the folder of `file`, if it succeeds.
fn ask(file: &Path, args: &[&str]) -> Option<String> {
    let said = git(file.parent()?, args).ok()?;
    Some(String::from_utf8_lossy(&said).trim_end_matches('\n').to_owned())
}

fn name(file: &Path) -> String {
    file.file_name().unwrap_or_default().to_string_lossy().into()
}

/// `file` is absolute.
pub fn is_tracked(file: &Path) -> bool {
    ask(file, &["ls-files", "--error-unmatch", &format!(":(literal){}", name(file))]).is_some()
}

/// Whether git would add the file as a new one.
fn is_exposed(file: &Path) -> bool {
    ask(file, &["rev-parse", "--is-inside-work-tree"]).is_some_and(|inside| inside == "true")
        && !is_tracked(file)
        && ask(file, &["check-ignore", "-q", &format!("./{}", name(file))]).is_none()
}

/// Has git ignore `file` in this clone, and says whether it had to be told. Its folder must exist.
pub fn ignore(file: &Path) -> Result<bool> {
    let file = &file.canonicalize().or_else(|_| std::path::absolute(file)).at(file)?;
    if !is_exposed(file) {
        return Ok(false);
    }
    let [list, prefix] = [&["rev-parse", "--git-path", "info/exclude"][..], &["rev-parse", "--show-prefix"]]
        .map(|args| ask(file, args).unwrap_or_default());
    let list = file.with_file_name(list);
    let escaped = |c: char| r"\*?[ ".contains(c).then_some('\\').into_iter().chain([c]);
    let pattern: String = (prefix + &name(file)).chars().flat_map(escaped).collect();
    list.parent().map_or(Ok(()), fs::create_dir_all).at(&list)?;
    let opened = fs::OpenOptions::new().create(true).append(true).open(&list);
    opened.and_then(|mut opened| writeln!(opened, "\n/{pattern}")).at(&list)?;
    match is_exposed(file) {
        true => {
            Err(Error::input(format!("a .gitignore has git add {}, which would hold case text", name(file)))
                .hint("write it outside the repo, or take the `!` line for it out of that .gitignore"))
        }
        false => Ok(true),
    }
}
