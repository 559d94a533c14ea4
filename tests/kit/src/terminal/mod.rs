//! A real CLI in its terminal UI, used as a person would use it.

mod codex;
mod launcher;
mod pty;
mod tui;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;
use std::process::{Child, ExitStatus};
use std::time::{Duration, Instant};
use std::{fmt, thread};

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use self::launcher::Launcher;
use self::pty::Pty;
pub use self::tui::Tui;
use crate::RealCli;

/// Only a test that has failed waits this long.
const PATIENCE: Duration = Duration::from_secs(90);
const POLL_INTERVAL: Duration = Duration::from_millis(25);
const ENTER_INTERVAL: Duration = Duration::from_millis(300);

/// How much of a prompt's end is looked for on the screen. More could be wrapped anywhere.
const ECHO_CHARACTERS: usize = 12;

/// A CLI on a pseudo-terminal.
///
/// Dropping it kills every process in its home (see [`processes_in`](crate::processes_in)): the
/// CLI, its daemons, and also the work and the other terminals there. To close only this
/// terminal, use [`exit`](Self::exit) or [`signal`](Self::signal), and keep the value. If the test
/// is failing, dropping it prints the screen.
pub struct Terminal {
    tui: Tui,
    pty: Pty,
    child: Child,
    _launcher: Launcher,
}

impl Terminal {
    /// Starts the CLI in `directory`, and waits until it takes prompts.
    ///
    /// `variables` is its whole environment: what [`RealCli::configure`]
    /// gave, and `PATH`. Install hooks first, because Codex is told to trust those that it has now.
    /// `arguments` follow the kit's own, for example to resume a session.
    #[track_caller]
    pub fn start(
        tui: Tui,
        variables: &BTreeMap<OsString, OsString>,
        directory: &Path,
        arguments: &[&str],
    ) -> Self {
        let launcher = Launcher::new(variables, directory);
        launcher.init_repository();
        let mut command = tui.prepare(&launcher);
        command.args(arguments);
        let (pty, child) = Pty::spawn(command).expect("start the CLI on a terminal");
        let terminal = Self { tui, pty, child, _launcher: launcher };
        terminal.sees(tui.ready_text());
        terminal
    }

    /// As [`Self::start`], but runs `argv`, which is to start the CLI in its own way. It does not
    /// wait.
    #[track_caller]
    pub fn start_with(
        tui: Tui,
        variables: &BTreeMap<OsString, OsString>,
        directory: &Path,
        argv: &[&str],
    ) -> Self {
        let launcher = Launcher::new(variables, directory);
        launcher.init_repository();
        let (usual, mut command) = (tui.prepare(&launcher), launcher.program(argv[0]));
        command.args(&argv[1..]).envs(usual.get_envs().filter_map(|(name, it)| Some((name, it?))));
        let (pty, child) = Pty::spawn(command).expect("start the program on a terminal");
        Self { tui, pty, child, _launcher: launcher }
    }

    /// Enters a prompt or a slash command. It must be one line, short enough that the CLI shows
    /// it and does not fold it into a placeholder: a few hundred characters.
    #[track_caller]
    pub fn submit(&self, text: &str) {
        let wanted = without_layout(text);
        let echo = &wanted[wanted.len().saturating_sub(ECHO_CHARACTERS)..];
        let echoes = || without_layout(&self.screen()).matches(echo).count();
        let before = echoes();
        // Pasted, because the CLIs take Enter after fast typing for a line break within a paste.
        self.press(&format!("\x1b[200~{text}\x1b[201~"));
        self.wait_until(&format!("{text:?} is in the composer"), || echoes() > before);
        self.press("\r");
        if self.tui.cli() == RealCli::Codex {
            self.enter_until_codex_accepts(echo);
        }
    }

    /// Codex ignores Enter while it starts a thread. After `/new` it also asks where the thread
    /// should run, which no setting answers; Enter chooses the current directory.
    #[track_caller]
    fn enter_until_codex_accepts(&self, echo: &str) {
        let mut will_ask = echo == "/new";
        let mut pressed = Instant::now();
        self.wait_until("Codex accepts the input", || {
            // This mark starts the composer, or the choice that is selected in its place.
            let screen = self.screen();
            let composer = screen.rsplit_once('›').unwrap_or_default().1;
            let composer = composer.split("\n\n").next().unwrap_or_default();
            let asks = composer.contains("Use current Git worktree");
            will_ask &= !asks;
            let waits = will_ask || asks || without_layout(composer).contains(echo);
            if waits && pressed.elapsed() > ENTER_INTERVAL {
                self.press("\r");
                pressed = Instant::now();
            }
            !waits
        });
    }

    /// Sends keys as they are, such as `"\x1b"` for Esc.
    #[track_caller]
    pub fn press(&self, keys: &str) {
        self.pty.write(keys).expect("write to the terminal");
    }

    /// What the screen shows now.
    pub fn screen(&self) -> String {
        self.pty.text()
    }

    /// Waits until the screen shows `text`. A prompt is shown too, so wait for text that it lacks.
    #[track_caller]
    pub fn sees(&self, text: &str) {
        self.wait_until(&format!("the screen shows {text:?}"), || self.screen().contains(text));
    }

    /// Whether the screen shows that a turn is running.
    pub fn is_busy(&self) -> bool {
        self.screen().contains(self.tui.busy_text())
    }

    /// Waits until the screen shows `answer` and no turn is running. Without an answer to wait
    /// for, a turn that has not begun would look like one that has ended.
    #[track_caller]
    pub fn sees_turn_end(&self, answer: &str) {
        self.wait_until(&format!("a turn ends with {answer:?}"), || {
            // The prompt is on the screen too, and holds the answer if it is a directive.
            let answers = self.screen().replace(&format!("{answer}]]"), "");
            answers.contains(answer) && !self.is_busy()
        });
    }

    /// Waits until `holds` does, for 90 seconds at most.
    #[track_caller]
    pub fn wait_until(&self, what: &str, mut holds: impl FnMut() -> bool) {
        wait_for(what, || holds().then_some(()));
    }

    /// Submits `/exit`, and waits until the CLI has exited. Its daemon, if it has one, lives on.
    #[track_caller]
    pub fn exit(&mut self) -> ExitStatus {
        self.submit("/exit");
        self.wait_for_exit()
    }

    /// Signals the CLI's process group, and waits until the CLI has exited. `SIGHUP` is what it
    /// gets when its window is closed.
    #[track_caller]
    pub fn signal(&mut self, signal: Signal) -> ExitStatus {
        // Once the CLI has been waited for, its id may be another process's.
        assert!(matches!(self.child.try_wait(), Ok(None)), "the CLI has already exited");
        killpg(Pid::from_raw(self.child.id().cast_signed()), signal).expect("signal the CLI");
        self.wait_for_exit()
    }

    #[track_caller]
    fn wait_for_exit(&mut self) -> ExitStatus {
        wait_for("the CLI exits", || self.child.try_wait().expect("wait for the CLI"))
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("The screen of {:?}:\n{}", self.tui, self.screen());
        }
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl fmt::Debug for Terminal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Terminal").field("tui", &self.tui).finish_non_exhaustive()
    }
}

#[track_caller]
fn wait_for<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        thread::sleep(POLL_INTERVAL);
    }
}

/// Drops the blanks and the box-drawing characters that a CLI adds when it wraps a line.
fn without_layout(text: &str) -> String {
    text.chars().filter(char::is_ascii_graphic).collect()
}
