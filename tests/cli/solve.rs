//! `solve`: the paper's own mode.

use std::path::Path;

use serde_json::{Value, json};

use crate::support::Repo;

/// Its output is in capitals if the prompt says so, and is signed if its memory says so.
const AGENT: &str = r#"echo run >> $LOG/runs
if grep -q capitals "$HARNESS_DIR/prompt.md"; then tr a-z A-Z < in.txt; else cat in.txt; fi > out.txt
grep -q Sign "$HARNESS_DIR/memory.md" && echo SIGNED >> out.txt; echo done"#;
/// It chooses the deliverable that is in capitals and signed, or says what `$LOG/choice` holds.
const EDITOR: &str = r#"echo $HARNESS_ROLE >> $LOG/roles
{ cat; find "$HARNESS_EVIDENCE" . -type f -print -exec cat {} +; } >> $LOG/$HARNESS_ROLE
case $HARNESS_ROLE in
inv) echo "Write in capitals." >> prompt.md; echo "Be loud, as in" $(ls "$HARNESS_EVIDENCE/library");;
dom) echo "Sign it." >> memory.md; echo "Ask for a signature";;
reflect) echo "Loud and signed is better";;
select) cat $LOG/choice && exit; cd "$HARNESS_EVIDENCE"
    for file in ?.md; do grep -q SIGNED $file && grep -q '^[A-Z/]*[0-9]$' $file && echo "CHOICE: ${file%.md}"; done;;
esac; true"#;
const TEST: &str = "# the-hidden-test\ngrep -q SIGNED out.txt && ! grep -q '[a-z]' out.txt";

fn repo(config: &str) -> Repo {
    let repo = Repo::of_tasks(AGENT, EDITOR, config);
    repo.task("t1", TEST).commit("Add a task");
    repo
}

fn output(solved: &Value, name: &str) -> String {
    std::fs::read_to_string(Path::new(solved["output"].as_str().unwrap()).join(name)).unwrap()
}

#[test]
fn hands_over_the_chosen_deliverable_and_leaves_the_harness_alone() {
    let repo = repo("");
    let before = repo.git(&["rev-parse", "HEAD"]);
    let solved = &repo.json(&["solve", "tasks/t1"])[0];
    assert_eq!((&solved["task"], &solved["winner"]), (&json!("t1"), &json!("agg1")), "{solved:#}");
    assert_eq!((&solved["base_score"], &solved["score"]), (&json!(0.0), &json!(1.0)));
    assert_eq!([output(solved, "out.txt"), output(solved, "ANSWER.md")], ["T1\nSIGNED\n", "done"]);

    let changed = repo.git(&["diff", "--name-only", &before, "HEAD"]);
    assert!(
        changed.lines().all(|path| path.starts_with(".harness/library/"))
            && changed.contains("EXPERIENCE.md")
    );
    assert_eq!(repo.git(&["status", "--porcelain"]), "");
    assert_eq!(repo.logged("roles").matches("compose").count(), 1, "a clean merge is reviewed too");

    // Nothing is paid for or stored twice.
    let state = || (repo.logged("runs"), repo.logged("roles"), repo.git(&["for-each-ref", "refs/heads"]));
    let first = state();
    assert_eq!(&repo.json(&["solve", "t1"])[0], solved);
    assert_eq!(state(), first);
    assert_eq!(repo.json(&["gc"])["kept"], json!({}));
    assert_eq!(repo.git(&["branch"]), "* main");
    assert_eq!((&repo.json(&["solve", "t1"])[0], state()), (solved, first));
    // What the user has since done to the deliverable stays.
    repo.write(Path::new(solved["output"].as_str().unwrap()).join("out.txt"), "mine");
    assert_eq!(output(&repo.json(&["solve", "t1"])[0], "out.txt"), "T1\nSIGNED\n");
    assert_eq!(output(solved, "out.txt"), "mine");
}

#[test]
fn no_stage_sees_a_verifier_or_a_score_and_the_selector_no_name() {
    let repo = repo("");
    repo.task("t2", TEST).json(&["solve", "tasks"]);
    for role in ["inv", "dom", "compose", "select", "reflect"] {
        let seen = repo.logged(role).replace("not scored", "");
        let leak = ["the-hidden-test", "Score", "scored", "mean 0", "mean 5", "eward", "fixed 1"]
            .into_iter()
            .find(|word| seen.contains(word));
        assert!(seen.contains("out.txt") && leak.is_none(), "{role} saw {leak:?} in:\n{seen}");
    }
    let seen = repo.logged("select");
    assert!(seen.contains("## Deliverable D") && seen.contains("File in.txt (input)"), "{seen}");
    assert_eq!(
        ["inv1", "dom1", "agg1", "base", "capitals"].into_iter().find(|word| seen.contains(word)),
        None
    );
}

#[test]
fn the_order_is_shuffled_and_only_a_deliverable_that_exists_can_be_chosen() {
    let repo = repo("[library]\nenabled = false");
    repo.write(repo.outside("log/choice"), "CHOICE: A");
    for number in 2..7 {
        repo.task(&format!("{number}/t"), "");
    }
    let solved = repo.json(&["solve", "tasks"]);
    let winners: Vec<_> = solved.as_array().unwrap().iter().map(|solved| &solved["winner"]).collect();
    assert!(winners.iter().any(|winner| *winner != winners[0]), "{winners:?}");
    assert_eq!(solved[0]["score"], Value::Null);

    repo.task("t9", TEST).write(repo.outside("log/choice"), "CHOICE: Z");
    repo.harness(&["solve", "t9"]).exits(0).says("t9: base").says("the selector named no deliverable");
}

#[test]
fn a_domain_learns_in_order_while_others_run_beside_it() {
    // Each domain's first run waits for the other's, so taking domains in turn would time out.
    let meet = "touch $LOG/$(cut -c1 in.txt); until [ -f $LOG/a -a -f $LOG/b ]; do sleep 0.02; done";
    let repo = Repo::of_tasks(&format!("{meet}\n{AGENT}"), EDITOR, "");
    for name in ["a/t1", "a/t2", "b/t3"] {
        repo.task(name, TEST).write(format!("tasks/{name}/task.toml"), "[agent]\ntimeout_sec = 20");
    }
    repo.commit("Add tasks");
    let solved = repo.json(&["solve", "tasks"]);
    assert_eq!([&solved[0]["domain"], &solved[2]["domain"], &solved[2]["task"]], ["a", "b", "b/t3"]);
    assert!(solved[1]["used"].as_array().unwrap().contains(&solved[0]["entry"]), "{solved:#}");
    assert!(solved.as_array().unwrap().iter().all(|solved| solved["score"] == 1.0));
    assert_eq!(repo.logged("runs").lines().count(), 12);
}

#[test]
fn k_is_spent_side_by_side_or_in_turn() {
    let repo = repo("");
    let versions = |mode| repo.json(&["solve", "t1", "--k", "2", "--mode", mode])[0]["versions"].clone();
    assert_eq!(versions("parallel"), json!(["base", "inv1a", "inv1b", "dom1a", "dom1b", "agg1a", "agg1b"]));
    assert_eq!(repo.logged("runs").lines().count(), 4, "identical candidates run once");
    assert_eq!(versions("sequential"), json!(["base", "inv1", "dom1", "agg1", "inv2", "dom2", "agg2"]));
}

#[test]
fn a_sentence_with_files_is_a_task_and_under_pr_the_branch_stays() {
    let repo = repo("share_text = true\n[adopt]\nvia = 'pr'");
    let before = repo.write("notes/in.txt", "n1\n").commit("Add notes");
    let solved = &repo.at("notes").json(&["solve", "--files", "in.txt", "Shout the notes"])[0];
    assert_eq!(
        (output(solved, "out.txt").as_str(), &solved["task"]),
        ("N1\nSIGNED\n", &json!("shout-the-notes"))
    );
    assert_eq!(repo.git(&["rev-parse", "HEAD"]), before);
    assert!(repo.git(&["ls-tree", "-r", "harness/library"]).contains("EXPERIENCE.md"));

    repo.task("t1", "").write("my task.md", "Shout.");
    for word in ["t7", "tasks/任务七", "my task.md"] {
        repo.harness(&["solve", word]).exits(2).says("there is no task folder");
    }
    repo.harness(&["solve", "Do it", "--files", "absent.txt"]).exits(2).says("absent.txt");
    repo.harness(&["solve", "Do it", "--files", "."]).exits(2).says("holds the whole project");
}

#[test]
fn a_deliverable_is_what_changed_within_bounds_and_no_link_is_followed() {
    let agent = r#"ln -s "$(cat in.txt)" link; ln -s "$(dirname "$(cat in.txt)")" folder; touch in.txt; rm old.txt; mkfifo pipe
        echo 'not a PDF' > a.pdf; dd if=/dev/zero of=huge bs=1 count=1 seek=99999999; mkdir node_modules; : > node_modules/x"#;
    let repo = Repo::of_tasks(&format!("{agent}; echo done"), "cat >> $LOG/seen", "");
    repo.task("t1", "test ! -e old.txt -a -f a.pdf").write("private/key", "the-private-text");
    repo.write("tasks/t1/workspace/old.txt", "")
        .write("tasks/t1/workspace/in.txt", repo.dir.join("private/key").to_str().unwrap());
    let solved = &repo.json(&["solve", "t1"])[0];
    let expected = json!([["a.pdf", "folder", "link"], ["old.txt"], ["huge"], 1.0]);
    assert_eq!(json!(["files", "removed", "left_out", "score"].map(|key| &solved[key])), expected);
    let seen = repo.logged("seen");
    assert!(
        seen.contains("[cannot be read as pdf")
            && seen.contains("[a link to")
            && !seen.contains("the-private-text")
    );
}

#[test]
fn the_entry_of_a_held_out_task_is_kept_from_the_editors_of_a_run() {
    let repo = repo("");
    for number in 2..7 {
        repo.task(&format!("t{number}"), TEST);
    }
    let tasks = repo.json(&["tasks", "list"]);
    let one = |split| {
        tasks.as_array().unwrap().iter().find(|task| task["split"] == split).unwrap()["task"]
            .as_str()
            .unwrap()
    };
    let solved = repo.json(&["solve", one("train"), one("holdout")]);
    repo.write(repo.outside("log/dom"), "").json(&["propose"]);
    let is_seen = |at: usize| repo.logged("dom").contains(solved[at]["entry"].as_str().unwrap());
    assert_eq!([is_seen(0), is_seen(1)], [true, false]);
}

#[test]
fn the_agent_demo_mends_one_task_and_reuses_its_entry_for_the_next() {
    let repo = Repo::new().at("..");
    let demo = repo.json(&["demo", "--agent", "sample"]);
    let [first, second] = &demo["tasks"].as_array().unwrap()[..] else { panic!("{demo:#}") };
    let repo = repo.at("sample");
    for solved in [first, second] {
        assert_eq!(
            json!(["winner", "base_score", "score"].map(|key| &solved[key])),
            json!(["agg1", 0.0, 1.0])
        );
        let changed =
            repo.git(&["diff", "--name-only", &format!("main...{}", solved["branch"].as_str().unwrap())]);
        assert_eq!(changed, "prompt.md\nscripts/check_csv.sh\nskills/write-csv/SKILL.md");
    }
    assert!(output(first, "parts.csv").ends_with("\"Inner tube, 28\"\"\",C4,6.90\n"));
    assert_eq!((&first["used"], &second["used"]), (&json!([]), &json!([first["entry"]])));

    // The stand-in goes by the evidence: with no comma in a cell, there is nothing to mend.
    repo.write("tasks/parts/workspace/parts.txt", "part|price\nChain|24\n");
    repo.harness(&["solve", "parts"]).exits(0).says("parts: base, of base\n").says("base 1.00, chosen 1.00");
}

#[test]
fn of_a_large_library_the_editors_get_the_closest_entries() {
    let repo = Repo::of_tasks(
        "echo done",
        r#"[ $HARNESS_ROLE = dom ] && ls "$HARNESS_EVIDENCE/library" > $LOG/seen"#,
        "",
    );
    for number in 0..40 {
        repo.write(format!(".harness/library/n{number}/EXPERIENCE.md"), "Mind zebras.");
    }
    repo.write(".harness/library/z-close/EXPERIENCE.md", "Shout the input.").task("t1", "").commit("Learn");
    repo.json(&["solve", "t1"]);
    let seen = repo.logged("seen");
    assert!(
        seen.contains("z-close") && seen.lines().filter(|name| *name != "INDEX.md").count() == 30,
        "{seen}"
    );
}

#[test]
fn nothing_of_a_private_task_is_committed_and_its_entry_stays_in_the_clone() {
    let repo = repo("");
    repo.write("notes/in.txt", "n1\n").write(".gitignore", "mine\n").commit("Add notes");
    repo.run("cp", &["-r", "tasks/t1", "mine"]).exits(0);
    let refs = repo.git(&["for-each-ref"]);
    for request in [&["solve", "--files", "notes/in.txt", "Shout at Maria"][..], &["solve", "mine"]] {
        let solved = &repo.json(request)[0];
        assert!(output(solved, "out.txt").contains("SIGNED") && solved["branch"].is_null());
        assert_eq!(repo.json(request)[0]["entry"], solved["entry"]);
        let entry = solved["entry"].as_str().unwrap();
        repo.harness(&["library", "show", entry, "prompt.md"]).exits(0).says("capitals");
    }
    assert_eq!(repo.git(&["for-each-ref"]), refs);

    repo.harness(&["library", "promote", "--tasks", "1"]).exits(2).says("nothing that HEAD lacks");
    assert_eq!(repo.git(&["for-each-ref"]), refs);
    // The same edits are offered once a tracked task has made them.
    repo.json(&["solve", "t1"]);
    assert_eq!(repo.json(&["library", "promote", "--tasks", "1"])["promoted"]["tasks"], json!(["t1"]));
}

#[test]
fn no_note_grows_with_the_candidates_of_other_tasks() {
    let repo = repo("[library]\nenabled = false");
    repo.task("t2", TEST).task("t3", TEST).commit("Add tasks");
    let longest_note = || {
        let notes = repo.git(&["notes", "--ref=harness", "list"]);
        notes.lines().map(|note| repo.git(&["show", &note[..40]]).lines().count()).max().unwrap()
    };
    repo.json(&["solve", "t1"]);
    let of_one = longest_note();
    repo.json(&["solve", "tasks"]);
    assert_eq!(longest_note(), of_one);
}
