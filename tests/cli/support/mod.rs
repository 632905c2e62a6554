//! What the tests share.

mod agents;
mod forge;
mod labelling;
mod mock;
mod mock_response;
pub mod noisy;
mod repo;
mod tasks;

pub use agents::*;
pub use forge::*;
pub use labelling::*;
pub use mock::*;
pub use mock_response::*;
pub use repo::*;
