use std::collections::HashSet;

use super::{Cursor, Reason};
use crate::coverage::Child;

/// How much work there is of each kind, on all pages. No execution is counted twice.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Tally {
    /// Items with any reason but an uncollected result or a pause.
    pub needs_help: usize,
    /// Items that only have a result to collect.
    pub ready: usize,
    /// Items that only wait for a usage limit.
    pub paused: usize,
    /// Work that has not ended and is not in the inbox.
    pub running: usize,
}

impl Tally {
    pub(super) fn new<'a>(items: &[Cursor], open: impl Iterator<Item = &'a Child>) -> Self {
        let is_ready = |item: &&Cursor| item.urgency == Reason::ResultUnreconciled.urgency();
        let ready = items.iter().filter(is_ready).count();
        let is_paused = |item: &&Cursor| item.urgency == Reason::PausedByUsageLimit.urgency();
        let paused = items.iter().filter(is_paused).count();
        let mut running: HashSet<_> =
            open.filter(|work| !work.state().is_terminal()).map(Child::id).collect();
        for item in items.iter().filter(|item| !is_ready(item)) {
            running.remove(&item.id);
        }
        Self { needs_help: items.len() - ready - paused, ready, paused, running: running.len() }
    }
}
