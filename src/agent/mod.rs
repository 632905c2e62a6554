//! Agents: the one tool loop, the built-in agent, the agent CLIs and the ready plugins.

pub mod file_tools;
pub mod logs;
pub mod tool_loop;
