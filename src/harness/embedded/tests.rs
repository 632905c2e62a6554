use std::{
    io::Write,
    process::{Command, Stdio},
};

use proptest::{prelude::*, strategy::ValueTree, test_runner::TestRunner};
use serde_json::Value;

use super::*;

fn text(path: &str, source: &str, name: &str) -> Result<String> {
    let parts = Host::parse(path, source)?.parts(name)?;
    Ok(parts.iter().map(|part| part.text.value.as_str()).collect::<Vec<_>>().join("|"))
}

fn written(path: &str, source: &str, name: &str, value: &str) -> String {
    let host = Host::parse(path, source).unwrap().write(name, &format!("{path}#{name}"), value);
    host.unwrap_or_else(|error| panic!("{error}: {value:?} in {source:?}")).source
}

#[test]
fn finds_a_string_by_its_name() {
    for (path, source, name, value) in [
        ("a.py", "P: str = 'a\\tb\\x41\\101\\u4e2d\\d'", "P", "a\tbAA中\\d"),
        ("a.py", "class Bot:\n    P = ('a '  # why\n      \"b\")", "Bot.P", "a b"),
        ("a.py", "def ask(t):\n    return c.create(model='m', system='a')", "system", "a"),
        ("a.py", "P = {'tone': {'warm': r'a\\n'}}", "P.tone.warm", "a\\n"),
        ("a.py", "P = textwrap.dedent('''\\\n    a\n      b\n    ''').strip()", "P", "a\n  b"),
        ("a.py", "system = 'a'\nc.create(system=system)", "system", "a"),
        ("a.py", "P = '{{a}} {t}'\nP.format(t=1)", "P", "{a} {t}"),
        ("a.py", "P = '{{a}} {t}'\nsend(P)", "P", "{{a}} {t}"),
        ("a.py", "M = [{'role': 'system', 'content': 'a'}, {'role': 'user', 'content': t}]", "M", "a"),
        ("a.py", "P = T.from_messages([('system', 'a {{}} {x}'), ('human', '{t}')])", "P", "a {} {x}|{t}"),
        ("a.ts", "export const p: string = `a ${x.y} \\${z}` as const;", "p", "a ${x.y} ${z}"),
        ("a.ts", "const p = (t: string) => `a ${t}`", "p", "a ${t}"),
        ("a.js", "await generate({ model, system: 'a\\ud83d\\ude00\\u{41}' + \"b\" })", "system", "a😀Ab"),
        ("a.jsx", "const v = <a/>; export default ['a', 'b'].join('\\n')", "default", "a\nb"),
        ("a.yaml", "\u{FEFF}agent:\n  system: >-\n    a\n    b\n", "agent.system", "a b"),
        ("a.yml", "list:\n- x\n- &p 'it''s'\n", "list[1]", "it's"),
        ("a.json", r#"[{"role": "user", "content": {{q|dump}}}]"#, "messages", "{{q   }}"),
        ("a.toml", "[[bots]]\np = '''\na'''", "bots.0.p", "a"),
        ("a.json", r#"[{"content": [{"type": "text", "text": "a"}], "role": "developer"}]"#, "messages", "a"),
    ] {
        assert_eq!(text(path, source, name).unwrap(), value, "{source}");
    }
}

#[test]
fn says_why_a_name_gives_no_text() {
    for (path, source, why) in [
        ("a.py", "P = 'a'\nP += 'b'", "sets P more than once, on lines 1 and 2"),
        ("a.py", "P = open('p.txt').read()", "is computed"),
        ("a.py", "P = 'a' + name", "is computed"),
        ("a.py", "P = b'a'", "is computed"),
        ("a.py", "class A:\n  P = 'a'\nclass B:\n  P = 'b'", "more than one P"),
        ("a.py", "# P = 'a'\nQ = \"P = 'a'\"", "no string named P"),
        ("a.ts", "const P = sql`a`", "is computed"),
        ("a.yaml", "Q: [{role: sytsem, content: a}]", "no string named P"),
        ("a.json", r#"[{"content": "a"}, ["b"]]"#, "no string named P"),
        ("a.yaml", "P: 7", "is not a string"),
        ("a.yaml", "P: [{role: user, content: a}, {role: tool, content: b}]", "message 2 of"),
        ("a.json", "{\"P\": ", "cannot be read"),
    ] {
        let error = text(path, source, "P").unwrap_err().message;
        assert!(error.contains(why), "{source}: {error}");
    }
}

#[test]
fn an_edit_looks_like_the_authors_own() {
    for (path, source, value, after) in [
        ("a.py", "P = '''\\\n\\u4e2d \\\nb\n'''", "中 b\n\"c\"\n", "P = '''\\\n\\u4e2d \\\nb\n\"c\"\n'''"),
        ("a.py", "P = (\n  'a\\n'\n  'c'\n)", "a\nb\nc", "P = (\n  'a\\n'\n  'b\\n'\n  'c'\n)"),
        ("a.py", "P = (\n  'a\\n'\n  'b\\n'\n  'c'\n)", "a\nc", "P = (\n  'a\\n'\n  'c'\n)"),
        ("a.py", "P = f'{x!r} a'", "{x!r} {y}", "P = f'{x!r} {{y}}'"),
        ("a.py", "P = dedent('''\n  a\n  ''')", "\na\nb\n", "P = dedent('''\n  a\n  b\n  ''')"),
        ("a.py", "P = '''a\r\n'''\r\n", "a\nb\n", "P = '''a\r\nb\r\n'''\r\n"),
        (
            "a.js",
            "P = [\n  'a',\n  'c',\n].join('\\n')",
            "a\nb\nc",
            "P = [\n  'a',\n  'b',\n  'c',\n].join('\\n')",
        ),
        ("a.js", "P = `${x} a`", "${x} `${y}` $5", "P = `${x} \\`\\${y}\\` $5`"),
        ("a.yaml", "P: |  # note\n    a\n\nQ: 1\n", "a\nb\n", "P: |  # note\n    a\n    b\n\nQ: 1\n"),
        ("a.yaml", "P: >\n  a\n  b\nQ: 1\n", "a b\nc\n", "P: >\n  a\n  b\n\n  c\nQ: 1\n"),
        ("a.yaml", "P: a b\nQ: 1\n", "a b\nc", "P: |-\n  a b\n  c\nQ: 1\n"),
        ("a.toml", "P = \"\"\"\na\n\"\"\" # note", "a\n\"b\"\n", "P = \"\"\"\na\n\"b\"\n\"\"\" # note"),
    ] {
        assert_eq!(written(path, source, "P", value), after);
    }
}

/// The ways in which each language lets `P` be written. Where a program fills `x`, it is 7.
const PYTHON: &[&str] = &[
    "P = 'a b'\n",
    "# é\r\nP = \"\"\"\\\r\na\r\nb\r\n\"\"\"  # end\r\n",
    "P = r'''a\nb'''\n",
    "P = r\"a\"\n",
    "P = (\n    \"a\\n\"\n    'b\\n'\n    \"c\"\n)\n",
    "P = 'a' + \\\n  'b'\n",
    "P = f\"\"\"a {x}\nb\"\"\"\n",
    "P = ('a\\n'\n  f'{x}\\n'\n  'b')\n",
    "P = rf'a {x}'\n",
    "P = 'a {x}'.format(x=x)\n",
    "P = '''a %(x)s''' % {'x': x}\n",
    "P = '\\n'.join([\n  'a',\n  'b',\n])\n",
    "P = textwrap.dedent('''\n    a\n    b\n    ''').strip()\n",
    "P = inspect.cleandoc('''\n    a\n    b\n    ''')\n",
];
const JAVASCRIPT: &[&str] = &[
    "const P = 'a b';\n",
    "// é\r\nconst P = `a\r\nb`; // end\r\n",
    "const P = `a ${x}\nb`.trim();\n",
    "const P = String.raw`a\\d`;\n",
    "const P =\n  \"a\\n\" +\n  'b\\n' +\n  \"c\";\n",
    "const P = [\n  'a',\n  `b ${x}`,\n].join('\\n');\n",
    "const P = ['a', 'b'].join(' ');\n",
];
const YAML: &[&str] = &[
    "P: a b\nQ: 1\n",
    "P: a b # note\nQ: 1",
    "Q: 1\r\nP: |\r\n  a\r\n  b\r\n\r\n# end\r\n",
    "Q: 1\nP: >-\n    a\n    b",
    "P: |+\n  a\n\nQ: 1\n",
    "P: 'a'\nQ: 1\n",
    "{P: \"a\", Q: 1}",
    "{P: a b, Q: 1}",
];
const TOML: &[&str] = &[
    "P = \"a\"\nQ = 1",
    "P = 'a' # é\nQ = 1",
    "P = '''\na\n'''\nQ = 1",
    "P = \"\"\"a \\\r\n b\"\"\"\r\nQ = 1",
];
const JSON: &[&str] = &["{\"é\": [], \"P\" : \"\\u00e9\", \"Q\": 1}"];

/// Writes random texts into each source, twice over, and has `command` read each result's `P`.
fn reads_back(path: &str, sources: &[&str], command: [&str; 3]) {
    let bits = [
        "\"", "'", "\"\"\"", "'''", "`", "\\", "\\n", "\\u4e", "{", "}", "{y}", "${", "${y}", "$", "%", "%s",
        "\n", "\n", "\n\n", "\r", "\r\n", "\t", " ", "  ", "#", " # ", ": ", "- ", "---", "|", "a", "b\n",
        "no", "中文", "。", "😀", "\u{2028}", "\u{85}", "\u{1b}", "\u{7f}", "\u{FEFF}", "\u{a0}", ",", "]",
    ];
    let random =
        prop::collection::vec(prop::sample::select(bits.to_vec()), 0..7).prop_map(|bits| bits.concat());
    let mut runner = TestRunner::deterministic();
    let (mut files, mut expected) = (Vec::new(), Vec::new());
    for source in sources.iter().cycle().take(sources.len() * 60) {
        let host = Host::parse(path, source).unwrap();
        let around = host.surroundings(["P"].into_iter());
        let mut file = source.to_string();
        for _ in 0..2 {
            let old = text(path, &file, "P").unwrap();
            let (start, end) = (&random, &random).new_tree(&mut runner).unwrap().current();
            let is_tidied = [".strip", ".trim", "cleandoc"].iter().any(|call| source.contains(call));
            let mut value =
                if start.len() % 4 == 0 && !source.contains('x') { end } else { start + &old + &end };
            if is_tidied {
                value = format!("a{}b", value.replace('\t', "").replace('\n', "\nc"));
            }
            file = written(path, &file, "P", &value);
            let host = Host::parse(path, &file).unwrap();
            assert_eq!(host.parts("P").unwrap()[0].text.value, value, "{file:?}");
            assert_eq!(host.surroundings(["P"].into_iter()).trim_end(), around.trim_end(), "{file:?}");
            files.push(file.clone());
            let filled = host.parts("P").unwrap().remove(0).text.placeholders;
            assert!(filled.iter().all(|written| written.contains('x')), "{file:?}");
            expected.push(filled.iter().fold(value, |value, written| value.replace(written, "7")));
        }
    }
    let mut child = Command::new(command[0])
        .args(&command[1..])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    child.stdin.take().unwrap().write_all(Value::from(files.clone()).to_string().as_bytes()).unwrap();
    let read: Vec<Value> = serde_json::from_slice(&child.wait_with_output().unwrap().stdout).unwrap();
    assert_eq!(read.len(), files.len());
    for ((file, expected), read) in files.iter().zip(expected).zip(read) {
        assert_eq!(read, expected, "{file:?}");
    }
}

fn python(read: &str) -> String {
    format!(
        "import inspect, json, sys, textwrap\n{read}\nprint(json.dumps([read(s) for s in json.load(sys.stdin.buffer)]))"
    )
}

#[test]
#[ignore = "needs Python"]
fn python_reads_back_what_was_written() {
    let read = "def read(s): names = dict(x=7, textwrap=textwrap, inspect=inspect); exec(s.encode(), names); return names['P']";
    reads_back("a.py", PYTHON, ["python3", "-c", &python(read)]);
}

#[test]
#[ignore = "needs Node"]
fn node_reads_back_what_was_written() {
    let script = "const sources = JSON.parse(require('fs').readFileSync(0, 'utf8'));
        console.log(JSON.stringify(sources.map(source => new Function('x', source + 'return P')(7))))";
    reads_back("a.js", JAVASCRIPT, ["node", "-e", script]);
    reads_back("a.ts", JAVASCRIPT, ["node", "-e", script]);
}

#[test]
#[ignore = "needs PyYAML"]
fn pyyaml_reads_back_what_was_written() {
    reads_back(
        "a.yaml",
        YAML,
        ["python3", "-c", &python("import yaml\nread = lambda s: yaml.safe_load(s)['P']")],
    );
}

#[test]
#[ignore = "needs Python 3.11"]
fn pythons_toml_and_json_parsers_read_back_what_was_written() {
    reads_back(
        "a.toml",
        TOML,
        ["python3", "-c", &python("import tomllib\nread = lambda s: tomllib.loads(s)['P']")],
    );
    reads_back("a.json", JSON, ["python3", "-c", &python("read = lambda s: json.loads(s)['P']")]);
}

#[test]
fn a_misspelt_role_is_named_even_in_the_first_message() {
    let host = Host::parse("chat.yaml", "messages:\n  - role: sytem\n    content: Sort.\n").unwrap();
    let said = host.parts("messages").err().unwrap().to_string();
    assert!(said.contains("message 1 of chat.yaml#messages is not a system"), "{said}");
}
