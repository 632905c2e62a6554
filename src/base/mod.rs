//! What every module needs: errors, progress, text and templates.

mod error;
mod progress;
pub mod template;
pub mod text;

pub use error::{AtPath, Error, Kind, Result};
pub use progress::{Bar, Progress};
