//! What the tests share.
#![allow(dead_code, unused_imports)]

mod agents;
mod labelling;
mod mock;
mod mock_response;
mod repo;
mod tasks;

pub use agents::*;
pub use labelling::*;
pub use mock::*;
pub use mock_response::*;
pub use repo::*;
