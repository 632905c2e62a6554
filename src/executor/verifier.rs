//! A task's hidden verifier: it runs in the finished workspace, and passes by exit status or writes a reward.

use std::{collections::BTreeMap, fs, path::Path, sync::LazyLock, time::Duration};

use regex::Regex;
use walkdir::WalkDir;

use super::workspace::copy;
use crate::{
    base::{AtPath, Result, regex, secrets, text},
    cases::tasks::{Task, Tests, Verifier, relocate},
    harness::Project,
    process::{End, Exit, Program, Sandbox, Scratch},
    record::{File, Files, Ran, Trajectory},
};

const HARBOR_LOGS: &str = "/logs/verifier";
const HARBOR_TRAJECTORY: &str = "/logs/agent/trajectory.json";

pub struct Verdict {
    pub reward: Ran<f64>,
    /// For the user only: it gives the tests away.
    pub output: String,
}

pub async fn run(
    project: &Project,
    task: &Task,
    verifier: &Verifier,
    workspace: &Path,
    trajectory: Option<&Trajectory>,
) -> Result<Verdict> {
    let private = Scratch::new("verifier")?;
    let (tests, logs) = (private.path().join("tests"), private.path().join("logs"));
    fs::create_dir(&logs).at(&logs)?;
    let shown = |path: &Path| path.display().to_string();
    let steps = private.path().join("trajectory.json");
    if let Some(trajectory) = trajectory {
        let json = serde_json::to_string_pretty(trajectory).at(&steps)?;
        fs::write(&steps, secrets::redact(&json).as_bytes()).at(&steps)?;
    }
    let own_steps = shown(&steps);
    let (argv, owes_reward) = match &verifier.tests {
        Tests::Of(fix) => (vec!["sh".into(), "-c".into(), fix.test.clone()], false),
        Tests::Folder(folder) => {
            let script = folder.join("test.sh");
            let script = String::from_utf8_lossy(&fs::read(&script).at(&script)?).into_owned();
            copy(folder, &tests, |_| true)?;
            let (own_tests, own_logs, own_workdir) = (shown(&tests), shown(&logs), shown(workspace));
            let mut places = vec![
                ("/tests", own_tests.as_str()),
                (HARBOR_LOGS, &own_logs),
                (HARBOR_TRAJECTORY, &own_steps),
            ];
            places.extend(task.container.workdir.as_deref().map(|workdir| (workdir, own_workdir.as_str())));
            relocate_scripts(&tests, &places)?;
            let first = script.trim_start_matches('\u{FEFF}').lines().next().unwrap_or_default();
            let interpreter = first.strip_prefix("#!").unwrap_or("sh").split_whitespace().map(String::from);
            (interpreter.chain([shown(&tests.join("test.sh"))]).collect(), script.contains(HARBOR_LOGS))
        }
    };
    let mut program = Program::new(argv, workspace);
    program.timeout = Duration::from_secs_f64(verifier.timeout);
    program.write.push(private.path().to_owned());
    // A `${NAME}` asks for the user's variable, which only `[sandbox] env` grants.
    program.env.extend(verifier.env.clone().into_iter().filter(|(_, value)| !value.starts_with("${")));
    program.env.push(("HARNESS_TESTS".into(), shown(&tests)));
    program.env.push(("HARNESS_REWARD".into(), shown(&logs.join("reward.txt"))));
    program.env.extend(trajectory.map(|_| ("HARNESS_TRAJECTORY".into(), own_steps)));
    let exit = Sandbox::new(&project.config, &project.repo).run(program).await?;
    let reward = match reward(&exit, &logs, owes_reward) {
        Ok(reward) => Ran::Done(reward),
        Err(why) => Ran::Unavailable(format!("the verifier {why}")),
    };
    Ok(Verdict { reward, output: text::clip(&(exit.stdout + &exit.stderr), 2000).into_owned() })
}

/// Points scripts at the folders that stand in for the container's. Data files stay as they are.
fn relocate_scripts(tests: &Path, places: &[(&str, &str)]) -> Result<()> {
    for entry in WalkDir::new(tests).into_iter().flatten().filter(|entry| entry.file_type().is_file()) {
        let extension = entry.path().extension().and_then(|extension| extension.to_str());
        if matches!(extension, Some("sh" | "bash" | "bats" | "py" | "js" | "mjs" | "ts" | "rb" | "pl"))
            && let file = File::read(entry.path())?
            && let Some(script) = file.as_str()
        {
            let script = relocate(&script.trim_start_matches('\u{FEFF}').replace("\r\n", "\n"), places);
            let name = entry.relative_path().to_string_lossy().into_owned();
            Files::from_iter([(name, file.with(script))]).write(tests)?;
        }
    }
    Ok(())
}

/// The reward, or what the verifier did instead of judging.
fn reward(exit: &Exit, logs: &Path, owes_reward: bool) -> Result<f64, String> {
    // A missing `./solve.sh` is the agent's failure. A missing `pytest` is not.
    static NOT_INSTALLED: LazyLock<Regex> =
        LazyLock::new(|| regex(r"(?m): ([^/\s:]+): (command )?not found$"));
    let status = match exit.end {
        End::OUTAGE => return Err("reported an outage".into()),
        End::Status(status) => status,
        End::Timeout => return Err("timed out".into()),
        _ => return Err("was killed, or printed too much".into()),
    };
    let read = |name: &str| {
        let path = logs.join(name);
        path.is_file().then(|| File::read(&path).ok()).flatten().map(|file| file.text().into_owned())
    };
    let reward = match (read("reward.json"), read("reward.txt")) {
        (Some(json), _) => one_reward(
            &serde_json::from_str(&json).map_err(|_| "wrote a reward.json that is not names and numbers")?,
        )?,
        (None, Some(number)) => {
            in_range(number.trim().parse().map_err(|_| "wrote a reward that is not a number")?)?
        }
        (None, None) if owes_reward => return Err(format!("wrote no reward (exit status {status})")),
        (None, None) => f64::from(status == 0),
    };
    match NOT_INSTALLED.captures(&exit.stderr) {
        Some(found) if reward == 0.0 && (status == 127 || owes_reward) => Err(format!(
            "needs `{}`, which is not installed or not in the sandbox",
            text::line(&found[1], 40)
        )),
        _ => Ok(reward),
    }
}

/// The one called `reward`, or else the mean of them all.
pub fn one_reward(rewards: &BTreeMap<String, f64>) -> Result<f64, String> {
    match rewards.get("reward") {
        Some(reward) => in_range(*reward),
        None if rewards.is_empty() => Err("wrote no reward".into()),
        None => rewards.values().map(|reward| Ok(in_range(*reward)? / rewards.len() as f64)).sum(),
    }
}

fn in_range(reward: f64) -> Result<f64, String> {
    if (0.0..=1.0).contains(&reward) {
        Ok(reward)
    } else {
        Err(format!("gave the reward {reward}, which is not from 0 to 1"))
    }
}
