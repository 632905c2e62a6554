//! Names for a stored harness that no tool acts on.
//!
//! Agent CLIs load any nested `CLAUDE.md`, `AGENTS.md` or `.claude/skills`, and git obeys any nested
//! `.gitignore` or `.gitattributes`. So no stored name starts with a dot or keeps its ending, and a link
//! becomes a text file.

use crate::record::{File, Files, Mode};

const ENDINGS: [(Mode, &str); 4] = [
    (Mode::Plain, ".stored"),
    (Mode::Executable, ".stored-program"),
    (Mode::Symlink, ".stored-link"),
    (Mode::Submodule, ".stored-submodule"),
];

pub fn disarm(harness: &Files) -> Files {
    let part = |part: &str| if part.starts_with(['.', '_']) { format!("_{part}") } else { part.to_owned() };
    let store = |(path, file): (&String, &File)| {
        let (_, ending) = ENDINGS.iter().find(|(mode, _)| *mode == file.mode)?;
        let path = path.split('/').map(part).collect::<Vec<_>>().join("/");
        Some((path + ending, File { mode: Mode::Plain, ..file.clone() }))
    };
    harness.iter().filter_map(store).collect()
}

/// The reverse of [`disarm`]. A file that a person put there under its real name keeps it.
pub fn restore(stored: &Files) -> Files {
    let restore = |(path, file): (&String, &File)| match ENDINGS
        .iter()
        .find_map(|(mode, ending)| Some((*mode, path.strip_suffix(ending)?)))
    {
        Some((mode, path)) => {
            let parts: Vec<&str> =
                path.split('/').map(|part| part.strip_prefix('_').unwrap_or(part)).collect();
            (parts.join("/"), File { mode, ..file.clone() })
        }
        None => (path.clone(), file.clone()),
    };
    stored.iter().map(restore).collect()
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, sample::select};

    use super::*;

    const NAMES: &[&str] =
        &["CLAUDE.md", "AGENTS.md", ".claude", "_.claude", "_", "skills", ".gitignore", "a.stored", "技能"];

    proptest! {
        #![proptest_config(crate::base::seeded())]

        #[test]
        fn stored_files_are_inert_and_come_back_whole(
            paths in prop::collection::vec((prop::collection::vec(select(NAMES), 1..4), 0..4usize), 0..6),
        ) {
            let file = |(parts, mode): &(Vec<&str>, usize)| {
                (parts.join("/"), File { mode: ENDINGS[*mode].0, ..File::plain(parts.concat()) })
            };
            let harness: Files = paths.iter().map(file).collect();
            let stored = disarm(&harness);
            for (path, file) in stored.iter() {
                prop_assert!(file.mode == Mode::Plain && !path.ends_with(".md"));
                prop_assert!(path.split('/').all(|part| !part.starts_with('.')));
            }
            prop_assert_eq!(restore(&stored), harness);
        }
    }
}
