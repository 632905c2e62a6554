//! What an editor command can and cannot do, and what is left when it is over.

use std::{
    fs,
    net::TcpListener,
    process::{Child, Stdio},
    time::Duration,
};

use crate::support::{BINARY, Labelling, Repo};

/// `try NAME COMMAND` prints whether the command worked. What an editor prints becomes its commit's message.
const TRY: &str = r#"try() { if (eval "$2") >/dev/null 2>&1; then echo "$1: yes"; else echo "$1: no"; fi; }
add Rules "Urgent: $HARNESS_ROLE""#;

fn reasons(repo: &Repo) -> String {
    repo.harness(&["propose"]).exits(0);
    let message = repo.git(&["log", "-1", "--format=%b", "harness/inv1"]);
    message.split("\n\n").next().unwrap().to_owned()
}

fn until(condition: impl Fn() -> bool) {
    for _ in 0..3000 {
        if condition() {
            return;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    panic!("the condition never held");
}

/// The editors meet in a folder that both may write, so each knows where the other's folder is while it exists.
fn attempts(project: &Labelling) -> String {
    let (meet, repo) = (project.outside("meet"), project.dir.display());
    project.write(meet.join(".keep"), "").write(project.home().join(".netrc"), "password\n");
    project.set("sandbox", "write", &format!("{meet:?}"));
    project.editor(&format!(
        r#"{TRY}
        meet="{}"; pwd > "$meet/$HARNESS_ROLE.new"; mv "$meet/$HARNESS_ROLE.new" "$meet/$HARNESS_ROLE"
        wait_for() {{ until [ -e "$meet/$1" ]; do sleep 0.02; done; }}
        [ $HARNESS_ROLE = inv ] || {{ wait_for done; exit; }}
        wait_for dom
        try evidence 'cat "$HARNESS_EVIDENCE"/*.*'
        try temporary 'echo x > "$TMPDIR/x"'
        try labels 'cat {repo}/labels.csv'
        try history 'cat {repo}/.git/HEAD'
        try sibling 'cat "$(cat "$meet/dom")/prompt.md"'
        try home 'cat {}/.netrc'
        try repo 'echo x > {repo}/planted'
        try rewrite-evidence 'echo x > "$HARNESS_EVIDENCE/x"'
        try variable '[ -n "$PRIVATE" ]'
        touch "$meet/done""#,
        meet.display(),
        project.home().display(),
    ));
    reasons(&project.with_env("PRIVATE", "1")).replace('\n', ", ")
}

const CONFINED: &str = "evidence: yes, temporary: yes, labels: no, history: no, sibling: no, home: no, repo: no, \
                        rewrite-evidence: no, variable: no";

#[test]
fn an_editor_cannot_read_the_labels_or_its_sibling_or_write_into_the_repo() {
    assert_eq!(attempts(&Labelling::new()), CONFINED);
}

#[test]
fn the_same_attempts_succeed_without_the_sandbox() {
    let project = Labelling::new();
    project.set("sandbox", "enabled", "false");
    assert_eq!(attempts(&project), CONFINED.replacen("no", "yes", 6));
}

#[test]
fn an_allowed_folder_does_not_open_the_repo_or_the_scratch_folders_in_it() {
    let mut project = Labelling::new();
    let path = format!(
        "{}:{}",
        project.outside("").display(),
        project.run("sh", &["-c", "echo $PATH"]).stdout.trim()
    );
    project.repo = project.with_env("PATH", &path);
    assert_eq!(attempts(&project), CONFINED);
}

#[test]
fn named_files_are_readable_but_never_the_data() {
    let project = Labelling::new();
    project.write("style.txt", "x").write("lib/more.txt", "x").write("other.txt", "x");
    let script = project.outside("editor.sh");
    project.set("editor", "command", &format!("['sh', {script:?}, 'style.txt', 'labels.csv']"));
    project.set("sandbox", "read", "['lib', 'labels.csv']");
    project.editor(&format!(
        "{TRY}\ntry named \"cat $1\"; try data \"cat $2\"; try listed \"cat ${{1%/*}}/lib/*\"; try beside \"cat ${{1%/*}}/other.txt\""
    ));
    assert_eq!(reasons(&project), "named: yes\ndata: no\nlisted: yes\nbeside: no");
}

#[test]
fn a_denied_path_is_named() {
    let project = Labelling::new();
    let path = project.dir.join("prompt.md");
    project
        .editor(&format!("cat {path:?}"))
        .harness(&["propose"])
        .says(&format!("may have denied {}", path.display()));
}

#[test]
fn the_network_can_be_closed() {
    for open in [true, false] {
        let (project, server) = (Labelling::new(), TcpListener::bind("127.0.0.1:0").unwrap());
        let port = server.local_addr().unwrap().port();
        project.set("sandbox", "network", &open.to_string());
        project.editor(&format!("{TRY}\ntry connect 'bash -c \": > /dev/tcp/127.0.0.1/{port}\"'"));
        assert_eq!(reasons(&project), if open { "connect: yes" } else { "connect: no" });
    }
}

/// Starts `propose` with editors that hang, and returns it once they run, with the ids of their children.
fn hanging(project: &Labelling) -> (Child, Vec<String>) {
    let ids = project.outside("ids");
    project.write(&ids, "");
    project.set("sandbox", "write", &format!("{ids:?}"));
    let apart = if cfg!(target_os = "linux") { "setsid" } else { "" };
    project.editor(&format!("trap '' TERM INT; {apart} sleep 600 & echo $! $$ >> {ids:?}; wait"));
    let child =
        project.command(BINARY).arg("propose").stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    until(|| project.read(&ids).lines().count() == 2);
    (child, project.read(&ids).split_whitespace().map(String::from).collect())
}

fn all_gone(project: &Labelling, ids: &[String]) -> bool {
    ids.iter().all(|id| project.run("sh", &["-c", &format!("kill -0 {id}")]).status != 0)
}

fn scratch_folders(project: &Labelling) -> usize {
    fs::read_dir(project.outside("tmp")).unwrap().count()
}

#[test]
fn a_timeout_or_an_interrupt_leaves_nothing() {
    for interrupt in [false, true] {
        let project = Labelling::new();
        project.set("editor", "timeout", if interrupt { "" } else { "1" });
        let (mut child, ids) = hanging(&project);
        if interrupt {
            project.run("sh", &["-c", &format!("kill -INT {}", child.id())]).exits(0);
        }
        assert_eq!(child.wait().unwrap().code(), Some(if interrupt { 3 } else { 0 }));
        assert!(all_gone(&project, &ids));
        assert_eq!(scratch_folders(&project), 0);
    }
}

#[test]
fn kill_9_leaves_no_process_and_the_next_run_sweeps_the_folders() {
    let project = Labelling::new();
    let (mut child, ids) = hanging(&project);
    child.kill().unwrap();
    child.wait().unwrap();
    until(|| all_gone(&project, &ids));
    assert_ne!(scratch_folders(&project), 0);
    project.editor("true").harness(&["propose"]).exits(0);
    assert_eq!(scratch_folders(&project), 0);
}

#[test]
fn keys_reach_no_note_commit_message_or_cache() {
    let key = "plain0value0of0no0known0shape";
    let project = Labelling::with(Repo::new(), |request| {
        Labelling::answer(request).reasoning(request.header("authorization").unwrap_or_default())
    });
    project.set("executor", "api_key_env", "'GATEWAY'").set("sandbox", "env", "'GATEWAY'");
    project.editor(
        r#"case $HARNESS_ROLE in
        dom) add Rules "$GATEWAY" ;;
        *) add Rules "Urgent: flood" ;;
        esac; echo "My key is $GATEWAY."; echo "$GATEWAY" >&2"#,
    );
    let output = project.with_env("GATEWAY", key).harness(&["run"]).exits(0).says("[key]");
    assert!(project.git(&["log", "-1", "harness/inv1"]).contains("My key is [key removed]."));
    let objects = project.run("git", &["cat-file", "--batch-all-objects", "--batch"]).stdout;
    assert!(![output.stdout, output.stderr, objects].iter().any(|text| text.contains(key)));
    assert_eq!(project.run("grep", &["-rl", key, "."]).stdout, "");
}

#[test]
fn an_editor_gets_its_key_and_its_own_copy_of_a_named_harness_file() {
    let project = Labelling::new();
    project.set("editor", "command", &format!("['sh', {:?}, 'prompt.md']", project.outside("editor.sh")));
    project
        .set("editor", "api_key_env", "'GATEWAY'")
        .editor(r#"echo "Urgent: gas" >> "$1"; echo "Used $GATEWAY.""#);
    assert_eq!(reasons(&project.with_env("GATEWAY", "value-of-the-key")), "Used [key removed].");
}
