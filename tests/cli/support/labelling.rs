//! A small labelling project, committed and ready for a round.
//!
//! Its model answers `urgent` when a row holds the word of an `Urgent: WORD` line in the prompt, unless it also
//! holds that of a `Routine: WORD` line. The prompt starts with `fire`; the labels also want `flood` and `smoke`.
//! The editor adds `flood` as INV and `smoke` as DOM, so a round ends with their merge adopted at F1 1.

use std::ops::Deref;

use serde_json::json;

use super::{Mock, Repo, Request, Response};

pub const PROMPT: &str = "\
# Triage

Label each report from a building as urgent or routine.

## Output

Reply with JSON: {\"label\": \"...\", \"reason\": \"...\"}

## Rules

Urgent: fire
";

/// `add HEADING LINE` puts a line under a heading of the prompt, once. Every editor script has it.
const ADD: &str = r###"add() {
    grep -qxF "$2" prompt.md && return
    awk -v h="## $1" -v l="$2" '{ print } $0 == h { print ""; print l }' prompt.md > new && mv new prompt.md
}"###;

pub const EDITOR: &str = r#"case $HARNESS_ROLE in
inv) add Output "Urgent: flood"; echo "Water damage was missed." ;;
dom) add Rules "Urgent: smoke"; echo "Signs of burning were missed." ;;
undivided) add Rules "Urgent: flood"; add Rules "Urgent: smoke"; echo "Two hazards were missed." ;;
compose) grep -v '^[<|=>]\{7\}' prompt.md > new; mv new prompt.md; echo "Both edits stay." ;;
reflect) echo "Name each hazard, since the model does not generalise from one." ;;
esac"#;

/// It is also its `Repo`.
pub struct Labelling {
    pub repo: Repo,
    pub mock: Mock,
}

impl Deref for Labelling {
    type Target = Repo;

    fn deref(&self) -> &Repo {
        &self.repo
    }
}

impl Labelling {
    pub fn new() -> Self {
        Self::with(Repo::new(), Self::answer)
    }

    /// In another kind of repo, or with another model. The editor's script is outside the repo.
    pub fn with(repo: Repo, answer: impl Fn(&Request) -> Response + Send + Sync + 'static) -> Self {
        let labelling = Self { repo, mock: Mock::start(answer) };
        labelling.write("prompt.md", PROMPT).write("labels.csv", Self::csv(120));
        labelling.editor(EDITOR).write(".harness.toml", labelling.config()).commit("Start");
        labelling
    }

    /// Text and label. Half of the rows are urgent, a third of those for each word.
    pub fn rows(count: usize) -> Vec<(String, &'static str)> {
        let words = ["fire", "paint", "flood", "keys", "smoke", "parking"];
        let row = |number: usize| {
            let text = format!(
                "Tenant {} on floor {} wrote about {} today",
                1000 + number,
                number % 7,
                words[number % 6]
            );
            (text, ["urgent", "routine"][number % 2])
        };
        (0..count).map(row).collect()
    }

    pub fn csv(count: usize) -> String {
        Self::rows(count)
            .iter()
            .fold("text,label\n".into(), |csv, (text, label)| csv + text + "," + label + "\n")
    }

    pub fn answer(request: &Request) -> Response {
        let (prompt, text) = (request.system(), request.user());
        let rule = |kind: &str| {
            prompt.lines().filter_map(|line| line.strip_prefix(kind)).find(|word| text.contains(word))
        };
        let (label, reason) = match (rule("Routine: "), rule("Urgent: ")) {
            (None, Some(word)) => ("urgent", format!("It mentions {word}.")),
            _ => ("routine", "No rule makes it urgent.".into()),
        };
        Response::text(json!({ "label": label, "reason": reason }).to_string())
    }

    pub fn config(&self) -> String {
        format!(
            r#"[harness]
prompt = ["prompt.md"]

[data]
path = "labels.csv"
input = "text"
label = "label"
holdout = 0.4

[score]
answer = "$.label"
reason = "$.reason"
metric = "f1"
positive = "urgent"

[executor]
model = "openai/mock"
base_url = "{}/v1"

[editor]
command = ["sh", {:?}]
"#,
            self.mock.url(),
            self.outside("editor.sh")
        )
    }

    /// Replaces the editor's script.
    pub fn editor(&self, script: &str) -> &Self {
        self.script(self.outside("editor.sh"), &format!("{ADD}\n{script}"));
        self
    }

    /// Sets `key = value` in a table of the config, uncommitted; an empty value removes the key. It is TOML.
    pub fn set(&self, table: &str, key: &str, value: &str) -> &Self {
        let mut config: toml::Table = toml::from_str(&self.read(".harness.toml")).unwrap();
        let table = config.entry(table).or_insert(toml::Table::new().into()).as_table_mut().unwrap();
        match value {
            "" => drop(table.remove(key)),
            _ => table.extend(toml::from_str::<toml::Table>(&format!("{key} = {value}")).unwrap()),
        }
        self.write(".harness.toml", config.to_string());
        self
    }
}
