//! The processes of one adopted child: how they end, and where their output goes.

use std::fs::File;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

use agentctl_harness::ProcessExit;
use agentctl_journal::internal::{Ending, Failure, FailureCode, Notice, Stream};
use nix::libc::{O_NONBLOCK, SIGPIPE};

use super::{HeldPipe, Origin};
use crate::platform::strays::is_subreaper;
use crate::platform::{Description, file_identity};

/// How much of the end of a file becomes a child's output.
const FILE_END_BYTES: u64 = 64 << 10;
/// A script may send each of its commands to a file of its own. Only the first few are kept open.
const MAX_FILES: usize = 4;

#[derive(Debug, Default)]
pub(in crate::owner) struct Stray {
    /// Its topmost processes that have not ended. A pipeline has several.
    roots: Vec<u32>,
    exit: Option<ProcessExit>,
    /// Whether the status of its topmost process says nothing about the work.
    hides_status: bool,
    /// The pipes and sockets that it prints to. `None` stands for one whose identity is not known.
    channels: Vec<Option<String>>,
    /// The files that it prints to, those of its topmost processes first.
    files: Vec<(Stream, File)>,
    /// Whether the owner gets any of its output.
    is_heard: bool,
    /// If it is a command of a CLI's own that has not been reported to have ended, its id there.
    awaited_report: Option<String>,
    reported_output: Option<Vec<u8>>,
}

impl Stray {
    pub(super) fn new(roots: Vec<u32>) -> Self {
        Self { roots, ..Self::default() }
    }

    pub(super) fn with_no_status(roots: Vec<u32>) -> Self {
        Self { hides_status: true, ..Self::new(roots) }
    }

    /// A CLI's background command, with its topmost process if that was found.
    pub(super) fn reported(id: String, root: Option<u32>) -> Self {
        Self { awaited_report: Some(id), ..Self::new(Vec::from_iter(root)) }
    }

    /// A command whose process was not found cannot be stopped, so it is no longer waited for.
    pub(in crate::owner) fn give_up_if_out_of_reach(&mut self) {
        if self.roots.is_empty() {
            self.awaited_report = None;
        }
    }

    pub(super) fn prints_to_channel(&mut self, identity: Option<String>, own_pipes: &[String]) {
        if identity.as_ref().is_none_or(|identity| own_pipes.contains(identity)) {
            self.is_heard |= identity.is_some();
            self.channels.push(identity);
        }
    }

    pub(super) fn prints_to_file(&mut self, stream: Stream, path: &Path) {
        // The process may have put a pipe in the file's place by now, and opening that could block.
        let Ok(file) = File::options().read(true).custom_flags(O_NONBLOCK).open(path) else {
            return;
        };
        let is_known =
            self.files.iter().any(|(_, known)| file_identity(known) == file_identity(&file));
        if !is_known && self.files.len() < MAX_FILES {
            self.is_heard = true;
            self.files.push((stream, file));
        }
    }

    pub(super) fn writes_to(&self, pipe: &HeldPipe) -> bool {
        self.channels.contains(&None) || self.channels.contains(&file_identity(&pipe.file))
    }

    pub(in crate::owner) fn roots(&self) -> &[u32] {
        &self.roots
    }

    /// A pipeline fails if any part does, or `tests | tee log` would hide a failure. A part that
    /// only lost its reader has not failed.
    pub(in crate::owner) fn note_exit(&mut self, pid: u32, exit: ProcessExit) {
        let Some(place) = self.roots.iter().position(|&root| root == pid) else { return };
        self.roots.remove(place);
        let lost_reader = ProcessExit::Signal(SIGPIPE);
        let replaces = match self.exit {
            None => true,
            Some(ProcessExit::Code(0)) => exit != lost_reader,
            Some(earlier) => earlier == lost_reader,
        };
        if replaces && !self.hides_status {
            self.exit = Some(exit);
        }
    }

    /// How it has ended, if it has.
    pub(in crate::owner) fn exit(&mut self, origin: &Origin) -> Option<ProcessExit> {
        if let Some(id) = &self.awaited_report {
            let end = origin.reports.take(id)?;
            self.awaited_report = None;
            self.roots.clear();
            self.exit = end.exit_code.map(ProcessExit::Code).or(self.exit);
            self.is_heard = end.output.is_some();
            self.reported_output = end.output;
        }
        if !is_subreaper() {
            self.roots.retain(|&root| Description::of(root).is_some());
        }
        self.roots.is_empty().then(|| self.exit.unwrap_or(ProcessExit::Dismissed))
    }

    /// What it has printed apart from the owner's pipes: the output that its CLI has reported, or
    /// the end of the first file that has anything.
    pub(in crate::owner) fn take_last_output(&mut self, stream: Stream) -> Option<Vec<u8>> {
        if stream == Stream::Stdout && self.reported_output.is_some() {
            return self.reported_output.take();
        }
        let read_end = |file: &File| {
            let length = file.metadata().ok()?.len();
            let start = length.saturating_sub(FILE_END_BYTES);
            let mut end = vec![0; (length - start) as usize];
            file.read_exact_at(&mut end, start).ok()?;
            if start > 0 {
                // It begins with a whole line.
                end.drain(..memchr::memchr(b'\n', &end[..end.len() - 1]).map_or(0, |at| at + 1));
            }
            (length > 0).then_some(end)
        };
        self.files.iter().filter(|(its, _)| *its == stream).find_map(|(_, file)| read_end(file))
    }

    /// Says what could not be had. An unknown status is never a success.
    pub(in crate::owner) fn qualify(&self, ending: &mut Ending) {
        if self.exit.is_none() {
            let message = "it has ended, and its exit status is not known. Judge it by its output";
            ending.failure = Some(Failure::new(FailureCode::ExitStatusUnknown, message));
        }
        if !self.is_heard && ending.answer.as_ref().is_none_or(|answer| answer.bytes.is_empty()) {
            ending.answer = None;
            ending.notices.push(Notice::OutputUnavailable);
        }
    }
}
