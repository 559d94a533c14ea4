//! Fits results into one reply, and says which of them the reader then has.

use agentctl_journal::internal::{Availability, Stream};
use agentctl_journal::{ExecutionId, State};
use agentctl_runtime::documents::{Action, Advice, ExecutionDocument};
use agentctl_runtime::workspace::ChangedFiles;
use agentctl_runtime::{Call, Result};

use super::excerpt::read_on;
use super::material::{Material, Stderr, style_of, was_retried};
use super::{Brief, Output, Style};
use crate::text::{verification, words};

/// The least that is worth showing of a command whose output has to be cut.
const MIN_EXCERPT_BYTES: usize = 2000;
/// The most that is shown of the stderr of a command that has succeeded.
const STDERR_BYTES_ON_SUCCESS: usize = 1500;
const MAX_NAMED_FILES: usize = 3;

#[derive(Debug, Default)]
pub struct Layout {
    pub text: String,
    /// The results that the reader has once it has read `text`.
    pub shown: Vec<ExecutionId>,
    pub rest: Option<Rest>,
}

/// What the reader has to ask for next.
#[derive(Debug, Clone, Copy)]
pub enum Rest {
    /// The next page of an answer.
    Page { id: ExecutionId, offset: u64, total: u64 },
    /// Results that did not fit at all, beginning with this one.
    Results(ExecutionId),
}

/// A result, before its share of the room is known.
struct Block<'a> {
    result: &'a ExecutionDocument,
    heading: String,
    /// What follows the answer: stderr, warnings and suggestions.
    notes: String,
    /// The answer, if it would fit a reply of its own.
    answer: Option<String>,
}

impl Brief<'_> {
    /// The least that `result` takes of a reply. It lets a caller stop reading results early.
    pub fn least_cost(&self, result: &ExecutionDocument) -> usize {
        self.needs(&self.block(&Material::stored(result), self.room(true)))
    }

    /// Lays out as many of `results` as fit. `succeeds` is whether the command exits 0 if all do,
    /// which some tools reward with more room.
    pub fn results(
        &self,
        call: &Call,
        results: &[ExecutionDocument],
        succeeds: bool,
    ) -> Result<Layout> {
        let roomy = self.room(succeeds);
        let material = Material::gather(call, results);
        let blocks: Vec<_> = material.iter().map(|result| self.block(result, roomy)).collect();
        let needed: usize = blocks.iter().map(|block| self.needs(block)).sum();
        if needed <= roomy && !blocks.iter().any(Block::is_paged) {
            return self.lay_out(call, &blocks, roomy);
        }
        let room = self.room(false);
        self.lay_out(
            call,
            &Vec::from_iter(material.iter().map(|result| self.block(result, room))),
            room,
        )
    }

    /// One page of an answer. The notes come with the last.
    pub fn result_page(
        &self,
        call: &Call,
        result: &ExecutionDocument,
        offset: u64,
    ) -> Result<Layout> {
        let room = self.room(false);
        let mut layout = Layout::default();
        for material in Material::gather(call, std::slice::from_ref(result)) {
            self.add_page(call, &self.block(&material, room), offset, room, &mut layout)?;
        }
        Ok(layout)
    }

    fn lay_out(&self, call: &Call, blocks: &[Block<'_>], mut room: usize) -> Result<Layout> {
        // A long answer takes several replies, so it waits until nothing else is left.
        let (paged, others): (Vec<_>, Vec<_>) = blocks.iter().partition(|block| block.is_paged());
        let mut taken = Vec::new();
        let mut left = Vec::new();
        for block in others {
            if taken.is_empty() || self.needs(block) <= room {
                room = room.saturating_sub(self.needs(block));
                taken.push(block);
            } else {
                left.push(block);
            }
        }
        let cut = taken.iter().filter(|block| block.answer.is_none()).count();
        let mut layout = Layout::default();
        for block in &taken {
            let excerpt = || {
                let output = Output::answer(call, block.result)?;
                self.excerpt(&output, style_of(block.result), MIN_EXCERPT_BYTES + room / cut)
            };
            let answer = match block.answer.clone().map_or_else(excerpt, Ok) {
                Ok(answer) => {
                    layout.shown.push(block.result.id);
                    answer
                }
                // One host that cannot be reached must not hold back the other results.
                Err(error) if blocks.len() > 1 => {
                    let why = call.explain(&error).message.clone();
                    self.line(&format!("its output cannot be read, so it stays uncollected: {why}"))
                }
                Err(error) => return Err(error),
            };
            layout.text.extend([&*block.heading, &answer, &block.notes]);
        }
        match paged.first() {
            Some(first)
                if taken.is_empty()
                    || (left.is_empty() && cut == 0 && room >= 2 * MIN_EXCERPT_BYTES) =>
            {
                self.add_page(call, first, 0, room, &mut layout)?;
            }
            _ => {}
        }
        let unshown = left
            .iter()
            .chain(&paged)
            .map(|block| block.result.id)
            .find(|id| !layout.shown.contains(id));
        layout.rest = layout.rest.or(unshown.map(Rest::Results));
        Ok(layout)
    }

    fn add_page(
        &self,
        call: &Call,
        block: &Block<'_>,
        offset: u64,
        room: usize,
        layout: &mut Layout,
    ) -> Result<()> {
        let id = block.result.id;
        let output = Output::answer(call, block.result)?;
        output.check_offset(offset)?;
        let room = room.saturating_sub(self.cost(&block.heading) + self.cost(&block.notes));
        let style = if block.result.is_command() { Style::Terminal } else { Style::Verbatim };
        let (page, next) = self.page(&output, style, offset, room)?;
        layout.text.extend([&*block.heading, &page]);
        match next {
            Some(offset) => layout.rest = Some(Rest::Page { id, offset, total: output.total }),
            None => {
                layout.text += &block.notes;
                layout.shown.push(id);
            }
        }
        Ok(())
    }

    fn needs(&self, block: &Block<'_>) -> usize {
        let answer = block.answer.as_ref().map_or(MIN_EXCERPT_BYTES, |answer| self.cost(answer));
        self.cost(&block.heading) + answer + self.cost(&block.notes)
    }

    fn block<'r>(&self, material: &Material<'r>, room: usize) -> Block<'r> {
        let result = material.result;
        let outcome = result.outcome.as_ref();
        let failure = outcome.and_then(|outcome| outcome.failure.as_ref());
        let cause = if result.state == State::Cancelled { None } else { failure };
        let cause = cause.map(|failure| format!(": {}", failure.message)).unwrap_or_default();
        let heading =
            self.line(&format!("{} \"{}\" {}{cause}", result.state, result.name, result.id));

        let stored = &material.answer.bytes;
        let mut notes = String::new();
        if let Some(stderr) = &material.stderr {
            // Without any other output, stderr is the result.
            let share = room.saturating_sub(stored.len()).clamp(room / 4, room * 3 / 4);
            notes = if outcome.is_some_and(|outcome| outcome.has_ended_in_check()) {
                // The result's suggestion leads to the rest.
                self.line("the end of the check's output:")
                    + &self.start_and_end(&stderr.view, share, |_| None)
            } else if failure.is_some() {
                self.stderr(result, stderr, share)
            } else {
                self.stderr(result, stderr, share.min(STDERR_BYTES_ON_SUCCESS))
            };
        }
        notes.extend(material.changed.as_ref().map(|changed| self.line(&changed_files(changed))));
        if let Some(cause) = failure.and_then(|it| words::cause(it.cause, it.resets_at)) {
            notes += &self.line(&format!("cause: {cause}"));
        }
        if outcome.is_some_and(|outcome| outcome.availability == Availability::OmittedByPolicy) {
            notes += &self.line("its answer was not kept (--no-store-result)");
        } else if result.held_until.is_some() && failure.is_none() && stored.is_empty() {
            notes +=
                &self.line("this follow-up turn added nothing to the answer of the turn before");
        }
        if let Some(attempts @ 2..) = outcome.map(|outcome| outcome.attempts.len()) {
            notes += &self.line(&format!("this was attempt {attempts}"));
        }
        if let Some(servers) = outcome.and_then(|outcome| words::servers(&outcome.left_running)) {
            notes += &self.line(&format!("left running: {servers}"));
        }
        let has_passed = result.verification.as_ref().is_some_and(|it| it.passed);
        if has_passed && let Some(check) = verification::check(result) {
            notes += &self.line(&format!("its check {check}"));
        }
        let workspace = result.workspace.as_deref().filter(|it| it.is_worth_showing());
        notes.extend(workspace.map(|workspace| self.line(&words::workspace(workspace))));
        // Brief output reads on in the log where the journal's copy of an answer ends, so it needs
        // neither the warning about that cut nor the command that reads the log.
        let Advice { warnings, next_actions } = &result.advice;
        let warnings = warnings.iter().filter(|warning| !warning.is_about_cut_answer);
        notes.extend(warnings.map(|warning| self.warning(warning)));
        let (resume, others): (Vec<_>, Vec<_>) =
            next_actions.iter().partition(|next| matches!(next.action, Action::Resume { .. }));
        let action =
            others.into_iter().find(|next| !matches!(next.action, Action::WholeAnswer { .. }));
        notes.extend(action.into_iter().chain(resume).map(|action| self.action(action)));

        let room = room.saturating_sub(self.cost(&heading) + self.cost(&notes));
        let answer = if result.is_truncated() { None } else { self.whole(&material.answer, room) };
        Block { result, heading, notes, answer }
    }

    fn stderr(&self, result: &ExecutionDocument, stderr: &Stderr, room: usize) -> String {
        let Stderr { view, is_whole } = stderr;
        if view.bytes.trim_ascii().is_empty() {
            return String::new();
        }
        let log = |offset| self.call.map(|call| read_on(call, result.id, Stream::Stderr, offset));
        let heading = match log(0) {
            Some(all) if !is_whole => {
                format!("the end of stderr. If you need all: {}", self.command(&all))
            }
            _ if was_retried(result) => "stderr, of all its attempts:".into(),
            _ => "stderr:".into(),
        };
        let rest = |offset| if *is_whole { log(offset) } else { None };
        self.line(&heading) + &self.start_and_end(view, room, rest)
    }
}

fn changed_files(changed: &ChangedFiles) -> String {
    let files = match changed {
        ChangedFiles::Known(files) => files,
        ChangedFiles::Within(directory) => {
            return format!(
                "a file in {directory}, perhaps an ignored one, has gone since it ended"
            );
        }
        ChangedFiles::OutOfTime => {
            return "there was no time to see whether files have changed since it started".into();
        }
    };
    let named = files[..files.len().min(MAX_NAMED_FILES)].join(", ");
    let more = if files.len() > MAX_NAMED_FILES { ", …" } else { "" };
    let count = words::count(files.len(), "file has", "files have");
    format!("{count} changed since it started: {named}{more}")
}

impl Block<'_> {
    /// An agent's answer is never cut.
    fn is_paged(&self) -> bool {
        self.answer.is_none() && !self.result.is_command()
    }
}
