use agentctl_guard::Reason;
use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{
    LastActivity, Liveness, RunSettings, Standing, State, WaiterStatus,
};
use agentctl_runtime::documents::{
    ChildItem, ChildrenDocument, ExecutionDocument, Health, InboxDocument, InboxRow, NextAction,
    Recent, Warning,
};

use super::line::{Line, Tone};
use super::rows::Row;
use super::words::{self, Mark, age, condition};
use super::{Page, Text};

/// The inbox suggests a command for this many items, and lists this many children per item.
const MAX_SPELLED_OUT: usize = 5;
const MAX_PLACE_COLUMNS: usize = 20;

/// The headings of a listing, in order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Section {
    NeedsYou,
    Failed,
    Running,
    Ready,
    Collected,
}

impl Section {
    const ALL: [Self; 5] =
        [Self::NeedsYou, Self::Failed, Self::Running, Self::Ready, Self::Collected];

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
            Self::Ready => "Ready to collect",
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
        let words = [needs, "failed", "running", "ready", "collected"];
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

/// A column with the last part of each row's directory, if they do not all have the same.
fn places<'a>(all: impl Iterator<Item = &'a RunSettings>) -> impl Fn(&RunSettings) -> Option<Line> {
    let mut directories = all.filter_map(|settings| settings.cwd.as_ref());
    let differ = directories.next().is_some_and(|first| directories.any(|other| other != first));
    move |settings| {
        let last = settings.cwd.as_ref().and_then(|path| path.rsplit('/').next());
        differ.then(|| Line::new(Tone::Faint, last.unwrap_or_default()).cut(MAX_PLACE_COLUMNS))
    }
}

/// The coverage column: what, if anything, will collect this open execution.
pub(super) fn coverage(standing: Standing, waiter: WaiterStatus) -> Line {
    match (standing, waiter) {
        (Standing::TerminalUncollected, _) => Line::new(Tone::Warning, "uncollected"),
        (Standing::RunningWithoutKnownWaiter, _) => Line::new(Tone::Warning, "uncovered"),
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
        let mut summary = words::tally([(self.count, "outstanding"), (self.covered, "covered")]);
        if self.has_more && !self.executions.is_empty() {
            summary.push_str(&format!("; the oldest {} are listed", self.executions.len()));
        }
        let marks = [(self.count, Mark::NeedsYou), (self.covered, Mark::Running)];
        let marks = marks.into_iter().filter_map(|(count, mark)| (count > 0).then_some(mark));
        headline(page, marks, &summary, "No open children");
        Listing::of_open(self.executions.iter().map(child_row)).show(page);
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

fn inbox_row(item: &InboxRow, place: Option<Line>) -> Row {
    let mut row = row(item.id, &item.name, item.state, item.liveness);
    if item.reasons.iter().any(|reason| reason.code == Reason::OutcomeUncommitted) {
        let (mark, word) = words::UNCOMMITTED;
        row.mark = mark;
        row.facts = vec![Line::new(mark.tone(), word)];
    }
    row.facts.push(age(item.created_at));
    row.facts.extend(place);
    if matches!(item.work_health, Health::ChildCollectionRequired | Health::ObservationStale) {
        row.mark = Mark::NeedsYou;
    }
    row.facts.extend(item.service.then(|| Line::plain("service")));
    row.notes.extend(main_reason(item).map(Into::into));
    annotate(&mut row, item.last_activity.as_ref(), &item.warnings);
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

pub fn inbox_listing(inbox: &InboxDocument) -> Listing {
    let place = places(inbox.executions.iter().map(|item| &item.settings));
    Listing::of_open(inbox.executions.iter().map(|item| inbox_row(item, place(&item.settings))))
}

impl Text for InboxDocument {
    fn text(&self, page: &mut Page) {
        let listing = inbox_listing(self);
        let mut summary = listing.tally();
        if self.total > self.count {
            summary = format!("{} in the inbox, {} shown: {summary}", self.total, self.count);
        }
        if self.complete {
            headline(page, listing.open_marks(), &summary, "Nothing needs you");
        } else {
            page.headline(Mark::NeedsYou, format_args!("Incomplete. {summary}"));
        }
        listing.show(page);
        for item in self.executions.iter().take(MAX_SPELLED_OUT) {
            if let Some(action) = item.next_actions.first() {
                let label = format!("{} ({})", action.label, item.name);
                page.next_actions(&[NextAction { label, ..action.clone() }]);
            }
        }
    }
}

impl Text for Recent {
    fn text(&self, page: &mut Page) {
        let place = places(self.executions.iter().map(|execution| &execution.settings));
        let entry = |execution: &ExecutionDocument| {
            let mut row = row(execution.id, &execution.name, execution.state, execution.liveness);
            row.facts.push(age(execution.created_at));
            row.facts.extend(place(&execution.settings));
            row.facts.extend(execution.service.then(|| Line::plain("service")));
            row.notes.extend(execution.attention_message.clone());
            annotate(&mut row, execution.last_activity.as_ref(), &execution.shortfalls);
            row.notes.extend(execution.remote.as_deref().map(words::whereabouts));
            (execution.acknowledged_at.map_or(Section::of(row.mark), |_| Section::Collected), row)
        };
        let listing = Listing(self.executions.iter().map(entry).collect());
        let more = if self.has_more { "; --limit shows older ones" } else { "" };
        headline(page, listing.open_marks(), &(listing.tally() + more), "No executions");
        listing.show(page);
    }
}
