//! Prints replies. Nothing here touches the journal.

mod envelope;
mod format;
mod reply;
mod status_line;
mod streams;

use std::io;

use agentctl_runtime::Call;
use agentctl_runtime::documents::{Code, Problem};

pub use self::envelope::{ErrorEnvelope, SuccessEnvelope};
pub use self::format::Format;
pub use self::reply::{Aside, Rendered, Reply};
pub use self::status_line::{show_status, wipe_status};
pub use self::streams::{Blocking, bytes_taken, raw};
use crate::brief::Brief;
use crate::text;

#[derive(Debug)]
pub struct Printed {
    pub status: u8,
    /// Whether everything that the reader needs was written.
    pub is_whole: bool,
}

/// A writer of brief text, with the room that earlier output has left.
pub fn brief(call: &Call) -> Brief<'_> {
    Brief::of(call).leaving(bytes_taken(call))
}

pub fn print(Rendered { stdout, stderr, status }: &Rendered) -> Printed {
    let written = streams::write_all(io::stdout(), stdout);
    // Beside text or an answer's bytes, only stderr says that the work failed.
    let is_whole = streams::write_all(io::stderr(), stderr.as_bytes()).is_ok() || *status == 0;
    written.map_or_else(Printed::failed, |()| Printed { status: *status, is_whole })
}

impl Printed {
    pub fn failed(error: io::Error) -> Self {
        let problem = write_failed(error);
        write_stderr(&text::notes(Some(&problem), &[], &[]));
        Self { status: problem.exit_code, is_whole: false }
    }
}

pub fn write_stdout(bytes: &[u8]) -> Result<(), Problem> {
    streams::write_all(io::stdout(), bytes).map_err(write_failed)
}

/// Unlike `eprint!`, it does not panic if stderr is gone.
pub fn write_stderr(text: &(impl AsRef<[u8]> + ?Sized)) {
    let _ = streams::write_all(io::stderr(), text.as_ref());
}

fn write_failed(error: io::Error) -> Problem {
    let message =
        format!("cannot write to stdout: {error}. Nothing was marked collected: run it again");
    Problem::new(Code::Internal, "stdout_write_failed", message)
}
