//! From figures to places on an axis.

const MARGIN: f64 = 6.0;
const TICKS: f64 = 5.0;

/// It starts and ends at round numbers.
pub struct Scale {
    first: f64,
    step: f64,
    steps: f64,
}

impl Scale {
    pub fn over(values: impl IntoIterator<Item = f64>) -> Self {
        let widen = |(low, high): (f64, f64), value: f64| (low.min(value), high.max(value));
        let (low, high) = values.into_iter().fold((f64::INFINITY, f64::NEG_INFINITY), widen);
        // One value alone still needs an axis. It extends downward, since a share ends at 1.
        let (low, high) = match high - low > 1e-9 {
            true => (low, high),
            false if high > 0.0 => (high * 0.9, high),
            false => (0.0, 0.1),
        };
        let rough = (high - low) / TICKS;
        let power = 10f64.powf(rough.log10().floor());
        let step = [1.0, 2.0, 5.0].into_iter().find(|factor| factor * power >= rough).unwrap_or(10.0) * power;
        let first = (low / step + 1e-9).floor();
        Self { first, step, steps: (high / step - 1e-9).ceil() - first }
    }

    /// In percent of the axis.
    pub fn place(&self, value: f64) -> f64 {
        let share = (value / self.step - self.first) / self.steps;
        ((MARGIN + share * (100.0 - 2.0 * MARGIN)) * 100.0).round() / 100.0
    }

    /// Each tick's place and its text, without needless zeros.
    pub fn ticks(&self, show: impl Fn(f64) -> String) -> Vec<(f64, String)> {
        let values = (0..=self.steps as usize).map(|tick| (self.first + tick as f64) * self.step);
        values.map(|value| (self.place(value), show(value).trim_end_matches(".00").to_owned())).collect()
    }
}
