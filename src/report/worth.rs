//! What an agent's harness and each of its parts are worth.

use super::{Table, figures::signed};
use crate::{config::Metric, history::Measurement, probe::worth::Worth};

pub fn worth(Worth { whole, without }: &Worth) -> Table {
    let metric = whole.conditions.metric;
    let name = if whole.conditions.preference { "preference" } else { metric.name() };
    let mut table =
        Table::new(["harness", name, "change", "90% interval", "tokens a case", "change", "scored"]);
    let (value, tokens) = (|it: &Measurement| it.value(), |it: &Measurement| it.figures.get(Metric::Tokens));
    let shown =
        |metric: Metric, value: Option<f64>| value.map(|value| metric.show(value)).unwrap_or_default();
    let mut row = |name: String, it: &Measurement, [change, interval, saved]: [Option<String>; 3]| {
        let [change, interval, saved] = [change, interval, saved].map(Option::unwrap_or_default);
        table.row([
            name,
            shown(metric, value(it)),
            change,
            interval,
            shown(Metric::Tokens, tokens(it)),
            saved,
            it.scored.to_string(),
        ]);
    };
    row("whole".into(), whole, Default::default());
    for it in without {
        let interval = it.comparison.low.zip(it.comparison.high).filter(|(low, high)| low != high);
        let changes = [
            it.comparison.gain.map(|gain| signed(metric, gain)),
            interval.map(|(low, high)| format!("{} to {}", signed(metric, low), signed(metric, high))),
            tokens(&it.measurement).zip(tokens(whole)).map(|(now, then)| signed(Metric::Tokens, now - then)),
        ];
        row(
            it.part.as_ref().map_or("none".into(), |part| format!("without {part}")),
            &it.measurement,
            changes,
        );
    }
    table.without_empty_columns()
}
