//! A pseudo-terminal with an emulated screen, which answers the queries that programs send it.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::sync::{Arc, Mutex, PoisonError};
use std::{mem, thread};

use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::libc;
use nix::pty::{Winsize, openpty};
use nix::unistd::setsid;
use vt100::{Callbacks, Parser, Screen};

const ROWS: u16 = 50;
const COLUMNS: u16 = 160;

pub(super) struct Pty {
    master: File,
    parser: Arc<Mutex<Parser<Answers>>>,
}

impl Pty {
    /// Starts `command` as the leader of a new session on a new terminal.
    pub fn spawn(mut command: Command) -> io::Result<(Self, Child)> {
        let size = Winsize { ws_row: ROWS, ws_col: COLUMNS, ws_xpixel: 0, ws_ypixel: 0 };
        let ends = openpty(&size, None)?;
        for end in [&ends.master, &ends.slave] {
            fcntl(end, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC))?;
        }
        command.stdin(ends.slave.try_clone()?).stdout(ends.slave.try_clone()?).stderr(ends.slave);
        // SAFETY: both calls are async-signal-safe, and the ioctl takes no pointer.
        unsafe {
            command.pre_exec(|| {
                match setsid().map(|_| libc::ioctl(0, libc::TIOCSCTTY as _, 0))? {
                    0 => Ok(()),
                    _ => Err(io::Error::last_os_error()),
                }
            })
        };

        let (rows, columns) = (ROWS.try_into().unwrap(), COLUMNS.try_into().unwrap());
        let parser = Parser::new_with_callbacks(rows, columns, 0, Answers::default());
        let pty = Self { master: ends.master.into(), parser: Arc::new(Mutex::new(parser)) };
        let (master, parser) = (pty.master.try_clone()?, Arc::clone(&pty.parser));
        let child = command.spawn()?;
        thread::spawn(move || emulate(master, &parser));
        Ok((pty, child))
    }

    pub fn write(&self, keys: &str) -> io::Result<()> {
        (&self.master).write_all(keys.as_bytes())
    }

    /// The screen's rows, without the blanks at their ends.
    pub fn text(&self) -> String {
        let parser = self.parser.lock().unwrap_or_else(PoisonError::into_inner);
        let rows = parser.screen().rows(0, COLUMNS).map(|row| row.trim_end().to_owned());
        rows.collect::<Vec<_>>().join("\n").trim_end().into()
    }
}

/// Runs until no process has the terminal open.
fn emulate(mut master: File, parser: &Mutex<Parser<Answers>>) {
    let mut buffer = [0; 16 * 1024];
    while let Ok(length @ 1..) = master.read(&mut buffer) {
        let answers = {
            let mut parser = parser.lock().unwrap_or_else(PoisonError::into_inner);
            parser.process(&buffer[..length]);
            mem::take(&mut parser.callbacks_mut().0)
        };
        // The program may have exited since it asked.
        let _ = master.write_all(answers.as_bytes());
    }
}

/// What the terminal has yet to send back. A program that gets no answer waits for its timeout.
#[derive(Default)]
struct Answers(String);

impl Callbacks for Answers {
    fn unhandled_csi(
        &mut self,
        screen: &mut Screen,
        prefix: Option<u8>,
        _: Option<u8>,
        parameters: &[&[u16]],
        action: char,
    ) {
        match (prefix, parameters, action) {
            // The cursor's position.
            (None, [[6]], 'n') => {
                let (row, column) = screen.cursor_position();
                self.0 += &format!("\x1b[{};{}R", row + 1, column + 1);
            }
            // The device's attributes. Programs ask for them last, and take the answer to mean
            // that the terminal has none of the features that they asked about before.
            (None, _, 'c') => self.0 += "\x1b[?62;22c",
            _ => {}
        }
    }

    fn unhandled_osc(&mut self, _: &mut Screen, parameters: &[&[u8]]) {
        // The colours of the text and of the background.
        match parameters {
            [b"10", b"?"] => self.0 += "\x1b]10;rgb:ffff/ffff/ffff\x1b\\",
            [b"11", b"?"] => self.0 += "\x1b]11;rgb:0000/0000/0000\x1b\\",
            _ => {}
        }
    }
}
