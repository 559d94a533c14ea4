//! Sends the work's output and what its driver makes of it to its logs and its progress file.

use std::collections::VecDeque;

use agentctl_harness::{
    Activity, ActivityKind, BackgroundCommand, Effect, ProcessExit, StdoutKind, Verdict, summary,
};
use agentctl_journal::internal::{
    Attempt, Execution, Failure, LastActivity, LeftRunning, LogOffsets, MAX_DETAIL_BYTES,
    MAX_LEFT_RUNNING, Name, Notice, ProgressFile, Session, Shortfalls, StopReason, Stream,
    Timestamp, now,
};

use super::machine::{AttemptEnd, Output, RequestNews, Sighting, failure_of, how_it_ended};
use super::process::Ended;
use crate::call::Call;
use crate::logs;
use crate::logs::{Log, conceal, keep_last};

const UNNAMED: &str = "(not named, because of --no-store-result)";

/// Takes the output of one attempt.
pub(super) struct OutputSink {
    logs: Logs,
    adapter: Name,
    stdout_kind: StdoutKind,
    /// Where this attempt's output begins in the stdout log.
    stdout_offset: u64,
    stderr_tail: VecDeque<u8>,
    progress: Option<ProgressFile>,
    /// What the work was last seen to do, for the progress file.
    latest: Option<String>,
    /// When the CLI first reported a failed request, if the agent has done nothing since.
    retrying_since: Option<Timestamp>,
    /// Under `--no-store-result`, only the time of an activity is kept.
    keeps_text: bool,
    /// The sessions whose ids must not show: the one that was resumed, and the one reported.
    sessions: [Option<Session>; 2],
    /// The servers among the CLI's background commands, once the wait for those is over.
    servers: Vec<LeftRunning>,
    /// Present if the process is the check, and not the work.
    check: Option<CheckOutput>,
}

struct CheckOutput {
    log: Log,
    /// The check's command, on one line.
    name: String,
}

/// An execution's logs, to which each of its attempts adds.
pub(super) struct Logs {
    stdout: Log,
    stderr: Log,
    activity: Log,
}

impl Logs {
    pub(super) fn new(call: &Call, execution: &Execution) -> Self {
        let files = call.journal().side_files();
        let keeps_text = !execution.omit_result;
        let log = |stream| Log::new(stream, keeps_text.then(|| files.log(execution.id, stream)));
        Self {
            stdout: log(Stream::Stdout),
            stderr: log(Stream::Stderr),
            activity: log(Stream::Activity),
        }
    }

    pub(super) fn ends(&self) -> LogOffsets {
        LogOffsets { stdout: self.stdout.total(), stderr: self.stderr.total() }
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

    /// Parts the answer of a round from that of the next.
    pub(super) fn end_round(&mut self) {
        if self.stdout.total() > 0 {
            self.stdout.append(b"\n\n");
        }
    }

    pub(super) fn close(self) -> impl Iterator<Item = Notice> {
        [self.stdout, self.stderr, self.activity].into_iter().filter_map(Log::close)
    }
}

impl OutputSink {
    pub(super) fn new(call: &Call, work: &Execution, stdout_kind: StdoutKind, logs: Logs) -> Self {
        let mut sink = Self {
            adapter: work.adapter.clone(),
            stdout_kind,
            stdout_offset: logs.ends().stdout,
            logs,
            stderr_tail: VecDeque::new(),
            progress: call.journal().side_files().open_progress(work.id).ok(),
            latest: None,
            retrying_since: None,
            keeps_text: !work.omit_result,
            sessions: [work.session.as_deref().cloned(), None],
            servers: Vec::new(),
            check: None,
        };
        sink.note_activity(&[]);
        sink
    }

    /// Takes the output of the work's check, all of which goes to a log of its own.
    pub(super) fn for_check(call: &Call, work: &Execution, logs: Logs) -> Self {
        let mut sink = Self::new(call, work, StdoutKind::CommandOutput, logs);
        let path =
            sink.keeps_text.then(|| call.journal().side_files().log(work.id, Stream::Verify));
        let name = summary(work.check().map_or("", |check| &check.command));
        let begun = Activity { kind: ActivityKind::Check, text: name.clone() };
        sink.note_activity(&[Effect::Activity(begun)]);
        sink.check = Some(CheckOutput { log: Log::new(Stream::Verify, path), name });
        sink
    }

    pub(super) fn log(&mut self, stream: Stream, chunk: &[u8]) {
        if let Some(check) = &mut self.check {
            check.log.append(chunk);
            keep_last(&mut self.stderr_tail, chunk, MAX_DETAIL_BYTES);
            if let Some(line) = last_line(chunk) {
                self.latest = Some(summary(&format!("check: {line}")));
            }
            return;
        }
        if stream != Stream::Stdout {
            self.logs.stderr.append(chunk);
            keep_last(&mut self.stderr_tail, chunk, MAX_DETAIL_BYTES);
        } else if self.stdout_kind != StdoutKind::Events {
            self.logs.stdout.append(chunk);
        }
        if self.stdout_kind == StdoutKind::CommandOutput {
            self.latest = last_line(chunk).or(self.latest.take());
        }
    }

    /// Logs the activity among a driver's effects, and returns what the state machine must know.
    pub(super) fn record(&mut self, effects: &[Effect]) -> Vec<Output> {
        let mut outputs = Vec::new();
        for effect in effects {
            outputs.push(match effect {
                Effect::Session(id) => {
                    let session = Session::new(self.adapter.clone(), id.clone());
                    self.sessions[1] = Some(session.clone());
                    Output::Session(session)
                }
                Effect::Attention(message) => Output::Attention(Some(self.concealed(message))),
                Effect::Asked(key, request) => {
                    let mut request = request.clone();
                    request.summary = self.concealed(&request.summary);
                    Output::Request(RequestNews::Asked(*key, request))
                }
                Effect::Answered(key) => Output::Request(RequestNews::Answered(*key)),
                Effect::Withdrawn(key) => Output::Request(RequestNews::Withdrawn(*key)),
                Effect::Progress => Output::Attention(None),
                Effect::Activity(Activity { kind: ActivityKind::Tool, .. }) => Output::CalledTool,
                Effect::Background(commands) => Output::Background(commands.clone()),
                Effect::BackgroundEnded(end) => Output::BackgroundEnded(end.clone()),
                _ => continue,
            });
        }
        self.note_activity(effects);
        outputs
    }

    pub(super) fn announce_wait(&mut self, commands: &[BackgroundCommand]) {
        let names: Vec<_> = commands.iter().map(BackgroundCommand::name).collect();
        let text = summary(&format!("for its background work: {}", names.join(", ")));
        self.note_activity(&[Effect::Activity(Activity { kind: ActivityKind::Waiting, text })]);
    }

    /// Adds a line of the owner's own to the activity log.
    pub(super) fn note(&mut self, activity: Activity) {
        self.note_activity(&[Effect::Activity(activity)]);
    }

    pub(super) fn note_servers(&mut self, servers: &[Sighting]) {
        let entry = |server: &Sighting| {
            let name = if self.keeps_text { server.command.name() } else { UNNAMED.into() };
            let command = self.concealed(&name);
            Some(LeftRunning { command, pid: server.pid?, ended_with_cli: true })
        };
        self.servers = servers.iter().filter_map(entry).take(MAX_LEFT_RUNNING).collect();
    }

    /// Adds what only the owner knows to the driver's verdict, and gives the logs back.
    pub(super) fn finish(mut self, ended: Ended) -> (AttemptEnd, Logs) {
        let Ended { exit, stop, held_outputs, verdict } = ended;
        let Verdict { mut ending, session } = verdict;
        match exit {
            ProcessExit::Code(code) => ending.native_exit_code = Some(code),
            ProcessExit::Signal(signal) => ending.signal = Some(signal),
            ProcessExit::Dismissed => {}
        }
        ending.left_running.append(&mut self.servers);
        ending.failure = stop.and_then(failure_of).or(ending.failure.take());
        if let Some(failure) = &mut ending.failure {
            if self.keeps_text {
                failure.stderr_tail = self.stderr_tail();
            }
            let [resumed, reported] = self.sessions.each_ref().map(Option::as_ref);
            conceal_failure(failure, &[session.as_ref(), reported, resumed]);
        }
        if let Some(CheckOutput { log, name }) = self.check.take() {
            ending.notices.extend(log.close());
            let status = match ending.native_exit_code {
                Some(code) if stop.and_then(failure_of).is_none() => code.to_string(),
                _ => how_it_ended(&ending),
            };
            self.logs
                .note(&Activity { kind: ActivityKind::Exit, text: format!("{status}: {name}") });
            return (AttemptEnd { ending, ..AttemptEnd::default() }, self.logs);
        }
        let is_answer_logged = self.stdout_kind != StdoutKind::Events;
        if !is_answer_logged && let Some(answer) = &ending.answer {
            self.logs.stdout.append(&answer.bytes);
        }

        let Shortfalls { abandoned_work, output_abandoned, .. } = &mut ending.shortfalls;
        // An agent's helpers often inherit its stderr, where nothing of its answer goes.
        *output_abandoned = stop.is_none()
            && held_outputs.iter().any(|&stream| is_answer_logged || stream == Stream::Stdout);
        if stop == Some(StopReason::Cancel) {
            abandoned_work.clear();
        } else if !self.keeps_text && !abandoned_work.is_empty() {
            *abandoned_work = vec![UNNAMED.into()];
        }
        abandoned_work.iter_mut().for_each(|name| *name = self.concealed(name));
        for request in &mut ending.shortfalls.unanswered {
            *request = if self.keeps_text { self.concealed(request) } else { UNNAMED.into() };
        }

        let stdout_offset = self.stdout_offset;
        let log_ends = self.logs.ends();
        (AttemptEnd { ending, session, stdout_offset, log_ends }, self.logs)
    }

    fn stderr_tail(&self) -> Option<String> {
        // The tail may begin inside a character.
        let tail = self.stderr_tail.iter().copied().skip_while(|byte| byte & 0xC0 == 0x80);
        let tail = String::from_utf8_lossy(&tail.collect::<Vec<_>>()).into_owned();
        Some(tail).filter(|tail| !tail.is_empty())
    }

    /// Notes that the work has shown life. All that it was seen to do goes to the activity log, and
    /// the latest to the progress file.
    fn note_activity(&mut self, effects: &[Effect]) {
        let progress_at = now();
        let mut entries = String::new();
        let mut last = None;
        for effect in effects {
            match effect {
                Effect::Retrying(true) => _ = self.retrying_since.get_or_insert(progress_at),
                Effect::Retrying(false) => self.retrying_since = None,
                _ => {}
            }
            if let Effect::Activity(activity) = effect
                && self.keeps_text
            {
                entries += &logs::entry(&progress_at.to_string(), activity);
                last = Some(activity);
            }
        }
        if let Some(Activity { kind, text }) = last {
            // A follower may read this before the journal has the session that it must hide.
            self.logs.activity.append(self.concealed(&entries).as_bytes());
            let line = match kind {
                ActivityKind::Message | ActivityKind::Tool => self.concealed(text),
                _ => self.concealed(&format!("{} {text}", kind.as_str())),
            };
            self.latest = Some(summary(&line));
        }
        if let Some(file) = &self.progress {
            let activity = if self.keeps_text { self.latest.clone() } else { None };
            file.write(&LastActivity {
                progress_at: self.retrying_since.unwrap_or(progress_at),
                activity,
                retrying: self.retrying_since.is_some(),
            });
        }
    }

    fn concealed(&self, text: &str) -> String {
        concealed(text, &self.sessions.each_ref().map(Option::as_ref))
    }
}

/// Hides the ids of `sessions` in what a failure says.
pub(super) fn conceal_failure(failure: &mut Failure, sessions: &[Option<&Session>]) {
    failure.message = concealed(&failure.message, sessions);
    if let Some(tail) = &mut failure.stderr_tail {
        *tail = concealed(tail, sessions);
    }
}

fn concealed(text: &str, sessions: &[Option<&Session>]) -> String {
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
