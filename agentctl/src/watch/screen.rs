//! Holds the terminal in raw mode on the alternate screen until `Screen` is dropped.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::mem::ManuallyDrop;
use std::os::fd::AsFd;

use nix::sys::termios::{self, SetArg, Termios};
use ratatui::backend::CrosstermBackend;
use ratatui::crossterm::event::{DisableBracketedPaste, EnableBracketedPaste};
use ratatui::crossterm::terminal::{EnterAlternateScreen, LeaveAlternateScreen};
use ratatui::crossterm::{cursor, execute};
use ratatui::{Frame, Terminal};

/// Restores the terminal on drop, including during a panic.
struct Takeover {
    tty: File,
    before: Termios,
    marks_pastes: bool,
}

impl Takeover {
    fn begin(tty: File) -> io::Result<Self> {
        let mut takeover = Self { before: termios::tcgetattr(&tty)?, tty, marks_pastes: false };
        takeover.seize()?;
        Ok(takeover)
    }

    fn seize(&mut self) -> io::Result<()> {
        let mut raw = self.before.clone();
        termios::cfmakeraw(&mut raw);
        termios::tcsetattr(&self.tty, SetArg::TCSANOW, &raw)?;
        execute!(self.tty, EnterAlternateScreen)
    }

    fn mark_pastes(&mut self, is_wanted: bool) -> io::Result<()> {
        match (std::mem::replace(&mut self.marks_pastes, is_wanted), is_wanted) {
            (false, true) => execute!(self.tty, EnableBracketedPaste),
            (true, false) => execute!(self.tty, DisableBracketedPaste),
            _ => Ok(()),
        }
    }

    /// Errors are ignored: after a hang-up there is no terminal left to restore.
    fn restore(&mut self) {
        let _ = self.mark_pastes(false);
        let _ = execute!(self.tty, LeaveAlternateScreen, cursor::Show);
        let _ = termios::tcsetattr(&self.tty, SetArg::TCSANOW, &self.before);
    }
}

impl Drop for Takeover {
    fn drop(&mut self) {
        self.restore();
    }
}

pub(super) struct Screen {
    /// Never dropped, because ratatui's `drop` panics if the terminal is gone.
    terminal: ManuallyDrop<Terminal<CrosstermBackend<BufWriter<File>>>>,
    takeover: Takeover,
}

impl Screen {
    pub(super) fn enter() -> io::Result<Self> {
        let tty = File::from(io::stdout().as_fd().try_clone_to_owned()?);
        let backend = CrosstermBackend::new(BufWriter::with_capacity(1 << 16, tty.try_clone()?));
        let terminal = ManuallyDrop::new(Terminal::new(backend)?);
        Ok(Self { terminal, takeover: Takeover::begin(tty)? })
    }

    /// Returns once the terminal has accepted the whole frame.
    pub(super) fn draw(&mut self, paint: impl FnOnce(&mut Frame<'_>)) -> io::Result<()> {
        self.terminal.draw(paint).map(drop)
    }

    /// Gives `other` the terminal as it was before the view, and then takes it over again.
    pub(super) fn while_left<T>(&mut self, other: impl FnOnce() -> T) -> io::Result<T> {
        self.takeover.restore();
        let result = other();
        self.takeover.seize()?;
        // This clears the screen and forgets the last frame, so that the next is drawn whole.
        let size = self.terminal.size()?;
        self.terminal.resize(size.into())?;
        Ok(result)
    }

    /// Has the terminal send pasted text in one piece, so that a line break in it is not taken for Enter.
    pub(super) fn mark_pastes(&mut self, is_wanted: bool) -> io::Result<()> {
        self.takeover.mark_pastes(is_wanted)
    }

    pub(super) fn ring(&mut self) -> io::Result<()> {
        self.takeover.tty.write_all(b"\x07")
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use nix::sys::termios::LocalFlags;

    use super::*;

    #[test]
    fn a_panic_restores_the_terminal() {
        let pty = nix::pty::openpty(None, None).unwrap();
        let tty = File::from(pty.slave);
        let echoes = || termios::tcgetattr(&tty).unwrap().local_flags.contains(LocalFlags::ECHO);
        let raw_at_the_panic = std::panic::catch_unwind(|| {
            let _takeover = Takeover::begin(tty.try_clone().unwrap()).unwrap();
            std::panic::panic_any(!echoes());
        });
        assert_eq!(raw_at_the_panic.unwrap_err().downcast_ref(), Some(&true));
        assert!(echoes());

        let expected = b"\x1b[?1049h\x1b[?1049l\x1b[?25h";
        let mut written = expected.map(|_| 0);
        File::from(pty.master).read_exact(&mut written).unwrap();
        assert_eq!(&written, expected);
    }
}
