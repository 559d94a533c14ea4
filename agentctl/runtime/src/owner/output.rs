//! Sends the work's output and what its driver makes of it to its logs and its progress file.

use std::collections::VecDeque;

use agentctl_harness::{Activity, ActivityKind, Effect, ProcessExit, StdoutKind, Verdict, summary};
use agentctl_journal::internal::{
    Attempt, Execution, Failure, LastActivity, MAX_DETAIL_BYTES, Notice, OwnerLock, ProgressFile,
    Session, Shortfalls, Stream, now,
};

use super::recorder::Recorder;
use super::supervisor::{Ended, Report, Stop};
use crate::call::Call;
use crate::control::owner_note;
use crate::logs;
use crate::logs::{Log, conceal, keep_last};

pub(super) struct OutputSink<'a> {
    call: &'a Call,
    lock: &'a OwnerLock,
    execution: &'a Execution,
    recorder: &'a Recorder,
    stdout_kind: StdoutKind,
    stdout: &'a mut Log,
    stderr: &'a mut Log,
    stderr_tail: VecDeque<u8>,
    activity: ActivityLog<'a>,
    pub(super) called_tool: bool,
}

/// An execution's logs, to which each of its attempts adds.
pub(super) struct Logs {
    stdout: Log,
    stderr: Log,
    activity: Log,
}

/// What the work is doing: all of it in the activity log, and the latest in the progress file.
struct ActivityLog<'a> {
    log: &'a mut Log,
    progress: Option<ProgressFile>,
    latest: Option<String>,
    /// Under `--no-store-result`, only the time is kept.
    keeps_text: bool,
    /// The sessions whose ids must not show.
    sessions: [Option<Session>; 2],
}

impl Logs {
    pub(super) fn new(call: &Call, execution: &Execution) -> Self {
        let (files, keeps_text) = (call.journal().side_files(), !execution.omit_result);
        let log = |stream| Log::new(stream, keeps_text.then(|| files.log(execution.id, stream)));
        Self {
            stdout: log(Stream::Stdout),
            stderr: log(Stream::Stderr),
            activity: log(Stream::Activity),
        }
    }

    pub(super) fn stdout_bytes(&self) -> u64 {
        self.stdout.total()
    }

    /// Moves the offset of each attempt's output to where it is once the log has been cut.
    pub(super) fn relocate(&self, attempts: &mut [Attempt]) {
        for attempt in attempts {
            attempt.stdout_offset = self.stdout.place_of(attempt.stdout_offset);
        }
    }

    /// Adds a line of the owner's own to the activity log.
    pub(super) fn note(&mut self, activity: &Activity) {
        self.activity.append(logs::entry(&now().to_string(), activity).as_bytes());
    }

    pub(super) fn close(self) -> impl Iterator<Item = Notice> {
        [self.stdout, self.stderr, self.activity].into_iter().filter_map(Log::close)
    }
}

impl<'a> OutputSink<'a> {
    pub(super) fn new(
        call: &'a Call,
        execution: &'a Execution,
        lock: &'a OwnerLock,
        recorder: &'a Recorder,
        stdout_kind: StdoutKind,
        Logs { stdout, stderr, activity: log }: &'a mut Logs,
    ) -> Self {
        let (files, keeps_text) = (call.journal().side_files(), !execution.omit_result);
        let mut activity = ActivityLog {
            log,
            progress: files.open_progress(execution.id).ok(),
            latest: None,
            keeps_text,
            sessions: [execution.session.as_deref().cloned(), None],
        };
        activity.add(&[]);
        let (stderr_tail, called_tool) = (VecDeque::new(), false);
        Self {
            call,
            lock,
            execution,
            recorder,
            stdout_kind,
            stdout,
            stderr,
            stderr_tail,
            activity,
            called_tool,
        }
    }

    pub(super) fn finish(self, Ended { exit, stop, held_outputs, mut verdict }: Ended) -> Verdict {
        let logged = self.stdout_kind != StdoutKind::Events;
        let lingered = stop == Some(Stop::Lingered);
        let ending = &mut verdict.ending;
        match exit {
            _ if lingered => {}
            ProcessExit::Code(code) => ending.native_exit_code = Some(code),
            ProcessExit::Signal(signal) => ending.signal = Some(signal),
            ProcessExit::Dismissed => {}
        }
        ending.failure = stop.and_then(Stop::failure).or(ending.failure.take());
        if let Some(Failure { stderr_tail, .. }) = &mut ending.failure
            && !self.execution.omit_result
        {
            // The tail may begin inside a character.
            let tail = self.stderr_tail.into_iter().skip_while(|byte| byte & 0xC0 == 0x80);
            let tail = String::from_utf8_lossy(&tail.collect::<Vec<_>>()).into_owned();
            *stderr_tail = Some(tail).filter(|tail| !tail.is_empty());
        }
        if let Some(answer) = ending.answer.as_ref().filter(|_| !logged) {
            self.stdout.append(&answer.bytes);
        }

        let Shortfalls { abandoned_work, output_abandoned, .. } = &mut ending.shortfalls;
        // An agent's helpers often inherit its stderr, where nothing of its answer goes.
        *output_abandoned =
            stop.is_none() && held_outputs.iter().any(|&it| logged || it == Stream::Stdout);
        if stop == Some(Stop::Cancel) {
            abandoned_work.clear();
        } else if self.execution.omit_result && !abandoned_work.is_empty() {
            *abandoned_work = vec!["(not named, because of --no-store-result)".into()];
        }
        abandoned_work.iter_mut().for_each(|name| *name = self.activity.concealed(name));

        self.call.journal().side_files().remove_progress(self.execution.id);
        verdict
    }

    fn record(&mut self, effects: &[Effect]) {
        for effect in effects {
            match effect {
                Effect::Session(id) => {
                    let session = Session::new(self.execution.adapter.clone(), id.clone());
                    self.activity.sessions[1] = Some(session.clone());
                    self.recorder.update(|progress| progress.session = Some(session));
                }
                Effect::Attention(message) => {
                    let message = self.activity.concealed(message);
                    self.recorder.update(|progress| progress.attention = Some(message));
                }
                Effect::Activity(Activity { kind: ActivityKind::Tool, .. }) => {
                    self.called_tool = true
                }
                Effect::Progress => self.recorder.update(|progress| progress.attention = None),
                _ => {}
            }
        }
        self.activity.add(effects);
    }

    pub(super) fn on(&mut self, report: Report<'_>) {
        match report {
            Report::Output(stream, chunk) => self.log(stream, chunk),
            Report::Effects(effects) => self.record(effects),
            Report::RecordChanged => self.recorder.check_record(),
            Report::Exited => owner_note::mark_exited(self.call, self.lock),
        }
    }

    fn log(&mut self, stream: Stream, chunk: &[u8]) {
        if stream != Stream::Stdout {
            self.stderr.append(chunk);
            keep_last(&mut self.stderr_tail, chunk, MAX_DETAIL_BYTES);
        } else if self.stdout_kind != StdoutKind::Events {
            self.stdout.append(chunk);
        }
        if self.stdout_kind == StdoutKind::CommandOutput {
            self.activity.latest = last_line(chunk).or(self.activity.latest.take());
        }
    }
}

impl ActivityLog<'_> {
    /// Notes that the work has shown life, with whatever it was seen to do.
    fn add(&mut self, effects: &[Effect]) {
        let (progress_at, mut entries, mut last) = (now(), String::new(), None);
        for effect in effects.iter().filter(|_| self.keeps_text) {
            if let Effect::Activity(activity) = effect {
                entries += &logs::entry(&progress_at.to_string(), activity);
                last = Some(activity);
            }
        }
        if let Some(Activity { kind, text }) = last {
            // A follower may read this before the journal has the session that it must hide.
            self.log.append(self.concealed(&entries).as_bytes());
            let line = match kind {
                ActivityKind::Message | ActivityKind::Tool => self.concealed(text),
                _ => self.concealed(&format!("{} {text}", kind.as_str())),
            };
            self.latest = Some(summary(&line));
        }
        if let Some(file) = &self.progress {
            let activity = self.latest.clone().filter(|_| self.keeps_text);
            file.write(&LastActivity { progress_at, activity });
        }
    }

    fn concealed(&self, text: &str) -> String {
        concealed(text, &self.sessions.each_ref().map(Option::as_ref))
    }
}

pub(super) fn concealed(text: &str, sessions: &[Option<&Session>]) -> String {
    let mut bytes = text.as_bytes().to_vec();
    sessions.iter().flatten().for_each(|session| conceal(&mut bytes, session));
    String::from_utf8_lossy(&bytes).into_owned()
}

/// A progress bar redraws itself after a carriage return, so that ends a line too.
fn last_line(chunk: &[u8]) -> Option<String> {
    let text = chunk.trim_ascii_end();
    let line = &text[memchr::memrchr2(b'\n', b'\r', text).map_or(0, |end| end + 1)..];
    let start = String::from_utf8_lossy(&line[..line.len().min(MAX_DETAIL_BYTES)]);
    Some(summary(&anstream::adapter::strip_str(&start).to_string())).filter(|line| !line.is_empty())
}
