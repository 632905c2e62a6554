//! A review in the terminal, one key to a case.

use std::io::{self, BufRead, IsTerminal, Read, Write};

use crate::{
    base::{AtPath, Error, Kind, Result, secrets, text},
    labelling::{Decision, Item, Review},
};

const MAX_INPUT_CHARS: usize = 3_000;
const END_OF_INPUT: u8 = 4;

/// While it lives, each key is read as it is pressed. Ctrl-C still ends the command, which drops it.
struct SingleKeys(libc::termios);

impl SingleKeys {
    fn start() -> Result<Self> {
        // SAFETY: all zeros are a valid termios, and both calls are given one that outlives them.
        unsafe {
            let mut before: libc::termios = std::mem::zeroed();
            if libc::tcgetattr(libc::STDIN_FILENO, &mut before) != 0 {
                return Err(io::Error::last_os_error()).at("the terminal");
            }
            let mut single = before;
            single.c_lflag &= !(libc::ICANON | libc::ECHO);
            (single.c_cc[libc::VMIN], single.c_cc[libc::VTIME]) = (1, 0);
            libc::tcsetattr(libc::STDIN_FILENO, libc::TCSANOW, &single);
            Ok(Self(before))
        }
    }
}

impl Drop for SingleKeys {
    fn drop(&mut self) {
        // SAFETY: it is what tcgetattr gave.
        unsafe { libc::tcsetattr(libc::STDIN_FILENO, libc::TCSANOW, &self.0) };
    }
}

/// Empty at the end of input.
async fn typed(whole_line: bool) -> Vec<u8> {
    let read = move || {
        let (mut input, mut bytes) = (io::stdin().lock(), Vec::new());
        let _ = if whole_line {
            input.read_until(b'\n', &mut bytes)
        } else {
            input.by_ref().take(1).read_to_end(&mut bytes)
        };
        // An arrow key is several bytes, none of which is a choice.
        if bytes == b"\x1b" && input.read_until(b'[', &mut bytes).is_ok() {
            let _ = input.bytes().flatten().find(|byte| *byte >= b'@');
        }
        bytes
    };
    tokio::task::spawn_blocking(read).await.unwrap_or_default()
}

fn say(words: &str) {
    let _ = write!(io::stderr(), "{}", text::inert(&secrets::redact(words)));
}

fn screen(item: &Item, at: usize, count: usize) -> String {
    let notes: String = item.notes.iter().map(|note| format!("  ({})\n", text::line(note, 300))).collect();
    let others: String = item
        .others
        .iter()
        .zip(1..)
        .map(|(other, key)| format!("  {key}  {}\n", text::clip(other, 300)))
        .collect();
    let label = if item.label.is_empty() {
        String::new()
    } else {
        format!("Label: {}\n", text::clip(&item.label, MAX_INPUT_CHARS))
    };
    let keys = if item.label.is_empty() { "" } else { "Enter agrees, e types a label, x leaves it out, " };
    format!(
        "\n── {} of {count} ──\n{}\n\n{label}{notes}{others}{keys}s skips, u undoes, q quits > ",
        at + 1,
        text::clip(&item.input, MAX_INPUT_CHARS)
    )
}

/// Does nothing unless a person is there. Each decision is saved before the next case is shown.
pub async fn in_terminal(review: &mut Review) -> Result<()> {
    if !io::stdin().is_terminal() || !io::stderr().is_terminal() {
        return Ok(());
    }
    let (mut keys, mut at) = (SingleKeys::start()?, 0);
    while let Some(item) = review.items.get(at) {
        say(&screen(item, at, review.items.len()));
        let (key, has_label) =
            (typed(false).await.first().map_or(b'q', u8::to_ascii_lowercase), !item.label.is_empty());
        let decision = match key {
            b'\n' | b'\r' | b'y' if has_label => Some(Decision::Agree),
            b'1'..=b'9' => item.others.get(usize::from(key - b'1')).cloned().map(Decision::Correct),
            b'x' if has_label => Some(Decision::LeaveOut),
            b'e' if has_label => {
                drop(keys);
                say("\nThe right label: ");
                let line = String::from_utf8_lossy(&typed(true).await).trim().to_owned();
                keys = SingleKeys::start()?;
                (!line.is_empty()).then(|| Decision::Correct(review.completed(&line)))
            }
            b's' => {
                at += 1;
                None
            }
            b'u' => {
                at = review.undo()?.unwrap_or(at);
                None
            }
            b'q' | END_OF_INPUT => break,
            _ => None,
        };
        if let Some(Decision::Correct(label)) = &decision {
            say(&text::line(label, 200));
        }
        match decision.map(|decision| review.decide(at, decision)) {
            Some(Ok(())) => at += 1,
            Some(Err(Error { kind: Kind::Input, message, .. })) => say(&format!("\nNot saved: {message}.")),
            Some(Err(error)) => return Err(error),
            None => {}
        }
        review.save()?;
        say("\n");
    }
    say("\n");
    Ok(())
}
