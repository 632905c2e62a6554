//! A prompt where its program keeps it, with its roles, functions and files: from `init` to an adoption.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use crate::support::{Labelling, Mock, Repo, Request, Response};

/// What the editor adds after `Urgent: fire`, in whichever file has that. Each host has to quote some of it.
const ADDED: &str = "\nUrgent: flood\nUrgent: smoke\nA \"pipe\" isn't C:\\new, `$5` or {\"漏水\": 1}.";

/// A repo with no config, a model at `mock`, and an editor that is a model too.
struct Owner {
    repo: Repo,
    mock: Mock,
    editor: Mock,
}

impl Owner {
    fn new(answer: impl Fn(&Request) -> Response + Send + Sync + 'static) -> Self {
        Self::editing(answer, "Urgent: fire", format!("Urgent: fire{ADDED}"))
    }

    fn editing(
        answer: impl Fn(&Request) -> Response + Send + Sync + 'static,
        old: &'static str,
        new: String,
    ) -> Self {
        let editor = Mock::start(move |request| {
            let task = request.users().concat();
            let holder = task.split("# The file ").skip(1).find(|file| file.contains(old));
            match holder.and_then(|file| file.lines().next()) {
                Some(path) if request.tool_results().is_empty() && !task.contains(&new) => {
                    Response::tool_call("replace", json!({ "path": path, "old": old, "new": new }))
                }
                Some(_) if !request.tool_results().is_empty() => Response::text("Two hazards were missed."),
                _ => Response::text("No change."),
            }
        });
        Self { repo: Repo::new(), mock: Mock::start(answer), editor }
    }

    /// With rows of reports in `labels.csv`.
    fn of_reports(file: &str, content: &str) -> Self {
        let owner = Self::new(triage);
        owner.repo.write(file, content).write("labels.csv", Labelling::csv(300));
        owner
    }

    fn init(&self, flags: &[&str]) -> String {
        let url = format!("{}/v1", self.mock.url());
        let output =
            self.repo.harness(&[&["init", "--model", "openai/mock", "--base-url", &url], flags].concat());
        let said = output.exits(0).stdout;
        let editor =
            format!("\n[editor]\nmodel = \"openai/editor\"\nbase_url = \"{}/v1\"\n", self.editor.url());
        self.repo.write(".harness.toml", self.repo.read(".harness.toml") + &editor).commit("Start");
        said
    }

    fn adopts(&self) {
        self.repo.harness(&["check"]).exits(0).says("Ready");
        let output = self.repo.harness(&["run"]).exits(0);
        assert!(self.repo.git(&["log", "-1", "--format=%s"]).starts_with("Adopt "), "{output:?}");
        assert_eq!(self.repo.git(&["status", "--porcelain"]), "");
    }

    /// The roles and texts of the first request.
    fn first_messages(&self) -> Vec<(String, String)> {
        let request = self.mock.requests().remove(0).json;
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        request["messages"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| (text(&it["role"]), text(&it["content"])))
            .collect()
    }
}

/// Answers `urgent` if the report has the word of an `Urgent: WORD` line, in whichever message that stands.
fn triage(request: &Request) -> Response {
    let all = format!("{}\n{}", request.system(), request.user());
    let words = all.lines().filter_map(|line| line.strip_prefix("Urgent: "));
    let is_urgent = words.into_iter().any(|word| request.user().contains(&format!("about {word} ")));
    Response::text(if is_urgent { "urgent" } else { "routine" })
}

const APP: &str = r#"import textwrap

OWNER = "Acme"  # "quoted"
SYSTEM = textwrap.dedent(f"""\
    Label each report to {OWNER} as urgent or routine.
    Urgent: fire
    """)
HELP = "Reads a report from standard input, and prints whether it is urgent or not."

if __name__ == "__main__":
    print(SYSTEM, end="")
"#;

#[test]
fn a_classifier_in_a_python_constant() {
    let owner = Owner::of_reports("app.py", APP);
    let repo = &owner.repo;
    assert!(
        owner.init(&["--prompt", "app.py", "--data", "labels.csv"]).contains(r#"prompt = ["app.py#SYSTEM"]"#)
    );
    let before = repo.json(&["status"])["harness"].clone();
    repo.write("app.py", format!("{APP}# more\n"));
    assert_eq!(repo.json(&["status"])["uncommitted"], json!([]));
    repo.commit("Change the program");
    assert_eq!(repo.json(&["status"])["harness"], before);

    owner.adopts();
    let sent = "Label each report to Acme as urgent or routine.\nUrgent: fire";
    assert_eq!(owner.first_messages()[0], ("system".into(), format!("{sent}\n")));
    let written = "fire\n    Urgent: flood\n    Urgent: smoke\n    A \"pipe\" isn't C:\\\\new, `$5` or {{\"漏水\": 1}}.";
    assert_eq!(repo.read("app.py"), format!("{APP}# more\n").replace("fire", written));
    assert!(owner.editor.requests().iter().all(|request| !request.body.contains("textwrap")));

    repo.harness(&["diff", "HEAD~", "HEAD"]).exits(0).says("app.py#SYSTEM").says("\n+Urgent: flood\n");
    let blame = repo.json(&["blame", "app.py#SYSTEM"]);
    let by_editor: Vec<bool> =
        blame["lines"].as_array().unwrap().iter().map(|line| line["editor"].is_string()).collect();
    assert_eq!(by_editor, [false, false, true, true, true]);
    repo.write("app.py", repo.read("app.py") + "# later\n").commit("Change the program again");
    repo.harness(&["revert"]).exits(0);
    assert_eq!(repo.read("app.py"), format!("{APP}# more\n# later\n"));
}

#[test]
fn a_candidate_is_adopted_after_the_program_around_it_has_changed() {
    let source = "export const system = `Label reports.\nUrgent: fire\n`;\n";
    let owner = Owner::of_reports("bot.ts", source);
    let repo = &owner.repo;
    owner.init(&["--data", "labels.csv"]);
    repo.harness(&["propose"]).exits(0);
    repo.harness(&["check", "inv1"]).exits(0);
    repo.write("bot.ts", format!("// New\n{}", source.replace("Label", "Sort"))).commit("Edit both");
    let committed = repo.read("bot.ts");
    repo.write("bot.ts", format!("{committed}// Unsaved\n"));
    assert_ne!(repo.harness(&["adopt", "inv1"]).says("bot.ts").status, 0);
    assert!(repo.read("bot.ts").ends_with("// Unsaved\n"));
    repo.write("bot.ts", committed).harness(&["adopt", "inv1"]).exits(0);
    let added = ADDED.replace('\\', "\\\\").replace('`', "\\`");
    assert_eq!(
        repo.read("bot.ts"),
        format!("// New\nexport const system = `Sort reports.\nUrgent: fire{added}\n`;\n")
    );
}

#[test]
fn the_hook_judges_the_string_and_on_a_candidate_also_the_code() {
    let owner = Owner::of_reports("app.py", APP);
    let repo = &owner.repo;
    owner.init(&["--prompt", "app.py#SYSTEM", "--data", "labels.csv"]);
    let staged = |source: String| {
        repo.write("app.py", source).git(&["add", "app.py"]);
        let output = repo.harness(&["check", "--staged"]);
        repo.git(&["reset", "-q", "--hard"]);
        output
    };
    staged(APP.replace("Acme", "Apex")).exits(0);
    staged(APP.replace("{OWNER}", "us")).exits(1).says("app.py#SYSTEM:1").says("{OWNER} is gone");
    repo.harness(&["propose"]).exits(0);
    repo.git(&["switch", "-q", "harness/inv1"]);
    staged(repo.read("app.py").replace("each", "every")).exits(0);
    staged(repo.read("app.py").replace("Acme", "Apex")).exits(1).says("app.py: [scope]");
}

#[test]
fn trim_cuts_a_string_and_leaves_its_file_whole() {
    let filler: String =
        (0..6).map(|n| format!("    Take great care with part {n} of the work.\n\n")).collect();
    let source =
        format!("agent:\n  system: |\n    Label reports.\n\n{filler}    Urgent: fire\n  retries: 3 # keep\n");
    let owner = Owner::of_reports("config.yaml", &source);
    owner.init(&["--prompt", "config.yaml", "--data", "labels.csv"]);
    owner.repo.harness(&["trim"]).exits(0);
    let branch = owner.repo.git(&["for-each-ref", "--format=%(refname)", "refs/heads/harness/trim*"]);
    let trimmed = owner.repo.git(&["show", &format!("{branch}:config.yaml")]);
    assert_eq!(trimmed, "agent:\n  system: |\n    Label reports.\n\n    Urgent: fire\n  retries: 3 # keep");
}

#[test]
fn a_command_runs_the_program_with_the_candidates_string() {
    let script = "SYSTEM = '''Label reports.\nUrgent: fire'''\n";
    let owner = Owner::of_reports("app.py", script);
    owner.init(&["--prompt", "app.py", "--data", "labels.csv"]);
    let config = owner.repo.read(".harness.toml");
    let model = format!("model = \"openai/mock\"\nbase_url = \"{}/v1\"", owner.mock.url());
    let label = r#"word=$(cut -d' ' -f8); if grep -q "^Urgent: $word" app.py; then echo urgent; else echo routine; fi"#;
    owner
        .repo
        .write("label.sh", format!("echo >> {:?}\n{label}", owner.repo.outside("runs")))
        .write(".harness.toml", config.replace(&model, "command = ['sh', 'label.sh']"));
    owner.repo.commit("Run the program");
    owner.repo.harness(&["probe"]).exits(0);
    owner.adopts();
    // The adoption changed no code, so the replies that were paid for still stand.
    let runs = owner.repo.read(owner.repo.outside("runs"));
    owner.repo.harness(&["probe", "HEAD~"]).exits(0);
    assert_eq!(owner.repo.read(owner.repo.outside("runs")), runs);
}

const CHAT: &str = "name: Triage\nmodel: openai/gpt\nmessages:
  - role: system
    content: |
      Label each report.
      Urgent: fire
  - role: user
    content: 'Report: the lift squeaks'
  - role: assistant
    content: routine # an example
  - role: user
    content: 'Report: {{text}}'
testData:
  - text: a secret case\n";

#[test]
fn a_chat_prompt_in_yaml() {
    let owner = Owner::of_reports("triage.prompt.yml", CHAT);
    owner.init(&["--data", "labels.csv"]);
    owner.adopts();
    let (roles, texts): (Vec<_>, Vec<_>) = owner.first_messages().into_iter().unzip();
    assert_eq!(roles, ["system", "user", "assistant", "user"]);
    assert_eq!(texts[..3], ["Label each report.\nUrgent: fire\n", "Report: the lift squeaks", "routine"]);
    assert!(texts[3].starts_with("Report: Tenant "));
    let added = ADDED.replace('\n', "\n      ");
    assert_eq!(owner.repo.read("triage.prompt.yml"), CHAT.replace("fire", &format!("fire{added}")));
    assert!(owner.editor.requests().iter().all(|request| !request.body.contains("secret case")));
}

#[test]
fn each_kind_of_prompt_file_is_sent_with_its_roles() {
    let listed = json!([
        { "role": "system", "content": "Be brief." },
        { "role": "user", "content": "Hi" },
        { "role": "assistant", "content": "routine" },
        { "role": "user", "content": "Report: {{ report }}" },
    ]);
    let prompty = "---\nname: a\ninputs:\n  tone: {default: brief}\n---\nsystem:\nBe {{tone}}.\n\nuser:\nHi\n\n\
                   assistant:\nroutine\n\nuser:\n{% if text %}Report: {{text}}{% endif %}\n";
    let dotprompt = "---\nmodel: a\ninput:\n  default: {tone: brief}\n---\n{{role \"system\"}}Be {{tone}}.{{role \"user\"}}Hi\
                     {{role \"model\"}}routine{{role \"user\"}}{{#if text}}Report: {{text}}{{/if}}\n";
    let python = "CHAT = Template.from_messages([('system', 'Be brief.'), ('human', 'Hi'), ('ai', 'routine'), ('human', 'Report: {q}')])";
    for (file, content) in
        [("a.json", &*listed.to_string()), ("a.prompty", prompty), ("a.prompt", dotprompt), ("a.py", python)]
    {
        let owner = Owner::of_reports(file, content);
        owner.init(&["--prompt", file, "--data", "labels.csv"]);
        // A file that is named whole is read in the same way.
        owner.repo.write(".harness.toml", owner.repo.read(".harness.toml").replace("#messages", ""));
        owner.repo.harness(&["check"]).exits(0);
        let sent: Vec<String> =
            owner.first_messages().iter().map(|(role, text)| format!("{role}: {text:.14}")).collect();
        assert_eq!(
            sent,
            ["system: Be brief.", "user: Hi", "assistant: routine", "user: Report: Tenant"],
            "{file}"
        );
    }
}

#[test]
fn a_string_that_takes_in_the_input_is_the_users_message() {
    let source =
        "PROMPT = 'Label this {{briefly}}.\\nUrgent: fire\\n{text}'\nask(PROMPT.format(text=line))\n";
    let owner = Owner::of_reports("app.py", source);
    assert!(owner.init(&["--data", "labels.csv"]).contains(r#"user = ["app.py#PROMPT"]"#));
    owner.adopts();
    let [(role, text)] = &owner.first_messages()[..] else { panic!("there is one message") };
    assert!(role == "user" && text.starts_with("Label this {briefly}.\nUrgent: fire\nTenant "), "{text}");
    assert!(owner.repo.read("app.py").contains(r#"{{"漏水": 1}}.\n{text}'"#));
}

#[test]
fn init_lists_the_candidates_and_takes_no_source_file_whole() {
    let two = "TRIAGE_PROMPT = 'Label each report.'\nREPLY_PROMPT = 'Answer the tenant kindly.'\n";
    let repo = Owner::of_reports("app.py", two).repo;
    repo.write("main.go", "const p = `Label it.`").write("none.js", "run(1)");
    let init =
        |prompt| repo.harness(&["init", "--model", "openai/m", "--data", "labels.csv", "--prompt", prompt]);
    init("app.py").exits(2).says("app.py#TRIAGE_PROMPT").says("app.py#REPLY_PROMPT");
    init("app.py#NOPE").exits(2).says("no string named NOPE").says("REPLY_PROMPT");
    init("main.go").exits(2).says("source code");
    init("none.js").exits(2).says("source code");
    init("app.py#TRIAGE_PROMPT").exits(0);
    repo.write("app.py", "TRIAGE_PROMPT = f'Today is {now()}.'");
    repo.harness(&["check", "--no-call"]).exits(2).says("nothing fills {now()}");
    repo.write("app.py", "TRIAGE_PROMPT = 'Reply with {verdict}.'");
    let literal = r#"variables = { "verdict" = "{verdict}" }"#;
    repo.harness(&["check", "--no-call"]).exits(2).says("nothing fills {verdict}").says(literal);
    repo.write(
        ".harness.toml",
        repo.read(".harness.toml").replace("[harness]\n", &format!("[harness]\n{literal}\n")),
    );
    repo.harness(&["check", "--no-call"]).exits(0).says("Reply with {verdict}.");
    repo.write(".harness.toml", repo.read(".harness.toml").replace("#TRIAGE_PROMPT", ""));
    repo.harness(&["check", "--no-call"]).exits(2).says("app.py is a program");
}

fn tools() -> Value {
    let function = |name: &str, description: &str| {
        let parameters = json!({ "type": "object", "properties": { "order": { "type": "integer" } } });
        json!({ "type": "function", "function": { "name": name, "description": description, "parameters": parameters } })
    };
    json!([function("track", "Finds a parcel."), function("refund", "Use for: money")])
}

/// Calls `refund` if its description has the message's last word.
fn route(request: &Request) -> Response {
    let (text, about) = (request.user(), request.json["tools"][1]["function"]["description"].to_string());
    let words: Vec<&str> = text.split(' ').collect();
    let name = if about.contains(words[words.len() - 1]) { "refund" } else { "track" };
    Response::tool_call(name, json!({ "order": words[1].parse::<u32>().unwrap() }))
}

fn router(old: &'static str, new: &str) -> Owner {
    let owner = Owner::editing(route, old, new.into());
    let row = |order: usize| {
        let (word, name) = [("money", "refund"), ("late", "track"), ("broken", "refund")][order % 3];
        let call = json!({ "name": name, "arguments": { "order": order } });
        format!("{}\n", json!({ "text": format!("Order {order} and the word {word}"), "label": call }))
    };
    owner.repo.write("calls.jsonl", (0..300).map(row).collect::<String>());
    owner.repo.write("prompt.md", "Route the message.\n").write("tools.json", format!("{:#}\n", tools()));
    assert!(owner.init(&["--data", "calls.jsonl"]).contains(r#"functions = ["tools.json"]"#));
    owner
}

#[test]
fn a_function_router() {
    let owner = router("Use for: money", "Use for: money, broken");
    owner.adopts();
    assert_eq!(owner.mock.requests()[0].json["tools"], tools());
    assert_eq!(owner.first_messages()[0].1, "Route the message.\n");
    assert_eq!(owner.repo.read("tools.json"), format!("{:#}\n", tools()).replace("money", "money, broken"));
}

#[test]
fn a_null_label_is_no_call_and_a_field_is_scored_where_the_label_has_it() {
    let owner = router("Use for: money", "Use for: money, broken");
    let repo = &owner.repo;
    let rows = [
        json!({ "text": "Order 7 was a pleasure", "label": null }),
        json!({ "text": "Order 8 is empty", "label": "" }),
        json!({ "text": "Order 9 is absent" }),
    ];
    repo.write("calls.jsonl", repo.read("calls.jsonl") + &rows.map(|row| format!("{row}\n")).concat());
    repo.harness(&["check", "--no-call"]).says("2 rows left out for a missing label").says("with `none`");
    let probed = repo.json(&["probe", "--split", "all"]);
    assert_eq!(probed["rows"], 301);
    assert_eq!([&probed["fields"]["arguments.order"], &probed["fields"]["name"]], [1.0, 200.0 / 301.0]);
}

#[test]
fn functions_must_be_a_file_that_the_version_has() {
    let repo = &router("", "").repo;
    let tools = repo.read("tools.json");
    repo.git(&["rm", "-qf", "tools.json"]);
    let without = repo.commit("Drop the functions");
    repo.write("tools.json", tools).write("tools.ts", "export const tools = [];").commit("Bring them back");
    repo.harness(&["probe", &without]).exits(2).says("names tools.json, which this version lacks");
    repo.git(&["rm", "-qf", ".harness.toml"]);
    let init = ["init", "--prompt", "prompt.md", "--data", "calls.jsonl", "--functions", "tools.ts#tools"];
    repo.harness(&init).exits(2).says("a whole JSON or YAML file");
}

#[test]
fn only_the_descriptions_of_functions_are_editable() {
    let owner = router("\"refund\"", "\"refund_now\"");
    owner.repo.harness(&["propose"]).says("more than descriptions changed");
    assert_eq!(owner.repo.git(&["branch", "--list", "harness/*"]), "");
}

const PNG: &[u8] = b"\x89PNG\r\n\x1a\n";

/// A picture's bytes spell out its invoice. Without the rule, the model takes the net amount for the total.
fn extract(request: &Request) -> Response {
    let url = request.json["messages"][1]["content"][0]["image_url"]["url"].as_str().unwrap();
    let picture = BASE64_STANDARD.decode(url.strip_prefix("data:image/png;base64,").unwrap()).unwrap();
    let net: u32 = str::from_utf8(&picture[PNG.len()..]).unwrap().parse().unwrap();
    let total = if request.system().contains("with tax") { net * 2 } else { net };
    Response::text(json!({ "number": format!("A-{net}"), "total": total }).to_string())
}

#[test]
fn an_invoice_extractor_with_images() {
    let owner = Owner::editing(extract, "the total", "the total with tax".into());
    let mut rows = String::new();
    for net in 1..=300 {
        owner.repo.write(format!("data/scans/invoice{net}.png"), [PNG, net.to_string().as_bytes()].concat());
        let label = json!({ "number": format!("A-{net}"), "total": net * 2 });
        rows += &format!("{}\n", json!({ "scan": format!("scans/invoice{net}.png"), "expected": label }));
    }
    owner
        .repo
        .write("data/invoices.jsonl", rows)
        .write("prompt.md", "Give the number and the total as JSON.\n");
    assert!(owner.init(&["--data", "data/invoices.jsonl"]).contains(r#"files = "scan""#));
    owner.adopts();
    let requests = [owner.mock.requests(), owner.editor.requests()];
    assert!(requests.iter().flatten().all(|request| !request.body.contains("scans/")));
    assert!(requests[1].iter().any(|request| request.body.contains("data:image/png;base64,")));

    let config = owner.repo.read(".harness.toml");
    owner.repo.write(".harness.toml", config.replace("files = ", "input = "));
    owner.repo.harness(&["check"]).exits(2).says("the name scans/invoice1.png, and not that file");
    owner.repo.write(".harness.toml", config).write("data/scans/invoice2.png", "text");
    owner.repo.harness(&["check"]).exits(2).says("invoices.jsonl:2: scans/invoice2.png is not a PNG");
}

#[test]
fn files_and_functions_go_natively_in_each_protocol() {
    let [png, pdf] = [PNG, b"%PDF-1.7"].map(|bytes| BASE64_STANDARD.encode(bytes));
    let (png_url, pdf_url) =
        (format!("data:image/png;base64,{png}"), format!("data:application/pdf;base64,{pdf}"));
    let source = |kind: &str, data: &str| json!({ "type": "base64", "media_type": kind, "data": data });
    let inline = |kind: &str, data: &str| json!({ "inlineData": { "mimeType": kind, "data": data } });
    let protocols = [
        (
            "openai",
            "messages",
            "content",
            json!([
                { "type": "image_url", "image_url": { "url": png_url } },
                { "type": "file", "file": { "filename": "document.pdf", "file_data": pdf_url } },
                { "type": "text", "text": "Look" },
            ]),
        ),
        (
            "openai-responses",
            "input",
            "content",
            json!([
                { "type": "input_image", "image_url": png_url, "detail": "auto" },
                { "type": "input_file", "filename": "document.pdf", "file_data": pdf_url },
                { "type": "input_text", "text": "Look" },
            ]),
        ),
        (
            "anthropic",
            "messages",
            "content",
            json!([
                { "type": "image", "source": source("image/png", &png) },
                { "type": "document", "source": source("application/pdf", &pdf) },
                { "type": "text", "text": "Look" },
            ]),
        ),
        (
            "gemini",
            "contents",
            "parts",
            json!([inline("image/png", &png), inline("application/pdf", &pdf), { "text": "Look" }]),
        ),
    ];
    for (provider, turns, parts, expected) in protocols {
        let (repo, mock) =
            (Repo::new(), Mock::start(|_| Response::tool_call("track", json!({ "order": 7 }))));
        let row = json!({ "text": "Look", "scan": ["a.png", "b.pdf"], "label": { "name": "track", "arguments": { "order": 7 } } });
        repo.write("a.png", PNG).write("b.pdf", "%PDF-1.7").write("rows.jsonl", row.to_string());
        let mcp = json!({ "tools": [{ "name": "track", "description": "Finds.", "inputSchema": { "type": "object" } }] });
        let config = format!(
            "harness = {{ prompt = 'p.md', functions = 't.json' }}\ndata = {{ path = 'rows.jsonl', files = 'scan', holdout = 0 }}\n\
             executor = {{ model = '{provider}/m', base_url = '{}' }}",
            mock.url()
        );
        repo.write("t.json", mcp.to_string())
            .write("p.md", "Route.")
            .write(".harness.toml", config)
            .commit("Start");
        repo.harness(&["check"]).exits(0).says("1 scored, 1 right");
        let request = mock.requests().remove(0);
        assert_eq!(request.json[turns].as_array().unwrap().last().unwrap()[parts], expected, "{provider}");
        assert_eq!(request.tools(), ["track"]);
    }
}

#[test]
fn a_conversation_keeps_its_roles_for_a_command_a_judge_and_the_editors() {
    let owner = Owner::new(|_| Response::text(r#"{"score": 0, "feedback": "Curt."}"#));
    let turns = |n: usize| {
        json!([
            { "role": "user", "content": format!("Tap {n} drips") },
            { "role": "assistant", "content": "Since when?" },
            { "role": "user", "content": "Monday" },
        ])
    };
    let rows: String = (0..4).map(|n| format!("{}\n", json!({ "messages": turns(n) }))).collect();
    let config = format!(
        "harness.prompt = 'p.md'\ndata = {{ path = 'rows.jsonl', holdout = 0 }}\nexecutor.command = ['cat']\n\
         score = {{ rubric = 'r.md', judge = {{ model = 'openai/m', base_url = '{}' }} }}\n\
         editor = {{ model = 'openai/e', base_url = '{}' }}",
        owner.mock.url(),
        owner.editor.url()
    );
    owner
        .repo
        .write("rows.jsonl", rows)
        .write("p.md", "Help.")
        .write("r.md", "Kind?")
        .write(".harness.toml", config);
    owner.repo.commit("Start");
    let reply: Value =
        serde_json::from_str(owner.repo.json(&["check"])["sample"]["reply"].as_str().unwrap()).unwrap();
    assert!((0..4).any(|n| reply == turns(n)), "{reply}");
    owner.repo.harness(&["propose"]);
    for model in [&owner.mock, &owner.editor] {
        assert!(model.requests()[0].user().contains("drips\n\nassistant: Since when?\n\nuser: Monday"));
    }
}

#[test]
fn a_promptfoo_project() {
    let owner = Owner::new(triage);
    let tests: String =
        Labelling::rows(300).iter().map(|(text, label)| format!("{text},icontains: {label}\n")).collect();
    let config = "prompts:\n  - |\n    Label this.\n    Urgent: fire\n    {{ report | trim }}\n  - Another {{report}}\n\
                  providers:\n  - id: openai:chat:mock\n    config: {temperature: 0, apiKey: hidden-key}\n  - file://own.py\n\
                  defaultTest:\n  assert:\n    - {type: not-contains, value: sorry}\n    - {type: latency, threshold: 900}\n\
                  tests:\n  - file://tests/*.csv\n  - vars: {report: [about keys again, about paint again]}\n    assert:\n\
                  \x20     - {type: contains-any, value: [routine, 'normal (low)']}\n      - {type: javascript, value: 'true'}\n";
    owner
        .repo
        .write("promptfooconfig.yaml", config)
        .write("tests/all.csv", format!("report,__expected\n{tests}"));
    let said = owner.init(&["--from", "promptfooconfig.yaml"]);
    for left in [
        "prompt 2",
        "file://own.py",
        "setting apiKey",
        "latency (302 times)",
        "javascript (2 times)",
        "302 cases",
    ] {
        assert!(said.contains(left), "{left}: {said}");
    }
    assert!(!said.contains("hidden-key"));
    owner.adopts();
    let [(role, text)] = &owner.first_messages()[..] else { panic!("there is one message") };
    assert!(
        role == "user" && text.starts_with("Label this.\nUrgent: fire\n") && !text.contains("{{"),
        "{text}"
    );
    assert_eq!(owner.mock.requests()[0].json["temperature"], 0);
    let added = ADDED.replace('\n', "\n    ");
    assert_eq!(owner.repo.read("promptfooconfig.yaml"), config.replace("fire", &format!("fire{added}")));
    assert_eq!(owner.repo.json(&["probe", "--split", "all"])["metrics"]["mean"], 1.0);
}

#[test]
fn earlier_calls_in_a_conversation_are_sent_as_calls() {
    let call = |id: &str, order: usize| {
        let function = json!({ "name": "track", "arguments": json!({ "order": order }).to_string() });
        json!({ "role": "assistant", "content": null, "tool_calls": [{ "id": id, "type": "function", "function": function }] })
    };
    let row = |n: usize| {
        let asked = json!({ "role": "user", "content": format!("Where are orders {n} and 7?") });
        let answered = json!({ "role": "tool", "tool_call_id": "c1", "content": "Shipped" });
        let turns = if n.is_multiple_of(2) {
            json!([asked, call("c1", n), answered, call("c2", 7)])
        } else {
            json!([asked, call("c2", 7)])
        };
        format!("{}\n", json!({ "messages": turns }))
    };
    for (provider, sign) in [
        ("openai", "tool_calls"),
        ("openai-responses", "function_call\""),
        ("anthropic", "tool_use\""),
        ("gemini", "functionCall"),
    ] {
        let (repo, mock) =
            (Repo::new(), Mock::start(|_| Response::tool_call("track", json!({ "order": 7 }))));
        repo.write("log.jsonl", (0..8).map(row).collect::<String>())
            .write("prompt.md", "Route.")
            .write("tools.json", tools().to_string());
        repo.harness(&[
            "init",
            "--data",
            "log.jsonl",
            "--model",
            &format!("{provider}/m"),
            "--base-url",
            &mock.url(),
        ])
        .exits(0);
        repo.commit("Start");
        assert_eq!(repo.json(&["probe", "--split", "all"])["metrics"]["accuracy"], 1.0);
        let requests = mock.requests();
        assert!(
            requests
                .iter()
                .all(|request| request.user().starts_with("Where are") && !request.body.contains("c2"))
        );
        let resumed = requests
            .iter()
            .filter(|request| request.body.contains(sign) && request.tool_results() == ["Shipped"]);
        assert_eq!(resumed.count(), 4, "{provider}");
    }
}

#[test]
fn a_revert_does_not_turn_a_placeholder_into_text() {
    let lab = Labelling::new();
    lab.set("harness", "prompt", "['app.py#SYSTEM']");
    lab.write("app.py", "CITY = 'Oslo'\nSYSTEM = f'Triage reports from {CITY}.'\n").commit("Move the prompt");
    let head = lab.write("app.py", "SYSTEM = 'Triage reports.'\n").commit("Drop the city");
    lab.harness(&["revert"]).exits(2).says("other placeholders");
    assert_eq!(lab.git(&["rev-parse", "HEAD"]), head);
}
