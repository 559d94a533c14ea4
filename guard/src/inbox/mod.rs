//! The inbox: everything that needs somebody now, most urgent first.
//!
//! It starts from the open-work index, so its cost follows open work and not history, and it
//! probes the locks again, so it follows the present and not the evidence of past exits.

mod changes;
mod reason;
mod survey;
mod tally;

use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;
use std::time::Duration;

use agentctl_journal::internal::{
    AutoContinue, ChildSummary, Digest, Entry, Execution, ExecutionId, FailedCommit, LastActivity,
    Liveness, Name, Scope, Snapshot, State, Timestamp, now,
};
use agentctl_journal::{Error, Journal};

pub use self::changes::{MAX_LISTED_CHANGES, PendingChange, PendingChanges};
pub use self::reason::Reason;
use self::survey::{Forgetful, Survey, survey};
pub use self::tally::Tally;
use crate::budget::{Budget, Limits, QueryError};
use crate::children::{MAX_LISTED_CHILDREN, liveness, observe};
use crate::continuation::is_live_held_turn;
use crate::coverage::Child;
use crate::exit::successor_status;
use crate::filter::Filter;
use crate::responsibility::Collector;
use crate::settle::uncommitted;

/// Silence may be a long command, but a CLI that retries its model is known to be getting nowhere.
const PATIENCE_WITH_RETRIES: Duration = Duration::from_secs(30);
/// Reads one page of everything that needs somebody, most urgent first. It writes nothing.
pub fn inbox(journal: &Journal, query: &InboxQuery) -> Result<Inbox, crate::Error> {
    Ok(query.read(journal)?)
}

/// Selects a page of the inbox, as of the time at which the query is made. The default is the
/// first 20 items, whoever launched them.
#[derive(Debug, Clone)]
pub struct InboxQuery {
    #[doc(hidden)]
    pub limit: usize,
    #[doc(hidden)]
    pub after: Option<Cursor>,
    /// Only what this scope answers for, and its own turns.
    #[doc(hidden)]
    pub scope: Option<Scope>,
    /// With `scope`, only what this subagent answers for.
    #[doc(hidden)]
    pub subagent: Option<Digest>,
    #[doc(hidden)]
    pub filter: Filter,
    #[doc(hidden)]
    pub adapter: Option<Name>,
    #[doc(hidden)]
    pub stale_after: Duration,
    #[doc(hidden)]
    pub now: Timestamp,
    /// Spent twice: on the membership proofs, then on the live rechecks.
    #[doc(hidden)]
    pub limits: Limits,
    /// While no more scopes than this hold open work, each is proven, on the page or not.
    #[doc(hidden)]
    pub small_backlog: usize,
    /// A scope with more members than this is not proven: only its open work is read.
    #[doc(hidden)]
    pub small_scope: u64,
}

/// One page of the inbox.
#[derive(Debug)]
#[non_exhaustive]
pub struct Inbox {
    /// By most urgent reason, then oldest first.
    pub items: Vec<InboxItem>,
    /// How many items match, on all pages.
    pub total: usize,
    /// Where the next page starts, if there is one.
    pub next: Option<Cursor>,
    /// False if the children of some parent could not be checked, so that work may be missing.
    pub complete: bool,
    #[doc(hidden)]
    pub tally: Tally,
}

/// An execution that needs somebody.
#[derive(Debug)]
#[non_exhaustive]
pub struct InboxItem {
    /// Why it does, the most urgent reason first. Never empty.
    pub reasons: Vec<Reason>,
    #[doc(hidden)]
    pub entry: Entry,
    #[doc(hidden)]
    pub liveness: Liveness,
    /// The oldest of the children that are outstanding now.
    #[doc(hidden)]
    pub children: Vec<ChildSummary>,
    #[doc(hidden)]
    pub outstanding: usize,
    /// Why its children could not be checked.
    #[doc(hidden)]
    pub check_error: Option<String>,
    /// What became of its automatic continuation, if it left a child outstanding.
    #[doc(hidden)]
    pub auto_continue: Option<AutoContinue>,
    #[doc(hidden)]
    pub uncommitted: Option<FailedCommit>,
}

impl InboxItem {
    /// The ID by which `agentctl` knows it.
    pub fn id(&self) -> ExecutionId {
        self.entry.execution.id
    }

    /// The name under which it was launched.
    pub fn name(&self) -> &str {
        &self.entry.execution.name
    }

    /// Where it stands.
    pub fn state(&self) -> State {
        self.entry.execution.state
    }
}

/// An item's place in the inbox.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, derive_more::Display)]
#[display("{urgency}_{created_at}_{id}")]
pub struct Cursor {
    urgency: u8,
    created_at: Timestamp,
    id: ExecutionId,
}

/// The reasons found so far for listing one execution.
#[derive(Default)]
struct Findings<'a> {
    own: Option<&'a Child>,
    outstanding: Vec<&'a Child>,
    /// The index shows that it left results behind, and no proof has listed them.
    forgetful: Option<Forgetful>,
    check_error: Option<String>,
    /// Its held turn is at work, and its result goes with that turn's.
    is_deferred: bool,
    uncommitted: Option<FailedCommit>,
    is_silent: bool,
    /// Its lock and its spare file are both gone, as when the journal is a copy from before its end.
    has_vanished: bool,
}

impl Default for InboxQuery {
    fn default() -> Self {
        Self::new(now())
    }
}

impl InboxQuery {
    /// Lists this many items at most, and at least one.
    #[must_use]
    pub fn limit(self, limit: usize) -> Self {
        Self { limit: limit.max(1), ..self }
    }

    /// Goes on after an earlier page, from its [`Inbox::next`].
    #[must_use]
    pub fn after(self, cursor: Cursor) -> Self {
        Self { after: Some(cursor), ..self }
    }

    #[doc(hidden)]
    pub fn new(now: Timestamp) -> Self {
        Self {
            limit: 20,
            after: None,
            scope: None,
            subagent: None,
            filter: Filter::default(),
            adapter: None,
            stale_after: Duration::from_secs(60 * 60),
            now,
            limits: Limits::default(),
            small_backlog: 64,
            small_scope: 1_000,
        }
    }

    #[doc(hidden)]
    pub fn read(&self, journal: &Journal) -> Result<Inbox, QueryError> {
        let proofs = self.limits.start();
        journal.read_complete(proofs.deadline(), |snapshot| self.select(journal, snapshot, &proofs))
    }

    #[doc(hidden)]
    pub fn select(
        &self,
        journal: &Journal,
        snapshot: &Snapshot<'_>,
        proofs: &Budget,
    ) -> Result<Inbox, QueryError> {
        let Survey { open, backlog, forgetful, unproven } = survey(snapshot, self, proofs)?;
        let rechecks = self.limits.start();
        let open = observe(journal, open, None, self.now, &rechecks)?;
        let proven = unproven.is_empty();

        // A held turn will collect the children of its session, so no parent is listed for them.
        let held = || open.iter().filter(|turn| is_live_held_turn(&turn.execution, turn.liveness));
        let minded: BTreeSet<_> = held().map(|turn| turn.execution.children_scope()).collect();

        let mut findings = BTreeMap::<ExecutionId, Findings<'_>>::new();
        for child in &open {
            let found = findings.entry(child.execution.id).or_default();
            found.own = Some(child);
            found.uncommitted = uncommitted(journal.side_files(), &child.execution);
            found.is_silent = self.is_silent(journal, child);
            found.has_vanished = child.liveness == Liveness::Unknown
                && child.execution.remote.is_none()
                && !journal.side_files().spare(child.id()).exists();
            let is_left = child.is_outstanding() && !minded.contains(&child.execution.scope);
            if is_left && let Some(parent) = child.execution.parent {
                findings.entry(parent).or_default().outstanding.push(child);
            }
        }
        for parent in held().filter_map(|turn| turn.execution.automatic_predecessor()) {
            findings.entry(parent).or_default().is_deferred = true;
        }
        for (id, parent) in forgetful.into_iter().filter(|(_, it)| !minded.contains(&it.children)) {
            findings.entry(id).or_default().forgetful = Some(parent);
        }
        for (parent, error) in unproven {
            findings.entry(parent).or_default().check_error = Some(error.to_string());
        }

        let mut places = Vec::with_capacity(findings.len() + backlog.len());
        let filtered = self.scope.is_some() || self.adapter.is_some() || !self.filter.is_empty();
        for row in backlog {
            match Reason::for_uncollected(row.state).first() {
                Some(reason) if !filtered && !findings.contains_key(&row.execution_id) => {
                    places.push(Cursor::new(*reason, row.created_at, row.execution_id));
                }
                _ => _ = findings.entry(row.execution_id).or_default(),
            }
        }
        for (&id, found) in &findings {
            rechecks.check_time()?;
            if let Some(parent) = found.forgetful {
                if !filtered || self.matches(snapshot, &snapshot.execution(id)?)? {
                    places.push(Cursor::new(Reason::UncollectedChildren, parent.created_at, id));
                }
                continue;
            }
            let (entry, liveness) = load(journal, snapshot, id, found)?;
            if let Some(reason) = self.reasons(&entry, liveness, found).first()
                && self.matches(snapshot, &entry.execution)?
            {
                places.push(Cursor::new(*reason, entry.execution.created_at, id));
            }
        }

        let total = places.len();
        let mut matching = Vec::new();
        for work in &open {
            if self.matches(snapshot, &work.execution)? {
                matching.push(work);
            }
        }
        let tally = Tally::new(&places, matching.into_iter());
        places.retain(|place| self.after.is_none_or(|after| *place > after));
        let has_more = places.len() > self.limit;
        places.sort_unstable();
        places.truncate(self.limit);
        // All the turns of a session share one scope, and so one proof.
        let mut scopes = BTreeMap::new();
        for parent in places.iter().filter_map(|place| findings.get(&place.id)?.forgetful) {
            scopes.entry(parent.children).or_insert_with(|| {
                let open = self.open_in(snapshot, parent.children, &rechecks)?;
                observe(journal, open, None, self.now, &rechecks)
            });
        }
        let item = |place: &Cursor| {
            let mut found = findings.remove(&place.id).unwrap_or_default();
            let is_its_own = |child: &&Child| child.execution.parent == Some(place.id);
            match found.forgetful.and_then(|parent| scopes.get(&parent.children)) {
                Some(Ok(children)) => found.outstanding.extend(children.iter().filter(is_its_own)),
                Some(Err(error)) => found.check_error = Some(error.to_string()),
                None => {}
            }
            self.item(journal, snapshot, place.id, found)
        };
        let items: Vec<InboxItem> = places.iter().map(item).collect::<Result<_, _>>()?;
        let complete = proven && items.iter().all(|item| item.check_error.is_none());
        let next = if has_more { places.pop() } else { None };
        Ok(Inbox { items, total, next, complete, tally })
    }

    fn item(
        &self,
        journal: &Journal,
        snapshot: &Snapshot<'_>,
        id: ExecutionId,
        found: Findings<'_>,
    ) -> Result<InboxItem, Error> {
        let (entry, liveness) = load(journal, snapshot, id, &found)?;
        let reasons = self.reasons(&entry, liveness, &found);
        let abandoned = reasons.contains(&Reason::UncollectedChildren);
        let outstanding = if abandoned { &found.outstanding[..] } else { &[] };
        let children = outstanding.iter().take(MAX_LISTED_CHILDREN).map(|c| c.summary()).collect();
        let outstanding = outstanding.len();
        let check_error = found.check_error;
        let auto_continue = match successor_status(snapshot, &entry.execution) {
            // The item must still show if the damaged record is its successor's.
            Err(_) if check_error.is_some() => None,
            status => status?,
        };
        Ok(InboxItem {
            entry,
            liveness,
            reasons,
            children,
            outstanding,
            check_error,
            auto_continue,
            uncommitted: found.uncommitted,
        })
    }

    fn reasons(&self, entry: &Entry, liveness: Liveness, found: &Findings<'_>) -> Vec<Reason> {
        let mut reasons = Vec::new();
        if found.check_error.is_some() {
            reasons.push(Reason::ChildrenQueryIncomplete);
        }
        if entry.execution.state.is_terminal() && !found.outstanding.is_empty() {
            reasons.push(Reason::UncollectedChildren);
        }
        if found.uncommitted.is_some() {
            reasons.push(Reason::OutcomeUncommitted);
        } else if !found.is_deferred {
            let patience = if found.has_vanished { Duration::ZERO } else { self.stale_after };
            let stale_before = self.now.before(patience);
            reasons.extend(Reason::for_own_state(entry, liveness, stale_before));
            reasons.extend(found.is_silent.then_some(Reason::RunningWithoutProgress));
        }
        reasons
    }

    /// Remote work is judged as of the last contact with its host.
    fn is_silent(&self, journal: &Journal, Child { execution, liveness, .. }: &Child) -> bool {
        let seen = execution.remote.as_ref().map_or(Some(self.now), |remote| remote.observed_at);
        let is_older = |at, patience| seen.is_some_and(|seen| seen.since(at) > patience);
        let least_patience = self.stale_after.min(PATIENCE_WITH_RETRIES);
        let is_stale = |last: LastActivity| {
            is_older(
                last.progress_at,
                if last.retrying { least_patience } else { self.stale_after },
            )
        };
        execution.state == State::Running
            && *liveness == Liveness::Alive
            && !execution.service
            // Work that began lately cannot be, and then no file is read.
            && is_older(execution.created_at, least_patience)
            && journal.side_files().last_activity(execution).is_some_and(is_stale)
    }

    #[doc(hidden)]
    pub fn matches(&self, snapshot: &Snapshot<'_>, execution: &Execution) -> Result<bool, Error> {
        Ok(self.passes_filters(execution) && self.is_in_scope(snapshot, execution)?)
    }

    fn passes_filters(&self, execution: &Execution) -> bool {
        let has_adapter = self.adapter.as_ref().is_none_or(|it| *it == execution.adapter);
        has_adapter && self.filter.matches(execution)
    }

    fn is_in_scope(&self, snapshot: &Snapshot<'_>, execution: &Execution) -> Result<bool, Error> {
        let Some(scope) = self.scope else { return Ok(true) };
        let is_own_turn = self.subagent.is_none() && scope == execution.children_scope();
        let collector = Collector { subagent: self.subagent, ..scope.into() };
        Ok(is_own_turn || collector.answers_for(snapshot, execution)?)
    }
}

fn load(
    journal: &Journal,
    snapshot: &Snapshot<'_>,
    id: ExecutionId,
    found: &Findings<'_>,
) -> Result<(Entry, Liveness), Error> {
    if let Some(Child { execution, liveness, .. }) = found.own {
        return Ok((Entry { execution: execution.clone(), acknowledgement: None }, *liveness));
    }
    let entry = snapshot.entry(snapshot.execution(id)?)?;
    let liveness = match liveness(journal.side_files(), &entry.execution) {
        // It was not rechecked, so it may just have ended.
        Liveness::Exited if !entry.execution.state.is_terminal() => Liveness::Unknown,
        liveness => liveness,
    };
    Ok((entry, liveness))
}

impl Cursor {
    fn new(most_urgent: Reason, created_at: Timestamp, id: ExecutionId) -> Self {
        Self { urgency: most_urgent.urgency(), created_at, id }
    }
}

impl FromStr for Cursor {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut parts = text.splitn(3, '_');
        let mut parse = || {
            let urgency = parts.next()?.parse().ok()?;
            let created_at = parts.next()?.parse().ok()?;
            Some(Self { urgency, created_at, id: parts.next()?.parse().ok()? })
        };
        parse().ok_or("expected the next_cursor of an earlier page")
    }
}
