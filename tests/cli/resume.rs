//! Whatever stops a run, the same command resumes it and nothing is lost.

use std::{
    collections::HashSet,
    fs,
    path::Path,
    process::{Child, Stdio},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    thread::sleep,
    time::Duration,
};

use rand::{RngExt, SeedableRng};

use crate::support::*;

const AT_ONCE: usize = 4;

/// A project whose model runs `stop.sh` at the call that the counter names.
fn project() -> (Labelling, Arc<AtomicUsize>) {
    let (repo, countdown) = (Repo::new(), Arc::new(AtomicUsize::new(usize::MAX)));
    let (shell, left) = (repo.clone(), countdown.clone());
    let lab = Labelling::with(repo, move |request| {
        if left.fetch_sub(1, SeqCst) == 0 {
            shell.run("sh", &[shell.outside("stop.sh").to_str().unwrap()]);
        }
        Labelling::answer(request)
    });
    lab.write("labels.csv", Labelling::csv(48));
    lab.set("score", "repeats", "1").set("executor", "concurrency", &AT_ONCE.to_string()).commit("Settings");
    (lab, countdown)
}

/// Starts a run, and leaves a script that sends it the signal.
fn start(lab: &Labelling, signal: &str) -> Child {
    let script = format!("echo \"kill -{signal} $$\" > {:?}; exec \"$0\" run", lab.outside("stop.sh"));
    lab.command("sh")
        .args(["-c", &script, BINARY])
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap()
}

fn locks(folder: &Path) -> Vec<String> {
    let paths =
        walkdir::WalkDir::new(folder).into_iter().flatten().map(|entry| entry.path().display().to_string());
    paths.filter(|path| path.ends_with(".lock")).collect()
}

#[track_caller]
fn assert_resumes(lab: &Labelling, stops: usize, point: &str) {
    // A git command that held locks finishes by itself.
    (0..200)
        .take_while(|_| !locks(&lab.dir.join(".git")).is_empty())
        .for_each(|_| sleep(Duration::from_millis(20)));
    let finished = lab.json(&["status"])["run"].clone();
    let run = if finished["verdict"].is_null() { lab.json(&["run"]) } else { finished };
    assert_eq!(
        (run["round"].as_u64(), run["verdict"].as_str(), run["winner"].as_str()),
        (Some(1), Some("adopted"), Some("agg1")),
        "{point}"
    );
    assert_eq!(
        (run["holdout"]["look"].as_u64(), run["adoption"].as_str()),
        (Some(1), Some(&*lab.git(&["rev-parse", "HEAD"]))),
        "{point}"
    );
    assert_eq!(lab.git(&["rev-list", "--first-parent", "--count", "main"]), "3", "{point}");
    assert_eq!(lab.git(&["ls-files", ".harness/library/*/EXPERIENCE.md"]).lines().count(), 1, "{point}");
    assert_eq!(lab.git(&["branch", "--list", "harness/*"]).lines().count(), 3, "{point}");
    assert_eq!(lab.git(&["status", "--porcelain"]), "", "{point}");
    assert_eq!(lab.run("git", &["fsck", "--strict", "--no-dangling"]).exits(0).stderr, "", "{point}");
    assert_eq!(locks(&lab.dir.join(".git")), [""; 0], "{point}");
    assert_eq!(fs::read_dir(lab.outside("tmp")).unwrap().count(), 0, "{point}");
    let calls: Vec<_> =
        lab.mock.requests().iter().map(|call| format!("{}{}", call.system(), call.user())).collect();
    // In the gate, a call that was in flight is made again with its partner.
    assert!(calls.len() - calls.iter().collect::<HashSet<_>>().len() <= 2 * stops * AT_ONCE, "{point}");
}

#[test]
fn after_kill_9_or_ctrl_c_at_seeded_calls() {
    let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(9);
    for signal in ["KILL", "INT", "KILL", "KILL"] {
        let (lab, countdown) = project();
        let calls = [(); 3].map(|()| rng.random_range(0..50));
        for call in calls {
            countdown.store(call, SeqCst);
            let status = start(&lab, signal).wait().unwrap();
            assert_eq!(status.code(), (signal == "INT").then_some(3));
        }
        countdown.store(usize::MAX, SeqCst);
        assert_resumes(&lab, calls.len(), &format!("{signal} at {calls:?}"));
    }
}

#[test]
fn after_kill_9_inside_each_change_to_a_ref() {
    for number in 1.. {
        let (lab, _) = project();
        let (count, stop) = (lab.outside("count"), lab.outside("stop.sh"));
        let hook = format!(
            "[ $1 = prepared ] || exit 0\necho >> {count:?}\n[ $(wc -l < {count:?}) = {number} ] && sh {stop:?}\ntrue"
        );
        lab.script(".git/hooks/reference-transaction", &hook);
        if start(&lab, "KILL").wait().unwrap().success() {
            assert!(number > 15, "the hook saw too little");
            return;
        }
        // Git takes its locks in turn, so their absence alone does not show that it has finished.
        sleep(Duration::from_millis(200));
        assert_resumes(&lab, 1, &format!("change {number}"));
    }
}

#[test]
fn after_an_outage_or_a_spent_budget() {
    let down = Arc::new(AtomicBool::new(true));
    let is_down = down.clone();
    let lab = Labelling::with(Repo::new(), move |request| {
        match is_down.load(SeqCst) && request.system().contains("smoke") {
            true => Response::status(401, r#"{"error": {"message": "key revoked"}}"#),
            false => Labelling::answer(request),
        }
    });
    lab.set("score", "repeats", "1")
        .set("executor", "concurrency", &AT_ONCE.to_string())
        .set("budget", "calls", "50")
        .commit("Settings");
    lab.harness(&["run"]).exits(3).says("budget");
    lab.set("budget", "calls", "").harness(&["run"]).exits(3).says("key revoked");
    down.store(false, SeqCst);
    lab.git(&["commit", "-qa", "--amend", "--no-edit"]);
    assert_resumes(&lab, 2, "outage");
}

#[test]
fn after_a_write_that_the_disk_refuses() {
    let (lab, _) = project();
    lab.run("sh", &["-c", "trap '' XFSZ; ulimit -f 200; exec \"$0\" run", BINARY]).exits(3);
    assert_resumes(&lab, 2, "full disk");
}

#[test]
fn a_damaged_cache_is_rebuilt() {
    let (lab, _) = project();
    lab.json(&["compose"]);
    for entry in walkdir::WalkDir::new(lab.dir.join(".git/harness"))
        .into_iter()
        .flatten()
        .filter(|entry| entry.file_type().is_file())
    {
        fs::write(entry.path(), "rubbish\n".repeat(2000)).unwrap();
    }
    assert_resumes(&lab, 100, "damaged cache");
}

#[test]
fn a_second_run_is_refused_and_told_of_the_first() {
    let (lab, countdown) = project();
    let said = lab.outside("said");
    countdown.store(0, SeqCst);
    lab.script(
        lab.outside("stop.sh"),
        &format!("git harness propose 2> {said:?}; echo \"status $?\" >> {said:?}"),
    );
    let first = lab.command(BINARY).arg("run").stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let id = first.id();
    assert!(first.wait_with_output().unwrap().status.success());
    let said = lab.read(said);
    assert!(
        said.contains(&format!("`git harness run`, process {id}")) && said.contains("status 2"),
        "{said}"
    );
}
