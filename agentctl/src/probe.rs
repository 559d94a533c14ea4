//! Runs another program to read one answer, with a deadline in case it never answers or exits.

use std::io;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use agentctl_runtime::platform::helper::{Helper, Setup, Stdin};

const MAX_OUTPUT_BYTES: usize = 1 << 20;
/// How long a program that has answered gets to exit before it is killed.
const GRACE: Duration = Duration::from_secs(1);

/// Returns `recognise`'s first match in a line of output.
pub fn ask<T>(
    program: &Path,
    arguments: &[&str],
    input: &str,
    deadline: Instant,
    recognise: impl Fn(&str) -> Option<T>,
) -> io::Result<T> {
    let mut command = Command::new(program);
    command.args(arguments).current_dir("/");
    let mut setup = Setup::within(deadline.saturating_duration_since(Instant::now()));
    setup.max_output_bytes = MAX_OUTPUT_BYTES;
    setup.answers_after_exit = true;
    if !input.is_empty() {
        // A server exits when its stdin closes, so that stays open until it has answered.
        setup.stdin = Stdin::Request(input.into());
    }
    let mut helper = setup.start(command)?;
    let answer = first_match(&mut helper, recognise);
    if answer.is_ok() {
        helper.close_stdin();
        helper.allow(GRACE);
        let _ = helper.wait(&mut || true);
    }
    helper.kill();
    answer
}

fn first_match<T>(helper: &mut Helper, recognise: impl Fn(&str) -> Option<T>) -> io::Result<T> {
    let recognise = |line: &[u8]| recognise(String::from_utf8_lossy(line).trim_end_matches('\n'));
    while let Some(line) = helper.line(&mut || true)? {
        if let Some(found) = recognise(line) {
            return Ok(found);
        }
    }
    recognise(helper.unread()).ok_or_else(|| io::Error::other("it ended without an answer"))
}
