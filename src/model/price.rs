//! What a call costs: by the user's `price`, else by the provider's own figure, else by the bundled table.

use genai_prices::{PriceRequest, UsageKey};

use super::Provider;
use crate::{
    config::{Price, Runner, Tier},
    record::Usage,
};

/// Some models cost more for a request longer than this.
const SHORT_REQUEST: u64 = 100_000;

#[derive(Clone, Default)]
pub struct Pricing {
    own: Option<Price>,
    listing: Option<Listing>,
}

#[derive(Clone)]
struct Listing {
    list: &'static str,
    model: String,
    /// The address, unless it is the provider's own.
    elsewhere: Option<String>,
}

impl Pricing {
    pub fn of(runner: &Runner) -> Self {
        let listing = runner.model.as_deref().and_then(|model| {
            let (provider, model) = Provider::of(model).ok()?;
            let address = provider.address(runner).ok()?;
            let elsewhere = (!address.is_own).then(|| address.url.into());
            Some(Listing { list: provider.price_list?, model: model.into(), elsewhere })
        });
        Self { own: runner.price, listing }
    }

    pub fn is_known(&self) -> bool {
        self.cost(&Usage { input: Some(1), output: Some(1), ..Usage::default() }, None, Tier::Standard)
            .is_some()
    }

    /// In US dollars, for one call whose reply `named` its model.
    pub fn cost(&self, usage: &Usage, named: Option<&str>, tier: Tier) -> Option<f64> {
        let share = if tier == Tier::Standard { 1.0 } else { 0.5 };
        let listed = || {
            let listing = self.listing.as_ref()?;
            [Some(&*listing.model), named]
                .into_iter()
                .flatten()
                .find_map(|model| listing.cost(model, usage, tier))
        };
        self.own.and_then(|price| Some(price.cost(usage)? * share)).or(usage.usd).or_else(listed)
    }

    /// For the sum of many calls, such as an agent's run.
    pub fn cost_of_many(&self, usage: &Usage) -> Option<f64> {
        let calls = usage.input.unwrap_or(0).div_ceil(SHORT_REQUEST).max(1);
        let exact = self.own.and_then(|price| price.cost(usage)).or(usage.usd);
        exact.or_else(|| Some(self.cost(&usage.per(calls), None, Tier::Standard)? * calls as f64))
    }
}

impl Listing {
    fn cost(&self, model: &str, usage: &Usage, tier: Tier) -> Option<f64> {
        let mut tokens = genai_prices::Usage::new();
        tokens.insert(UsageKey::INPUT_TOKENS, usage.input? as f64);
        tokens.insert(UsageKey::OUTPUT_TOKENS, usage.output? as f64);
        tokens.insert(UsageKey::CACHE_READ_TOKENS, usage.cached.unwrap_or(0) as f64);
        tokens.insert(UsageKey::CACHE_WRITE_TOKENS, usage.written.unwrap_or(0) as f64);
        let request = || {
            let request = PriceRequest::new(model, &tokens);
            match tier {
                Tier::Standard => request,
                Tier::Flex => request.with_price_context("service_tier", "flex"),
                Tier::Batch => request.with_price_context("processing", "batch"),
            }
        };
        let cost =
            |request: PriceRequest| genai_prices::calculate(&request).ok().map(|price| price.total_price);
        let Some(url) = &self.elsewhere else { return cost(request().with_provider_id(self.list)) };
        // Another host that serves a closed model is a gateway to its maker. An open one has no one price.
        let is_closed =
            ["gpt-", "claude", "gemini"].iter().any(|word| model.contains(word)) && !model.contains("oss");
        cost(request().with_provider_api_url(url))
            .or_else(|| cost(request().with_provider_id(self.list)).filter(|_| is_closed))
    }
}
