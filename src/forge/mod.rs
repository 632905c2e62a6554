//! The team's side: the remote that carries candidates and notes, and the forge that holds pull requests.

mod address;
mod api;
mod library;
mod share;
mod token;
mod workflow;

pub use address::Address;
pub use api::{Forge, State};
pub use share::Share;
pub use workflow::{installed_from, write_workflow};
