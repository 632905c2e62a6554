//! One live view on a terminal, plain lines elsewhere.

use std::{
    cell::{Cell, OnceCell, RefCell},
    io::{IsTerminal, Write},
    rc::Rc,
    time::{Duration, Instant},
};

use indicatif::{HumanCount, MultiProgress, ProgressBar, ProgressState, ProgressStyle};

use crate::{
    base::{Bar, Progress, secrets, text},
    model::{Meter, Spent},
    report,
};

const PLAIN_LINE_EVERY: Duration = Duration::from_secs(15);

/// The view must fit on a small screen.
const MOST_STATUS_LINES: usize = 10;

#[derive(Clone)]
pub struct Terminal(Rc<View>);

/// The status lines and what has been spent, above a bar for each probe.
struct View {
    bars: MultiProgress,
    header: OnceCell<ProgressBar>,
    status: RefCell<Vec<(String, String)>>,
    meter: OnceCell<Meter>,
}

impl Terminal {
    pub fn new() -> Self {
        let (header, meter) = (OnceCell::new(), OnceCell::new());
        Self(Rc::new(View { bars: MultiProgress::new(), header, status: RefCell::default(), meter }))
    }

    pub fn watch(&self, meter: &Meter) {
        self.0.meter.get_or_init(|| meter.clone());
    }

    /// Takes the view off the screen, before a result is printed.
    pub fn clear(&self) {
        self.0.header.get().into_iter().for_each(ProgressBar::finish_and_clear);
    }

    fn redraw(&self) {
        let Some(header) = self.0.header.get() else { return };
        let mut total = Spent::default();
        self.0
            .meter
            .get()
            .map(Meter::spent_on_run)
            .into_iter()
            .flatten()
            .for_each(|(_, spent)| total += spent);
        let (calls, cost) = (HumanCount(total.calls), report::run::money(total.usage.usd));
        let status: String =
            self.0.status.borrow().iter().map(|(name, state)| format!("{name:16} {state}\n")).collect();
        header.set_message(format!("{status}{:16} {calls} calls, cost {cost}", "so far"));
    }
}

impl Progress for Terminal {
    fn note(&self, line: &str) {
        let _ =
            self.0.bars.suspend(|| writeln!(std::io::stderr(), "{}", text::inert(&secrets::redact(line))));
    }

    fn status(&self, name: &str, state: &str) {
        if !std::io::stderr().is_terminal() {
            return self.note(&format!("{name}: {state}"));
        }
        let (name, state, mut lines) = (text::line(name, 16), text::line(state, 60), self.0.status.take());
        match lines.iter_mut().find(|(known, _)| *known == name) {
            Some((_, old)) => *old = state,
            None => lines.push((name, state)),
        }
        if lines.len() > MOST_STATUS_LINES {
            // The first two are the step and the base.
            lines.remove(2);
        }
        self.0.status.replace(lines);
        let style = ProgressStyle::with_template("{msg}").expect("the template is valid");
        self.0.header.get_or_init(|| self.0.bars.insert(0, ProgressBar::no_length().with_style(style)));
        self.redraw();
    }

    fn bar(&self, name: &str, total: usize) -> Box<dyn Bar> {
        let rate = |state: &ProgressState, out: &mut dyn std::fmt::Write| {
            let _ = write!(out, "{:.1}/s", state.per_sec());
        };
        let style =
            ProgressStyle::with_template("{prefix:16} {bar:12} {pos}/{len}  {rate}  {eta} left  {wide_msg}");
        let style = style.expect("the template is valid").with_key("rate", rate);
        let bar = self
            .0
            .bars
            .add(ProgressBar::new(total as u64).with_style(style).with_prefix(text::line(name, 40)));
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
            None => {
                self.bar.set_message(self.spent(""));
                self.terminal.redraw();
            }
            Some(last)
                if last.get().elapsed() >= PLAIN_LINE_EVERY
                    && Some(self.bar.position()) != self.bar.length() =>
            {
                last.set(Instant::now());
                self.line();
            }
            Some(_) => {}
        }
    }
}

impl Drop for Counter {
    fn drop(&mut self) {
        // The live view has its result.
        if self.terminal.0.header.get().is_none() {
            self.line();
        }
        self.bar.finish_and_clear();
    }
}
