use agentctl_guard::Reason;
use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{
    LastActivity, Liveness, RunSettings, Standing, State, WaiterStatus, WaitingFor,
};
use agentctl_runtime::documents::{
    ChangesRow, ChildItem, ChildrenDocument, ExecutionDocument, Health, InboxDocument, InboxRow,
    InterruptionDocument, NextAction, Recent, RecentUsage, Warning,
};

use super::changes::{overlap_note, pending_summary};
use super::line::{Line, Tone};
use super::rows::Row;
use super::words::{self, Mark, age, condition};
use super::{Page, Text, verification};

/// The inbox suggests a command for this many items, and lists this many children per item.
const MAX_SPELLED_OUT: usize = 5;
const MAX_PLACE_COLUMNS: usize = 20;

/// The headings of a listing, in order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Section {
    NeedsYou,
    Failed,
    Running,
    /// Work that waits for a usage limit.
    Paused,
    Ready,
    /// Worktrees with pending changes, unless their work is listed in another section.
    Changes,
    /// Work that has been collected, and can still be resumed.
    Interrupted,
    Collected,
}

impl Section {
    const ALL: [Self; 8] = [
        Self::NeedsYou,
        Self::Failed,
        Self::Running,
        Self::Paused,
        Self::Ready,
        Self::Changes,
        Self::Interrupted,
        Self::Collected,
    ];

    /// The section for work that has not been collected.
    fn of(mark: Mark) -> Self {
        match mark {
            Mark::NeedsYou => Self::NeedsYou,
            Mark::Failed => Self::Failed,
            Mark::Running => Self::Running,
            Mark::Done | Mark::Idle => Self::Ready,
        }
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::NeedsYou => "Needs you",
            Self::Failed => "Failed",
            Self::Running => "Running",
            Self::Paused => "Paused",
            Self::Ready => "Ready to collect",
            Self::Changes => "Changes to review",
            Self::Interrupted => "Collected, and can be resumed",
            Self::Collected => "Collected",
        }
    }
}

/// Rows, each with the section that it belongs in.
#[derive(Debug, Default)]
pub struct Listing(pub Vec<(Section, Row)>);

impl Listing {
    fn of_open(rows: impl Iterator<Item = Row>) -> Self {
        Self(rows.map(|row| (Section::of(row.mark), row)).collect())
    }

    fn within(&self, section: Section) -> impl Iterator<Item = &Row> {
        self.0.iter().filter(move |(own, _)| *own == section).map(|(_, row)| row)
    }

    fn open_marks(&self) -> impl Iterator<Item = Mark> {
        self.0.iter().filter(|(own, _)| *own != Section::Collected).map(|(_, row)| row.mark)
    }

    pub fn tally(&self) -> String {
        let needs =
            if self.within(Section::NeedsYou).count() == 1 { "needs you" } else { "need you" };
        let words =
            [needs, "failed", "running", "paused", "ready", "to review", "to resume", "collected"];
        words::tally(
            Section::ALL.map(|section| self.within(section).count()).into_iter().zip(words),
        )
    }

    fn show(&self, page: &mut Page) {
        page.sections(&Section::ALL.map(|own| (own.title(), self.within(own).cloned().collect())));
    }
}

/// Writes the first line of a listing, with the most urgent of its marks.
pub(super) fn headline(
    page: &mut Page,
    marks: impl Iterator<Item = Mark>,
    summary: &str,
    if_empty: &str,
) {
    let mark = marks.min().map_or(Mark::Done, |mark| mark.min(Mark::Done));
    page.headline(mark, if summary.is_empty() { if_empty } else { summary });
}

/// A row that starts with the state.
pub(super) fn row(id: ExecutionId, name: &str, state: State, liveness: Liveness) -> Row {
    let (mark, word) = condition(state, liveness);
    Row::new(id, mark, name, vec![Line::new(mark.tone(), word)])
}

/// Adds what running work is doing, and the signs that ended work fell short.
pub(super) fn annotate(row: &mut Row, last: Option<&LastActivity>, warnings: &[Warning]) {
    row.facts.extend(warnings.first().map(|_| Line::new(Tone::Warning, "warning")));
    row.notes.extend(last.filter(|last| last.activity.is_some()).map(words::doing));
    row.notes.extend(warnings.iter().map(|warning| warning.message.clone()));
}

/// Says that work can be resumed, or what has resumed it.
pub(super) fn note_interruption(
    row: &mut Row,
    interrupted: Option<&InterruptionDocument>,
    resumed_by: Option<ExecutionId>,
) {
    row.notes.extend(interrupted.map(|why| format!("interrupted {}", words::interruption(why))));
    if let Some(turn) = resumed_by {
        row.restate(words::RESUMED);
        row.notes.push(format!("goes on as {turn}"));
    }
}

/// The last part of a path, as a column.
pub(super) fn place_column(path: &str) -> Line {
    Line::new(Tone::Faint, path.rsplit('/').next().unwrap_or_default()).cut(MAX_PLACE_COLUMNS)
}

/// Where a row's work runs: the repository of its worktree, if it has one, and its directory.
type Place<'a> = (Option<&'a str>, Option<&'a str>);

fn place<'a>(repository: &'a Option<String>, settings: &'a RunSettings) -> Place<'a> {
    (repository.as_deref(), settings.cwd.as_deref())
}

/// The column that says where work runs. It is empty if all runs in one directory that is no worktree.
fn places<'a>(mut all: impl Iterator<Item = Place<'a>>) -> impl Fn(Place<'_>) -> Line {
    let first = all.find(|place| *place != (None, None)).unwrap_or_default();
    let is_shown = first.0.is_some() || all.any(|other| other != first && other != (None, None));
    move |(repository, directory)| match repository.or(directory) {
        Some(path) if is_shown => place_column(path),
        _ => Line::default(),
    }
}

/// The coverage column: what, if anything, will collect this open execution.
pub(super) fn coverage(standing: Standing, waiter: WaiterStatus) -> Line {
    match (standing, waiter) {
        (Standing::TerminalUncollected, _) => Line::new(Tone::Warning, "uncollected"),
        (Standing::RunningWithoutKnownWaiter, _) => Line::new(Tone::Warning, words::NOBODY_WAITS),
        (Standing::Covered, WaiterStatus::Subscription) => Line::plain("subscribed"),
        // Only a running service is covered with nothing watching it.
        (Standing::Covered, WaiterStatus::NotApplicable) => Line::plain("service"),
        (Standing::Covered, _) => Line::plain("awaited"),
    }
}

pub(super) fn child_row(child: &ChildItem) -> Row {
    let liveness = child.remote.as_ref().map_or(Liveness::Unknown, |remote| remote.liveness);
    let mut row = row(child.id, &child.name, child.state, liveness);
    row.facts.extend([age(child.created_at), coverage(child.reason, child.waiter_status)]);
    row.notes.extend(child.remote.as_deref().map(words::whereabouts));
    row
}

impl Text for ChildrenDocument {
    fn text(&self, page: &mut Page) {
        let services = self.services.len();
        let mut summary = words::tally([
            (self.count, "outstanding"),
            (self.covered.saturating_sub(services), "covered"),
            (services, if services == 1 { "service" } else { "services" }),
        ]);
        if self.has_more && !self.executions.is_empty() {
            summary.push_str(&format!("; the oldest {} are listed", self.executions.len()));
        }
        let marks = [(self.count, Mark::NeedsYou), (self.covered, Mark::Running)];
        let marks = marks.into_iter().filter_map(|(count, mark)| (count > 0).then_some(mark));
        headline(page, marks, &summary, "No open children");
        let is_unlisted =
            |service: &&ChildItem| self.executions.iter().all(|it| it.id != service.id);
        let listed = self.executions.iter().chain(self.services.iter().filter(is_unlisted));
        Listing::of_open(listed.map(child_row)).show(page);
    }
}

/// Whether collecting its result is the only action that this item needs.
pub fn is_plain_result(item: &InboxRow) -> bool {
    item.unreconciled && item.work_health != Health::ChildCollectionRequired
}

/// Why it is in the inbox, unless its state says that already.
pub fn main_reason(item: &InboxRow) -> Option<&str> {
    let reason = item.reasons.first()?;
    if is_plain_result(item) { None } else { Some(&reason.summary) }
}

fn inbox_row(item: &InboxRow, place: Line, changes: Option<&ChangesRow>) -> Row {
    let mut row = row(item.id, &item.name, item.state, item.liveness);
    if item.reasons.iter().any(|reason| reason.code == Reason::OutcomeUncommitted) {
        row.restate(words::UNCOMMITTED);
    } else if item.recovered_by.is_some() {
        row.restate(words::CONTINUED);
    }
    let verdict = || item.verification.as_deref().map(verification::verdict);
    row.facts.extend([
        age(item.created_at),
        place,
        changes.map(pending_summary).or_else(verdict).unwrap_or_default(),
    ]);
    if matches!(item.work_health, Health::ChildCollectionRequired | Health::ObservationStale) {
        row.mark = Mark::NeedsYou;
    }
    if item.work_health == Health::Paused {
        row.facts.extend(item.retry_at.map(|at| Line::plain(words::relative(at))));
    }
    row.facts.extend(item.service.then(|| Line::plain("service")));
    row.facts.extend(item.adopted.then(|| Line::plain("adopted")));
    row.notes.extend(main_reason(item).map(Into::into));
    row.notes.extend(item.outage.and_then(words::outage));
    note_interruption(&mut row, item.interrupted.as_ref(), None);
    row.notes.extend(super::requests::notes(&item.requests));
    row.notes.extend(changes.and_then(overlap_note));
    annotate(&mut row, item.last_activity.as_ref(), &item.warnings);
    row.notes.extend(words::queued_messages(&item.messages));
    let children = item.uncollected_children.as_deref().unwrap_or_default();
    let named = children.iter().take(MAX_SPELLED_OUT);
    row.notes.extend(named.map(|child| format!("└ {} ({})", child.name, child.state)));
    if !children.is_empty()
        && let Some(guard) = &item.child_exit_guard
    {
        row.notes.push(words::verdict(guard));
    }
    row.notes.extend(item.remote.as_deref().map(words::whereabouts));
    row
}

fn changes_row(changes: &ChangesRow, place: Line) -> Row {
    let mut row = match changes.state {
        Some(state) => row(changes.id, &changes.name, state, changes.liveness),
        None => Row::new(changes.id, Mark::Idle, &changes.name, vec![Line::plain("expired")]),
    };
    let age = changes.created_at.map(age).unwrap_or_default();
    row.facts.extend([age, place, pending_summary(changes)]);
    row.notes.extend(overlap_note(changes));
    row.notes.extend(changes.remote.as_deref().map(words::whereabouts));
    row
}

/// The pending changes of work that is not among the inbox's executions.
fn unlisted_changes(inbox: &InboxDocument) -> impl Iterator<Item = &ChangesRow> {
    inbox.changes.iter().filter(|changes| inbox.executions.iter().all(|it| it.id != changes.id))
}

/// The inbox's executions in their order, then its other changes, and then its other interrupted
/// work. No work has two rows.
pub fn inbox_listing(inbox: &InboxDocument) -> Listing {
    let of_items = inbox.executions.iter().map(|item| place(&item.repository, &item.settings));
    let of_changes = inbox.changes.iter().map(|changes| (changes.repository.as_deref(), None));
    let column = places(of_items.chain(of_changes));
    let mut listing = Listing::of_open(inbox.executions.iter().map(|item| {
        let changes = inbox.changes.iter().find(|changes| changes.id == item.id);
        inbox_row(item, column(place(&item.repository, &item.settings)), changes)
    }));
    for ((section, _), item) in listing.0.iter_mut().zip(&inbox.executions) {
        if item.work_health == Health::Paused {
            *section = Section::Paused;
        }
    }
    listing.0.extend(unlisted_changes(inbox).map(|changes| {
        (Section::Changes, changes_row(changes, column((changes.repository.as_deref(), None))))
    }));
    for work in inbox.interrupted.iter().filter(|work| work.collected) {
        if listing.0.iter().all(|(_, row)| row.id != work.id) {
            let mut row = row(work.id, &work.name, work.state, work.liveness);
            row.mark = Mark::Idle;
            row.facts.push(age(work.created_at));
            listing.0.push((Section::Interrupted, row));
        }
    }
    listing
}

/// How many executions it lists of each kind, how many worktrees there are to review, and how
/// much collected work can still be resumed.
pub fn inbox_tally(inbox: &InboxDocument) -> String {
    let mut listing = inbox_listing(inbox);
    listing.0.truncate(inbox.executions.len());
    let is_unlisted = |id| inbox.executions.iter().all(|it| it.id != id);
    let to_resume = inbox.interrupted.iter().filter(|it| it.collected && is_unlisted(it.id));
    let others = [(inbox.changes_total, "to review"), (to_resume.count(), "to resume")];
    let mut parts = vec![listing.tally(), words::tally(others)];
    parts.retain(|part| !part.is_empty());
    parts.join(", ")
}

impl Text for InboxDocument {
    fn text(&self, page: &mut Page) {
        let listing = inbox_listing(self);
        let mut summary = inbox_tally(self);
        if self.total > self.count {
            summary = format!("{} in the inbox, {} shown: {summary}", self.total, self.count);
        }
        if self.complete {
            headline(page, listing.open_marks(), &summary, "Nothing needs you");
        } else {
            page.headline(Mark::NeedsYou, format_args!("Incomplete. {summary}"));
        }
        listing.show(page);
        page.next_actions(&self.resume);
        let items = self.executions.iter().map(|item| (&item.name, &item.next_actions));
        let changes = unlisted_changes(self).map(|changes| (&changes.name, &changes.next_actions));
        for (name, actions) in items.take(MAX_SPELLED_OUT).chain(changes.take(MAX_SPELLED_OUT)) {
            if let Some(action) = actions.first() {
                let label = format!("{} ({name})", action.label);
                page.next_actions(&[NextAction { label, ..action.clone() }]);
            }
        }
    }
}

impl Text for Recent {
    fn text(&self, page: &mut Page) {
        let column = places(self.executions.iter().map(|it| place(&it.repository, &it.settings)));
        let entry = |execution: &ExecutionDocument| {
            let mut row = row(execution.id, &execution.name, execution.state, execution.liveness);
            if execution.recovered_by.is_some() {
                row.restate(words::CONTINUED);
            }
            row.facts.push(age(execution.created_at));
            row.facts.push(column(place(&execution.repository, &execution.settings)));
            row.facts.push(verification::column(execution));
            row.facts.extend(execution.service.then(|| Line::plain("service")));
            row.facts.extend(execution.adopted.then(|| Line::plain("adopted")));
            row.notes.extend(execution.outage.and_then(words::outage));
            note_interruption(&mut row, execution.interrupted.as_ref(), execution.resumed_by);
            row.notes.extend(execution.attention_message.clone());
            row.notes.extend(super::requests::notes(&execution.requests));
            annotate(&mut row, execution.last_activity.as_ref(), &execution.shortfalls);
            row.notes.extend(execution.remote.as_deref().map(words::whereabouts));
            let mut section = Section::of(row.mark);
            if execution.acknowledged_at.is_some() {
                section = Section::Collected;
            } else if section == Section::Running
                && execution.waiting_for == Some(WaitingFor::UsageLimit)
            {
                section = Section::Paused;
                let reason = words::wait_reason(execution.waiting_for, None, execution.retry_at);
                row.notes.extend(reason.map(|reason| format!("waits {reason}")));
            }
            (section, row)
        };
        let listing = Listing(self.executions.iter().map(entry).collect());
        let more = if self.has_more { "; --limit shows older ones" } else { "" };
        headline(page, listing.open_marks(), &(listing.tally() + more), "No executions");
        listing.show(page);
        if let Some(usage) = describe_usage(&self.usage) {
            page.heading(&usage);
        }
    }
}

/// `None` if no turn has reported anything.
fn describe_usage(usage: &RecentUsage) -> Option<String> {
    let RecentUsage { complete, executions, without_usage, sum } = *usage;
    let spent = words::spent(sum.input_tokens, sum.output_tokens, sum.cost_usd)?;
    let executions = words::count(executions, "execution", "executions");
    let only = if complete { "" } else { "only the newest " };
    let mut text = format!("Usage of {only}{executions}: {spent}");
    if without_usage > 0 {
        text += &format!("; {} reported nothing", words::count(without_usage, "turn", "turns"));
    }
    if !complete {
        text += ". For a full sum, choose a shorter period with --since";
    }
    Some(text)
}
