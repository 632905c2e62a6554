//! Near-duplicates, such as "X", "X." and "Re: X". They rise and fall together, so they are one piece of evidence.

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::{Case, Input, field};
use crate::{base::text, record::Digest};

/// The least share of their words that two near-duplicates have in common.
const ALIKE: f64 = 0.85;
/// The same for their uncommon words. A long template alone makes no two cases alike.
const ALIKE_UNCOMMON: f64 = 0.5;
/// A case is compared with the latest few that share one of its rarest words, so the work is linear.
const RAREST_WORDS: usize = 3;
const LATEST_CASES: usize = 16;
const REPLY_MARKERS: [&str; 6] = ["re", "fw", "fwd", "aw", "wg", "sv"];

/// The words of a folded text, without punctuation or a reply's marker.
fn words(mut rest: &str) -> impl Iterator<Item = &str> {
    while let Some((_, after)) =
        rest.split_once(':').filter(|(start, _)| REPLY_MARKERS.contains(&start.trim()))
    {
        rest = after;
    }
    text::terms_of_folded(rest)
}

/// The folded texts that tell a row from others. A task, or a row with files, is more than its text and has none.
fn texts(case: &Case) -> Vec<String> {
    match &case.input {
        Input::Row(row) if case.files().is_empty() => {
            let fields = row.fields.values().map(|value| text::fold(&field::as_text(value)));
            [text::fold(&case.text())].into_iter().chain(fields).collect()
        }
        _ => Vec::new(),
    }
}

/// For each case, the key of the first of its family. The order of the cases does not matter.
pub fn families(cases: &[Case]) -> Vec<Digest> {
    let word_set = |case: &Case| {
        let texts = texts(case);
        let mut set = Vec::from_iter(
            texts.iter().flat_map(|text| words(text)).map(|word| FxBuildHasher.hash_one(word)),
        );
        set.sort_unstable();
        set.dedup();
        set
    };
    let sets: Vec<Vec<u64>> = cases.iter().map(word_set).collect();
    let mut uses = FxHashMap::<u64, usize>::default();
    sets.iter().flatten().for_each(|&word| *uses.entry(word).or_default() += 1);
    let is_uncommon = |word: &u64| uses[word] <= (cases.len() / 5).max(10);
    let alike = |a: usize, b: usize| {
        cases[a].expected == cases[b].expected
            && shared(&sets[a], &sets[b], |_| true) >= ALIKE
            && shared(&sets[a], &sets[b], is_uncommon) >= ALIKE_UNCOMMON
    };

    let mut order: Vec<usize> = (0..cases.len()).collect();
    // Cases with the same words follow each other, so they meet however common those words are.
    order.sort_by_cached_key(|&case| {
        (sets[case].len(), sets[case].first().copied(), &sets[case], cases[case].key)
    });
    let mut family: Vec<Digest> = cases.iter().map(|case| case.key).collect();
    let (mut by_word, mut by_key) = (FxHashMap::<u64, Vec<(usize, u64)>>::default(), FxHashMap::default());
    for case in order {
        let mut rarest =
            Vec::from_iter(sets[case].iter().map(|word| (uses[word], *word)).filter(|(uses, _)| *uses > 1));
        rarest.sort_unstable();
        rarest.truncate(RAREST_WORDS);
        // A bit for each word. Two sets differ in at least as many words as bits, which rules out most pairs.
        let sketch = sets[case].iter().fold(0u64, |bits, word| bits | 1 << (word % 64));
        let most_apart = (sets[case].len() as f64 * (1.0 - ALIKE) / ALIKE).ceil() as u32;
        let earlier = rarest.iter().filter_map(|(_, word)| by_word.get(word));
        let twin = earlier
            .flat_map(|cases| cases.iter().rev().take(LATEST_CASES))
            .find(|&&(other, theirs)| (sketch ^ theirs).count_ones() <= most_apart && alike(case, other));
        let own = twin.map_or(cases[case].key, |&(twin, _)| family[twin]);
        family[case] = *by_key.entry(cases[case].key).or_insert(own);
        rarest.into_iter().for_each(|(_, word)| by_word.entry(word).or_default().push((case, sketch)));
    }
    family
}

/// Of the words that `count` in either of two sorted sets, the share that is in both.
fn shared(a: &[u64], b: &[u64], count: impl Fn(&u64) -> bool) -> f64 {
    let both = a.iter().filter(|word| b.binary_search(word).is_ok() && count(word)).count();
    let either = a.iter().chain(b).filter(|word| count(word)).count() - both;
    if either == 0 { 1.0 } else { both as f64 / either as f64 }
}

/// For each case, short hashes by which it is known again after the prompt, the split or its spelling has changed.
pub fn marks(cases: &[Case], families: &[Digest]) -> Vec<Vec<u32>> {
    let own = |case: &Case| -> Vec<Digest> {
        let texts = texts(case).into_iter().map(|text| Digest::of(words(&text)));
        texts.chain(case.task().map(|task| Digest::of([&task.name]))).collect()
    };
    let hashes: Vec<Vec<Digest>> = cases.iter().map(own).collect();
    // A text that several families share, such as a language's name, says nothing of any one case.
    let mut owners = FxHashMap::<Digest, Option<Digest>>::default();
    for (hashes, &family) in hashes.iter().zip(families) {
        for &hash in hashes {
            owners.entry(hash).or_insert(Some(family)).take_if(|owner| *owner != family);
        }
    }
    let marks = |(case, mut hashes): (&Case, Vec<Digest>)| {
        hashes.retain(|hash| owners[hash].is_some());
        hashes.extend(hashes.is_empty().then_some(case.key));
        hashes.iter().map(|hash| hash.seed() as u32).collect()
    };
    cases.iter().zip(hashes).map(marks).collect()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;
    use crate::{base::seeded, cases::Cases, config::Config};

    fn count(texts: &[String]) -> usize {
        let rows: String = texts.iter().map(|text| format!("\"{text}\",a\n")).collect();
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("a.csv"), format!("text,label\n{rows}")).unwrap();
        let config = Config::parse(b"[data]\npath = 'a.csv'", folder.path()).unwrap();
        BTreeSet::from_iter(families(&Cases::from_rows(&config, "").unwrap().all)).len()
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 32, ..seeded() })]

        #[test]
        fn the_spellings_of_one_message_are_one_family(
            messages in prop::collection::btree_set("[a-z]{5}( [a-z]{5}){1,9}|[一-龥]{4,20}", 1..30),
        ) {
            let forms = |text: &String| [text.clone(), format!("{text}."), format!("Re: FWD: {}!", text.to_uppercase())];
            prop_assert_eq!(count(&messages.iter().flat_map(forms).collect::<Vec<_>>()), messages.len());
        }

        #[test]
        fn a_long_template_makes_no_family(
            template in "([a-z]{5} ){200}",
            slots in prop::collection::btree_set("[a-z]{6}", 20..40),
        ) {
            prop_assert_eq!(count(&slots.iter().map(|slot| template.clone() + slot).collect::<Vec<_>>()), slots.len());
        }
    }

    #[test]
    fn twins_meet_among_many_rows_of_few_words() {
        let row = |n: usize| format!("a{} b{} c{} d{}", n % 10, n / 10 % 10, n / 100 % 10, n / 1000);
        assert_eq!(count(&Vec::from_iter((0..2000).flat_map(|n| [row(n), row(n) + "."]))), 2000);
    }

    #[test]
    fn a_ticket_number_does_not_hide_a_twin_but_a_short_text_must_match() {
        let body = |topic: &str| (0..20).map(|word| format!("{topic}{word} ")).collect::<String>();
        let tickets: Vec<_> =
            (0..12).map(|ticket| format!("{} #{ticket}", body(["a", "b"][ticket % 2]))).collect();
        assert_eq!(count(&tickets), 2);
        assert_eq!(count(&["What is 12 plus 35".into(), "What is 12 plus 53".into()]), 2);
    }
}
