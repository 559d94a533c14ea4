//! The driver for every harness whose output comes in lines.
//!
//! It splits the output, and hands each input to the harness's own function, which records what it
//! means in the transcript.

use std::fmt::Debug;

use crate::driver::{Driver, Effect, Input, StdoutKind};
use crate::lines::Lines;
use crate::transcript::Transcript;

/// One harness's reaction to an input, given the state that it keeps between inputs.
type Interpret<State> = fn(&mut State, Input<'_, str>, &mut Transcript);

#[derive(Debug)]
pub struct LineDriver<State> {
    state: State,
    interpret: Interpret<State>,
    transcript: Transcript,
    stdout: Lines,
    /// `None` if the harness has no use for stderr, which then costs nothing to pass by.
    stderr: Option<Lines>,
}

impl<State> LineDriver<State> {
    pub fn new(state: State, interpret: Interpret<State>, transcript: Transcript) -> Box<Self> {
        Box::new(Self { state, interpret, transcript, stdout: Lines::default(), stderr: None })
    }

    /// Also hands over the lines of stderr, for a CLI that says there what its events leave out.
    pub fn with_stderr(mut self: Box<Self>) -> Box<Self> {
        self.stderr = Some(Lines::default());
        self
    }
}

impl<State: Debug> Driver for LineDriver<State> {
    fn on(&mut self, input: Input<'_>) -> Vec<Effect> {
        let Self { state, interpret, transcript, stdout, stderr } = self;
        let mut hand_over = |input: Input<'_, str>| {
            // Once the turn is over, no later event changes its result and nothing is left to stop.
            let is_too_late =
                transcript.is_closed() && matches!(input, Input::Stdout(_) | Input::Stop);
            if !is_too_late {
                interpret(state, input, transcript);
            }
        };
        match input {
            Input::Stdout(chunk) => stdout.split(chunk, |line| hand_over(Input::Stdout(line))),
            Input::Stderr(chunk) => {
                if let Some(stderr) = stderr {
                    stderr.split(chunk, |line| hand_over(Input::Stderr(line)));
                }
            }
            Input::Commands(running) => hand_over(Input::Commands(running)),
            Input::StopWaiting { servers } => hand_over(Input::StopWaiting { servers }),
            Input::Message { id, text } => hand_over(Input::Message { id, text }),
            Input::Interrupting => hand_over(Input::Interrupting),
            Input::Answer(key, response) => hand_over(Input::Answer(key, response)),
            Input::Stop => hand_over(Input::Stop),
            Input::Exit(exit) => {
                if let Some(stderr) = stderr {
                    stderr.flush(|line| hand_over(Input::Stderr(line)));
                }
                stdout.flush(|line| hand_over(Input::Stdout(line)));
                hand_over(Input::Exit(exit));
                if stdout.skipped_any() {
                    transcript.skipped_output();
                }
                transcript.conclude(exit);
            }
        }
        transcript.take_effects()
    }

    fn stdout_kind(&self) -> StdoutKind {
        StdoutKind::Events
    }
}
