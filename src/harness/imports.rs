//! The files that Claude Code pulls in with `@path`. They are measured with the harness, whether or not the config
//! lists them.

use std::{collections::BTreeSet, path::Path, sync::LazyLock};

use regex::Regex;

use super::{Layout, layout::link_target};
use crate::{
    base::{Result, file_name, regex},
    config::{AgentName, Runner},
    record::{Files, Mode},
};

/// How far Claude Code follows imports of imports.
const MAX_HOPS: usize = 4;

/// Which files' imports are followed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Importers {
    None,
    ClaudeFiles,
    /// Claude Code also reads AGENTS.md, by itself or through a link. Codex leaves an `@` in it as it is.
    AlsoAgentsFiles,
}

impl Importers {
    pub(super) fn of(executor: &Runner) -> Self {
        let in_harbor = executor.harbor.as_ref().is_some_and(|harbor| harbor.agent == "claude-code");
        match executor.agent {
            _ if executor.is_plain_model() => Self::None,
            agent if agent == Some(AgentName::Claude) || in_harbor => Self::AlsoAgentsFiles,
            _ => Self::ClaudeFiles,
        }
    }

    fn include(self, path: &str) -> bool {
        match file_name(path) {
            "AGENTS.md" => self == Self::AlsoAgentsFiles,
            "CLAUDE.md" | "CLAUDE.local.md" => self != Self::None,
            name => self != Self::None && path.contains(".claude/rules/") && name.ends_with(".md"),
        }
    }
}

impl Layout {
    fn importing<'a>(&self, files: &'a Files) -> Vec<&'a str> {
        files
            .keys()
            .map(String::as_str)
            .filter(|path| self.importers.include(path) && self.contains(path))
            .collect()
    }

    /// Those of `files` that the listed ones import.
    pub fn imported<'a>(&self, files: &'a Files) -> Vec<&'a str> {
        let mut imported = reached(files, self.importing(files));
        imported.retain(|path| !self.is_reserved(path));
        imported
    }

    /// Those of `files` that are in every request only because they are imported.
    pub fn always_on_imports<'a>(&self, files: &'a Files) -> Vec<&'a str> {
        let is_always_on = |path: &&str| self.is_always_on(path);
        let mut imported = reached(files, self.importing(files).into_iter().filter(is_always_on));
        imported.retain(|path| !is_always_on(path));
        imported
    }

    /// The paths that the listed files may import, and that `files` lacks.
    pub fn lacking_imports(&self, files: &Files) -> BTreeSet<String> {
        let start = self.importing(files);
        let all = start.iter().copied().chain(reached(files, start.iter().copied()));
        let named = all.flat_map(|path| targets(files, path));
        named.filter(|path| !files.contains_key(path) && !self.is_reserved(path)).collect()
    }

    /// The listed `files` with their imports. `read` gives those of some paths that exist.
    pub(super) fn with_imports(
        &self,
        mut files: Files,
        read: impl Fn(&[&str]) -> Result<Files>,
    ) -> Result<Files> {
        for _ in 0..MAX_HOPS {
            let lacking = self.lacking_imports(&files);
            let wanted: Vec<&str> = lacking.iter().map(String::as_str).collect();
            let found = if wanted.is_empty() { Files::default() } else { read(&wanted)? };
            if found.is_empty() {
                break;
            }
            files.extend(found);
        }
        Ok(files)
    }

    /// Whether an imported file is the project's work and no instruction, as `package.json` or the README is. Today's
    /// version of it could give away the answer to a task from an old commit.
    pub fn is_project_file(&self, path: &str) -> bool {
        !self.contains(path) && !is_instruction(path)
    }
}

/// Whether an imported file was written for agents, going by its name.
pub fn is_instruction(path: &str) -> bool {
    let name = file_name(path).to_lowercase();
    name.ends_with(".md")
        && !["readme", "change", "history", "news"].iter().any(|start| name.starts_with(start))
}

/// The paths that the file at `path` may import, as far as they stay in the config's folder. `@alice` is one too,
/// until no such file is found.
fn named(path: &str, text: &str) -> Vec<String> {
    static IMPORT: LazyLock<Regex> = LazyLock::new(|| {
        let not_prose = r"(?ms)^[ \t>]*```.*?^[ \t>]*```|^[ \t>]*~~~.*?^[ \t>]*~~~|<!--.*?-->|`[^`\n]+`";
        regex(&format!(r"{not_prose}|(?:^|[\s*_\x{{FEFF}}])@((?:\\ |[^\s\\*`#])+)"))
    });
    let targets =
        IMPORT.captures_iter(text).filter_map(|found| Some(found.get(1)?.as_str().replace("\\ ", " ")));
    let inside =
        targets.filter(|target| !target.starts_with(['/', '~'])).map(|target| link_target(path, &target));
    inside
        .filter(|target| {
            !target.is_empty() && !target.starts_with('/') && !Path::new(target).starts_with("..")
        })
        .collect()
}

/// Those of `files` that `start` imports, directly or not, nearest first.
pub fn reached<'a>(files: &'a Files, start: impl IntoIterator<Item = &'a str>) -> Vec<&'a str> {
    let mut level: Vec<&str> = start.into_iter().collect();
    let (mut seen, mut reached): (BTreeSet<&str>, _) = (level.iter().copied().collect(), Vec::new());
    for _ in 0..MAX_HOPS {
        let named = level.iter().flat_map(|path| targets(files, path));
        let found = named.filter_map(|path| Some(files.get_key_value(&path)?.0.as_str()));
        level = found.filter(|path| seen.insert(path)).collect();
        reached.extend(&level);
    }
    reached
}

/// CLAUDE.md is often a link to AGENTS.md, whose imports then count.
fn targets(files: &Files, path: &str) -> Vec<String> {
    match files.get(path) {
        Some(link) if link.mode == Mode::Symlink => vec![link_target(path, &link.text())],
        file => file.and_then(|file| file.as_str()).map(|text| named(path, text)).unwrap_or_default(),
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn no_import_leaves_the_folder(text in r"( @|@|\.\./|\./|/|\\|~|a|é|`|\n){0,30}") {
            for path in named("docs/CLAUDE.md", &text) {
                prop_assert!(!path.starts_with('/') && path.split('/').all(|part| part != ".."), "{path}");
            }
        }
    }

    #[test]
    fn only_prose_imports() {
        let text = "@a.md and @./b.md\r\n- **@../c.md**, me@example.com `@no.md` <!-- @no.md -->\n\
                    ```py\n@no.md\n```\n@my\\ notes.md#part @~/no.md @/no.md @../../no.md";
        assert_eq!(named("docs/CLAUDE.md", text), ["docs/a.md", "docs/b.md", "c.md", "docs/my notes.md"]);
    }

    #[test]
    fn a_chain_is_cut_and_a_circle_ends() {
        let mut files = Files::default();
        (0..9).for_each(|at| files.put(format!("{at}.md"), format!("@{}.md @0.md", at + 1)));
        assert_eq!(reached(&files, ["0.md"]), ["1.md", "2.md", "3.md", "4.md"]);
    }
}
