//! What the tests share.
#![allow(dead_code)]

mod repo;

pub use repo::*;
