//! The reader for an agent that prints its answer as plain text.

use crate::lines::Lines;
use crate::protocol::{Observation, ProcessExit, Reader, Verdict};
use crate::transcript::Transcript;

/// If `session_label` is given, the session id is read from a line of stderr that begins with it.
pub fn read(transcript: Transcript, session_label: Option<&'static str>) -> Box<dyn Reader> {
    Box::new(PlainText { transcript, session_label, stderr: Lines::default() })
}

#[derive(Debug)]
struct PlainText {
    transcript: Transcript,
    session_label: Option<&'static str>,
    stderr: Lines,
}

impl Reader for PlainText {
    fn stdout(&mut self, chunk: &[u8], _: &mut Vec<Observation>) {
        self.transcript.append_bytes(chunk);
    }

    fn stderr(&mut self, chunk: &[u8], observations: &mut Vec<Observation>) {
        if let Self { transcript, session_label: Some(label), stderr } = self {
            stderr.split(chunk, |line| note_session(line, label, transcript));
            transcript.drain(observations);
        }
    }

    fn stdout_is_answer(&self) -> bool {
        true
    }

    fn finish(self: Box<Self>, exit: ProcessExit) -> Verdict {
        let Self { mut transcript, session_label, mut stderr } = *self;
        if let Some(label) = session_label {
            stderr.flush(|line| note_session(line, label, &mut transcript));
        }
        // There are no events to report success, so the exit status alone decides.
        transcript.complete();
        transcript.verdict(exit)
    }
}

fn note_session(line: &str, label: &str, transcript: &mut Transcript) {
    if let Some(id) = line.strip_prefix(label) {
        transcript.set_session(id.trim());
    }
}
