use std::fs::{self, File, OpenOptions};
use std::io::{self, BufReader, BufWriter, Read, Seek};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use agentctl_journal::internal::{self as journal, CopyError};
use agentctl_runtime::call::input;
use agentctl_runtime::documents::{Action, Problem};
use agentctl_runtime::{Call, Error, Result};
use schemars::JsonSchema;
use serde::Serialize;

use super::explain;
use super::progress::with_progress;
use crate::output::{self, Blocking, Format, Reply};
use crate::text::{Mark, Page, Text};

#[derive(Debug, clap::Args)]
pub struct ExportArgs {
    /// A new file, which only you can read [default: stdout]
    #[arg(long, value_name = "FILE")]
    pub to: Option<PathBuf>,
}

#[derive(Debug, clap::Args)]
pub struct ImportArgs {
    /// What `data export` wrote, or - for stdin
    file: PathBuf,
}

/// The result of `data export --to` and of `data import`.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Transferred {
    /// The file that was made.
    path: String,
    rows: u64,
    executions: u64,
}

impl Transferred {
    fn reply(path: &Path, done: journal::Transferred) -> Reply {
        let rows = done.rows;
        let executions = done.executions;
        Reply::new(Self { path: path.display().to_string(), rows, executions })
    }
}

pub(super) fn export(args: &ExportArgs, call: &Call, format: Format) -> Result<Reply> {
    let write = |to: &mut dyn io::Write| {
        with_progress(format, |shown| journal::export(call.journal(), BufWriter::new(to), shown))
    };
    let Some(path) = &args.to else {
        to_stdout(write).map_err(explain)?;
        return Ok(Reply::default());
    };
    let created = OpenOptions::new().write(true).create_new(true).mode(0o600).open(path);
    let mut file = created.map_err(|error| match error.kind() {
        io::ErrorKind::AlreadyExists => explain(CopyError::Exists(path.clone())),
        _ => unusable(path, &error),
    })?;
    let written =
        write(&mut file).and_then(|done| file.sync_all().map(|()| done).map_err(CopyError::Stream));
    let done = written.inspect_err(|_| _ = fs::remove_file(path)).map_err(explain)?;
    Ok(Transferred::reply(path, done))
}

/// A pipe or a terminal can block for any length of time, and the journal grows for as long as a
/// snapshot is held. So unless stdout is a file, the export passes through a file with no name.
fn to_stdout(
    write: impl Fn(&mut dyn io::Write) -> Result<journal::Transferred, CopyError>,
) -> Result<(), CopyError> {
    let mut stdout = Blocking(output::raw(io::stdout()).map_err(CopyError::Stream)?);
    if stdout.0.metadata().is_ok_and(|stdout| stdout.is_file()) {
        return write(&mut stdout).map(drop);
    }
    let buffered = tempfile::tempfile()
        .map_err(CopyError::Stream)
        .and_then(|mut buffer| write(&mut buffer).map(|_| buffer));
    match buffered {
        Ok(mut buffer) => {
            let copied = buffer.rewind().and_then(|()| io::copy(&mut buffer, &mut stdout));
            copied.map(drop).map_err(CopyError::Stream)
        }
        // A pipe may be the only way to get a backup off a machine whose disk is full.
        Err(CopyError::Stream(cause)) => {
            output::write_stderr(&format!(
                "warning: cannot buffer the export in TMPDIR ({}), so the journal cannot reuse \
                 its pages until all of it has been read\n",
                cause.kind()
            ));
            write(&mut stdout).map(drop)
        }
        Err(other) => Err(other),
    }
}

pub(super) fn import(args: &ImportArgs, call: &Call, format: Format) -> Result<Reply> {
    let path = &args.file;
    let to = call.journal().path();
    let from: Box<dyn Read> = if path.as_os_str() == "-" {
        Box::new(io::stdin().lock())
    } else {
        Box::new(File::open(path).map_err(|error| unusable(path, &error))?)
    };
    let from = BufReader::new(input::as_utf8(from));
    match with_progress(format, |progress| journal::import(from, to, progress)) {
        Ok(done) => Ok(Transferred::reply(to, done)
            .suggest([call.suggest().offer("See what is open", Action::Inbox)])),
        Err(CopyError::Stream(error)) => Err(unusable(path, &error)),
        Err(error) => Err(explain(error)),
    }
}

fn unusable(path: &Path, error: &io::Error) -> Error {
    Problem::usage("invalid_path", format!("{}: {error}. Check the path", path.display())).into()
}

impl Text for Transferred {
    fn text(&self, page: &mut Page) {
        let Self { path, rows, executions } = self;
        page.headline(
            Mark::Done,
            format_args!("Wrote {executions} executions, in {rows} rows, to {path}"),
        );
    }
}
