//! One live view on a terminal, plain lines elsewhere.

use std::{
    cell::{Cell, OnceCell, RefCell},
    io::Write,
    rc::Rc,
    time::{Duration, Instant},
};

use indicatif::{HumanCount, HumanDuration, MultiProgress, ProgressBar, ProgressState, ProgressStyle};

use crate::{
    base::{Bar, Progress, secrets, text},
    model::{Meter, Spent},
    report::figures,
};

const PLAIN_LINE_EVERY: Duration = Duration::from_secs(15);
/// Before this, the pace says too little about the time left.
const SETTLED_PACE: Duration = Duration::from_secs(20);

/// The view must fit on a small screen.
const MOST_STATUS_LINES: usize = 12;
const NAME_CHARS: usize = 18;

#[derive(Clone)]
pub struct Terminal(Rc<View>);

/// The status lines and what has been spent, above a bar for each probe.
struct View {
    is_live: bool,
    bars: MultiProgress,
    header: OnceCell<ProgressBar>,
    status: RefCell<Vec<(String, String)>>,
    meter: OnceCell<Meter>,
    /// The calls that the run is likely to take, and since when this command has been making them.
    expected: Cell<Option<([u64; 2], Instant)>>,
}

impl Terminal {
    pub fn new() -> Self {
        let bars = MultiProgress::new();
        // Bars are hidden in a pipe, and on a terminal that cannot redraw.
        let (is_live, header, meter) = (!bars.is_hidden(), OnceCell::new(), OnceCell::new());
        let (status, expected) = Default::default();
        Self(Rc::new(View { is_live, bars, header, status, meter, expected }))
    }

    pub fn watch(&self, meter: &Meter) {
        self.0.meter.get_or_init(|| meter.clone());
    }

    /// Takes the view off the screen, before a result is printed.
    pub fn clear(&self) {
        self.0.header.get().into_iter().for_each(ProgressBar::finish_and_clear);
    }

    fn spent(&self) -> Option<String> {
        let mut total = Spent::default();
        self.0.meter.get()?.spent_on_run().into_values().for_each(|spent| total += spent);
        let cost = total.usage.usd.map(|usd| format!(", {}", figures::money(Some(usd))));
        (total.calls > 0).then(|| format!("{} calls{}", HumanCount(total.calls), cost.unwrap_or_default()))
    }

    fn left(&self) -> Option<String> {
        let (meter, (expected, since)) = (self.0.meter.get()?, self.0.expected.get()?);
        let [made, own] =
            [meter.spent_on_run(), meter.spent()].map(|spent| spent.values().map(|spent| spent.calls).sum());
        time_left(expected.map(|calls| calls.saturating_sub(made)), own, since.elapsed())
    }

    fn redraw(&self) {
        let Some(header) = self.0.header.get() else { return };
        let spent = ("so far".into(), self.spent().unwrap_or("no call".into()));
        let lines = self.0.status.borrow();
        let left = self.left().map(|left| ("time left".into(), left));
        let lines = lines
            .iter()
            .chain(&left)
            .chain([&spent])
            .map(|(name, state)| format!("{name:NAME_CHARS$} {state}"));
        header.set_message(lines.collect::<Vec<_>>().join("\n"));
    }

    /// Says whether that changed the line.
    fn set_line(&self, name: &str, state: String) -> bool {
        let mut lines = self.0.status.borrow_mut();
        match lines.iter_mut().find(|(known, _)| known == name) {
            Some((_, old)) if *old == state => return false,
            Some((_, old)) => *old = state,
            None => lines.push((name.into(), state)),
        }
        if lines.len() > MOST_STATUS_LINES {
            // The first two are the run and the base.
            lines.remove(2);
        }
        true
    }
}

impl Progress for Terminal {
    fn note(&self, line: &str) {
        let _ =
            self.0.bars.suspend(|| writeln!(std::io::stderr(), "{}", text::inert(&secrets::redact(line))));
    }

    fn status(&self, name: &str, state: &str) {
        if !self.0.is_live {
            if self.set_line(name, state.into()) {
                let left = self.left().map(|left| format!("; {left} left")).unwrap_or_default();
                let spent =
                    self.spent().filter(|_| name == "run").map(|spent| format!(" ({spent} so far{left})"));
                self.note(&format!("{name}: {state}{}", spent.unwrap_or_default()));
            }
            return;
        }
        // A fold or a task has one line for all that goes on in it.
        let (name, state) = match name.rsplit_once('/') {
            Some((folder, "run")) => (folder, state.into()),
            Some((folder, version)) => (folder, format!("{version}: {state}")),
            None => (name, state.to_owned()),
        };
        self.set_line(name, text::line(&secrets::redact(&state), 60));
        self.0.header.get_or_init(|| {
            let style = ProgressStyle::with_template("{msg}, {elapsed}").expect("the template is valid");
            let header = self.0.bars.insert(0, ProgressBar::no_length().with_style(style));
            // The clock goes on while an editor thinks.
            header.enable_steady_tick(Duration::from_millis(500));
            header
        });
        self.redraw();
    }

    fn expect_calls(&self, calls: [u64; 2]) {
        self.0.expected.set(Some((calls, Instant::now())));
    }

    fn bar(&self, name: &str, total: usize) -> Box<dyn Bar> {
        let pace = |state: &ProgressState, out: &mut dyn std::fmt::Write| {
            if state.pos() > 0 {
                let _ = write!(out, "{:.1}/s  {:#} left", state.per_sec(), HumanDuration(state.eta()));
            }
        };
        let template = format!("{{prefix:{NAME_CHARS}!}} {{bar:12}} {{pos}}/{{len}}  {{pace}}  {{wide_msg}}");
        let style =
            ProgressStyle::with_template(&template).expect("the template is valid").with_key("pace", pace);
        let bar = ProgressBar::new(total as u64).with_style(style).with_prefix(text::line(name, 40));
        let bar = self.0.bars.add(bar);
        bar.tick();
        let last_line = Cell::new(Instant::now());
        Box::new(Counter { terminal: self.clone(), bar, tokens: Cell::new(0), last_line })
    }
}

/// How long the fewest and the most `calls` take, if `made` took `elapsed`.
fn time_left(calls: [u64; 2], made: u64, elapsed: Duration) -> Option<String> {
    if made == 0 || calls[1] == 0 || elapsed < SETTLED_PACE {
        return None;
    }
    let minutes = |calls: u64| (elapsed.as_secs_f64() * calls as f64 / made as f64 / 60.0).ceil() as u64;
    Some(match calls.map(minutes) {
        [least, most] if least == 0 || least == most => {
            format!("up to {}", text::count(most as usize, "minute"))
        }
        [least, most] => format!("{least} to {most} minutes"),
    })
}

struct Counter {
    terminal: Terminal,
    bar: ProgressBar,
    tokens: Cell<u64>,
    last_line: Cell<Instant>,
}

impl Counter {
    fn tokens(&self) -> Option<String> {
        (self.tokens.get() > 0).then(|| format!("{} tokens", HumanCount(self.tokens.get())))
    }

    fn line(&self, more: Option<String>) {
        let (done, seconds) = (self.bar.position(), self.bar.elapsed().as_secs_f64());
        let total = self.bar.length().unwrap_or(done);
        let more: String = self.tokens().into_iter().chain(more).map(|more| format!(", {more}")).collect();
        self.terminal.note(&format!("{}: {done}/{total} in {seconds:.1} s{more}", self.bar.prefix()));
    }
}

impl Bar for Counter {
    fn step(&self, tokens: u64) {
        self.tokens.set(self.tokens.get() + tokens);
        self.bar.inc(1);
        if self.terminal.0.is_live {
            self.bar.set_message(self.tokens().unwrap_or_default());
            self.terminal.redraw();
        } else if self.last_line.get().elapsed() >= PLAIN_LINE_EVERY {
            self.last_line.set(Instant::now());
            self.line(Some(format!("about {} left", HumanDuration(self.bar.eta()))));
        }
    }
}

impl Drop for Counter {
    fn drop(&mut self) {
        // Where there are status lines, they give its result.
        if self.terminal.0.status.borrow().is_empty() {
            self.line(None);
        }
        self.bar.finish_and_clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_time_left_follows_the_pace_and_is_not_guessed_early_or_late() {
        let left = |calls, seconds| time_left(calls, 100, Duration::from_secs(seconds));
        assert_eq!(left([200, 950], 60).unwrap(), "2 to 10 minutes");
        assert_eq!(left([0, 50], 60).unwrap(), "up to 1 minute");
        assert_eq!([left([200, 950], 5), left([0, 0], 60)], [None, None]);
    }
}
