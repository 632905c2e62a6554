//! The real binary, through real git, in temporary repositories. One test program, so that it links once.

mod adoption;
mod demo;
mod editors;
mod endpoints;
mod round;
mod support;
