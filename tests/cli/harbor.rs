//! The Harbor executor, against a fake `harbor` and, where `HARNESS_TEST_HARBOR` names it, the real one.

use std::time::Duration;

use serde_json::{Value, json};

use crate::support::{BINARY, Repo};

/// Each task asks for a greeting, and gets full marks only if the harness's script has polished it.
fn repo(harbor: &str) -> Repo {
    let repo = Repo::new().with_env("HARBOR_TELEMETRY", "0");
    let edit =
        "[ $HARNESS_ROLE = inv ] && echo 'Be careful: end with `scripts/polish`.' >> prompt.md; echo Polish";
    let editor = repo
        .script(repo.outside("editor.sh"), &format!("cat >> {}/seen; {edit}", repo.outside("log").display()));
    std::fs::create_dir(repo.outside("log")).unwrap();
    let config = format!(
        "[harness]\nprompt = 'prompt.md'\nscripts = 'scripts'\n[data]\ntasks = 'tasks'\nholdout = 0\n[sandbox]\n\
         write = [{:?}]\n[editor]\ncommand = [{editor:?}]\n[executor.harbor]\n{harbor}\n",
        repo.outside("log")
    );
    repo.write(".harness.toml", config).write("prompt.md", "Do as you are told.\n");
    repo.script("scripts/polish", "echo polished >> out.txt");
    for name in ["a", "b", "c"] {
        let test = "#!/bin/bash\ngrep -q polished /app/out.txt && reward=1 || reward=0.5\necho $reward > /logs/verifier/reward.txt";
        repo.write(format!("tasks/{name}/instruction.md"), format!("Run `echo hello {name} > out.txt`."))
            .write(format!("tasks/{name}/task.toml"), "version = '1.0'\n")
            .write(format!("tasks/{name}/environment/Dockerfile"), "FROM ubuntu\nWORKDIR /app\nRUN true\n")
            .write(format!("tasks/{name}/tests/test.sh"), test);
    }
    repo.commit("Start");
    repo
}

fn faked() -> Repo {
    let fake = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/harbor/fake.py");
    repo(&format!("agent = 'any'\nprogram = ['python3', {fake:?}]"))
}

fn calls(repo: &Repo) -> String {
    std::fs::read_to_string(repo.home().join("harbor-calls")).unwrap_or_default()
}

/// Runs a round, and checks that the rewards of base and candidate are in their notes.
fn rewards_become_notes(repo: &Repo) {
    let base = repo.git(&["rev-parse", "HEAD"]);
    assert_eq!(repo.json(&["run"])["winner"], "inv1");
    for (version, mean) in [(base.as_str(), 0.5), ("harness/inv1", 1.0)] {
        let note = repo.git(&["notes", "--ref=harness", "show", version]);
        let mut records = note.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        assert!(records.any(|record| record["metrics"]["mean"] == mean && record["rows"] == 3), "{note}");
    }
}

#[test]
fn a_round_runs_through_harbor() {
    let repo = faked();
    rewards_become_notes(&repo);
    // Base and candidate, and then both afresh for the gate.
    assert!(calls(&repo).starts_with(&"a\nb\nc\n".repeat(4)), "{}", calls(&repo));
}

#[test]
fn a_trial_without_a_valid_reward_is_unavailable_and_not_zero() {
    let failed = |name, valid| {
        let exception = json!({ "exception_type": name, "policy": { "has_valid_reward": valid } });
        json!({ "exception_info": exception, "verifier_result": { "rewards": { "reward": 0 } } })
    };
    for (outcome, unavailable, mean) in [
        (json!({ "verifier_result": null }), 1, 0.5),
        (failed("ApiRateLimitError", false), 1, 0.5),
        (failed("AgentTimeoutError", true), 0, 1.0 / 3.0),
    ] {
        let probe = faked().write("tasks/b/outcome.json", outcome.to_string()).json(&["probe"]);
        assert_eq!((&probe["unavailable"], &probe["metrics"]["mean"]), (&json!(unavailable), &json!(mean)));
    }
    let no_key = failed("AgentAuthenticationError", false).to_string();
    faked().write("tasks/b/outcome.json", no_key).harness(&["probe"]).exits(3).says("check its key");
}

#[test]
fn an_interrupted_job_cleans_up_and_keeps_its_finished_trials() {
    let repo = faked();
    repo.write(repo.home().join("hang-c"), "");
    let mut probe = repo.command(BINARY).arg("probe").stderr(std::process::Stdio::null()).spawn().unwrap();
    let work = repo.dir.join(".git/harness/work");
    while work.read_dir().map_or(0, Iterator::count) < 2 || !calls(&repo).ends_with("c\n") {
        assert!(probe.try_wait().unwrap().is_none());
        std::thread::sleep(Duration::from_millis(20));
    }
    repo.run("sh", &["-c", &format!("kill -INT {}", probe.id())]);
    assert_eq!(probe.wait().unwrap().code(), Some(3));
    std::fs::remove_file(repo.home().join("hang-c")).unwrap();
    assert_eq!(repo.json(&["probe"])["rows"], 3);
    assert_eq!(calls(&repo), "a\nb\nc\ntook its containers down\nc\n");
}

#[test]
fn what_keeps_harbor_from_running_is_named() {
    repo("agent = 'any'\nprogram = ['no-such-harbor']")
        .harness(&["probe"])
        .exits(2)
        .says("uv tool install harbor");
    let broken = repo("agent = 'any'\nprogram = ['sh', '-c', 'echo Docker is not running; exit 1']");
    broken.harness(&["probe"]).exits(2).says("Docker is not running");
    faked().task("own", "true").harness(&["probe"]).exits(2).says("own is not a Harbor task");
}

fn real() -> Repo {
    let harbor = std::env::var("HARNESS_TEST_HARBOR").expect("HARNESS_TEST_HARBOR names the program");
    let repo =
        repo(&format!("agent = 'local:Obedient'\nenvironment = 'local:Folder'\nprogram = [{harbor:?}]"));
    let repo = repo.with_env("LITELLM_LOCAL_MODEL_COST_MAP", "True");
    repo.write("local.py", include_str!("../fixtures/harbor/local.py"));
    repo
}

#[test]
#[ignore = "needs Harbor"]
fn the_real_harbor_runs_a_round() {
    let repo = real();
    rewards_become_notes(&repo);
    let seen = repo.logged("seen");
    assert!(seen.contains("call shell") && seen.contains("File out.txt (new)"), "{seen}");
    assert!(!seen.contains("File prompt.md"), "the harness is no part of the deliverable");
}

#[test]
#[ignore = "needs Harbor"]
fn the_real_harbor_runs_a_data_sets_own_verifier_in_place_of_a_stub() {
    let repo = real();
    let verifier = "from harbor.models.verifier.result import VerifierResult\nfrom harbor.verifier.base import BaseVerifier\n\
                    class CompositeVerifier(BaseVerifier):\n    async def verify(self):\n        \
                    return VerifierResult(rewards={'reward': 0.8})\n";
    repo.write("workbuddy_bench/judge.py", verifier)
        .write("tasks/set/dataset.toml", "[verifier]\nengine = 'composite'");
    repo.git(&["mv", "tasks/c", "tasks/set/c"]);
    let probe = repo.write("tasks/set/c/tests/test.sh", "#!/bin/sh\nexit 64\n").json(&["probe"]);
    assert!((probe["metrics"]["mean"].as_f64().unwrap() - 0.6).abs() < 1e-6, "{probe:#}");
}
