use std::os::unix::process::CommandExt;
use std::process::Command;

/// Gives a command its own session, so that it has no terminal to prompt on and Ctrl-C does not
/// reach it. On Linux it also dies with the thread that starts it; elsewhere, at its next write.
pub fn end_with_this_thread(command: &mut Command) {
    let prepare = || {
        nix::unistd::setsid()?;
        #[cfg(target_os = "linux")]
        nix::sys::prctl::set_pdeathsig(nix::sys::signal::Signal::SIGKILL)?;
        Ok(())
    };
    // SAFETY: both are bare system calls, which allocate nothing and take no lock.
    unsafe { command.pre_exec(prepare) };
}
