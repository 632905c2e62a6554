//! What can be seen in a trace without a model.

use std::{collections::BTreeMap, sync::LazyLock};

use regex::Regex;
use serde_json::Value;

use super::{Cause, Trace, corrections};
use crate::{
    base::regex,
    harness::Component,
    record::{Call, Digest, Failure, Role},
};

const REPEATS: usize = 3;
const MANY_EDITS: usize = 5;
/// An error shows at the start of a result; further in, the same words are likely a file's content.
const ERROR_WITHIN_BYTES: usize = 300;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tag {
    NoDeliverable,
    Unverified,
    InvalidArguments,
    RepeatedError,
    ManyEdits,
    Timeout,
    CutOff,
    Crashed,
    Unparsed,
    Miss,
    FalseAlarm,
    WrongAnswer,
    Corrected,
    Interrupted,
    Repeated,
}

impl Tag {
    pub(super) fn cause(self) -> Cause {
        use Component::{Plugins, Prompt, Tools};
        use Role::{Dom, Inv};
        let (name, why, owner, component) = match self {
            Self::NoDeliverable => ("no deliverable", "It ended with no answer and no file.", Inv, Prompt),
            Self::Unverified => {
                ("finished without verifying", "It ran and read nothing after its last edit.", Inv, Plugins)
            }
            Self::InvalidArguments => {
                ("invalid tool arguments", "A tool refused the form of a call.", Inv, Tools)
            }
            Self::RepeatedError => {
                ("repeated error", "It met the same error three times or more.", Inv, Tools)
            }
            Self::ManyEdits => {
                ("many edits of one file", "It edited one file five times or more.", Inv, Plugins)
            }
            Self::Timeout => ("timeout", "Its time ran out.", Inv, Plugins),
            Self::CutOff => ("cut-off output", "It ran into a limit on output or context.", Inv, Prompt),
            Self::Crashed => ("crash", "The agent ended with an error.", Inv, Tools),
            Self::Unparsed => ("unparsed reply", "The answer could not be read from the reply.", Inv, Prompt),
            Self::Miss => ("miss", "A positive case was called negative.", Dom, Prompt),
            Self::FalseAlarm => ("false alarm", "A negative case was called positive.", Dom, Prompt),
            Self::WrongAnswer => ("wrong answer", "The answer differs from the label.", Dom, Prompt),
            Self::Corrected => {
                ("corrected by the user", "The user objected to what it had done.", Dom, Prompt)
            }
            Self::Interrupted => {
                ("interrupted by the user", "The user stopped it, or refused a call.", Inv, Prompt)
            }
            Self::Repeated => ("asked again", "The user had to repeat a request.", Inv, Prompt),
        };
        let (name, why, owner, component) =
            (name.into(), why.into(), Some(owner), Some(component.name().into()));
        Cause { name, why, owner, component, mechanical: true, ..Cause::default() }
    }
}

/// Each tag of the trace, with the steps that show it.
pub(super) fn find(trace: &Trace) -> BTreeMap<Tag, Vec<usize>> {
    let trajectory = &trace.trajectory;
    let mut tags = BTreeMap::<Tag, Vec<usize>>::new();
    let mut errors = BTreeMap::<Digest, Vec<usize>>::new();
    let mut edits = BTreeMap::<String, Vec<usize>>::new();
    let mut unchecked_edit = None;
    for (step, number) in trajectory.steps.iter().zip(1..) {
        for call in &step.calls {
            let error = error_of(call);
            if has_invalid_arguments(call, error) {
                tags.entry(Tag::InvalidArguments).or_default().push(number);
                continue;
            }
            if let Some(error) = error {
                errors.entry(kind_of(error)).or_default().push(number);
            }
            for act in acts(call) {
                match act {
                    Act::Look => unchecked_edit = None,
                    Act::Edit(path) => {
                        edits.entry(path).or_default().push(number);
                        unchecked_edit = Some(number);
                    }
                }
            }
        }
    }
    for correction in corrections::find(trajectory) {
        tags.entry(correction.tag).or_default().push(correction.at + 1);
    }
    let delivered = trace.delivered.unwrap_or(trajectory.answer().is_some() || !edits.is_empty());
    let often = |steps: Vec<Vec<usize>>, least| {
        steps.into_iter().max_by_key(Vec::len).filter(|most| most.len() >= least)
    };
    tags.extend(often(errors.into_values().collect(), REPEATS).map(|steps| (Tag::RepeatedError, steps)));
    tags.extend(often(edits.into_values().collect(), MANY_EDITS).map(|steps| (Tag::ManyEdits, steps)));
    let last = trajectory.steps.len();
    let ending = match trajectory.failure {
        Some(Failure::Timeout) => Some((Tag::Timeout, last)),
        Some(Failure::CutOff | Failure::TooLong | Failure::TooMuchOutput) => Some((Tag::CutOff, last)),
        Some(Failure::Crashed) => Some((Tag::Crashed, last)),
        _ if !delivered => Some((Tag::NoDeliverable, last)),
        _ => {
            // A wrong answer is best shown by the request, and an unparsed one by the reply.
            tags.extend(
                trace.fault.map(|fault| (fault, vec![if fault == Tag::Unparsed { last } else { 1 }])),
            );
            unchecked_edit.map(|step| (Tag::Unverified, step))
        }
    };
    tags.extend(ending.map(|(tag, step)| (tag, vec![step])));
    tags
}

fn start(text: &str) -> &[u8] {
    &text.as_bytes()[..text.len().min(ERROR_WITHIN_BYTES)]
}

/// ATIF has no field for a failed call, so the result's wording counts too.
fn error_of(call: &Call) -> Option<&str> {
    static ERROR: LazyLock<Regex> = LazyLock::new(|| {
        regex(concat!(
            r"(?i-u)\A\s*(<tool_use_error>|\w*(error|exception)\b|fatal:|traceback|failed to |invalid )",
            r"|exit(ed with)? (code|status):? [1-9]|: (command not found|no such file or directory|permission denied)",
        ))
    });
    call.result
        .as_deref()
        .filter(|result| call.failed || ERROR.is_match(&String::from_utf8_lossy(start(result))))
}

/// Times, ports, line numbers and ids differ between repeats of one error.
fn kind_of(error: &str) -> Digest {
    static NUMBER: LazyLock<Regex> = LazyLock::new(|| regex(r"(?-u)\b[0-9a-f]{6,}\b|[0-9]+"));
    Digest::of([NUMBER.replace_all(error, "").as_bytes()])
}

fn has_invalid_arguments(call: &Call, error: Option<&str>) -> bool {
    static REFUSAL: LazyLock<Regex> = LazyLock::new(|| {
        regex(concat!(
            r"(?i-u)InputValidationError|invalid (tool |function )?(arguments|input|parameters)|validation errors? for",
            r"|failed to parse (function |tool )?arguments|arguments are not|(unknown|no such|not a valid) tool",
            r"|missing (a )?required (argument|parameter|field)",
        ))
    });
    // Some tools take free text; text that sets out to be JSON is broken JSON.
    let broken = call.arguments.as_str().is_some_and(|text| text.trim_start().starts_with('{'));
    // A command that ran and exited had sound arguments, whatever it printed.
    let refused = |error: &str| {
        let start = String::from_utf8_lossy(start(error));
        REFUSAL.is_match(&start) && !start.to_ascii_lowercase().contains("exit")
    };
    broken || error.is_some_and(refused)
}

enum Act {
    Edit(String),
    /// Anything that could show the agent the result of its work.
    Look,
}

fn acts(call: &Call) -> Vec<Act> {
    static PATCHED: LazyLock<Regex> = LazyLock::new(|| regex(r"(?m)^\*\*\* (?:Update|Add) File: (.+)$"));
    let name = call.name.to_ascii_lowercase();
    let named = |words: &[&str]| words.iter().any(|word| name.contains(word));
    let argument =
        |keys: &[&str]| keys.iter().map(|key| &call.arguments[*key]).find(|value| !value.is_null());
    if named(&["todo", "plan", "think", "complete", "finish", "submit"]) {
        return Vec::new();
    }
    let script = match argument(&["command", "cmd", "keystrokes", "patch", "patchText", "input"]) {
        Some(Value::Array(words)) => words.last(),
        other => other.or(Some(&call.arguments)),
    };
    let script = script.and_then(Value::as_str).unwrap_or_default();
    let mut paths: Vec<&str> =
        PATCHED.captures_iter(script).map(|found| found.extract::<1>().1[0].trim()).collect();
    if named(&["write", "edit", "replace", "create", "insert", "patch"]) && script != "view" {
        let changes =
            call.arguments["changes"].as_array().into_iter().flatten().map(|change| &change["path"]);
        let path = argument(&["path", "file_path", "filePath", "filename", "file", "notebook_path"]);
        paths.extend(path.into_iter().chain(changes).filter_map(Value::as_str));
    }
    match paths.is_empty() {
        false => paths.into_iter().map(|path| Act::Edit(path.into())).collect(),
        true if named(&["bash", "shell", "command", "exec", "terminal"]) && !script.is_empty() => {
            shell_acts(script)
        }
        true => vec![Act::Look],
    }
}

fn shell_acts(script: &str) -> Vec<Act> {
    static HEREDOC: LazyLock<Regex> = LazyLock::new(|| regex(r#"<<-?\s*['"]?([A-Za-z_]+)"#));
    static WRITE: LazyLock<Regex> = LazyLock::new(|| {
        regex(
            r"^(?:(?:cat|echo|printf)\b.*[^-=2]>>? *|.*\btee (?:-a )?|sed .*-i.* )([\w./~-]+)(?: *<<.*| *> */dev/null)?$",
        )
    });
    // Codex reports a command inside the shell that ran it.
    static WRAPPED: LazyLock<Regex> = LazyLock::new(|| regex(r#"(?s)\A\S*sh -l?c ['"](.*)['"]\z"#));
    let script = WRAPPED.captures(script).map_or(script, |found| found.extract::<1>().1[0]);
    let mut acts = Vec::new();
    let mut lines = script.lines();
    while let Some(line) = lines.next() {
        let commands = line.split("&&").flat_map(|part| part.split("; ")).map(str::trim);
        for command in commands.filter(|command| !command.is_empty()) {
            let path = WRITE.captures(command).map(|found| found.extract::<1>().1[0]);
            acts.push(
                path.filter(|path| !path.starts_with("/dev/"))
                    .map_or(Act::Look, |path| Act::Edit(path.into())),
            );
        }
        if let Some(end) = HEREDOC.captures(line) {
            lines.find(|line| line.trim() == &end[1]);
        }
    }
    acts
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::record::{Source, Step};

    fn tags(calls: &[(&str, Value, &str)]) -> Vec<Tag> {
        let mut trace = Trace::default();
        for (name, arguments, result) in calls {
            let call = Call { result: Some(result.to_string()), ..Call::new("1", *name, arguments.clone()) };
            trace.trajectory.steps.push(Step { calls: vec![call], ..Step::default() });
        }
        trace.trajectory.steps.push(Step::new(Source::Agent, "Done."));
        find(&trace).into_keys().collect()
    }

    #[test]
    fn an_edit_is_unverified_until_something_runs() {
        let shell = |command: &str| tags(&[("Bash", json!({ "command": command }), "")]);
        for command in [
            "cat > a.py <<'EOF'\nprint(1)\nEOF",
            "cat <<EOF > a.py\nx\nEOF",
            "sed -i 's/a/b/' a.py",
            "/bin/bash -lc 'echo 1 > a'",
        ] {
            assert_eq!(shell(command), [Tag::Unverified], "{command}");
        }
        for command in ["cat > a.py <<EOF\nx\nEOF\npython a.py", "echo 1 > a && ./test", "cat a 2> log", "ls"]
        {
            assert_eq!(shell(command), [], "{command}");
        }
        let patch = ("apply_patch", json!("*** Begin Patch\n*** Update File: a.rs\n"), "Done");
        assert_eq!(tags(&[patch.clone(), ("TodoWrite", json!({}), "")]), [Tag::Unverified]);
        assert_eq!(tags(&[patch, ("Read", json!({ "file_path": "a.rs" }), "")]), []);
    }

    #[test]
    fn a_file_or_a_program_that_speaks_of_errors_is_no_refusal() {
        let read = ("read", json!({ "path": "a" }), "fn main() { panic!(\"invalid arguments\") }");
        assert_eq!(tags(&[read.clone(), read.clone(), read]), []);
        assert_eq!(tags(&[("bash", json!({ "command": "x" }), "Exit code 2\nx: invalid arguments")]), []);
        let refusal = "<tool_use_error>InputValidationError: file_path is missing";
        assert_eq!(tags(&[("Read", json!({}), refusal)]), [Tag::InvalidArguments]);
    }
}
