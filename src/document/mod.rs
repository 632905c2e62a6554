//! The text in a file: plain, docx, pptx, xlsx or PDF.

mod deliverable;
mod office;
#[cfg(test)]
mod tests;

use std::{
    error::Error,
    fmt::Display,
    io::{self, Write},
    panic,
    path::Path,
};

pub use office::letters;
use office::{docx, pptx, xlsx};

use crate::{
    base::text,
    record::{File, Mode},
};

type Extracted = Result<String, Box<dyn Error>>;

const MAX_MEMORY_BYTES: libc::rlim_t = 4 << 30;
const MAX_SECONDS: u32 = 30;

/// Below this, an excerpt says too little to be worth its place.
const MIN_EXCERPT_CHARS: usize = 400;

/// Several files in about `max_chars`: short ones stay whole, and long ones share the rest. `read` gives a word
/// for the kind of file, and its text.
pub fn excerpts(
    paths: &[String],
    read: impl Fn(&str) -> (&'static str, String),
    max_chars: usize,
) -> Vec<String> {
    let (shown, unshown) = paths.split_at(paths.len().min(max_chars / MIN_EXCERPT_CHARS + 1));
    let mut texts = Vec::new();
    for path in shown {
        let (kind, body) = read(path);
        texts.push((path, kind, text::clip(&body, max_chars).into_owned()));
    }
    texts.sort_by_cached_key(|(.., body)| body.chars().count());
    let mut room = max_chars.saturating_sub(shown.iter().map(|path| path.len() + 80).sum());
    let mut parts = Vec::new();
    for (done, (path, kind, body)) in texts.iter().enumerate() {
        let body = text::clip(body, room / (texts.len() - done));
        room = room.saturating_sub(body.chars().count());
        parts.push(format!("File {} ({kind}):\n{}", text::line(path, 200), text::fenced(&body)));
    }
    parts.sort();
    parts.extend(list("More files", unshown));
    parts
}

fn list(title: &str, paths: &[String]) -> Option<String> {
    (!paths.is_empty()).then(|| format!("{title}: {}", text::line(&paths.join(", "), MIN_EXCERPT_CHARS)))
}

/// A link is not followed.
pub fn read(path: &Path) -> Option<String> {
    let file = File::read(path).ok()?;
    Some(match file.mode {
        Mode::Symlink => format!("[a link to {}]", file.text()),
        _ => extract(&path.extension().unwrap_or_default().to_string_lossy().to_lowercase(), &file.bytes),
    })
}

/// A file that cannot be read says so in brackets: that is worth knowing about a deliverable.
fn extract(extension: &str, bytes: &[u8]) -> String {
    let reader: fn(&[u8]) -> Extracted = match extension {
        "docx" => docx,
        "pptx" => pptx,
        "xlsx" | "xlsm" => xlsx,
        "pdf" => |bytes| Ok(pdf_extract::extract_text_from_mem(bytes)?.trim().into()),
        _ => {
            let (decoded, ..) = encoding_rs::UTF_8.decode(bytes);
            let binary = || format!("[binary, {}]", text::count(bytes.len(), "byte"));
            return if decoded.contains('\0') { binary() } else { decoded.into_owned() };
        }
    };
    let unreadable = |why: &dyn Display| format!("[cannot be read as {extension}: {why}]");
    apart(|| reader(bytes).unwrap_or_else(|error| unreadable(&error)))
        .unwrap_or_else(|| unreadable(&"malformed content"))
}

/// Runs `work` in a fork, within limits. On a malformed file the PDF library may panic, loop or overflow its stack.
fn apart(work: impl FnOnce() -> String) -> Option<String> {
    let (mut output, mut input) = io::pipe().ok()?;
    // SAFETY: the fork only computes, writes to its pipe and exits. Should it wait for a lock that another thread
    // held, the alarm ends it.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::close(libc::STDERR_FILENO);
            libc::alarm(MAX_SECONDS);
            for (resource, limit) in [(libc::RLIMIT_CORE, 0), (libc::RLIMIT_DATA, MAX_MEMORY_BYTES)] {
                libc::setrlimit(resource, &libc::rlimit { rlim_cur: limit, rlim_max: limit });
            }
            panic::set_hook(Box::new(|_| libc::_exit(1)));
            libc::_exit(input.write_all(work().as_bytes()).is_err().into());
        }
        drop(input);
        let (text, mut status) = (io::read_to_string(&mut output), 0);
        (child > 0 && libc::waitpid(child, &mut status, 0) == child && status == 0).then_some(text.ok()?)
    }
}
