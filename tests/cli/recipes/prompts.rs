//! The recipes for a prompt. Each simulated model makes one kind of mistake until its prompt has the rule for it, and
//! now and then another that no rule mends.

use serde_json::{Value, json};

use super::{Edit, follow};
use crate::support::*;

const GOODS: [&str; 11] = [
    "desk lamp",
    "coffee grinder",
    "wall clock",
    "garden hose",
    "yoga mat",
    "salad bowl",
    "bike pump",
    "rain jacket",
    "phone stand",
    "tea pot",
    "door mat",
];

/// `count` messages, made from each topic in turn, with the topic's answer and the order's number.
fn orders(topics: &[(&str, &'static str)], count: usize) -> Vec<(String, &'static str, usize)> {
    let order = |row: usize| {
        let ((text, answer), number) = (topics[row % topics.len()], 1000 + row * 37 % 9000);
        (format!("Order {number}: {}", text.replace("GOODS", GOODS[row % GOODS.len()])), answer, number)
    };
    (0..count).map(order).collect()
}

/// Whether the model slips on this text, whatever its prompt says. About one in 25 are such.
fn slips(text: &str) -> bool {
    text.bytes().map(usize::from).sum::<usize>() % 25 == 0
}

fn lines(rows: impl Iterator<Item = Value>) -> String {
    rows.map(|row| format!("{row}\n")).collect()
}

const PROMPT: &str = "Sort the ticket into billing, shipping or returns.\nAnswer with that one word.\n";
const TICKETS: [(&str, &str); 6] = [
    ("I was charged twice for the GOODS", "billing"),
    ("the GOODS arrived broken", "returns"),
    ("my GOODS is stuck at customs", "shipping"),
    ("the GOODS has no invoice", "billing"),
    ("can I send the GOODS back?", "returns"),
    ("where is my GOODS?", "shipping"),
];
const DAMAGE: Edit = Edit {
    path: "prompt.md",
    before: "Answer with",
    new: "Damaged goods are returns, even if the courier is at fault.\n",
    reason: "Say where damaged goods belong",
};

fn tickets(count: usize) -> Repo {
    let rows = orders(&TICKETS, count).into_iter().map(|(text, label, _)| format!("{text},{label}\n"));
    let repo = Repo::new();
    repo.write("prompt.md", PROMPT).write("tickets.csv", format!("text,label\n{}", rows.collect::<String>()));
    repo
}

fn topic_of(topics: &[(&str, &'static str)], text: &str) -> &'static str {
    topics.iter().find(|(topic, _)| topic.split("GOODS").all(|part| text.contains(part))).unwrap().1
}

/// The large model needs no rule.
fn sort(request: &Request) -> Response {
    let text = request.user();
    let knows = request.system().contains(DAMAGE.new) || request.json["model"] == "gpt-6-sol";
    match topic_of(&TICKETS, &text) {
        label if request.system().starts_with("You label cases") => {
            Response::text(json!({ "reason": "By its topic.", "label": label, "sure": true }).to_string())
        }
        _ if request.system().contains("refund") && text.contains("charged") => Response::text("returns"),
        _ if slips(&text) || text.contains("broken") && !knows => Response::text("shipping"),
        label => Response::text(label),
    }
}

#[test]
fn classify() {
    let repo = tickets(300);
    follow("classify", &repo, DAMAGE, sort);
    assert!(repo.read("prompt.md").contains(DAMAGE.new));
}

#[test]
fn a_cheaper_model() {
    let repo = tickets(600);
    assert!(follow("cheaper-model", &repo, DAMAGE, sort).contains("Parity within 5.0 points holds"));
    assert!(repo.read("prompt.md").contains(DAMAGE.new));
}

#[test]
fn ci() {
    let repo = tickets(300);
    assert!(follow("ci", &repo, DAMAGE, sort).contains("[exit status 1]"));
    assert!(repo.read(".github/workflows/harness.yml").contains("git harness gate"));
}

#[test]
fn from_logs() {
    let call = |(text, label, number): (String, &str, usize)| {
        let messages = json!([{ "role": "system", "content": PROMPT }, { "role": "user", "content": text }]);
        let reply = json!({ "role": "assistant", "content": if text.contains("broken") { "shipping" } else { label } });
        json!({ "id": number.to_string(), "run_type": "llm", "inputs": { "messages": messages }, "outputs": { "choices": [{ "message": reply }] } })
    };
    let repo = Repo::new();
    repo.write("prompt.md", PROMPT).write(".gitignore", "logs.jsonl\n");
    repo.write("logs.jsonl", lines(orders(&TICKETS, 1000).into_iter().map(call)));
    follow("from-logs", &repo, DAMAGE, sort);
    assert!(repo.read("prompt.md").contains(DAMAGE.new));
}

#[test]
fn extract() {
    const DAY_FIRST: Edit = Edit {
        path: "app.py#SYSTEM",
        before: "Answer in JSON",
        new: "Dates with slashes put the day first.\n",
        reason: "Say how dates are written",
    };
    let receipt = |row: usize| {
        let shop = ["Hill Bakery", "Corner Books", "Quay Cafe", "Elm Garage", "Mill Florist"][row % 5];
        let (day, month, total) = (3 + row * 7 % 26, 1 + row % 12, (1250 + row * 173 % 9000) as f64 / 100.0);
        let label = json!({ "shop": shop, "date": format!("2026-{month:02}-{day:02}"), "total": total });
        json!({ "text": format!("{shop}, {day}/{month}/2026, total {total:.2}"), "label": label })
    };
    let form = regex::Regex::new(r"(.+), (\d+)/(\d+)/2026, total (.+)").unwrap();
    let read = move |request: &Request| {
        let text = request.user();
        let (_, [shop, mut day, mut month, total]) = form.captures(&text).unwrap().extract();
        if day.parse::<u8>().unwrap() <= 12 && !request.system().contains(DAY_FIRST.new) {
            (day, month) = (month, day);
        }
        let total = total.parse::<f64>().unwrap() + if slips(&text) { 1.0 } else { 0.0 };
        Response::text(
            json!({ "shop": shop, "date": format!("2026-{month:0>2}-{day:0>2}"), "total": total })
                .to_string(),
        )
    };
    let repo = Repo::new();
    repo.write(
        "app.py",
        "SYSTEM = \"\"\"Read the receipt.\nAnswer in JSON, with shop, date and total.\"\"\"\n",
    );
    repo.write("receipts.jsonl", lines((0..300).map(receipt)));
    follow("extract", &repo, DAY_FIRST, read);
    assert!(repo.read("app.py").contains(DAY_FIRST.new));
}

#[test]
fn function_calls() {
    const UNSENT: Edit = Edit {
        path: "tools.json",
        before: "Cancels an order.",
        new: "Use this, not refund, until the order is sent. ",
        reason: "Say when to cancel",
    };
    const REQUESTS: [(&str, &str); 4] = [
        ("the GOODS leaks, so pay me back", "refund"),
        ("do not send the GOODS, I want my money", "cancel"),
        ("where is my GOODS?", "track"),
        ("please cancel the GOODS", "cancel"),
    ];
    let tool = |(name, description)| {
        let parameters = json!({ "type": "object", "properties": { "order": { "type": "integer" } } });
        json!({ "type": "function", "function": { "name": name, "description": description, "parameters": parameters } })
    };
    let tools =
        [("refund", "Pays money back."), ("cancel", UNSENT.before), ("track", "Finds a parcel.")].map(tool);
    let row = |(text, name, order)| json!({ "text": text, "label": { "name": name, "arguments": { "order": order } } });
    let route = |request: &Request| {
        let text = request.user();
        let is_misled = text.contains("money") && !request.body.contains(UNSENT.new);
        let name = if is_misled || slips(&text) { "refund" } else { topic_of(&REQUESTS, &text) };
        Response::tool_call(name, json!({ "order": text[6..10].parse::<u32>().unwrap() }))
    };
    let repo = Repo::new();
    repo.write("prompt.md", "Help the customer by calling one function.\n");
    repo.write("tools.json", format!("{:#}\n", json!(tools)));
    repo.write("calls.jsonl", lines(orders(&REQUESTS, 300).into_iter().map(row)));
    follow("function-calls", &repo, UNSENT, route);
    assert!(repo.read("tools.json").contains(UNSENT.new));
}

#[test]
#[ignore = "needs python3"]
fn rag() {
    const NEWEST: Edit = Edit {
        path: "prompt.md",
        before: "Answer with",
        new: "If passages disagree, trust the newest.\n",
        reason: "Say which passage wins",
    };
    let question = |row: usize| {
        let (goods, months) = (GOODS[row % 11], 12 + row % 11);
        let text = [
            "How long is the GOODS under warranty?",
            "What cover comes with a GOODS?",
            "My GOODS broke. How many months do I have?",
            "Guarantee on GOODS?",
        ][row / 11];
        format!("{},{months} months\n", text.replace("GOODS", goods))
    };
    let passages = GOODS.iter().enumerate().map(|(index, goods)| {
        let outdated = if index % 3 == 0 { format!("2024|{goods}|6\n") } else { String::new() };
        format!("{outdated}2026|{goods}|{}\n", 12 + index)
    });
    let repo = Repo::new();
    repo.write("prompt.md", "Use only the passages.\nAnswer with one sentence.\n");
    repo.write("app.py", include_str!("../../fixtures/recipes/app.py"))
        .write("passages.txt", passages.collect::<String>());
    repo.write("questions.csv", format!("question,answer\n{}", (0..44).map(question).collect::<String>()));
    follow("rag", &repo, NEWEST, |_| Response::status(400, "the pipeline has its own model"));
    assert!(repo.read("prompt.md").contains(NEWEST.new));
}
