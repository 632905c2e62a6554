//! Reads a recipe, and does what it says.
//!
//! A block marked `add=FILE` is appended to that file. In a `console` block, a line that starts with `$ ` is run, and
//! the lines below it are what it prints on stdout. There, `...` stands for lines that are left out.

use std::{env, fs};

use regex::{Captures, Regex};
use similar::TextDiff;

use crate::support::Repo;

const GAP: &str = "...";
/// The variable whose value replaces `--agent claude`, for a machine that lacks Claude Code.
pub const AGENT: &str = "RECIPE_AGENT";

pub fn follow(name: &str, repo: &Repo) -> String {
    let path = format!("{}/docs/recipes/{name}.md", env!("CARGO_MANIFEST_DIR"));
    let (page, mut printed) = (fs::read_to_string(&path).unwrap(), String::new());
    let blocks = Regex::new(r"(?ms)^```(\w+)(?: add=(\S+))?\n(.*?)^```$").unwrap();
    let current = blocks.replace_all(&page, |block: &Captures| {
        if let Some(file) = block.get(2).map(|file| file.as_str()) {
            repo.write(file, fs::read_to_string(repo.dir.join(file)).unwrap_or_default() + &block[3]);
            return block[0].to_owned();
        }
        assert_eq!(&block[1], "console", "{path} has a block that is neither run nor written");
        let mut current = String::from("```console\n");
        for step in format!("\n{}", &block[3]).split("\n$ ").skip(1) {
            let (command, shown) = step.split_once('\n').unwrap_or((step, ""));
            let output = run(command, repo);
            current += &format!("$ {command}\n{}", excerpt(shown, &output));
            printed += &output;
        }
        current + "```"
    });
    let diff = TextDiff::from_lines(without_times(&page), without_times(&current)).unified_diff().to_string();
    if !diff.is_empty() {
        let may_update = env::var_os("UPDATE_RECIPES").is_some();
        assert!(may_update, "{path} is out of date; run again with UPDATE_RECIPES=1\n{diff}");
        fs::write(&path, &*current).unwrap();
    }
    printed
}

fn run(command: &str, repo: &Repo) -> String {
    let agent = repo.env.iter().find(|(name, _)| name == AGENT);
    let command = agent.map_or(command.into(), |(_, agent)| command.replace("--agent claude", agent));
    let output = repo.run("sh", &["-c", &command]);
    let stdout = output.stdout.replace(&format!("{}/", repo.dir.display()), "");
    match output.status {
        0 => stdout,
        1 => stdout + "[exit status 1]\n",
        _ => panic!("`{command}` failed: {output:#?}"),
    }
}

/// The parts of `output` that are most like the parts of `shown`. With no gap in `shown`, that is all of it.
fn excerpt(shown: &str, output: &str) -> String {
    let lines: Vec<&str> = output.lines().map(str::trim_end).collect();
    let shown: Vec<&str> = shown.lines().collect();
    let parts: Vec<&[&str]> = shown.split(|line| *line == GAP).collect();
    let closest = |wanted: &str, from: usize| {
        let likeness = |&index: &usize| (TextDiff::from_chars(wanted, lines[index]).ratio() * 1000.0) as u32;
        (from..lines.len()).rev().max_by_key(likeness)
    };
    let (mut kept, mut next) = (Vec::new(), 0);
    for part in parts.iter().filter(|_| parts.len() > 1) {
        let Some(start) = part.first().and_then(|first| closest(first, next)) else { continue };
        let end = closest(part[part.len() - 1], start).unwrap();
        kept.extend((start > next).then_some(GAP));
        kept.extend(&lines[start..=end]);
        next = end + 1;
    }
    match parts.len() {
        1 => kept = lines,
        _ => kept.extend((next < lines.len()).then_some(GAP)),
    }
    kept.iter().map(|line| format!("{line}\n")).collect()
}

/// The seconds that follow a price in a table differ from one run to the next.
fn without_times(page: &str) -> String {
    Regex::new(r"(?m)(\$[\d.]+) +[\d.]+$").unwrap().replace_all(page, "$1").into()
}

#[test]
fn an_excerpt_follows_the_output() {
    let output = "Title\nf1 went 10 → 20\nmore\nDone in 3 calls\nNext\n";
    assert_eq!(excerpt("Other\n", output), output);
    assert_eq!(excerpt("...\n", output), "...\n");
    assert_eq!(
        excerpt("...\nf1 went 11 → 25\n...\nDone in 4 calls\n", output),
        "...\nf1 went 10 → 20\n...\nDone in 3 calls\n...\n"
    );
}
