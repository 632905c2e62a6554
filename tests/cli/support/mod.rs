//! What the tests share.

mod agents;
mod forge;
mod labelling;
mod mock;
mod mock_response;
mod repo;
mod tasks;

pub use agents::*;
pub use forge::*;
pub use labelling::*;
pub use mock::*;
pub use mock_response::*;
pub use repo::*;

/// Says, past the test runner's capture, that a check needs a program which is not installed.
pub fn skipped(program: &str) {
    use std::io::Write;
    let _ = writeln!(std::io::stderr(), "skipped: a check that needs {program}");
}
