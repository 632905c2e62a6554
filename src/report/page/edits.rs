//! What each version changed, and why.

use serde::Serialize;

use super::{
    Block, Source,
    words::{self, Hunk},
};
use crate::{base::secrets, record::Change};

/// One version's edits.
#[derive(Serialize)]
pub struct Edits {
    label: String,
    against: String,
    reasons: String,
    files: Vec<FileEdits>,
    is_subject: bool,
}

#[derive(Serialize)]
struct FileEdits {
    path: String,
    remark: Option<&'static str>,
    hunks: Vec<Hunk>,
    plain: String,
}

impl Source<'_> {
    /// The subject comes first, against the base. The others are shown against what their editor was given.
    pub(super) fn edits(&self) -> Vec<Block> {
        let versions = &self.summary.versions;
        let edits = self.candidates().map(|place| {
            let version = &versions[place];
            let given = self.history.candidate(version.commit).filter(|_| place != self.subject);
            let given = given.and_then(|made| versions.iter().position(|other| other.commit == made.base));
            let against = given.unwrap_or(0);
            let changes = self.harnesses[against].files.changes(&self.harnesses[place].files);
            Block::Edits(Edits {
                label: version.label.clone(),
                against: versions[against].label.clone(),
                reasons: if place == self.subject {
                    self.all_reasons()
                } else {
                    version.reasons.clone().unwrap_or_default()
                },
                files: changes.into_iter().map(file_edits).collect(),
                is_subject: place == self.subject,
            })
        });
        edits.collect()
    }

    /// The subject's diff holds the edits of all that it was made from, so it comes with all of their reasons.
    fn all_reasons(&self) -> String {
        let (versions, lineage) = (&self.summary.versions, self.lineage());
        let mut said: Vec<(&str, &str)> = Vec::new();
        for version in lineage.into_iter().chain([self.subject]).map(|place| &versions[place]) {
            let reasons = version.reasons.as_deref().unwrap_or_default();
            // A plain merge repeats the reasons of its parts.
            said.retain(|(_, earlier)| !reasons.contains(earlier));
            said.push((&version.label, reasons));
        }
        match said[..] {
            [(_, only)] => only.into(),
            _ => said
                .iter()
                .map(|(name, reasons)| format!("{name}: {reasons}"))
                .collect::<Vec<_>>()
                .join("\n\n"),
        }
    }
}

fn file_edits(change: Change) -> FileEdits {
    let (old, new) = change.texts();
    let [old, new] = [old, new].map(|text| secrets::redact(&text).replace("\r\n", "\n"));
    let is_binary = old.contains('\0') || new.contains('\0');
    let hunks = if is_binary { Vec::new() } else { words::hunks(&old, &new) };
    let remark = match (change.before, change.after) {
        (None, _) => Some("new"),
        (_, None) => Some("deleted"),
        _ if is_binary => Some("binary"),
        _ => hunks.is_empty().then_some("no visible change"),
    };
    let plain =
        hunks.iter().map(|hunk| format!("@@ line {}\n{}\n", hunk.line, hunk.plain().trim_end())).collect();
    FileEdits { path: change.path.into(), remark, hunks, plain }
}
