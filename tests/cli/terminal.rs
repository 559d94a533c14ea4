//! Runs agentctl on a real pseudo-terminal, and reads the screen as a person would.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::sync::{Arc, Mutex};
use std::thread;

use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::libc;
use nix::pty::{Winsize, openpty};
use nix::sys::signal::{Signal, kill};
use nix::sys::termios::{LocalFlags, tcgetattr};
use nix::unistd::{Pid, setsid};

use crate::support::{AGENTCTL, Sandbox, wait_for};

/// The shell outlives agentctl, since the terminal's settings would not outlive its leader.
const SHELL: &str = r#"sh -c 'echo $$ > "$HOME/pid.$PPID"; exec "$0" "$@"' "$0" "$@"
echo "[exit $?]"; read -r _"#;

pub struct Terminal<'a> {
    sandbox: &'a Sandbox,
    shell: Child,
    master: File,
    received: Arc<Mutex<Vec<u8>>>,
    rows: u16,
    columns: u16,
}

impl Sandbox {
    pub fn terminal(&self, columns: u16, rows: u16, args: &[&str]) -> Terminal<'_> {
        self.in_terminal(AGENTCTL, columns, rows, args)
    }

    pub fn in_terminal(
        &self,
        program: &str,
        columns: u16,
        rows: u16,
        args: &[&str],
    ) -> Terminal<'_> {
        let size = Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 };
        let pty = openpty(&size, None).unwrap();
        let [master, slave] = [pty.master, pty.slave].map(|end| {
            fcntl(&end, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC)).unwrap();
            File::from(end)
        });
        let mut command = Command::new("sh");
        command.args(["-c", SHELL, program]).args(args).current_dir(self.path("project"));
        command.env_clear().env("TERM", "xterm").envs(&self.env);
        command.stdin(slave.try_clone().unwrap()).stdout(slave.try_clone().unwrap()).stderr(slave);
        // SAFETY: both calls are async-signal-safe, and the ioctl takes no pointer.
        unsafe {
            command.pre_exec(|| {
                match setsid().map(|_| libc::ioctl(0, libc::TIOCSCTTY as _, 0))? {
                    0 => Ok(()),
                    _ => Err(io::Error::last_os_error()),
                }
            })
        };
        let (shell, received) = (command.spawn().unwrap(), Arc::<Mutex<Vec<u8>>>::default());
        let (mut from, into) = (master.try_clone().unwrap(), Arc::clone(&received));
        thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(length @ 1..) = from.read(&mut buffer) {
                into.lock().unwrap().extend(&buffer[..length]);
            }
        });
        Terminal { sandbox: self, shell, master, received, rows, columns }
    }

    /// What a command that must succeed leaves on a terminal of this width, row by row.
    #[track_caller]
    pub fn screen(&self, columns: u16, args: &[&str]) -> String {
        self.terminal(columns, 120, args).sees("[exit 0]").replace("[exit 0]", "")
    }
}

impl Terminal<'_> {
    /// Every byte so far.
    pub fn output(&self) -> String {
        String::from_utf8_lossy(&self.received.lock().unwrap()).into_owned()
    }

    pub fn screen(&self) -> vt100::Screen {
        let [rows, columns] = [self.rows, self.columns].map(|size| size.try_into().unwrap());
        let mut parser = vt100::Parser::new(rows, columns, 0);
        parser.process(&self.received.lock().unwrap());
        parser.screen().clone()
    }

    pub fn text(&self) -> String {
        let rows: Vec<_> = self.screen().rows(0, self.columns).collect();
        rows.iter().map(|row| row.trim_end()).collect::<Vec<_>>().join("\n").trim_end().into()
    }

    /// The screen, once it shows `text`.
    #[track_caller]
    pub fn sees(&self, text: &str) -> String {
        wait_for(&format!("the screen shows {text:?}"), || {
            let screen = self.text();
            assert!(screen.contains(text) || !screen.contains("[exit "), "no {text:?}:\n{screen}");
            screen.contains(text).then_some(screen)
        })
    }

    pub fn press(&self, keys: &str) {
        (&self.master).write_all(keys.as_bytes()).unwrap();
    }

    fn pid(&self) -> Option<Pid> {
        let pid = self.sandbox.read(&format!("pid.{}", self.shell.id()));
        pid.trim().parse().ok().map(Pid::from_raw)
    }

    pub fn signal(&self, signal: Signal) {
        kill(self.pid().unwrap(), signal).unwrap();
    }

    /// Whether it is as a shell expects it.
    pub fn is_ordinary(&self) -> bool {
        let (modes, screen) = (tcgetattr(&self.master).unwrap().local_flags, self.screen());
        modes.contains(LocalFlags::ECHO | LocalFlags::ICANON | LocalFlags::ISIG)
            && !screen.alternate_screen()
            && !screen.hide_cursor()
    }
}

impl Drop for Terminal<'_> {
    fn drop(&mut self) {
        let _ = nix::sys::signal::killpg(Pid::from_raw(self.shell.id() as i32), Signal::SIGKILL);
        let _ = self.shell.wait();
        if thread::panicking() {
            eprintln!("the screen:\n{}", self.text());
        }
    }
}
