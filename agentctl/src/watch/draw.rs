//! Paints the view.

use std::io;

use agentctl_runtime::Result;
use agentctl_runtime::documents::{ChangesRow, ExecutionDocument, InboxRow, NextAction, Problem};
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout as Split, Margin, Rect};
use ratatui::style::Style;
use ratatui::text::{Line as Cells, Span};
use ratatui::widgets::{Block, Borders};

use super::action::{Action, Verb};
use super::source::{Board, Detail};
use super::view::View;
use crate::text::{self, Layout, Line, Mark, Page, Section, Tone, colours, words};

/// From this width the detail is beside the list, with room for a whole ID.
const SIDE_BY_SIDE: u16 = 150;

/// Each key, and what it does.
type Hints = &'static [(&'static str, &'static str)];

const LIST_KEYS: Hints = &[
    ("↑↓", "move"),
    ("enter", "read"),
    ("d", "dismiss"),
    ("c", "cancel"),
    ("o", "open"),
    ("tab", "detail"),
    ("q", "quit"),
];
const RUNNING_AGENT_KEYS: Hints =
    &[("↑↓", "move"), ("s", "steer"), ("c", "cancel"), ("tab", "detail"), ("q", "quit")];
const ASKING_KEYS: Hints =
    &[("↑↓", "move"), ("enter", "answer"), ("c", "cancel"), ("tab", "detail"), ("q", "quit")];
const REVIEW_KEYS: Hints = &[
    ("↑↓", "move"),
    ("enter", "read"),
    ("v", "diff"),
    ("t", "check"),
    ("a", "apply"),
    ("x", "discard"),
    ("o", "open"),
    ("q", "quit"),
];
const INTERRUPTED_KEYS: Hints = &[
    ("↑↓", "move"),
    ("R", "resume"),
    ("enter", "read"),
    ("d", "dismiss"),
    ("tab", "detail"),
    ("q", "quit"),
];
const PAGER_KEYS: Hints = &[("space", "next page"), ("↑↓", "scroll"), ("q", "back")];
const PAGER_REVIEW_KEYS: Hints = &[
    ("space", "next page"),
    ("v", "diff"),
    ("t", "check"),
    ("a", "apply"),
    ("x", "discard"),
    ("o", "open"),
    ("q", "back"),
];
const REFUSAL_KEYS: Hints = &[
    ("r", "have the agent rebase"),
    ("v", "diff"),
    ("a", "apply"),
    ("x", "discard"),
    ("o", "open"),
    ("q", "back"),
];

fn question(Action { verb, target }: &Action, view: &View) -> (String, Hints) {
    let name = &target.name;
    match verb {
        Verb::Apply => {
            let changes = view.pending_changes(target.id);
            let repository = changes.and_then(|it| it.repository.as_deref()?.rsplit('/').next());
            let hints = &[
                ("y", "apply"),
                ("c", "apply and commit"),
                ("f", "apply even if unverified"),
                ("n", "leave it"),
            ];
            (format!("Apply {name} to {}?", repository.unwrap_or("its checkout")), hints)
        }
        Verb::Rerun => {
            let hints = &[("y", "run it again from the start"), ("n", "leave it")];
            (format!("{name} had begun. Is it safe to repeat?"), hints)
        }
        Verb::Discard => {
            let hints =
                &[("y", "discard them, keeping a copy for seven days"), ("n", "leave them")];
            (format!("Discard the changes of {name}?"), hints)
        }
        _ => {
            let hints =
                &[("y", "cancel it"), ("a", "it and all its descendants"), ("n", "leave it")];
            (format!("Cancel {name}?"), hints)
        }
    }
}

pub(super) fn frame(frame: &mut Frame<'_>, view: &mut View) {
    let area = frame.area();
    let width = usize::from(area.width);
    let top = view.board.as_ref().map(|board| summary(board, width)).unwrap_or_default();
    let next = match view.next_action() {
        Some(action) if view.pager.is_none() => {
            let mut page = Page::for_pane(width);
            page.suggestion(action);
            page.into_lines()
        }
        _ => Vec::new(),
    };
    let [head, body, foot, status, keys] = area.layout(&Split::vertical([
        height_of(&top),
        Constraint::Fill(1),
        // A steady height, so that the list does not jump as the cursor moves.
        Constraint::Length(if view.pager.is_some() { 1 } else { 1 + next.len().max(2) as u16 }),
        Constraint::Length(1),
        Constraint::Length(1),
    ]));
    let mut canvas = Canvas { frame, colour: colours(&io::stdout()) };
    canvas.paint(head, &top);
    let body = canvas.rule(body, Borders::TOP);
    let foot = canvas.rule(foot, Borders::TOP);
    canvas.paint(foot, &next);

    let mut report = view.report.clone();
    let has_changes = view.target().is_some_and(|it| view.pending_changes(it.id).is_some());
    let mut hints = if has_changes { REVIEW_KEYS } else { LIST_KEYS };
    if view.selected().is_some_and(|id| view.interruption(id).is_some()) {
        hints = INTERRUPTED_KEYS;
    } else if view.can_steer() {
        hints = RUNNING_AGENT_KEYS;
    }
    if view.selected_request().is_some() {
        hints = ASKING_KEYS;
    }
    if let Some(pager) = &mut view.pager {
        canvas.paint(body, pager.page(width, body.height.into()));
        report = report.or_else(|| Some(pager.progress()));
        hints = match pager.rebase_prompt() {
            Some(_) => REFUSAL_KEYS,
            None if has_changes => PAGER_REVIEW_KEYS,
            None => PAGER_KEYS,
        };
        hints = pager.request().map_or(hints, super::answering::hints);
    } else if view.zoomed {
        canvas.paint(body, &detail(view, body));
    } else {
        let (list, pane) = if area.width >= SIDE_BY_SIDE {
            let [list, pane] = body.layout(&Split::horizontal([Constraint::Fill(1); 2]));
            (list, canvas.rule(pane, Borders::LEFT).inner(Margin::new(1, 0)))
        } else {
            let rows =
                view.entries.len() + view.entries.chunk_by(|a, b| a.section == b.section).count();
            let rows = Constraint::Length(rows.min(usize::from(body.height) / 2) as u16);
            let [list, pane] = body.layout(&Split::vertical([rows, Constraint::Fill(1)]));
            (list, if view.entries.is_empty() { pane } else { canvas.rule(pane, Borders::TOP) })
        };
        canvas.list(list, view);
        canvas.paint(pane, &detail(view, pane));
    }
    if let Some(asked) = &view.question {
        let (text, answers) = question(asked, view);
        report = Some(Line::new(Tone::Warning, text));
        hints = answers;
    }
    if let Some(draft) = &view.draft {
        report = Some(draft.line(width));
        hints = draft.hints();
    }
    let place = view.cursor + 1;
    let rows = view.entries.len();
    let place = (rows > 0).then(|| Line::new(Tone::Faint, format_args!("{place} of {rows}")));
    canvas.paint(status, report.or(place).as_slice());
    let hint = |line: Line, &(key, does): &(&str, &str)| {
        line.and(Tone::Strong, key).and(Tone::Faint, format_args!(" {does}  "))
    };
    canvas.paint(keys, &[hints.iter().fold(Line::default(), hint)]);
}

fn height_of(lines: &[Line]) -> Constraint {
    Constraint::Length(lines.len().clamp(1, 6) as u16)
}

/// The headline. A failed read is shown as an error, never as an empty inbox or no running work.
fn summary(Board { inbox, running }: &Board, width: usize) -> Vec<Line> {
    let mut page = Page::for_pane(width);
    let (running_now, queued) =
        running.as_ref().map_or((0, 0), |tree| (tree.totals.running, tree.totals.queued));
    let mut parts = Vec::new();
    match inbox {
        Ok(inbox) => {
            let listing = text::inbox_listing(inbox);
            let more = (inbox.total - inbox.count) + (inbox.changes_total - inbox.changes.len());
            let tally = text::inbox_tally(inbox);
            match (tally.is_empty(), inbox.complete) {
                (true, true) => parts.push("Nothing needs you".into()),
                (true, false) => {}
                (false, _) => parts.push(tally),
            }
            parts.extend((more > 0).then(|| format!("{more} more not listed")));
            parts.extend((!inbox.complete).then(|| "incomplete".into()));
            parts.extend(
                (running_now > queued).then(|| format!("{} running", running_now - queued)),
            );
            parts.extend((queued > 0).then(|| format!("{queued} queued")));
            let totals = running.as_ref().map(|tree| &tree.totals).ok();
            parts.extend(totals.and_then(|all| all.usage.cost_usd).map(words::dollars));
            let marks = listing.0.iter().map(|(_, row)| row.mark);
            let idle = if running_now > 0 { Mark::Running } else { Mark::Done };
            page.headline(marks.fold(idle, Mark::min), parts.join(" · "));
        }
        Err(error) => {
            page.headline(Mark::Failed, format_args!("The inbox is unknown: {}", error.message));
        }
    }
    if let (Ok(_), Err(error)) = (inbox, running) {
        page.headline(Mark::Failed, format_args!("What runs is unknown: {}", error.message));
    }
    page.into_lines()
}

impl View {
    fn current_detail(&self) -> Option<&Result<Box<Detail>, Problem>> {
        self.detail.as_ref().filter(|(id, _)| Some(*id) == self.selected()).map(|(_, it)| it)
    }

    fn inbox_item(&self) -> Option<&InboxRow> {
        let inbox = self.board.as_ref()?.inbox.as_ref().ok()?;
        inbox.executions.iter().find(|item| Some(item.id) == self.selected())
    }

    fn selected_changes(&self) -> Option<&ChangesRow> {
        self.pending_changes(self.selected()?)
    }

    fn next_action(&self) -> Option<&NextAction> {
        match (self.inbox_item(), self.selected_changes()) {
            (Some(item), _) => item.next_actions.first(),
            (None, Some(changes)) => changes.next_actions.first(),
            (None, None) => self.current_detail()?.as_ref().ok()?.collect.as_ref(),
        }
    }
}

/// The selected execution, and as much of the end of its logs as there is room for.
fn detail(view: &View, pane: Rect) -> Vec<Line> {
    let mut page = Page::for_pane(pane.width.into());
    let Detail { execution, tails, .. } = match view.current_detail() {
        Some(Ok(detail)) => &**detail,
        Some(Err(error)) => {
            page.headline(Mark::Failed, &error.message);
            return page.into_lines();
        }
        None => return Vec::new(),
    };
    let reason = view.inbox_item().and_then(text::main_reason);
    let reason = if execution.attention_message.is_none() { reason } else { None };
    if view.zoomed {
        text::summary(execution, &mut page, reason);
    } else {
        text::summary(&without_worktree_paths(execution), &mut page, reason);
    }
    if let Some(note) = view.selected_changes().and_then(text::overlap_note) {
        page.hang(Line::plain("  "), Tone::Warning, format_args!("It {note}"));
    }
    for warning in &execution.shortfalls {
        page.hang(Line::new(Tone::Warning, "  warning: "), Tone::Plain, &warning.message);
    }
    text::requests::show(&mut page, &execution.requests);
    text::evidence(execution, &mut page);
    let mut lines = page.into_lines();
    let gap = usize::from(usize::from(pane.height) >= lines.len() + 4 * tails.len());
    for (place, (title, tail)) in tails.iter().enumerate() {
        let room = usize::from(pane.height).saturating_sub(lines.len()) / (tails.len() - place);
        let mut page = Page::for_pane(pane.width.into());
        page.quote(tail);
        let tail = page.into_lines();
        if let Some(shown @ 1..) = room.checked_sub(1 + gap) {
            lines.extend(vec![Line::default(); gap]);
            lines.push(Line::new(Tone::Strong, title));
            lines.extend_from_slice(&tail[tail.len().saturating_sub(shown)..]);
        }
    }
    lines
}

/// A worktree's path and branch only repeat its ID, and would push the answer out of a small pane.
fn without_worktree_paths(execution: &ExecutionDocument) -> ExecutionDocument {
    let mut short = execution.clone();
    if let Some(repository) = &execution.repository {
        short.overview.settings.cwd = None;
        if let Some(worktree) = short.overview.workspace.as_mut().filter(|it| it.is_worktree()) {
            worktree.path = format!("of {}", repository.rsplit('/').next().unwrap_or_default());
            worktree.branch = None;
        }
    }
    short
}

struct Canvas<'a, 'b> {
    frame: &'a mut Frame<'b>,
    colour: bool,
}

impl Canvas<'_, '_> {
    fn style(&self, tone: Tone) -> Style {
        let style = Style::new();
        match tone {
            Tone::Strong => style.bold(),
            Tone::Faint => style.dim(),
            Tone::Good if self.colour => style.green(),
            Tone::Busy if self.colour => style.cyan(),
            Tone::Warning if self.colour => style.yellow(),
            Tone::Bad if self.colour => style.red(),
            _ => style,
        }
    }

    fn paint(&mut self, area: Rect, lines: &[Line]) {
        for (row, line) in area.rows().zip(lines) {
            let line = line.clone().cut(area.width.into());
            let spans = line.spans().map(|(tone, text)| Span::styled(text, self.style(tone)));
            self.frame.render_widget(spans.collect::<Cells<'_>>(), row);
        }
    }

    /// Draws a line along one side, and returns the remaining area.
    fn rule(&mut self, area: Rect, side: Borders) -> Rect {
        let block = Block::new().borders(side).border_style(self.style(Tone::Faint));
        self.frame.render_widget(&block, area);
        block.inner(area)
    }

    fn list(&mut self, area: Rect, view: &mut View) {
        let width = usize::from(area.width);
        let height = usize::from(area.height);
        let layout = Layout::new(view.entries.iter().map(|e| &e.row), width.saturating_sub(1));
        let mut lines = Vec::new();
        let mut cursor = 0;
        let mut section = None::<Section>;
        for (place, entry) in view.entries.iter().enumerate() {
            if section.replace(entry.section) != Some(entry.section) {
                lines.push(Line::new(Tone::Strong, entry.section.title()));
            }
            if place == view.cursor {
                cursor = lines.len();
            }
            lines.push(layout.line(&entry.row));
        }
        // The line above the cursor stays in sight, since it may be the heading.
        let scrolled = view.scrolled.min(cursor.saturating_sub(1));
        let scrolled = scrolled.max((cursor + 1).saturating_sub(height.max(1)));
        view.scrolled = scrolled.min(lines.len().saturating_sub(height));
        view.list_height = height;
        self.paint(area, &lines[view.scrolled..]);
        if let Some(row) = area.rows().nth(cursor - view.scrolled)
            && !lines.is_empty()
        {
            self.frame.buffer_mut().set_style(row, Style::reset().reversed());
        }
    }
}
