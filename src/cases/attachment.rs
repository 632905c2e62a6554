//! The images and PDFs that go with a case.

use std::{
    fs,
    path::{Path, PathBuf},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

use super::label;
use crate::{
    base::{AtPath, Error, Result, text},
    model::Upload,
    record::Digest,
};

/// No provider takes a larger request.
const MAX_BYTES: u64 = 50 << 20;
/// The kinds that every protocol takes.
const KINDS: [&str; 5] = ["png", "jpg", "gif", "webp", "pdf"];
/// Where they are among the evidence.
const FOLDER: &str = "files/";
const OTHER_ENDINGS: [&str; 6] = ["jpeg", "bmp", "tif", "tiff", "heic", "avif"];

#[derive(Clone, Debug)]
pub struct Attachment {
    pub path: PathBuf,
    pub digest: Digest,
    kind: infer::Type,
}

/// Whether `text` ends as the name of an image or a PDF does.
pub fn is_named(text: &str) -> bool {
    let ending = text.trim_end().rsplit_once('.').map_or("", |(_, ending)| ending);
    KINDS.iter().chain(&OTHER_ENDINGS).any(|known| known.eq_ignore_ascii_case(ending))
}

/// The paths in a cell: one, a list, or several with separators between them.
pub fn names(cell: &Value) -> Vec<String> {
    let divided = |text: String| {
        let parts: Vec<String> =
            text.split([';', '|', ',', '\n']).map(|part| part.trim().to_owned()).collect();
        if parts.iter().all(|part| is_named(part)) { parts } else { vec![text] }
    };
    label::items(cell).into_iter().filter(|name| !label::is_missing(name)).flat_map(divided).collect()
}

/// Where a path leads: from the folder of the data file `beside`, or else from the config's.
pub fn find(root: &Path, beside: &str, name: &str) -> Option<PathBuf> {
    let name = name.trim().trim_start_matches("file://").replace('\\', "/");
    [root.join(beside).parent().unwrap_or(root), root]
        .map(|folder| folder.join(&name))
        .into_iter()
        .find(|path| path.is_file())
}

/// A file among an editor's evidence as a model is sent it, if it is a case's image or PDF.
pub fn in_evidence(path: &str, bytes: &[u8]) -> Option<Upload> {
    let kind =
        infer::get(bytes).filter(|kind| path.starts_with(FOLDER) && KINDS.contains(&kind.extension()))?;
    Some(Upload {
        media_type: kind.mime_type(),
        digest: Digest::of([bytes]),
        base64: BASE64_STANDARD.encode(bytes).into(),
    })
}

impl Attachment {
    pub fn open(root: &Path, beside: &str, name: &str) -> Result<Self, String> {
        let shown = text::line(name, 200);
        let path = find(root, beside, name).ok_or_else(|| {
            match name.contains("://") || name.starts_with("data:") {
                true => format!("{shown} is an address; save the file, and give its path"),
                false => format!("there is no file {shown}, beside the data or the config"),
            }
        })?;
        if path.metadata().is_ok_and(|found| found.len() > MAX_BYTES) {
            return Err(format!("{shown} is larger than 50 MiB, which no model takes"));
        }
        let bytes = fs::read(&path).map_err(|error| format!("{shown}: {error}"))?;
        let kind = infer::get(&bytes).filter(|kind| KINDS.contains(&kind.extension()));
        let kind = kind.ok_or_else(|| match bytes.starts_with(b"version https://git-lfs") {
            true => format!("{shown} is only a pointer; run `git lfs pull`"),
            false => format!("{shown} is not a PNG, JPEG, GIF, WebP or PDF file"),
        })?;
        Ok(Self { path, digest: Digest::of([&bytes]), kind })
    }

    /// What models know it by. Its own name may give its label away.
    pub fn alias(&self) -> String {
        format!("{FOLDER}{}.{}", self.digest.short(), self.kind.extension())
    }

    pub fn bytes(&self) -> Result<Vec<u8>> {
        let bytes = fs::read(&self.path).at(&self.path)?;
        match Digest::of([&bytes]) == self.digest {
            true => Ok(bytes),
            false => Err(Error::stopped(format!("{} has changed since it was read", self.path.display()))
                .hint("run the same command again")),
        }
    }

    /// Without the content, which is enough to look a reply up or to show a request.
    pub fn outline(&self) -> Upload {
        Upload { media_type: self.kind.mime_type(), digest: self.digest, base64: "...".into() }
    }

    pub async fn upload(&self) -> Result<Upload> {
        let file = self.clone();
        let base64 = crate::base::blocking(move || Ok(BASE64_STANDARD.encode(file.bytes()?))).await?;
        Ok(Upload { base64: base64.into(), ..self.outline() })
    }
}
