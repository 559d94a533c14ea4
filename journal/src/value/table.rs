use super::keywords;

keywords! {
    /// A table of the journal. Each maps bytes to a sealed value.
    Table {
        Meta = "meta",
        Executions = "executions",
        Outcomes = "outcomes",
        Answers = "answers",
        Acknowledgements = "acknowledgements",
        Events = "events",
        Members = "members",
        Scopes = "scopes",
        Open = "open",
        ByTime = "by_time",
        RequestKeys = "request_keys",
        Tombstones = "tombstones",
        Expiries = "expiries",
        HookClaims = "hook_claims",
        Subscriptions = "subscriptions",
        SubscriptionIds = "subscription_ids",
        Deliveries = "deliveries",
    }
}

impl Table {
    /// The tables that have a sealed count: all but the one that holds the counts.
    pub fn counted() -> impl Iterator<Item = Self> {
        Self::ALL.iter().copied().filter(|&table| table != Self::Meta)
    }
}
