//! Prints replies. Nothing here touches the journal.

mod envelope;
mod format;
mod reply;

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;

use agentctl_runtime::documents::{Code, Problem};

pub use self::envelope::{ErrorEnvelope, SuccessEnvelope};
pub use self::format::Format;
pub use self::reply::Reply;
use crate::text;

#[derive(Debug)]
pub struct Printed {
    pub status: u8,
    /// Whether everything that the reader needs was written.
    pub is_whole: bool,
}

pub fn print(reply: Reply, format: Format) -> Printed {
    let status = reply.failure.as_ref().map_or(0, |problem| problem.exit_code);
    let (stdout, stderr) = reply.render(format);
    let written = write_stdout(&stdout);
    // Beside text or an answer's bytes, only stderr says that the work failed.
    let is_whole = io::stderr().write_all(stderr.as_bytes()).is_ok() || status == 0;
    let Err(problem) = written else { return Printed { status, is_whole } };
    write_stderr(&text::notes(Some(&problem), &[], &[]));
    Printed { status: problem.exit_code, is_whole: false }
}

/// Unlike `Stdout`, this has no buffer, and reports an error if stdout is not open for writing.
pub fn raw_stdout() -> io::Result<File> {
    io::stdout().as_fd().try_clone_to_owned().map(File::from)
}

pub fn write_stdout(bytes: &[u8]) -> Result<(), Problem> {
    raw_stdout().and_then(|mut stdout| stdout.write_all(bytes)).map_err(|error| {
        let message = format!("cannot write to stdout: {error}. Nothing was marked collected");
        Problem::new(Code::Internal, "stdout_write_failed", message)
    })
}

/// Unlike `eprint!`, it does not panic if stderr is gone.
pub fn write_stderr(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}
