//! Before a run: which gain the data can find, and what the run will cost.

use super::{Table, figures, thousands};
use crate::{base::text, proof::Power, round::Estimate};

pub fn power(power: &Power) -> Vec<String> {
    let cases = text::count(power.units, "distinct case");
    let basis = match power.folds {
        Some(folds) => format!("A gain is judged on {cases}, by cross-validation in {folds} folds."),
        None => format!("A gain is judged on {cases} that no editor sees."),
    };
    let likely = match power.likely_gain {
        Some(gain) => format!("A gain of {:.1} points is found four times in five.", gain * 100.0),
        None => {
            format!(
                "That is too few to find a gain reliably: at least {} must be fixed.",
                power.fewest_changes
            )
        }
    };
    let chance =
        |(gain, chance): (f64, f64)| format!("{:.0}% for {:.0} points", chance * 100.0, gain * 100.0);
    let parity = power.parity.map(|(margin, needed)| {
        let finding = if power.units >= needed { "enough" } else { "too few" };
        format!(
            "They are {finding} for `run --match`: parity within {:.1} points takes {}.",
            margin * 100.0,
            thousands(needed)
        )
    });
    let has_chance = power.chances.iter().any(|(_, chance)| *chance >= 0.005);
    let chances =
        has_chance.then(|| format!("The chance is about {}.", power.chances.map(chance).join(", ")));
    [basis, likely].into_iter().chain(chances).chain(parity).collect()
}

pub fn cost(estimates: &[Estimate]) -> String {
    let mut table = Table::new(["role", "calls", "tokens", "cost"]);
    let range = |low: String, high: String| if low == high { low } else { format!("{low} to {high}") };
    let tokens = |tokens: Option<u64>| tokens.map_or("unknown".into(), thousands);
    for Estimate { role, low, high, .. } in estimates {
        table.row([
            role.name().into(),
            range(thousands(low.calls), thousands(high.calls)),
            range(tokens(low.tokens), tokens(high.tokens)),
            range(figures::money(low.usd), figures::money(high.usd)),
        ]);
    }
    format!("{table}\nA rough estimate of one run, if every editor gives a candidate.")
}
