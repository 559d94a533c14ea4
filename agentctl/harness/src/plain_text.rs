//! The driver for an agent that prints its answer as plain text.

use crate::driver::{Driver, Effect, Input, StdoutKind};
use crate::lines::Lines;
use crate::transcript::Transcript;

/// A notice is one short line, so more text than this is the answer.
const MAX_NOTICE_BYTES: usize = 1 << 10;

/// How to read what such an agent's CLI prints beside the answer.
#[derive(Debug, Clone, Copy)]
pub struct Remarks {
    /// Takes a line of stderr.
    pub stderr_line: fn(&str, &mut Transcript),
    /// Takes a line of stdout that comes before the answer. Returns whether it is the CLI's own.
    pub notice: fn(&str, &mut Transcript) -> bool,
    /// Takes the last line of the answer, where the CLI may say that it has cut the turn short.
    pub last_line: fn(&str, &mut Transcript),
}

pub fn driver(mut transcript: Transcript, remarks: Remarks) -> Box<dyn Driver> {
    // There are no events to report success, so the exit status decides unless a remark objects.
    transcript.complete();
    Box::new(PlainText { transcript, remarks, stderr: Lines::default(), held: Some(Vec::new()) })
}

#[derive(Debug)]
struct PlainText {
    transcript: Transcript,
    remarks: Remarks,
    stderr: Lines,
    /// Text that may yet turn out to be a notice. `None` once the answer has begun.
    held: Option<Vec<u8>>,
}

impl PlainText {
    /// Takes a line, or a part of one.
    fn take(&mut self, piece: &[u8]) {
        if let Some(held) = &mut self.held
            && held.len() + piece.len() <= MAX_NOTICE_BYTES
        {
            held.extend_from_slice(piece);
            let line: &[u8] = held.trim_ascii();
            if line.is_empty() || !piece.ends_with(b"\n") {
                return;
            }
            if (self.remarks.notice)(&String::from_utf8_lossy(line), &mut self.transcript) {
                held.clear();
            } else {
                self.begin_answer();
            }
        } else {
            self.begin_answer();
            self.transcript.append_bytes(piece);
        }
    }

    fn begin_answer(&mut self) {
        self.transcript.append_bytes(&self.held.take().unwrap_or_default());
    }
}

impl Driver for PlainText {
    fn on(&mut self, input: Input<'_>) -> Vec<Effect> {
        let Remarks { stderr_line, last_line, .. } = self.remarks;
        match input {
            Input::Stdout(chunk) => {
                chunk.split_inclusive(|&byte| byte == b'\n').for_each(|piece| self.take(piece));
            }
            Input::Stderr(chunk) => {
                self.stderr.split(chunk, |line| stderr_line(line, &mut self.transcript));
            }
            Input::Exit(exit) => {
                self.begin_answer();
                last_line(&self.transcript.last_line(MAX_NOTICE_BYTES), &mut self.transcript);
                self.stderr.flush(|line| stderr_line(line, &mut self.transcript));
                self.transcript.conclude(exit);
            }
            _ => {}
        }
        self.transcript.take_effects()
    }

    fn stdout_kind(&self) -> StdoutKind {
        StdoutKind::Answer
    }
}
