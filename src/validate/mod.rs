//! The rules that a change to the harness must keep. `docs/rules.md` says which bind whom.

mod commands;
mod copies;
mod findings;
mod form;
mod frame;
mod identifiers;
mod overlap;
mod placeholders;
mod protected;
mod revision;
mod scope;
mod size;
mod staged;
mod stored_words;
mod words;

use std::{cell::OnceCell, collections::BTreeSet, ops::Range};

pub use findings::{Findings, Rule, Violation};
use protected::Protection;
pub use protected::example_sections;
pub use revision::check_revision;
pub use size::default_cap;
pub use staged::{check_staged, config_roots};

use crate::{
    base::{Result, secrets, text::line_at},
    cases::Cases,
    git::Oid,
    harness::{Project, diff::Edits},
    history::{Maker, Tool},
    library,
    record::{Files, Role},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Author {
    /// An editor that was shown training cases only, and so could copy no other.
    Editor(Role),
    /// Whoever writes a candidate and may have seen any case: a person, or an editor in a cross-validated run.
    Insider(Role),
    /// Someone's ordinary commit or pull request.
    Person,
    Trim,
    /// An editor in `solve`, whose harness is made for one task.
    Solver(Role),
}

impl Author {
    /// Whoever commits on the candidate with this label. Only a commit that we made, which is `ours`, is a trim.
    pub fn of_candidate(label: &str, ours: bool) -> Self {
        match Maker::of(label) {
            Maker::Round(label) => Self::Insider(label.role),
            Maker::Tool(Tool::Trim, _) if ours => Self::Trim,
            _ => Self::Insider(Role::Undivided),
        }
    }

    /// The role whose scope binds this author.
    fn role(self) -> Option<Role> {
        match self {
            Self::Editor(role) | Self::Insider(role) | Self::Solver(role) => Some(role),
            Self::Trim => Some(Role::Undivided),
            Self::Person => None,
        }
    }

    fn makes_small_edits(self) -> bool {
        matches!(self, Self::Editor(_) | Self::Insider(_) | Self::Solver(_))
    }

    fn may_copy(self) -> bool {
        matches!(self, Self::Solver(_))
    }
}

pub struct Validator<'a> {
    project: &'a Project,
    /// Without them there is no copy check.
    cases: Option<&'a Cases>,
    protection: Protection,
    approval: scope::Approval,
    shares_text: OnceCell<bool>,
}

impl<'a> Validator<'a> {
    pub fn new(project: &'a Project, cases: Option<&'a Cases>) -> Result<Self> {
        let config = &project.config.harness;
        let (protection, approval) = (Protection::new(&project.config)?, scope::Approval::new(config)?);
        Ok(Self { project, cases, protection, approval, shares_text: OnceCell::new() })
    }

    /// The same rules, for other cases.
    pub fn with_cases<'b>(&self, cases: &'b Cases) -> Result<Validator<'b>>
    where
        'a: 'b,
    {
        Ok(Validator { shares_text: self.shares_text().into(), ..Validator::new(self.project, Some(cases))? })
    }

    /// Every rule that needs no command to be run. Both sides hold the harness and any other path that changed.
    pub fn check(&self, author: Author, before: &Files, after: &Files) -> Findings {
        let layout = &self.project.layout;
        let mut findings = Findings::default();
        let found = &mut findings.violations;
        if let Some(role) = author.role() {
            found
                .extend(before.changes(after).iter().filter_map(|change| scope::check(layout, role, change)));
            found.extend(scope::new_imports(self.project, before, after));
        }
        let [before, after] = [before, after].map(|files| files.filtered(|path| layout.contains(path)));
        found.extend(size::too_large(layout, self.max_chars(&before), &before, &after));
        if author != Author::Person {
            let edits = Edits::between(&before, &after);
            if author.makes_small_edits() {
                found.extend(size::too_sweeping(self.project, &before, &edits));
            }
            found.extend(frame::check(self.project, self.cases, &before, &after));
            findings.needs_approval = self.approval.paths(layout, &before.changes(&after), &edits);
        }
        found.extend(self.protection.check(layout, author, &before, &after));
        if author != Author::Person && self.project.config.data.path.is_some() {
            found.extend(placeholders::new_fields(layout, &before, &after));
        }
        if let Some(cases) = self.cases.filter(|_| !author.may_copy()) {
            found.extend(copies::check(cases, self.threshold(), author, &before, &after));
            if author.makes_small_edits() && !self.shares_text() {
                found.extend(identifiers::check(cases, author, &before, &after));
            }
        }
        found.extend(form::check(self.project, &before, &after));
        findings
    }

    /// The changed harness paths that a person must approve.
    pub fn needs_approval(&self, before: &Files, after: &Files) -> Vec<String> {
        let layout = &self.project.layout;
        let [before, after] = [before, after].map(|files| files.filtered(|path| layout.contains(path)));
        self.approval.paths(layout, &before.changes(&after), &Edits::between(&before, &after))
    }

    /// Also parses the changed scripts and runs the user's `check` commands.
    pub async fn check_all(&self, author: Author, before: &Files, after: &Files) -> Result<Findings> {
        let mut findings = self.check(author, before, after);
        let [before, after] = [before, after].map(|files| self.project.layout.harness(files));
        findings.violations.extend(commands::syntax(&before.files, &after.files).await?);
        // The user's commands may run what an editor wrote, which must keep the other rules first.
        if findings.passed() && before.digest != after.digest {
            for mut violation in commands::checks(self.project, &after).await? {
                violation.problem = self.scrub(&violation.problem);
                findings.violations.push(violation);
            }
        }
        Ok(findings)
    }

    /// The two sides of a check, for commits. Entries added to the library are left out.
    pub fn sides(&self, base: Oid, tip: Oid) -> Result<(Files, Files)> {
        let repo = &self.project.repo;
        let (mut before, mut after) =
            (self.project.harness_at(base)?.files, self.project.harness_at(tip)?.files);
        // A file that only one side imports is neither added nor deleted by that.
        for path in before
            .keys()
            .chain(after.keys())
            .filter(|path| !self.project.layout.contains(path))
            .cloned()
            .collect::<Vec<_>>()
        {
            before.extend(repo.file_at(base, &path)?.map(|file| (path.clone(), file)));
            after.extend(repo.file_at(tip, &path)?.map(|file| (path, file)));
        }
        let library = format!("{}/", library::FOLDER);
        for path in repo.changed_paths(base, tip)? {
            let old = repo.file_at(base, &path)?;
            if old.is_some() || !path.starts_with(&library) {
                after.extend(repo.file_at(tip, &path)?.map(|file| (path.clone(), file)));
                before.extend(old.map(|file| (path, file)));
            }
        }
        self.project.layout.hosts.unpack_change(&mut before, &mut after);
        Ok((before, after))
    }

    /// The places where a lesson repeats a case.
    pub fn copies(&self, text: &str) -> Vec<Violation> {
        let mut lesson = Files::default();
        lesson.put("the lesson", text);
        let author = Author::Insider(Role::Reflect);
        let check = |cases| copies::check(cases, self.threshold(), author, &Files::default(), &lesson);
        self.cases.map(check).unwrap_or_default()
    }

    /// A model's text, fit to be committed: without keys, held-out cases, or any case text unless that is shared.
    pub fn scrub(&self, text: &str) -> String {
        let text = secrets::redact(text);
        let Some(cases) = self.cases else { return text.into() };
        let shared = self.shares_text();
        secrets::strike(&text, &copies::quotes(cases, self.threshold(), shared, &text), "[case text]").into()
    }

    /// The places of those `texts` that repeat a held-out case.
    pub fn quoting_held_out(&self, texts: &[String]) -> BTreeSet<usize> {
        self.cases.map(|cases| copies::quoting_held_out(cases, self.threshold(), texts)).unwrap_or_default()
    }

    fn shares_text(&self) -> bool {
        *self.shares_text.get_or_init(|| self.project.shares_text())
    }

    fn threshold(&self) -> f64 {
        self.project.config.harness.copy_threshold
    }

    /// The cap on the always-on text of what is built on `base`.
    pub fn max_chars(&self, base: &Files) -> usize {
        let default = || default_cap(self.project.layout.size(base));
        self.project.config.harness.max_prompt_chars.unwrap_or_else(default)
    }

    /// The byte ranges of a file that may not be removed.
    pub fn protected(&self, path: &str, text: &str) -> Vec<Range<usize>> {
        let mut ranges = self.protection.ranges(&self.project.layout, path, text);
        ranges.extend(frame::ranges(self.project, path, text));
        ranges.sort_by_key(|range| range.start);
        ranges
    }

    /// The entries of `protect` and `protect_patterns` that match nothing, and so protect nothing.
    pub fn idle_protections(&self, files: &Files) -> Vec<String> {
        self.protection.idle(files)
    }

    /// The rules that bind `author`, as a list for a mission.
    pub fn rules(&self, author: Author, base: &Files) -> String {
        let (config, layout) = (&self.project.config.harness, &self.project.layout);
        let (size, cap) = (layout.size(base), self.max_chars(base));
        let mut rules = Vec::new();
        if let Some(role) = author.role() {
            let scope = layout.scope(role).patterns.join(", ");
            rules.push(format!("Change only these paths, and leave no other file or link behind: {scope}."));
        }
        rules.push(match cap.checked_sub(size) {
            Some(room) => format!("The always-on text has {size} characters and may grow by {room}."),
            None => {
                format!("The always-on text has {size} characters, over its cap of {cap}: it may not grow.")
            }
        });
        if author.makes_small_edits() {
            rules.push(format!("Remove at most {} characters of it.", size::removable(config, size)));
            rules.extend(config.max_edits.map(|most| format!("Make at most {most} separate edits.")));
        }
        rules.extend(self.protection.describe(layout, base));
        rules.extend(frame::describe(layout, base));
        if !author.may_copy() {
            rules.push(
                "Do not copy or reword a case's input or expected output: state the general rule.".into(),
            );
            if !self.shares_text() {
                rules.push("The cases are private: write no name or other personal detail from them.".into());
            }
        }
        rules.push("Leave every file well-formed, with no conflict marker and no key in it.".into());
        rules.iter().map(|rule| format!("- {rule}\n")).collect()
    }
}
