//! Text that the person is typing for an agent.

use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::action::{Action, Verb};
use crate::text::{Line, Tone};

/// While there is one, it gets every key.
pub(super) struct Draft {
    /// Its target stays the same even if the list is reordered.
    pub action: Action,
    pub text: String,
}

pub(super) enum Typed {
    More,
    Send,
    GiveUp,
}

impl Draft {
    pub(super) fn new(action: Action) -> Self {
        Self { action, text: String::new() }
    }

    pub(super) fn press(&mut self, key: KeyEvent) -> Typed {
        let is_control = key.modifiers.contains(KeyModifiers::CONTROL);
        match (key.code, self.action.verb) {
            (KeyCode::Char('c'), _) if is_control => return Typed::GiveUp,
            (KeyCode::Char('u'), _) if is_control => self.text.clear(),
            (KeyCode::Char(character), _) if !is_control => self.text.push(character),
            (KeyCode::Backspace, _) => _ = self.text.pop(),
            (KeyCode::Tab, Verb::Steer) => self.action.verb = Verb::Interrupt,
            (KeyCode::Tab, Verb::Interrupt) => self.action.verb = Verb::Steer,
            (KeyCode::Enter, _) if !self.text.trim().is_empty() => return Typed::Send,
            (KeyCode::Esc, _) => return Typed::GiveUp,
            _ => {}
        }
        Typed::More
    }

    /// A terminal sends a pasted line break as a carriage return.
    pub(super) fn paste(&mut self, text: &str) {
        self.text += &text.replace("\r\n", "\n").replace('\r', "\n");
    }

    pub(super) fn hints(&self) -> &'static [(&'static str, &'static str)] {
        match self.action.verb {
            Verb::Steer => &[("enter", "send"), ("tab", "interrupt it first"), ("esc", "back")],
            Verb::Interrupt => &[("enter", "send"), ("tab", "do not interrupt"), ("esc", "back")],
            _ => &[("enter", "send"), ("esc", "back")],
        }
    }

    /// Whom it is for, and as much of its end as fits.
    pub(super) fn line(&self, width: usize) -> Line {
        let verb = if self.action.verb == Verb::Interrupt { "Interrupt" } else { "Tell" };
        let to = Line::new(Tone::Warning, format_args!("{verb} {}", self.action.target.name));
        let to = to.cut(width / 3).and(Tone::Warning, ": ");
        let room = width.saturating_sub(to.width() + 1);
        let mut end = String::new();
        for character in self.text.chars().rev().take(room) {
            let shown = if character == '\n' { '↵' } else { character };
            let longer = format!("{shown}{end}");
            if Line::plain(&longer).width() > room {
                break;
            }
            end = longer;
        }
        to.and(Tone::Plain, end).and(Tone::Strong, "▏")
    }
}
