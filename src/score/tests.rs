use std::path::Path;

use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::{
    base::seeded,
    cases::{Census, Input, Row, label},
    config::Config,
    record::{Failure, Split, Usage},
};

#[test]
fn an_answer_that_is_no_object_is_not_blamed_on_the_json() {
    let set = Set::new("answer = '$.queue'", [r#"{"queue": "refund"}"#]);
    for (reply, answer) in [(r#"{"queue": "refund"}"#, "refund"), (r#"{"queue": 7}"#, "7")] {
        let grade = set.grade(0, reply);
        let cause = format!("the labels are objects, but the answer {answer:?} is not");
        assert_eq!((grade.failure, grade.feedback), (Some(Failure::NoAnswer), Some(cause)));
    }
}

#[test]
fn a_number_is_right_only_if_it_is_the_label() {
    let score = |labels: &[&str], reply| Set::new("", labels).grade(0, reply).score;
    let (long, commas) = (["1234567890123456", "7"], ["1.200", "37,25"]);
    assert_eq!([score(&["18", "7"], "36/2"), score(&["18", "7"], "1/0")], [1.0, 0.0]);
    assert_eq!([score(&long, long[0]), score(&long, "1234567890123457")], [1.0, 0.0]);
    assert_eq!(["1.200", "1200", "1,2"].map(|reply| score(&commas, reply)), [1.0, 1.0, 0.0]);
    assert_eq!(score(&["1200", "37.25"], "1.200"), 0.0);
    let stars = ["3", "1", "2", "4", "5"].repeat(2);
    assert_eq!([score(&stars, "3/5"), score(&stars, "3/3")], [1.0, 0.0]);
}

#[test]
fn brackets_in_prose_do_not_hide_the_answer_after_them() {
    let set = Set::new("answer = '$.label'", ["bug", "idea", "bug", "idea"]);
    for before in ["Duplicate of [#123].", "See [https://example.com/a]."] {
        assert_eq!(set.grade(0, &format!(r#"{before} {{"label": "bug"}}"#)).score, 1.0, "{before}");
    }
    assert_eq!(set.grade(0, "{'label': 'bug' # clearly\n}").score, 1.0);
}

/// Records with these labels, their items divided by `+`, and the scheme of a config's `[score]`.
struct Set {
    cases: Cases,
    scheme: Scheme,
}

impl Set {
    fn try_new(settings: &str, labels: impl IntoIterator<Item = impl ToString>) -> Result<Self> {
        let config = Config::parse(format!("[score]\n{settings}").as_bytes(), Path::new("."))?;
        let case = |(number, labels): (usize, String)| Case {
            id: number.to_string(),
            key: Digest::of([number.to_le_bytes()]),
            split: Split::Holdout,
            input: Input::Row(Row { messages: Vec::new(), fields: Default::default(), files: Vec::new() }),
            expected: labels.split('+').map(Into::into).collect(),
            must_pass: false,
        };
        let mut all: Vec<Case> =
            labels.into_iter().map(|labels| labels.to_string()).enumerate().map(case).collect();
        let classes = label::unify(&mut all, &config.score)?;
        let cases = Cases::new(all, classes, Census::default());
        Ok(Self { scheme: Scheme::new(&config, &cases)?, cases })
    }

    fn new(settings: &str, labels: impl IntoIterator<Item = impl ToString>) -> Self {
        Self::try_new(settings, labels).unwrap()
    }

    fn grade(&self, case: usize, reply: &str) -> Grade {
        self.scheme.compare_with_labels(
            &self.cases.all[case],
            &Attempt { reply: reply.into(), ..Attempt::default() },
        )
    }

    /// One letter is one record's reply.
    fn tallies(&self, replies: &str) -> Vec<Tally> {
        replies.chars().enumerate().map(|(case, reply)| self.grade(case, &reply.to_string()).tally).collect()
    }

    fn total(&self, replies: &str) -> Tally {
        Tally::sum(self.tallies(replies).iter().map(|tally| (tally, 1.0)))
    }

    fn with_pairs<T>(&self, base: &str, new: &str, use_them: impl FnOnce(&mut [Pair]) -> T) -> T {
        let (base, new) = (self.tallies(base), self.tallies(new));
        let pair = |((base, new), case): ((_, _), &Case)| Pair { base, new, weight: 1.0, unit: case.key };
        use_them(&mut base.iter().zip(&new).zip(&self.cases.all).map(pair).collect::<Vec<_>>())
    }

    fn compare(&self, base: &str, new: &str) -> Comparison {
        self.with_pairs(base, new, |pairs| self.scheme.compare(pairs))
    }
}

fn letters(counts: &[(&str, usize)]) -> String {
    counts.iter().map(|(letter, count)| letter.repeat(*count)).collect()
}

#[test]
fn counts_give_the_known_figures() {
    let figures = |hits, false_alarms, misses, unparsed| {
        let set = Set::new(
            "positive = 'p'",
            letters(&[("p", hits + misses + unparsed), ("n", false_alarms + 50)]).chars(),
        );
        let replies = letters(&[("p", hits), ("n", misses), ("?", unparsed), ("p", false_alarms), ("n", 50)]);
        set.scheme.figures(&set.total(&replies))
    };
    let shown = |figures: Figures| {
        [Metric::Precision, Metric::Recall, Metric::F1]
            .map(|metric| metric.show(figures.get(metric).unwrap()))
    };
    assert_eq!(shown(figures(149, 40, 22, 0)), ["78.84", "87.13", "82.78"]);
    assert_eq!(shown(figures(160, 23, 13, 0)), ["87.43", "92.49", "89.89"]);
    let garbled = figures(141, 17, 18, 14);
    assert_eq!(Metric::F1.show(garbled.parsed_only[&Metric::F1].unwrap()), "88.96");
    assert!(garbled.leads_only_when_parsed(&figures(151, 30, 22, 0), Metric::F1));
    assert_eq!((garbled.unparsed, &*shown(garbled)[2]), (14, "85.20"));
}

fn fixtures(table: &str) -> Vec<Value> {
    let all: Value =
        serde_json::from_str(include_str!("../../tests/fixtures/statistics/expected.json")).unwrap();
    all[table].as_array().unwrap().clone()
}

#[track_caller]
fn assert_near(ours: Option<f64>, theirs: &Value, within: f64) {
    let near = ours
        .zip(theirs.as_f64())
        .map_or(ours.is_none() && theirs.is_null(), |(a, b)| (a - b).abs() <= within);
    assert!(near, "{ours:?} against {theirs}");
}

#[test]
fn metrics_agree_with_scikit_learn() {
    for case in fixtures("metrics") {
        let text = |key: &str| case[key].as_str().unwrap();
        let set = Set::new(
            &format!("positive = {:?}", text("positive").chars().collect::<Vec<_>>()),
            text("labels").chars(),
        );
        let figures = set.scheme.figures(&set.total(text("answers")));
        for (name, expected) in case["metrics"].as_object().unwrap() {
            assert_near(figures.get(Metric::named(name).unwrap()), expected, 1e-12);
        }
        assert_eq!(figures.per_class.len(), case["f1_by_class"].as_object().unwrap().len());
        figures
            .per_class
            .iter()
            .for_each(|class| assert_near(class.f1, &case["f1_by_class"][&class.class], 1e-12));
    }
}

#[test]
fn p_values_and_intervals_agree_with_scipy() {
    for case in fixtures("tests") {
        let text = |key: &str| case[key].as_str().unwrap();
        let set = Set::new(&format!("metric = '{}'\npositive = 'a'", text("metric")), text("labels").chars());
        let ours = set.compare(text("base"), text("new"));
        // Where SciPy samples, so may we: this is about three standard errors of the two together.
        let within = if case["exact"] == true { 1e-9 } else { 0.018 };
        assert_near(ours.gain, &case["gain"], 1e-12);
        assert_near(Some(ours.p), &case["p"], within);
        assert_near(Some(ours.p_loss), &case["p_loss"], within);
        if let Some(interval) = case.get("interval") {
            assert_near(ours.low, &interval[0], 0.006);
            assert_near(ours.high, &interval[1], 0.006);
        }
    }
}

#[test]
fn duplicates_are_one_piece_of_evidence() {
    let set = Set::new("", "aaaabb".chars());
    assert_eq!(set.compare("bbbbbb", "aaaabb").p, 1.0 / 16.0);
    let as_one = set.with_pairs("bbbbbb", "aaaabb", |pairs| {
        pairs[..4].iter_mut().for_each(|pair| pair.unit = Digest::default());
        set.scheme.compare(pairs)
    });
    assert_eq!((as_one.p, as_one.changed), (0.5, 4));
}

#[test]
fn a_gain_too_small_to_prove_asks_for_more_records() {
    let labels = letters(&[("p", 20), ("n", 180)]);
    let set = Set::new("positive = 'p'", labels.chars());
    let with_alarms = |alarms: usize| letters(&[("p", 20 + alarms), ("n", 180 - alarms)]);
    let (four, three) = (set.compare(&with_alarms(4), &labels), set.compare(&with_alarms(3), &labels));
    assert!(four.p <= 0.1 && three.p > 0.1);
    let needed = set.with_pairs(&with_alarms(3), &labels, |pairs| set.scheme.growth_needed(pairs, 0.1));
    assert!((1.3..2.0).contains(&needed.unwrap()), "{needed:?}");
}

#[test]
fn a_test_that_stops_at_its_best_stage_keeps_its_level_and_its_interval() {
    let set = Set::new("", "ab".repeat(100).chars());
    let mut random = <rand_chacha::ChaCha8Rng as rand::SeedableRng>::seed_from_u64(7);
    let mut replies = |right: f64| -> String {
        (0..200)
            .map(|case| ['a', 'b'][(case + usize::from(!rand::RngExt::random_bool(&mut random, right))) % 2])
            .collect()
    };
    let (mut shown, mut missed) = (0, 0);
    for _ in 0..100 {
        let stopped = set.with_pairs(&replies(0.7), &replies(0.7), |pairs| {
            let stages = [(40, 0.4), (100, 0.2), (200, 0.4)]
                .map(|(taken, share)| set.scheme.compare_at_stage(&pairs[..taken], share));
            stages.into_iter().min_by(|a, b| a.p.total_cmp(&b.p)).unwrap()
        });
        shown += usize::from(stopped.p <= 0.1);
        missed += usize::from(stopped.low > Some(0.0) || stopped.high < Some(0.0));
    }
    assert!((1..=10).contains(&shown) && missed <= 10, "{shown} {missed}");
}

#[test]
fn a_garbled_false_alarm_is_no_gain() {
    let set = Set::new("positive = 'p'", "ppnnnnnnnn".chars());
    let garbled = set.compare("pppppppppp", "pp????????");
    assert_eq!((garbled.new, garbled.p), (Some(1.0), 1.0));
    assert!(set.compare("pppppppppp", "ppnnnnnnnn").p < 0.01);
}

#[test]
fn replies_are_read_or_fail_for_a_named_cause() {
    use Failure::*;
    let json = "answer = '$.label'\nclasses = ['no']\nmap = { A = 'yes' }";
    let strict = &format!("{json}\nstrict = true");
    let (whole, items) = ("classes = ['no']", "answer = '$.items[*].l'\nclasses = ['no']");
    let read = |settings: &str, labels: &str, reply: &str| {
        let grade = Set::new(settings, [labels]).grade(0, reply);
        grade.failure.map_or(Ok((grade.score, grade.repaired)), Err)
    };
    let (right, repaired, wrong) = (Ok((1.0, false)), Ok((1.0, true)), Ok((0.0, false)));
    for (settings, labels, reply, expected) in [
        (json, "yes", r#" {"label": " YES"} "#, right),
        (json, "yes", r#"{"label": "a"}"#, right),
        (json, "yes", r#"{"label": "no"}"#, wrong),
        (json, "yes", "See [1]:\n```json\n{\"label\": \"yes\"}\n```\nAs in {x}.", repaired),
        (strict, "yes", "```json\n{\"label\": \"yes\"}\n```", Err(NeedsRepair)),
        (strict, "yes", r#"<think>{"label": "no"}</think> {"label": "yes"}"#, right),
        (strict, "yes", r#"{"label": "yes", "why": "</think>"}"#, right),
        (json, "yes", r#"<think>{"label": "yes"}"#, Err(Empty)),
        (json, "yes", r#"{"draft": {"label": "yes"}, "lab"#, Err(NotJson)),
        (json, "yes", r#"{"label": null}"#, Err(NoAnswer)),
        (json, "yes", r#"{"label": "maybe"}"#, Err(UnknownLabel)),
        (json, "yes", r#"{"label": ["yes", "no"]}"#, Err(ItemCount)),
        (items, "yes+no", r#"{"items": [{"l": "yes"}, {"l": "yes"}]}"#, Ok((0.5, false))),
        (items, "yes+no", r#"{"items": [{"l": "yes"}]}"#, Err(ItemCount)),
        (whole, "yes", "**Yes**.", repaired),
        (whole, "yes", "yes or no", Err(UnknownLabel)),
        (whole, "yes+no", "1. yes\n\n2. no", right),
        (whole, "1", "1.0", right),
        (json, "yes", "{'label': 'yes',}", repaired),
        (json, "yes", "{label: \"yes\", // it's clear\n sure: True, why: \"a\nb\"}", repaired),
        (strict, "yes", "{'label': 'yes'}", Err(NeedsRepair)),
        ("classes = ['no']\nstrict = true", "yes", "The answer is yes.", Err(NeedsRepair)),
        ("classes = [0]", "1", "true", repaired),
        ("classes = ['(B)']", "(A)", "A", repaired),
        ("classes = ['x']", "card_arrival", "Card arrival", repaired),
        ("classes = [0]", "1", "-1", Err(UnknownLabel)),
        ("classes = [0]", "1", "1.5", Err(UnknownLabel)),
        (whole, "yes+no", "Here they are: [\"yes\", \"no\"]", repaired),
        ("pattern = '#### (.+)'", "18", "So she makes \\boxed{18}.", repaired),
        ("pattern = '#### (.+)'", "Paris", "I give up.", Err(NoAnswer)),
        ("pattern = '#### (.+)'", "1,250", "#### 7\nNo, wait.\n#### $1250.00", right),
        ("tolerance = 0.1", "0.3", "0.4", right),
        ("tolerance = 0.1", "0.3", "0.41", wrong),
        ("", "18", "eighteen", Err(NoAnswer)),
        ("", "New York", "new  york.", right),
    ] {
        assert_eq!(read(settings, labels, reply), expected, "{reply}");
    }
}

#[test]
fn prose_gets_credit_only_for_a_clear_answer() {
    let table: [(&str, &str, &[&str], &[&str]); 6] = [
        (
            "classes = ['A', 'C', 'D']",
            "B",
            &[
                "B. 12",
                "B) seven",
                "(B) Neither A nor C",
                "[B]",
                "Option B",
                "The answer is (B).",
                "B is correct.",
                "A looks close, but it fails.\n\nB",
                "Not C.\nB",
                "ANSWER: A\nWait, that ignores tax.\nANSWER: B",
                "**Answer:** B\n\nA is wrong, since it is too large.",
                "$\\boxed{\\text{B}}$",
                "I'd go with **B** here.",
                "<answer>\nB\n</answer>",
                "答案是B。",
                "The correct option is B because A is too small.",
                r#"{"answer": "B"}"#,
            ],
            &[
                "Either A or B.",
                "B or C",
                "B, C",
                "B/C",
                "Not B.",
                "It is not B",
                "B is wrong.",
                "Maybe B",
                "B?",
                "A\nB",
                "A) one\nB) two",
                "B) two\nC) three",
                "I don't think the answer is B.",
                "The answer is not B.",
                "Answer: B\nWait, no.",
                "The answer is B or C.",
                "\\boxed{A} or \\boxed{B}",
                "Plan B needs work.",
                "It is certainly not\nB",
            ],
        ),
        (
            "classes = ['B']",
            "A",
            &["A) seven", "Answer: A"],
            &["A good case can be made for none.", "The answer is a guess."],
        ),
        (
            "classes = ['ham']",
            "spam",
            &[
                "This is spam.",
                "Spam, because it asks for money.",
                "It is spam, not ham.",
                "Label: spam (a scam)",
                "spam\n\nIt asks for money, and names no sender.",
                "It asks for money. I would classify it as spam.",
            ],
            &[
                "This is not spam.",
                "It isn't spam",
                "non-spam",
                "It is spam-free.",
                "Spam: no",
                "It could be spam.",
                "spam or ham",
                "It would be wrong to classify it as spam.",
                "Is it spam?",
                "Spam filters catch this.",
                "I cannot tell whether it is spam.",
                "这不是spam",
                "No spam here.",
                r#"{"spam": false}"#,
            ],
        ),
        (
            "classes = ['yes']",
            "no",
            &["No, it isn't allowed.", "So the answer is no", "False"],
            &["No idea.", "Yes and no.", "No, I can't tell."],
        ),
        (
            "",
            "1250",
            &[
                "2 + 2 = 4, so \\boxed{1{,}250}.",
                "She makes $1,250 a day.",
                "Step 1: add.\n625 * 2 = 1250",
                "#### 1250",
                "After 3 days he has **1250** eggs.",
                "The answer is 1250 (625 * 2).",
                "\\boxed{\\frac{2500}{2}}",
            ],
            &[
                "1250 or 1300",
                "It is not 1250.",
                "More than 1250.",
                "Between 1200 and 1250.",
                "It is 1250. That makes 2500.",
            ],
        ),
        (
            "",
            "Paris",
            &["The capital of France is Paris.", "Think of France.\nAnswer: Paris", "[Paris]"],
            &[
                "Paris, London, Rome",
                "It is not Paris.",
                "Answer: Paris or Lyon",
                "Lyon\nParis",
                "Paris Hilton",
            ],
        ),
    ];
    let mut misread: Vec<&str> = Vec::new();
    for (settings, label, clear, unclear) in table {
        let set = Set::new(settings, [label]);
        let is_credited =
            |reply: &&&str| Some(set.grade(0, reply)).is_some_and(|it| it.score == 1.0 && it.repaired);
        misread.extend(clear.iter().filter(|reply| !is_credited(reply)));
        misread.extend(unclear.iter().filter(|reply| set.grade(0, reply).score > 0.0));
    }
    assert!(misread.is_empty(), "{misread:#?}");
}

#[test]
fn an_object_is_scored_field_by_field() {
    let label = json!({
        "total": 10.5, "paid": true, "note": null, "day": "2024-03-05", "zip": "01234",
        "vendor": { "name": "Acme" }, "lines": [{ "sku": "a", "n": 1 }, { "sku": "b", "n": 2 }],
    });
    let grade = |settings: &str, changes: Value| {
        let mut reply = label.clone();
        reply.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        let set = Set::new(settings, [&label]);
        let grade = set.grade(0, &reply.to_string());
        (grade.score, set.scheme.figures(&grade.tally), grade.feedback.unwrap_or_default())
    };
    let reordered = json!([{ "sku": "B", "n": "2" }, { "sku": "a", "n": 1.0 }]);
    let same = json!({ "total": "$10.50", "paid": "yes", "note": "N/A", "day": "March 5, 2024", "lines": reordered, "why": 1 });
    assert_eq!(grade("", same).0, 1.0);
    assert_eq!(grade("fields.lines.lists = 'items'", json!({ "lines": reordered })).0, 0.75);

    let (score, figures, feedback) =
        grade("", json!({ "total": 10.51, "zip": 1234, "lines": [{ "sku": "b", "n": 2 }] }));
    assert_eq!(
        (score, figures.get(Metric::Mean), figures.get(Metric::Accuracy)),
        (5.0 / 8.0, Some(score), Some(0.0))
    );
    assert_eq!(["total", "lines.sku", "vendor.name"].map(|name| figures.fields[name]), [0.0, 0.5, 1.0]);
    assert!(feedback.contains("total is 10.51, and should be 10.5"), "{feedback}");

    let rules = "fields = { total = { tolerance = 0.01 }, note.weight = 0, vendor.weight = 2, 'lines[*].n'.weight = 0 }";
    assert_eq!(grade(rules, json!({ "total": 10.51, "note": "x" })).1.get(Metric::Accuracy), Some(1.0));
    assert_eq!(grade(rules, json!({ "vendor": null })).0, 5.0 / 7.0);

    let set = Set::new("[adopt]\nguards = { 'field:total' = 0 }", [&label]);
    let [right, unread] = [label.to_string(), "No idea.".into()].map(|reply| set.grade(0, &reply).tally);
    assert_eq!(set.scheme.figures(&unread).fields["note"], 0.0);
    assert_eq!(set.scheme.value(Metric::Mean, &right), Some(1.0));
    assert!(
        Set::try_new("fields.totl.weight = 2", [&label]).is_err_and(|error| error.message.contains("total"))
    );
}

#[test]
fn a_function_call_is_an_object_and_words_are_no_call() {
    let refund = r#"{"name": "refund", "arguments": {"order": 7}}"#;
    let set = Set::new("", [refund, r#"{"name": "track", "arguments": {"code": "x"}}"#, "none"]);
    for (case, reply, score) in [
        (0, r#"{"name": "refund", "arguments": "{\"order\": 7}"}"#, 1.0),
        (0, r#"{"name": "refund", "arguments": {"order": 8}}"#, 0.5),
        (0, r#"{"name": "refund", "arguments": {"order": 7, "code": "x"}}"#, 2.0 / 3.0),
        (0, &format!("[{refund}, {refund}]"), 0.5),
        (0, "How can I help?", 0.0),
        (2, "How can I help?", 1.0),
        (2, refund, 0.0),
    ] {
        let grade = set.grade(case, reply);
        assert_eq!((grade.score, grade.failure), (score, None), "{reply}");
    }
}

#[test]
fn tags_are_a_set() {
    let set = Set::new("lists = 'set'", [r#"["bug","ui"]"#, "[]", r#"["bug"]"#, r#"["ui"]"#]);
    for (case, reply, score, repaired) in [
        (0, "UI, bug", 1.0, false),
        (0, r#"["ui", "bug", "ui"]"#, 1.0, false),
        (0, "- bug\n- ui", 1.0, true),
        (0, "It crashes, on click.\nTags: bug and ui", 1.0, true),
        (0, r#"{"tags": ["bug", "ui"]}"#, 1.0, true),
        (0, "bug, docs", 0.5, false),
        (0, "not bug", 0.0, false),
        (1, "[]", 1.0, false),
        (1, "None.", 1.0, false),
        (1, "I cannot say.", 0.0, false),
    ] {
        let grade = set.grade(case, reply);
        assert_eq!((grade.score, grade.repaired), (score, repaired), "{reply}");
    }
    let tallies =
        [(0, "bug, docs"), (1, "[]"), (2, "bug"), (3, "?")].map(|(case, reply)| set.grade(case, reply).tally);
    let figures = set.scheme.figures(&Tally::sum(tallies.iter().map(|tally| (tally, 1.0))));
    let metrics = [Metric::Precision, Metric::Recall, Metric::F1, Metric::MacroF1, Metric::Accuracy];
    assert_eq!(metrics.map(|metric| figures.get(metric)), [2.0 / 3.0, 0.5, 4.0 / 7.0, 0.5, 0.5].map(Some));
    assert_eq!(
        Set::new("lists = 'set'\nanswer = '$.found[*].tag'", ["[]"]).grade(0, r#"{"found": []}"#).score,
        1.0
    );
}

#[test]
fn any_of_several_answers_is_right() {
    let set = Set::new("lists = 'any'", [r#"["NYC","New York"]"#]);
    assert_eq!(
        ["new york", "NYC", "York", "NYC or Boston"].map(|reply| set.grade(0, reply).score),
        [1.0, 1.0, 0.0, 0.0]
    );
}

#[test]
fn guards_hold_other_figures() {
    let labels = "ppppnnnnnn";
    let broken = |guards: &str, base: &str, new: &str| {
        let set = Set::new(&format!("positive = 'p'\n[adopt]\nguards = {{ {guards} }}"), labels.chars());
        set.with_pairs(base, new, |pairs| set.scheme.broken_guards(pairs, 0.5).concat())
    };
    let set = Set::new("", labels.chars());
    let is_broken =
        |new| set.with_pairs(labels, new, |pairs| !set.scheme.broken_guards(pairs, 0.05).is_empty());
    assert_eq!(["????nnnnnn", "?????nnnnn"].map(is_broken), [false, true], "four could be chance");
    assert_eq!(
        broken("", "ppppppnnnn", "pppp??nnnn"),
        "unparsed went from 0.00 to 20.00, and may worsen by 0.50 points at most"
    );
    assert_eq!(broken("unparsed = 0.2", "ppppppnnnn", "pppp??nnnn"), "");
    assert_eq!(broken("recall = -0.25", labels, "pppnnnnnnn"), "");
    assert!(broken("recall = -0.2", labels, "pppnnnnnnn").starts_with("recall went from 100.00 to 75.00"));
    assert!(broken("'recall:n' = -0.1", labels, "pppppnnnnn").starts_with("recall:n went"));
    assert_eq!(broken("tokens = 0.1", labels, labels), "tokens is guarded, but could not be measured");
}

#[test]
fn a_cost_can_be_the_objective_but_quality_is_then_guarded() {
    let set = Set::new("metric = 'tokens'", "aabb".chars());
    let tally = |reply: &str, tokens| {
        let usage = Usage { input: Some(tokens), ..Usage::default() };
        set.scheme
            .compare_with_labels(
                &set.cases.all[0],
                &Attempt { reply: reply.into(), usage, ..Attempt::default() },
            )
            .tally
    };
    let pair = Pair { base: &tally("a", 200), new: &tally("b", 150), weight: 1.0, unit: Digest::default() };
    assert_eq!(set.scheme.credited_gain(&[pair]), Some(0.25));
    assert!(set.scheme.broken_guards(&[pair], 0.5)[0].starts_with("accuracy went"));
}

#[test]
fn settings_that_cannot_be_met_are_refused() {
    for (settings, cause) in [
        ("positive = 'x'", "the classes are: a, b, c"),
        ("metric = 'f1'", "f1 needs a positive class"),
        ("metric = 'unparsed'", "can only be guarded"),
        ("answer = 'label'", "not a JSONPath"),
        ("pattern = '('", "[score] pattern"),
        ("tolerance = 1", "needs labels that are quantities"),
        ("[adopt]\nguards = { speed = 0.1 }", "guards names \"speed\""),
        ("[adopt]\nguards = { accuracy = -2 }", "is not a share"),
    ] {
        let error = Set::try_new(settings, "aabbcc".chars()).err().expect(cause);
        assert!(error.message.contains(cause), "{error}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 32, ..seeded() })]

    #[test]
    fn a_comparison_ignores_order_and_mirrors_when_turned_round(base in "[abc?]{9}", new in "[abc?]{9}") {
        let set = Set::new("metric = 'macro_f1'", "aaabbbccc".chars());
        let (forward, backward) = (set.compare(&base, &new), set.compare(&new, &base));
        prop_assert!((forward.p - backward.p_loss).abs() < 1e-9 && forward.p + forward.p_loss >= 1.0);
        prop_assert_eq!(forward, set.with_pairs(&base, &new, |pairs| {
            pairs.reverse();
            set.scheme.compare(pairs)
        }));
    }

    #[test]
    fn what_is_added_can_be_taken_out(kept in "[ab?]{6}", other in "[ab?]{6}", weight in 0.1..9.0) {
        let set = Set::new("", "aaabbb".chars());
        let (kept, other) = (set.total(&kept), set.total(&other));
        let [before, after] = [&kept, &Tally::sum([(&other, weight), (&kept, 1.0), (&other, -weight)])].map(|tally| set.scheme.figures(tally));
        prop_assert_eq!((before.confusion, before.unparsed_by_cause), (after.confusion, after.unparsed_by_cause));
    }

    #[test]
    fn every_reply_counts_once(reply in "(<think>|</think>|```|\"label\":|\"a\"|[{}\\[\\],\n 好])*") {
        for settings in ["answer = '$.label'", "pattern = '\"(.)\"'", ""] {
            let set = Set::new(settings, "aabb".chars());
            let figures = set.scheme.figures(&set.grade(0, &reply).tally);
            prop_assert_eq!((figures.rows, figures.confusion.iter().map(|cell| cell.count).sum::<usize>()), (1, 1));
        }
    }

    #[test]
    fn no_prose_panics_or_gains_by_a_denial(reply in "(Answer:|\\\\boxed\\{|not |spam|ham|[-}().,*=\n 好。'\\[1])*") {
        for (settings, label) in [("classes = ['ham']", "spam"), ("", "1"), ("", "spam"), ("lists = 'set'", "[\"spam\"]"), ("", "{\"a\": [1]}")] {
            let set = Set::new(settings, [label]);
            prop_assert!((0.0..=1.0).contains(&set.grade(0, &reply).score));
        }
        let denied = reply.replace("spam", " not spam");
        prop_assert_eq!(Set::new("classes = ['ham']", ["spam"]).grade(0, &denied).score, 0.0);
    }

    #[test]
    fn an_answer_is_found_whatever_surrounds_it(before in "[a-z .:\n]{0,20}", reason in ".{0,20}", after in "[a-z .}\\]\n]{0,20}") {
        let set = Set::new("answer = '$.label'\nreason = '$.reason'", "aabb".chars());
        let grade = set.grade(0, &format!("{before}{}{after}", json!({ "reason": reason, "label": "a" })));
        prop_assert_eq!((grade.score, grade.reason), (1.0, Some(reason)));
    }
}
