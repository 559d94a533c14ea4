//! The reader for an agent that prints its answer as plain text.

use crate::lines::Lines;
use crate::protocol::{Observation, ProcessExit, Reader, Verdict};
use crate::transcript::Transcript;

/// With `session_label`, a line of stderr that begins with it names the session.
pub fn read(transcript: Transcript, session_label: Option<&'static str>) -> Box<dyn Reader> {
    Box::new(Prose { transcript, session_label, stderr: Lines::default() })
}

#[derive(Debug)]
struct Prose {
    transcript: Transcript,
    session_label: Option<&'static str>,
    stderr: Lines,
}

impl Reader for Prose {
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
        // With no events, the exit status is its only report.
        transcript.complete();
        transcript.verdict(exit)
    }
}

fn note_session(line: &str, label: &str, transcript: &mut Transcript) {
    if let Some(id) = line.strip_prefix(label) {
        transcript.session_named(id.trim());
    }
}
