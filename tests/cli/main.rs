//! The real binary, through real git, in temporary repositories. One test program, so that it links once.

mod adoption;
mod demo;
mod editors;
mod endpoints;
mod harbor;
mod hook;
mod past_fixes;
mod pipeline;
mod resume;
mod round;
mod rules;
mod sandbox;
mod shipped;
mod solve;
mod support;
mod tasks;
