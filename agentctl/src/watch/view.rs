//! What the view holds, and what each key does to it.

use std::collections::HashSet;

use agentctl_journal::{ExecutionId, State};
use agentctl_runtime::Result;
use agentctl_runtime::documents::{ChangesRow, InterruptionDocument, Problem};
use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::action::{Action, Target, Verb};
use super::draft::{Draft, Typed};
use super::pager::Pager;
use super::source::{Board, Detail};
use crate::text::{Line, Row, Section, Tone, family_rows, inbox_listing};

pub(super) enum Intent {
    Quit,
    Read(ExecutionId),
    Act(Action),
    Open(Target),
    /// Acts with some text for the agent.
    Tell(Action, String),
}

/// A row of the list.
pub(super) struct Entry {
    pub section: Section,
    pub row: Row,
    has_ended: bool,
    is_collected: bool,
}

#[derive(Default)]
pub(super) struct View {
    pub board: Option<Board>,
    pub entries: Vec<Entry>,
    pub cursor: usize,
    /// The first line of the list that is shown, and how many are.
    pub scrolled: usize,
    pub list_height: usize,
    pub detail: Option<(ExecutionId, Result<Box<Detail>, Problem>)>,
    /// Whether the detail has the whole screen.
    pub zoomed: bool,
    pub pager: Option<Box<Pager>>,
    /// What the last `apply` or `discard` printed, while it is not in the pager.
    last_reply: Option<Box<Pager>>,
    /// An action that awaits confirmation. Its target stays the same even if the list is reordered.
    pub question: Option<Action>,
    pub draft: Option<Draft>,
    pub report: Option<Line>,
}

impl View {
    pub(super) fn selected(&self) -> Option<ExecutionId> {
        self.entries.get(self.cursor).map(|entry| entry.row.id)
    }

    /// The execution that keys act on: the one in the pager, or else the selected one.
    pub(super) fn target(&self) -> Option<Target> {
        if let Some(pager) = &self.pager {
            return Some(pager.target.clone());
        }
        let row = &self.entries.get(self.cursor)?.row;
        Some(Target { id: row.id, name: row.name.clone(), request: None })
    }

    pub(super) fn pending_changes(&self, id: ExecutionId) -> Option<&ChangesRow> {
        let inbox = self.board.as_ref()?.inbox.as_ref().ok()?;
        inbox.changes.iter().find(|changes| changes.id == id)
    }

    pub(super) fn interruption(&self, id: ExecutionId) -> Option<&InterruptionDocument> {
        let inbox = self.board.as_ref()?.inbox.as_ref().ok()?;
        inbox.interrupted.iter().find(|work| work.id == id).map(|work| &work.interruption)
    }

    pub(super) fn show(&mut self, pager: Box<Pager>) {
        self.close_pager();
        self.pager = Some(pager);
        self.report = None;
    }

    fn close_pager(&mut self) {
        if let Some(pager) = self.pager.take().filter(|pager| pager.is_reply()) {
            self.last_reply.get_or_insert(pager);
        }
    }

    /// A reply never replaces what the person is reading or being asked.
    pub(super) fn note_decision(&mut self, report: Line, reply: Box<Pager>, needs_reading: bool) {
        if needs_reading && self.pager.is_none() && self.question.is_none() && self.draft.is_none()
        {
            self.last_reply = None;
            self.pager = Some(reply);
            self.report = Some(report);
        } else {
            self.last_reply = Some(reply);
            self.report = Some(report.and(Tone::Faint, "  m shows the reply"));
        }
    }

    /// Rebuilds the list from fresh data. The cursor follows the selected execution if it moved.
    pub(super) fn update(&mut self, board: Board) {
        let mut entries = Vec::new();
        if let Ok(inbox) = &board.inbox {
            for (place, (mut section, mut row)) in inbox_listing(inbox).0.into_iter().enumerate() {
                let item = inbox.executions.get(place);
                let changes = inbox.changes.iter().find(|changes| changes.id == row.id);
                let state = item.map(|item| item.state).or_else(|| changes?.state);
                let has_ended = state.is_none_or(State::is_terminal);
                let is_collected = has_ended && item.is_none_or(|item| !item.unreconciled);
                // Otherwise reading a result would move its row, and the cursor with it.
                if section == Section::Ready && changes.is_some() {
                    section = Section::Changes;
                    row.facts.push(Line::new(Tone::Faint, "unread"));
                }
                entries.push(Entry { section, row, has_ended, is_collected });
            }
            entries.sort_by_cached_key(|entry| match entry.section {
                Section::Changes => inbox.changes.iter().position(|it| it.id == entry.row.id),
                _ => None,
            });
        }
        let in_inbox: HashSet<_> = entries.iter().map(|entry| entry.row.id).collect();
        for family in board.running.iter().flat_map(|tree| &tree.families) {
            if matches!(&family.executions[..], [only] if in_inbox.contains(&only.id)) {
                continue;
            }
            for (row, node) in family_rows(family).into_iter().zip(&family.executions) {
                let has_ended = node.state.is_terminal();
                let is_collected = node.acknowledged_at.is_some();
                entries.push(Entry { section: Section::Running, row, has_ended, is_collected });
            }
        }
        entries.sort_by_key(|entry| entry.section);
        let moved = self.entries.get(self.cursor).and_then(|was| {
            let id = self.holder_of_changes(was.row.id, &board).unwrap_or(was.row.id);
            let same = entries.iter().enumerate().filter(|(_, entry)| entry.row.id == id);
            same.min_by_key(|(_, entry)| entry.section != was.section).map(|(place, _)| place)
        });
        self.cursor = moved.unwrap_or(self.cursor).min(entries.len().saturating_sub(1));
        self.entries = entries;
        self.board = Some(board);
    }

    /// The turn under which `board` lists the changes that `id` had so far. A `continue` moves them.
    fn holder_of_changes(&self, id: ExecutionId, board: &Board) -> Option<ExecutionId> {
        let path = &self.pending_changes(id)?.path;
        let now = &board.inbox.as_ref().ok()?.changes;
        now.iter().find(|changes| changes.path == *path).map(|changes| changes.id)
    }

    pub(super) fn press(&mut self, key: KeyEvent) -> Option<Intent> {
        if let Some(mut draft) = self.draft.take() {
            match draft.press(key) {
                Typed::More => self.draft = Some(draft),
                Typed::Send => {
                    self.pager.take_if(|pager| pager.request().is_some());
                    return Some(Intent::Tell(draft.action, draft.text));
                }
                Typed::GiveUp => {}
            }
            return None;
        }
        if key.modifiers.intersects(KeyModifiers::CONTROL | KeyModifiers::ALT) {
            return (key.code == KeyCode::Char('c')).then_some(Intent::Quit);
        }
        self.report = None;
        if let Some(asked) = self.question.take() {
            let verb = match (asked.verb, key.code) {
                (verb, KeyCode::Char('y')) => verb,
                (Verb::Cancel, KeyCode::Char('a')) => Verb::CancelAll,
                (Verb::Apply, KeyCode::Char('c')) => Verb::ApplyAndCommit,
                (Verb::Apply, KeyCode::Char('f')) => Verb::ForceApply,
                _ => return None,
            };
            self.close_pager();
            return Some(Intent::Act(Action { verb, ..asked }));
        }
        match key.code {
            KeyCode::Char(key @ ('v' | 't' | 'a' | 'x' | 'o')) => return self.review(key),
            KeyCode::Char('R') => return self.resume(),
            KeyCode::Char(key @ ('y' | 'n' | 'w' | '1'..='9')) => return self.answer(key),
            KeyCode::Char('m') => {
                let reply = self.last_reply.take()?;
                self.show(reply);
                return None;
            }
            _ => {}
        }
        if let Some(pager) = &mut self.pager {
            match key.code {
                KeyCode::Esc | KeyCode::Char('q') => self.close_pager(),
                KeyCode::Char('r') => {
                    let prompt = pager.rebase_prompt()?.into();
                    let target = pager.target.clone();
                    self.pager = None;
                    return Some(Intent::Tell(Action { verb: Verb::Continue, target }, prompt));
                }
                code => pager.scroll(steps(code, pager.height)?),
            }
            return None;
        }
        match key.code {
            KeyCode::Char('q') => return Some(Intent::Quit),
            KeyCode::Char('s') => self.begin_message(),
            KeyCode::Tab => self.zoomed = !self.zoomed,
            KeyCode::Esc => self.zoomed = false,
            KeyCode::Enter | KeyCode::Char('r' | 'd' | 'c') => return self.act(key.code),
            code => {
                let moved = self.cursor.saturating_add_signed(steps(code, self.list_height)?);
                self.cursor = moved.min(self.entries.len().saturating_sub(1));
            }
        }
        None
    }

    /// Whether the selected execution is an agent that has not ended.
    pub(super) fn can_steer(&self) -> bool {
        let Some((id, Ok(detail))) = &self.detail else { return false };
        let work = &detail.execution;
        Some(*id) == self.selected() && !work.is_command() && !work.state.is_terminal()
    }

    /// It begins whatever is selected, or the words that follow would be taken for keys. `steer` then
    /// says if the work takes no messages.
    fn begin_message(&mut self) {
        self.draft = self.target().map(|target| Draft::new(Action { verb: Verb::Steer, target }));
    }

    /// The keys that work in the list and in the pager alike.
    fn review(&mut self, key: char) -> Option<Intent> {
        let target = self.target()?;
        let verb = match key {
            'v' => return Some(Intent::Act(Action { verb: Verb::ShowDiff, target })),
            't' => return Some(Intent::Act(Action { verb: Verb::ShowCheck, target })),
            'o' => return Some(Intent::Open(target)),
            'a' => Verb::Apply,
            _ => Verb::Discard,
        };
        if self.pending_changes(target.id).is_some() {
            self.question = Some(Action { verb, target });
        } else {
            let refusal = "It has no pending changes. A worktree's are listed with its latest turn";
            self.report = Some(Line::new(Tone::Warning, refusal));
        }
        None
    }

    /// It asks first if that would run a command a second time.
    fn resume(&mut self) -> Option<Intent> {
        let target = self.target()?;
        if self.interruption(target.id).is_some_and(|it| it.needs_rerun) {
            self.question = Some(Action { verb: Verb::Rerun, target });
            return None;
        }
        self.close_pager();
        Some(Intent::Act(Action { verb: Verb::Resume, target }))
    }

    fn act(&mut self, key: KeyCode) -> Option<Intent> {
        if key == KeyCode::Enter && self.selected_request().is_some() {
            return self.show_request();
        }
        let Entry { row, has_ended, is_collected, .. } = self.entries.get(self.cursor)?;
        let target = self.target()?;
        let action = |verb| Action { verb, target };
        match (key, has_ended) {
            // A parent that has ended may still have running descendants.
            (KeyCode::Char('c'), _) => self.question = Some(action(Verb::Cancel)),
            (_, false) => {
                let refusal = "It has not ended: tab shows its output, and c cancels it";
                self.report = Some(Line::new(Tone::Warning, refusal));
            }
            (KeyCode::Char('d'), true)
                if *is_collected && self.pending_changes(row.id).is_some() =>
            {
                let refusal = "Its changes are pending: a applies them, and x discards them";
                self.report = Some(Line::new(Tone::Warning, refusal));
            }
            (KeyCode::Char('d'), true) if *is_collected && self.interruption(row.id).is_none() => {
                let refusal =
                    "It is already collected: any children of it are collected one by one";
                self.report = Some(Line::new(Tone::Warning, refusal));
            }
            (KeyCode::Char('d'), true) => return Some(Intent::Act(action(Verb::Dismiss))),
            (_, true) => return Some(Intent::Read(row.id)),
        }
        None
    }
}

/// How many lines a key moves by, given `page` lines per page.
fn steps(key: KeyCode, page: usize) -> Option<isize> {
    let page = page.max(1).cast_signed();
    Some(match key {
        KeyCode::Down | KeyCode::Char('j') => 1,
        KeyCode::Up | KeyCode::Char('k') => -1,
        KeyCode::PageDown | KeyCode::Char(' ') => page,
        KeyCode::PageUp | KeyCode::Char('b') => -page,
        KeyCode::End | KeyCode::Char('G') => isize::MAX,
        KeyCode::Home | KeyCode::Char('g') => isize::MIN,
        _ => return None,
    })
}
