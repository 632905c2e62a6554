//! The real binary, through real git, in temporary repositories. One test program, so that it links once.

mod adoption;
mod agents;
mod analyze;
mod check;
mod demo;
mod editors;
mod endpoints;
mod explain;
mod harbor;
mod hook;
mod init;
mod library;
mod past_fixes;
mod pipeline;
mod real_agents;
mod resume;
mod round;
mod rules;
mod sandbox;
mod scoring;
mod shipped;
mod solve;
mod support;
mod tasks;
mod trim;
mod tutorial_labelling;
