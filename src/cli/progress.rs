//! Bars on a terminal, plain lines elsewhere.

use std::{
    cell::Cell,
    io::{IsTerminal, Write},
    time::{Duration, Instant},
};

use indicatif::{HumanCount, MultiProgress, ProgressBar, ProgressState, ProgressStyle};

use crate::base::{Bar, Progress, secrets, text};

const PLAIN_LINE_EVERY: Duration = Duration::from_secs(15);

#[derive(Clone)]
pub struct Terminal(MultiProgress);

impl Terminal {
    pub fn new() -> Self {
        Self(MultiProgress::new())
    }
}

impl Progress for Terminal {
    fn note(&self, line: &str) {
        let _ = self.0.suspend(|| writeln!(std::io::stderr(), "{}", text::inert(&secrets::redact(line))));
    }

    fn bar(&self, name: &str, total: usize) -> Box<dyn Bar> {
        let rate = |state: &ProgressState, out: &mut dyn std::fmt::Write| {
            let _ = write!(out, "{:.1}/s", state.per_sec());
        };
        let style =
            ProgressStyle::with_template("{prefix:16} {bar:12} {pos}/{len}  {rate}  {eta} left  {wide_msg}");
        let style = style.expect("the template is valid").with_key("rate", rate);
        let bar =
            self.0.add(ProgressBar::new(total as u64).with_style(style).with_prefix(text::line(name, 40)));
        bar.tick();
        let plain = (!std::io::stderr().is_terminal()).then(|| Cell::new(Instant::now()));
        Box::new(Counter { terminal: self.clone(), bar, tokens: Cell::new(0), last_plain_line: plain })
    }
}

struct Counter {
    terminal: Terminal,
    bar: ProgressBar,
    tokens: Cell<u64>,
    last_plain_line: Option<Cell<Instant>>,
}

impl Counter {
    fn line(&self) {
        let (done, seconds) = (self.bar.position(), self.bar.elapsed().as_secs_f64());
        let total = self.bar.length().unwrap_or(done);
        self.terminal.note(&format!(
            "{}: {done}/{total} in {seconds:.1} s{}",
            self.bar.prefix(),
            self.spent(", ")
        ));
    }

    fn spent(&self, separator: &str) -> String {
        match self.tokens.get() {
            0 => String::new(),
            tokens => format!("{separator}{} tokens", HumanCount(tokens)),
        }
    }
}

impl Bar for Counter {
    fn step(&self, tokens: u64) {
        self.tokens.set(self.tokens.get() + tokens);
        self.bar.inc(1);
        match &self.last_plain_line {
            None => self.bar.set_message(self.spent("")),
            Some(last) if last.get().elapsed() >= PLAIN_LINE_EVERY => {
                last.set(Instant::now());
                self.line();
            }
            Some(_) => {}
        }
    }
}

impl Drop for Counter {
    fn drop(&mut self) {
        self.line();
        self.bar.finish_and_clear();
    }
}
