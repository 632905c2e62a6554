//! What ships beside the program agrees with it.

use std::{fs, path::Path};

use crate::support::*;

fn shipped(path: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(path)).unwrap()
}

#[test]
fn the_references_are_current() {
    let pages = [
        ("docs/commands.md", &["man", "--markdown"][..]),
        ("docs/config.md", &["schema", "--markdown"]),
        ("docs/harness.schema.json", &["schema"]),
    ];
    for (path, args) in pages {
        let current = Repo::new().harness(args).exits(0).stdout;
        assert!(shipped(path) == current, "run `cargo run -- {} > {path}`", args.join(" "));
    }
}

#[test]
fn the_example_config_meets_the_schema_and_loads_with_its_comments_taken_off() {
    let example = shipped(".harness.toml.example");
    let all_keys = regex::Regex::new(r"(?m)^# (\w+ = )").unwrap().replace_all(&example, "$1").into_owned();
    let schema = jsonschema::validator_for(&Repo::new().json(&["schema"])).unwrap();
    for config in [example, all_keys] {
        schema.validate(&toml::from_str(&config).unwrap()).unwrap();
        let repo = Repo::new();
        repo.write(".harness.toml", config).write("prompt.md", PROMPT).commit("Start");
        repo.harness(&["status"]).exits(0);
    }
    assert!(!schema.is_valid(&serde_json::json!({ "harness": { "promt": "prompt.md" } })));
}

#[test]
fn man_pages_and_completions_cover_the_commands() {
    let repo = Repo::new();
    repo.harness(&["man", "pages"]).exits(0);
    assert!(repo.read("pages/man1/git-harness.1").contains("propose"));
    assert!(repo.read("pages/man1/git-harness-run.1").contains(r"no\-adopt"));
    for shell in ["bash", "zsh", "fish"] {
        repo.harness(&["completions", shell]).exits(0).says("no-adopt");
    }
}

#[test]
fn errors_have_a_status_a_next_step_and_a_json_form() {
    let repo = Repo::new();
    let output = repo.harness(&["status", "--json"]).exits(2).says("git harness init");
    assert!(serde_json::from_str::<serde_json::Value>(&output.stdout).unwrap()["error"].is_string());
    repo.write(".harness.toml", "[harness]\npromt = 'p.md'\n")
        .harness(&["status"])
        .exits(2)
        .says("line 2")
        .says("prompt");
}

#[test]
fn the_architecture_page_matches_the_imports() {
    let (page, name) = (shipped("docs/architecture.md"), regex::Regex::new("`(\\w+)`").unwrap());
    let rows = page
        .lines()
        .filter_map(|line| line.strip_prefix("| `"))
        .map(|row| format!("`{}", row.split('|').next().unwrap()));
    let rows: Vec<Vec<String>> =
        rows.map(|row| name.captures_iter(&row).map(|name| name[1].into()).collect()).collect();
    let row_of = |module: &str| rows.iter().position(|row| row.iter().any(|name| name == module));
    let (list, nested) = (
        regex::Regex::new(r"(?s)crate::(\{.*?\};|\w+)").unwrap(),
        regex::Regex::new(r"::\{[^{}]*\}").unwrap(),
    );
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    for file in walkdir::WalkDir::new(&source)
        .into_iter()
        .flatten()
        .filter(|file| file.path().extension().is_some_and(|end| end == "rs"))
    {
        let top = file.path().strip_prefix(&source).unwrap().iter().next().unwrap().to_str().unwrap();
        let own = top.trim_end_matches(".rs");
        for used in list.captures_iter(&fs::read_to_string(file.path()).unwrap()) {
            let flat = (0..3).fold(used[1].to_owned(), |list, _| nested.replace_all(&list, "").into());
            let paths = flat.split([',', '{', '}', ';']).filter_map(|path| path.trim().split("::").next());
            for other in paths.filter(|other| !other.is_empty() && *other != own) {
                assert!(
                    row_of(own).is_some() && row_of(own) < row_of(other),
                    "{} uses {other}",
                    file.path().display()
                );
            }
        }
    }
}

#[test]
fn every_link_to_the_manual_resolves() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let link = regex::Regex::new(r"\]\(([^):#]*)(?:#([^)]+))?\)").unwrap();
    let mention = regex::Regex::new(r"[ `](docs/[\w/-]+\.md)(?:#([\w-]+))?").unwrap();
    let anchor = |heading: &str| {
        heading
            .to_lowercase()
            .replace(' ', "-")
            .replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
    };
    let places = ["README.md", "CHANGELOG.md", "docs", "src", "templates", ".harness.toml.example"];
    let mut broken = Vec::new();
    for file in places.iter().flat_map(|place| walkdir::WalkDir::new(root.join(place))).flatten() {
        let (file, Ok(text)) = (file.path(), fs::read_to_string(file.path())) else { continue };
        let is_page =
            file.extension().is_some_and(|end| end == "md") && !file.starts_with(root.join("templates"));
        let links = link.captures_iter(&text).filter(|_| is_page).map(|link| (file.parent().unwrap(), link));
        for (folder, link) in links.chain(mention.captures_iter(&text).map(|link| (root, link))) {
            let target = if link[1].is_empty() { file.into() } else { folder.join(&link[1]) };
            let page = fs::read_to_string(&target).unwrap_or_default();
            let mut headings = page.lines().filter_map(|line| line.strip_prefix('#')?.split_once(' '));
            if !target.exists()
                || link.get(2).is_some_and(|name| !headings.any(|(_, text)| anchor(text) == name.as_str()))
            {
                broken.push(format!("{}: {}", file.display(), &link[0]));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}
