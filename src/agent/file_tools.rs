//! Tools that list, read, search and patch the files of one folder, and reach nothing outside it.

use std::{
    cell::RefCell,
    collections::BTreeSet,
    fs,
    path::{Component, Path, PathBuf},
};

use regex::RegexBuilder;
use serde_json::Value;

use super::tool_loop::{ToolResult, Toolbox};
use crate::{
    base::{AtPath, Error, Kind, Result, text},
    model::{Tool, ToolCall},
    record::{File, Files, Mode},
};

/// The most that one result holds, in characters.
const PAGE: usize = 50_000;
const MAX_MATCHES: usize = 100;

pub struct FileTools {
    root: PathBuf,
    /// More folders that can be read, each under a name of its own.
    read_only: Vec<(String, PathBuf)>,
    opened: RefCell<BTreeSet<String>>,
}

impl FileTools {
    pub fn new(root: &Path) -> Result<Self> {
        Ok(Self { root: root.canonicalize().at(root)?, read_only: Vec::new(), opened: RefCell::default() })
    }

    /// Also lets the model read `folder`, by paths that start with `name`.
    pub fn with_read_only(mut self, name: &str, folder: &Path) -> Result<Self> {
        self.read_only.push((name.into(), folder.canonicalize().at(folder)?));
        Ok(self)
    }

    /// The files that were read, named as `list` names them.
    pub fn opened(&self) -> BTreeSet<String> {
        self.opened.borrow().clone()
    }

    /// The real place of `name`, with links followed, if that is inside one of the folders.
    fn locate(&self, name: &str) -> Result<PathBuf> {
        let named = self
            .read_only
            .iter()
            .find_map(|(prefix, folder)| Some(folder.join(Path::new(name).strip_prefix(prefix).ok()?)));
        let path = named.unwrap_or_else(|| self.root.join(name));
        let real = path.ancestors().find(|above| above.symlink_metadata().is_ok()).and_then(|existing| {
            let missing = path.strip_prefix(existing).ok()?;
            let plain = missing.components().all(|part| matches!(part, Component::Normal(_)));
            Some(existing.canonicalize().ok().filter(|_| plain)?.iter().chain(missing).collect::<PathBuf>())
        });
        real.filter(|real| self.folders().any(|folder| real.starts_with(folder))).ok_or_else(|| {
            Error::input(format!("{name} is outside your folder. Use a path as `list` shows it."))
        })
    }

    fn writable(&self, name: &str) -> Result<PathBuf> {
        let path = self.locate(name)?;
        if self.read_only.iter().any(|(_, folder)| path.starts_with(folder)) {
            return Err(Error::input(format!("{name} is read-only.")));
        }
        Ok(path)
    }

    /// A link is deleted itself, and not what it leads to.
    fn delete(&self, name: &str) -> Result<String> {
        let (folder, file) =
            name.rsplit_once('/').map_or((".", name), |(folder, file)| (&name[..=folder.len()], file));
        fs::remove_file(self.writable(folder)?.join(file)).at(name).map(|()| format!("Deleted {name}."))
    }

    fn folders(&self) -> impl Iterator<Item = &PathBuf> {
        [&self.root].into_iter().chain(self.read_only.iter().map(|(_, folder)| folder))
    }

    fn name(&self, path: &Path) -> String {
        let named = self
            .read_only
            .iter()
            .find_map(|(name, folder)| Some(Path::new(name).join(path.strip_prefix(folder).ok()?)));
        named.as_deref().unwrap_or(path.strip_prefix(&self.root).unwrap_or(path)).display().to_string()
    }

    /// The files at or below `name`; with no name, those of every folder.
    fn walk(&self, name: &str) -> Result<impl Iterator<Item = PathBuf>> {
        let starts = match name {
            "" | "." => self.folders().cloned().collect(),
            name => vec![self.locate(name)?],
        };
        let below = |start| {
            let walk = walkdir::WalkDir::new(start).sort_by_file_name().into_iter();
            walk.filter_entry(|entry| entry.file_name() != ".git").flatten()
        };
        Ok(starts
            .into_iter()
            .flat_map(below)
            .filter(|entry| entry.file_type().is_file())
            .map(|entry| entry.into_path()))
    }

    fn text(&self, path: &Path) -> Result<String> {
        let name = self.name(path);
        if !path.is_file() {
            return Err(Error::input(format!("There is no file {name}.")));
        }
        let text = File::read(path)?.as_str().map(str::to_owned);
        text.ok_or_else(|| Error::input(format!("{name} is not UTF-8 text.")))
    }

    /// One line per file, with its size.
    pub fn list(&self, name: &str) -> Result<String> {
        let line = |path: PathBuf| {
            format!("{} ({} bytes)", self.name(&path), path.metadata().map_or(0, |file| file.len()))
        };
        Ok(some_of(self.walk(name)?.map(line), 3 * MAX_MATCHES, "No files."))
    }

    fn read(&self, name: &str, offset: &Value) -> Result<String> {
        let path = self.locate(name)?;
        let text = self.text(&path)?.replace("\r\n", "\n");
        self.opened.borrow_mut().insert(self.name(&path));
        let offset = offset.as_u64().or_else(|| offset.as_str()?.parse().ok()).unwrap_or(0) as usize;
        let mut rest = text.chars().skip(offset);
        let page: String = rest.by_ref().take(PAGE).collect();
        Ok(match rest.count() {
            0 => page,
            left => format!("{page}\n[{left} more characters: read on with offset {}]", offset + PAGE),
        })
    }

    fn search(&self, pattern: &str, name: &str) -> Result<String> {
        let pattern = RegexBuilder::new(pattern).case_insensitive(true).build();
        let pattern = pattern.map_err(|error| Error::input(format!("Invalid arguments: {error}")))?;
        let matches = self.walk(name)?.flat_map(|path| {
            let (name, text) = (self.name(&path), self.text(&path).unwrap_or_default());
            let found = text.lines().zip(1..).filter_map(|(line, number)| {
                // A line may be a whole document, so show the part around the match.
                let before = line[..pattern.find(line)?.start()].char_indices().nth_back(150);
                let shown: String = line[before.map_or(0, |(at, _)| at)..].chars().take(400).collect();
                Some(format!("{name}:{number}: {shown}"))
            });
            found.take(MAX_MATCHES + 1).collect::<Vec<_>>()
        });
        Ok(some_of(matches, MAX_MATCHES, "No matches."))
    }

    fn replace(&self, name: &str, old: &str, new: &str) -> Result<String> {
        let path = self.writable(name)?;
        let patched = patch(&self.text(&path)?, old, new)
            .map_err(|problem| Error::input(format!("{name}: {problem}")))?;
        fs::write(&path, patched).at(name)?;
        Ok(format!("Changed {name}."))
    }

    fn create(&self, name: &str, text: &str) -> Result<String> {
        let path = self.writable(name)?;
        if path.exists() {
            return Err(Error::input(format!("{name} exists. Change it with `replace`.")));
        }
        let mode = if text.starts_with("#!") { Mode::Executable } else { Mode::Plain };
        let file = (self.name(&path), File { mode, bytes: text.as_bytes().into() });
        Files::from_iter([file]).write(&self.root)?;
        Ok(format!("Created {name}."))
    }

    fn dispatch(&self, call: &ToolCall) -> Result<String> {
        let optional = |key| call.arguments[key].as_str().unwrap_or_default();
        let required = |key| {
            let value = call.arguments[key].as_str();
            value.ok_or_else(|| Error::input(format!("Invalid arguments: `{key}` is required, as a string.")))
        };
        match call.name.as_str() {
            "list" => self.list(optional("path")),
            "read" => self.read(required("path")?, &call.arguments["offset"]),
            "search" => self.search(required("pattern")?, optional("path")),
            "replace" => self.replace(required("path")?, required("old")?, required("new")?),
            "create" => self.create(required("path")?, required("new")?),
            "delete" => self.delete(required("path")?),
            other => Err(Error::input(format!("There is no tool named {other}."))),
        }
    }
}

impl Toolbox for FileTools {
    fn tools(&self) -> Vec<Tool> {
        let (path, within) =
            (("path", "The file's path"), ("path?", "A file or folder. Default: everything"));
        vec![
            Tool::new("list", "List files with their sizes.", &[within]),
            Tool::new("read", "Read a text file.", &[path, ("offset?", "How many characters to skip")]),
            Tool::new(
                "search",
                "Find lines, in any letter case.",
                &[("pattern", "A regular expression"), within],
            ),
            Tool::new(
                "replace",
                "Replace one exact span of a file. To insert, repeat a neighbouring line in both old and new.",
                &[
                    path,
                    ("old", "Text that occurs exactly once; empty to add at the end"),
                    ("new", "What takes its place"),
                ],
            ),
            Tool::new(
                "create",
                "Create a new file. One that starts with #! is executable.",
                &[path, ("new", "Its text")],
            ),
            Tool::new("delete", "Delete a file.", &[path]),
        ]
    }

    async fn run(&self, call: &ToolCall) -> Result<ToolResult> {
        match self.dispatch(call) {
            Ok(text) => Ok(ToolResult::ok(text)),
            Err(error) if error.kind == Kind::Stopped => Err(error),
            Err(error) => Ok(ToolResult::error(text::clip(&error.message, 2000))),
        }
    }
}

fn some_of(mut lines: impl Iterator<Item = String>, most: usize, none: &str) -> String {
    let mut shown: Vec<String> = lines.by_ref().take(most).collect();
    shown.extend(lines.next().map(|_| "[There are more: narrow it down.]".into()));
    if shown.is_empty() { none.into() } else { shown.join("\n") }
}

/// Models see and write LF. The file keeps its own line ends, and new lines take the commoner kind.
fn patch(text: &str, old: &str, new: &str) -> Result<String, &'static str> {
    let [plain, old, mut new] = [text, old, new].map(|text| text.replace("\r\n", "\n"));
    let start = match plain.find(&old) {
        _ if old.is_empty() => plain.len(),
        None => {
            return Err(
                "`old` is not in the file. Copy a short span exactly, or leave it empty to add at the end.",
            );
        }
        first if first != plain.rfind(&old) => {
            return Err("`old` occurs more than once. Add some of the text around it.");
        }
        Some(start) => start,
    };
    if old.is_empty() && !plain.is_empty() && !plain.ends_with('\n') {
        new.insert(0, '\n');
    }
    if old.is_empty() && plain.ends_with('\n') && !new.ends_with('\n') {
        new.push('\n');
    }
    let returns: Vec<usize> =
        text.match_indices("\r\n").enumerate().map(|(before, (at, _))| at - before).collect();
    let real = |at: usize| at + returns.partition_point(|&line_end| line_end < at);
    if returns.len() * 2 > plain.matches('\n').count() {
        new = new.replace('\n', "\r\n");
    }
    Ok([&text[..real(start)], &new, &text[real(start + old.len())..]].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patches_keep_line_ends() {
        assert_eq!(patch("甲\r\nb\r\nc\nd\r\n", "甲\nb", "甲\nx\nb").unwrap(), "甲\r\nx\r\nb\r\nc\nd\r\n");
        assert_eq!(patch("a\r\nb\r\n", "\nb\n", "").unwrap(), "a");
        assert_eq!(patch("a\r\n", "", "b").unwrap(), "a\r\nb\r\n");
        assert_eq!(patch("a", "", "b").unwrap(), "a\nb");
        assert!(patch("aaa", "aa", "b").is_err() && patch("a", "b", "c").is_err());
    }

    #[test]
    fn deleting_a_link_spares_its_target_and_nothing_outside_is_deleted() {
        let outer = tempfile::tempdir().unwrap();
        let root = outer.path().join("root");
        fs::create_dir(&root).unwrap();
        let (target, outside) = (root.join("AGENTS.md"), outer.path().join("secret"));
        [&target, &outside].iter().for_each(|file| fs::write(file, "x").unwrap());
        std::os::unix::fs::symlink("AGENTS.md", root.join("CLAUDE.md")).unwrap();
        let tools = FileTools::new(&root).unwrap();
        tools.delete("CLAUDE.md").unwrap();
        assert!(["../secret", outside.to_str().unwrap()].iter().all(|name| tools.delete(name).is_err()));
        assert!(target.exists() && outside.exists() && !root.join("CLAUDE.md").exists());
    }

    #[test]
    fn no_path_or_link_leads_out() {
        let outer = tempfile::tempdir().unwrap();
        let (root, notes) = (outer.path().join("root"), outer.path().join("notes"));
        [&root, &notes].iter().for_each(|folder| fs::create_dir(folder).unwrap());
        fs::write(outer.path().join("secret"), "x").unwrap();
        std::os::unix::fs::symlink(outer.path(), root.join("up")).unwrap();
        std::os::unix::fs::symlink(outer.path().join("new"), root.join("dangling")).unwrap();
        let tools = FileTools::new(&root).unwrap().with_read_only("notes", &notes).unwrap();
        let absolute = outer.path().join("secret").display().to_string();
        for name in
            ["../secret", &absolute, "up/secret", "up/new", "dangling", "a/../../new", "notes/../secret"]
        {
            assert!(tools.locate(name).is_err(), "{name}");
        }
        assert!(tools.create("notes/a", "").is_err() && tools.create("../notes/a", "").is_err());
        tools.create("a/b.md", "x").unwrap();
        assert_eq!(tools.search("x", "").unwrap(), "a/b.md:1: x");
    }
}
