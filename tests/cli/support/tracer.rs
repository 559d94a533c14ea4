//! Runs agentctl under ptrace, and pauses it before each call that another process could notice.
//!
//! So a test can count those calls, fail any one of them, or kill or freeze the real binary there,
//! and the product needs no failpoints.

use std::collections::HashMap;
use std::ffi::c_void;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::{Command, ExitStatus};
use std::{fs, io};

use nix::libc;
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;

use super::{AGENTCTL, Call, Ran};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// Takes or releases a lock.
    Lock,
    /// Writes to a file, a pipe or a socket, or resizes a file.
    Write,
    Sync,
    /// Adds, moves or removes a name in a directory.
    Link,
    Spawn,
    Exit,
}

/// A system call that is about to be made.
#[derive(Debug, Clone)]
pub struct Syscall {
    /// Which agentctl process makes it, counting from 0 in the order of their first calls.
    pub process: usize,
    /// How many calls that process has made before this one.
    pub ordinal: usize,
    pub thread: Pid,
    pub kind: Kind,
    /// The open file on which it acts.
    pub file: Option<PathBuf>,
}

impl Syscall {
    /// Whether it acts on a file that has `name` anywhere in its path.
    pub fn is_within(&self, name: &str) -> bool {
        self.file.as_ref().is_some_and(|file| file.iter().any(|part| part == name))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    Proceed,
    /// SIGKILL, before the call has any effect.
    Kill,
    /// The call is not made, and returns this. A negative number is an `errno`.
    #[cfg(target_arch = "x86_64")]
    Return(isize),
}

/// The number of a launch's owner: the launcher is 0, and 1 only forks.
pub const OWNER: usize = 2;

impl Call {
    /// Runs the command until it and all its descendants are gone.
    ///
    /// No traced system call is made while `before` runs. It may run other commands, but this
    /// thread must have none in the background.
    pub fn trace(mut self, before: impl FnMut(&Syscall) -> Fate) -> Ran {
        let status = trace(&mut self.command, before);
        self.capture().ended(status)
    }
}

fn trace(command: &mut Command, mut before: impl FnMut(&Syscall) -> Fate) -> ExitStatus {
    // SAFETY: between fork and exec, this makes one system call and allocates nothing.
    unsafe { command.pre_exec(|| ptrace(libc::PTRACE_TRACEME as _, Pid::from_raw(0), 0, 0)) };
    let root = Pid::from_raw(command.spawn().expect("ptrace must be allowed").id() as i32);
    let mut tracees = Tracees::default();
    let mut ends = HashMap::new();

    waitpid(root, None).unwrap();
    let follow = libc::PTRACE_O_TRACEFORK | libc::PTRACE_O_TRACEVFORK | libc::PTRACE_O_TRACECLONE;
    let mark = libc::PTRACE_O_TRACEEXEC | libc::PTRACE_O_TRACESYSGOOD;
    ptrace(libc::PTRACE_SETOPTIONS as _, root, 0, (follow | mark) as usize).unwrap();
    tracees.resume(root, None);

    while let Some(status) = next_event() {
        match status {
            WaitStatus::PtraceSyscall(thread) => {
                match tracees.call(thread).map_or(Fate::Proceed, |call| before(&call)) {
                    Fate::Proceed => tracees.resume(thread, None),
                    Fate::Kill => _ = kill(thread, Signal::SIGKILL),
                    #[cfg(target_arch = "x86_64")]
                    Fate::Return(value) => {
                        skip_call(thread, value);
                        tracees.resume(thread, None);
                    }
                }
            }
            WaitStatus::PtraceEvent(thread, _, event) => {
                if event == libc::PTRACE_EVENT_EXEC {
                    tracees.alive.remove(&thread);
                }
                tracees.resume(thread, None);
            }
            // A new tracee announces itself with SIGSTOP.
            WaitStatus::Stopped(thread, Signal::SIGSTOP) => tracees.resume(thread, None),
            WaitStatus::Stopped(thread, signal) => tracees.resume(thread, Some(signal)),
            WaitStatus::Exited(thread, code) => {
                tracees.alive.remove(&thread);
                ends.entry(thread).or_insert(code << 8);
            }
            WaitStatus::Signaled(thread, signal, _) => {
                tracees.alive.remove(&thread);
                ends.entry(thread).or_insert(signal as i32);
            }
            other => panic!("{other:?}"),
        }
    }
    ExitStatus::from_raw(ends[&root])
}

/// The kernel skips a call whose number is -1, and leaves the result's register as it is.
#[cfg(target_arch = "x86_64")]
fn skip_call(thread: Pid, result: isize) {
    for (register, value) in [(libc::ORIG_RAX, -1), (libc::RAX, result)] {
        let offset = register as usize * size_of::<usize>();
        ptrace(libc::PTRACE_POKEUSER as _, thread, offset, value as usize).unwrap();
    }
}

/// Only of this thread's children and tracees: other tests have their own.
fn next_event() -> Option<WaitStatus> {
    waitpid(None, Some(WaitPidFlag::__WALL | WaitPidFlag::__WNOTHREAD)).ok()
}

#[derive(Default)]
struct Tracees {
    /// Each thread, and its process if that runs agentctl. Other programs are not paused.
    alive: HashMap<Pid, Option<Pid>>,
    /// Each process that has made a call, and how many.
    calls: Vec<(Pid, usize)>,
}

impl Tracees {
    fn resume(&mut self, thread: Pid, signal: Option<Signal>) {
        self.alive.entry(thread).or_insert_with(|| agentctl_process(thread));
        let request = self.alive[&thread].map_or(libc::PTRACE_CONT, |_| libc::PTRACE_SYSCALL);
        // It fails if the thread has just been killed.
        let _ = ptrace(request as _, thread, 0, signal.map_or(0, |signal| signal as usize));
    }

    fn call(&mut self, thread: Pid) -> Option<Syscall> {
        const GET_SYSCALL_INFO: u32 = 0x420e;
        const ENTRY: u8 = 1;
        let pid = (*self.alive.get(&thread)?)?;
        // The kernel's `ptrace_syscall_info`: three words of header, the number, the arguments.
        let mut info = [0u64; 11];
        ptrace(GET_SYSCALL_INFO, thread, size_of_val(&info), info.as_mut_ptr() as usize).ok()?;
        let [header, _, _, number, first, second, ..] = info;
        let kind =
            classify(number as _, second as _).filter(|_| header.to_ne_bytes()[0] == ENTRY)?;
        let file = matches!(kind, Kind::Lock | Kind::Write | Kind::Sync)
            .then(|| fs::read_link(format!("/proc/{thread}/fd/{first}")).ok());
        let process = self.calls.iter().position(|(known, _)| *known == pid).unwrap_or_else(|| {
            self.calls.push((pid, 0));
            self.calls.len() - 1
        });
        let ordinal = self.calls[process].1;
        self.calls[process].1 += 1;
        Some(Syscall { process, ordinal, thread, kind, file: file.flatten() })
    }
}

/// After a failed assertion, nothing is left frozen.
impl Drop for Tracees {
    fn drop(&mut self) {
        self.alive.keys().for_each(|&thread| _ = kill(thread, Signal::SIGKILL));
        while let Some(status) = next_event() {
            if !matches!(status, WaitStatus::Exited(..) | WaitStatus::Signaled(..)) {
                let _ = status.pid().map(|thread| kill(thread, Signal::SIGKILL));
            }
        }
    }
}

fn agentctl_process(thread: Pid) -> Option<Pid> {
    let program = fs::read_link(format!("/proc/{thread}/exe")).ok()?;
    (program == fs::canonicalize(AGENTCTL).ok()?).then_some(())?;
    let status = fs::read_to_string(format!("/proc/{thread}/status")).ok()?;
    let leader = status.lines().find_map(|line| line.strip_prefix("Tgid:"))?;
    leader.trim().parse().ok().map(Pid::from_raw)
}

#[expect(non_upper_case_globals, reason = "they are libc's names")]
fn classify(number: libc::c_long, second_argument: libc::c_int) -> Option<Kind> {
    use libc::*;
    Some(match number {
        SYS_flock => Kind::Lock,
        SYS_fcntl if matches!(second_argument, F_OFD_SETLK | F_OFD_SETLKW) => Kind::Lock,
        SYS_write | SYS_writev | SYS_pwrite64 | SYS_sendto | SYS_ftruncate => Kind::Write,
        SYS_fsync | SYS_fdatasync => Kind::Sync,
        SYS_linkat | SYS_unlinkat | SYS_renameat2 | SYS_mkdirat => Kind::Link,
        SYS_clone | SYS_clone3 => Kind::Spawn,
        SYS_exit_group => Kind::Exit,
        #[cfg(target_arch = "x86_64")]
        SYS_link | SYS_unlink | SYS_rename | SYS_renameat | SYS_mkdir => Kind::Link,
        #[cfg(target_arch = "x86_64")]
        SYS_fork | SYS_vfork => Kind::Spawn,
        _ => return None,
    })
}

fn ptrace(request: u32, thread: Pid, address: usize, data: usize) -> io::Result<()> {
    // SAFETY: the one request made here that writes memory is given a live buffer and its size.
    let result = unsafe {
        libc::ptrace(request as _, thread.as_raw(), address as *mut c_void, data as *mut c_void)
    };
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}
