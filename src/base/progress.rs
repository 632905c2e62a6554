//! How long work reports on itself. Only the command line decides how that looks.

pub trait Progress {
    /// One line about what is happening.
    fn note(&self, line: &str);

    /// Where something stands now. It replaces what was said of `name` before.
    fn status(&self, name: &str, state: &str);

    /// The fewest and the most calls that the whole run is likely to take.
    fn expect_calls(&self, calls: [u64; 2]);

    /// Starts counting `total` steps. The bar ends when it is dropped.
    fn bar(&self, name: &str, total: usize) -> Box<dyn Bar>;
}

pub trait Bar {
    /// One step is done, and it used this many tokens.
    fn step(&self, tokens: u64);
}
