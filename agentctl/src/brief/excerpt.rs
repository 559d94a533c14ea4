//! The part of a long output that fits: one page of it, or its start and its real end.

use std::ops::Range;

use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{Notice, Stream, cut_at_character};
use agentctl_runtime::documents::{Action, Code, ExecutionDocument, NextAction, Problem};
use agentctl_runtime::logs::{CUT_AT, LogEnd, LogQuery};
use agentctl_runtime::{Call, Result, query};

use super::errors::first_errors;
use super::{Brief, Style, View};

/// Kept free for the line that says what was left out, which holds a command.
const GAP_BYTES: usize = 300;
/// The most room that errors from the middle take from the two ends.
const MAX_ERROR_BYTES: usize = 1000;
/// How much more than its room a page reads of output that may be mostly frames.
const FRAME_BYTES: usize = 256 << 10;

/// One stream of an execution, wherever its bytes are kept.
#[derive(Debug)]
pub struct Output<'a> {
    call: &'a Call,
    id: ExecutionId,
    stream: Stream,
    /// The start that the journal holds. The rest is in the log.
    stored: &'a [u8],
    /// Where the log goes on after `stored`. The log also has the output of earlier attempts.
    rest_at: u64,
    /// Where it begins in the log. `None` if the log may lack what the journal holds.
    start: Option<u64>,
    pub total: u64,
    /// What the logs of its execution lack.
    pub notices: Vec<Notice>,
}

impl<'a> Output<'a> {
    /// A log. With `follow`, this waits until the work has ended.
    pub fn log(call: &'a Call, id: ExecutionId, stream: Stream, follow: bool) -> Result<Self> {
        let query = LogQuery { id, stream, offset: u64::MAX, limit: 0, follow, live: false };
        let LogEnd { total_bytes: total, notices, .. } =
            query::copy_log(call, &query, &mut |_| Ok(()))?;
        Ok(Self { call, id, stream, stored: &[], rest_at: 0, start: Some(0), total, notices })
    }

    /// A patch that has been read whole, since each reading compares the files again.
    pub fn patch(call: &'a Call, id: ExecutionId, bytes: &'a [u8]) -> Self {
        let total = bytes.len() as u64;
        let stream = Stream::Diff;
        Self {
            call,
            id,
            stream,
            stored: bytes,
            rest_at: total,
            start: Some(0),
            total,
            notices: Vec::new(),
        }
    }

    /// The answer of a result. Past its first mebibyte, it is as long as the log still is.
    pub fn answer(call: &'a Call, result: &'a ExecutionDocument) -> Result<Self> {
        let id = result.id;
        let stream = Stream::Stdout;
        let stored = result.outcome.as_ref().map_or(&[][..], |outcome| &outcome.answer);
        let notices = result.outcome.as_ref().map(|it| it.notices.clone()).unwrap_or_default();
        let last = result.outcome.as_ref().and_then(|outcome| outcome.attempts.last());
        let start = last.map_or(0, |attempt| attempt.stdout_offset);
        let is_cut = notices.contains(&Notice::StdoutLogCut);
        let is_in_log = !notices.contains(&Notice::StdoutLogUnwritten) && (start == 0 || !is_cut);

        let mut total = stored.len() as u64;
        let mut rest_at = start + total;
        if result.is_truncated() {
            let logged = Self::log(call, id, stream, false)?.total;
            // If the cut has taken some of what the journal holds, the rest begins with the mark.
            // It does so too if the record has an offset from before the cut, which is past the end.
            if is_cut && ((start..rest_at).contains(&CUT_AT) || rest_at > logged) {
                rest_at = CUT_AT;
            }
            total += logged.saturating_sub(rest_at);
        }
        let start = is_in_log.then_some(start);
        Ok(Self { call, id, stream, stored, rest_at, start, total, notices })
    }

    /// An offset at the very end is refused too: its empty page would pass for the last one.
    pub fn check_offset(&self, offset: u64) -> Result<(), Problem> {
        let id = self.id;
        let total = self.total;
        let message = format!(
            "--offset {offset} is past the end of {id}, which has {total} bytes: start at 0"
        );
        let problem = Problem::new(Code::Usage, "offset_past_end", message)
            .about(id)
            .detail("total_bytes", total);
        if offset == 0 || offset < total { Ok(()) } else { Err(problem) }
    }

    /// About `limit` bytes from `offset`, starting and ending between characters, and their offset.
    fn read(&self, offset: u64, limit: usize) -> Result<(u64, Vec<u8>)> {
        // A character that `offset` cuts began up to three bytes earlier.
        let from = offset.saturating_sub(3);
        let before = (offset - from) as usize;
        let mut bytes = self.bytes(from, limit + 3)?;
        let start = cut_at_character(&bytes, before).len();
        Ok((from + start as u64, bytes.split_off(start)))
    }

    /// The command that pages through it from `offset`.
    pub fn read_on(&self, offset: u64) -> NextAction {
        match self.start {
            Some(start) => read_on(self.call, self.id, self.stream, start + offset),
            None => {
                let page = Action::AnswerPage { id: self.id, offset, checks: Vec::new() };
                self.call.suggest().offer("Read on", page)
            }
        }
    }

    /// All of it, as it is to be shown.
    pub fn view(&self, style: Style) -> Result<View> {
        Ok(View::new(&self.bytes_from(0)?, 0, style))
    }

    /// Every byte from `offset` to the end.
    pub fn bytes_from(&self, offset: u64) -> Result<Vec<u8>> {
        self.bytes(offset, (self.total - offset) as usize)
    }

    fn bytes(&self, offset: u64, limit: usize) -> Result<Vec<u8>> {
        if (offset + limit as u64).min(self.total) <= self.stored.len() as u64 {
            return Ok(cut_at_character(&self.stored[offset as usize..], limit).into());
        }
        let mut bytes = self.stored.get(offset as usize..).unwrap_or_default().to_vec();
        let from = self.rest_at + offset.saturating_sub(self.stored.len() as u64);
        let wanted = (limit - bytes.len()) as u64;
        let (rest, _) = query::read_log(self.call, self.id, self.stream, from, wanted)?;
        bytes.extend(rest);
        Ok(bytes)
    }
}

pub(super) fn read_on(call: &Call, id: ExecutionId, stream: Stream, offset: u64) -> NextAction {
    call.suggest().offer("Read on", Action::Log { id, stream, offset: Some(offset), follow: false })
}

impl Brief<'_> {
    /// The page that starts at `offset`, and the offset of the next one unless it is the last.
    pub fn page(
        &self,
        output: &Output<'_>,
        style: Style,
        offset: u64,
        room: usize,
    ) -> Result<(String, Option<u64>)> {
        let spare = if style == Style::Verbatim { MAX_CHARACTER_BYTES } else { FRAME_BYTES };
        let (offset, bytes) =
            output.read(offset, room.saturating_add(spare).min(output.total as usize))?;
        let is_last = offset + bytes.len() as u64 >= output.total;
        let view = View::new(&bytes, offset, style);
        let (text, shown) = self.fit(&view, 0..view.bytes.len(), room, End::Start, !is_last);
        let next = view.offset_of(shown.end);
        Ok((text, (next < output.total).then_some(next)))
    }

    /// All of `output` if it fits, and else its start and its end.
    pub fn excerpt(&self, output: &Output<'_>, style: Style, room: usize) -> Result<String> {
        Ok(self.start_and_end(&output.view(style)?, room, |offset| Some(output.read_on(offset))))
    }

    /// All of `view`, unless that costs more than `room`.
    pub(super) fn whole(&self, view: &View, room: usize) -> Option<String> {
        // Dropping colours may shorten a text, but not so much that a far longer one would fit.
        let text = (view.bytes.len() / 2 <= room).then(|| self.show(view, 0..view.bytes.len()))?;
        (self.cost(&text) <= room).then_some(text)
    }

    /// All of `view` if it fits. Otherwise its two ends, and the first errors between them.
    /// `read_on` gives the command that shows the output from an offset on.
    pub fn start_and_end(
        &self,
        view: &View,
        room: usize,
        read_on: impl Fn(u64) -> Option<NextAction>,
    ) -> String {
        if let Some(whole) = self.whole(view, room) {
            return whole;
        }
        let room = room.saturating_sub(GAP_BYTES + self.command_overhead());
        // The errors are sought between ends that leave room for them. If there are none, the ends
        // get that room too.
        let for_errors = MAX_ERROR_BYTES.min(room / 2);
        let (_, widest_middle, _) = self.ends(view, room - for_errors);
        let errors = self.errors(view, widest_middle, for_errors);
        let taken = if errors.is_empty() { 0 } else { for_errors };
        let (head, middle, tail) = self.ends(view, room - taken);
        let from = view.offset_of(middle.start);
        let left_out = view.offset_of(middle.end).saturating_sub(from);
        let command = read_on(from).map(|it| format!(" If you need them: {}", self.command(&it)));
        let gap = format!("{left_out} bytes are left out here.{}", command.unwrap_or_default());
        head + &self.line(&gap) + &errors + &tail
    }

    /// The start, the range that is left out, and the end. The end gets more of the room, because
    /// that is where a command gives its verdict.
    fn ends(&self, view: &View, room: usize) -> (String, Range<usize>, String) {
        let length = view.bytes.len();
        let (head, first) = self.fit(view, 0..length, room / 3, End::Start, true);
        let (tail, last) = self.fit(view, first.end..length, room - room / 3, End::End, true);
        (head, first.end..last.start, tail)
    }

    /// As many of the first errors in `range` as fit, between two lines of ours.
    fn errors(&self, view: &View, range: Range<usize>, room: usize) -> String {
        if view.style == Style::Verbatim {
            return String::new();
        }
        let heading = self.line("these of them look like errors:");
        let closing = self.line("it ends:");
        let room = room.saturating_sub(self.cost(&heading) + self.cost(&closing));
        let errors = first_errors(&view.bytes[range], room, |error| self.cost(&self.quote(error)));
        let errors: String = errors.iter().map(|error| self.quote(error)).collect();
        if errors.is_empty() { errors } else { heading + &errors + &closing }
    }

    fn show(&self, view: &View, Range { mut start, end }: Range<usize>) -> String {
        let quote = |part: Range<usize>| self.quote(&String::from_utf8_lossy(&view.bytes[part]));
        let mut text = String::new();
        for (at, lines) in view.routine_within(start..end) {
            text += &quote(start..at);
            text += &self.line(&format!("{lines} more such lines are only in the log"));
            start = at;
        }
        text + &quote(start..end)
    }

    /// Shows as much of one end of `range` as costs no more than `room`, but at least a character.
    /// Returns that, and the range that it stands for. `goes_on` says that there is more beyond
    /// `range`, so that even all of it should stop at a line break.
    fn fit(
        &self,
        view: &View,
        range: Range<usize>,
        room: usize,
        end: End,
        goes_on: bool,
    ) -> (String, Range<usize>) {
        let bytes = &view.bytes[range.clone()];
        let mut length = bytes.len().min(room.max(MAX_CHARACTER_BYTES));
        loop {
            let is_cut = length < bytes.len() || goes_on;
            let taken = if is_cut { end.take(bytes, length).len() } else { length };
            let part = match end {
                End::Start => range.start..range.start + taken,
                End::End => range.end - taken..range.end,
            };
            let text = self.show(view, part.clone());
            let cost = self.cost(&text);
            if cost <= room || length <= MAX_CHARACTER_BYTES {
                return (text, part);
            }
            // Escapes and line breaks have made it longer, by about this ratio.
            length = (taken * room / cost).max(MAX_CHARACTER_BYTES);
        }
    }
}

const MAX_CHARACTER_BYTES: usize = 4;

#[derive(Debug, Clone, Copy)]
enum End {
    Start,
    End,
}

impl End {
    /// At most `length` bytes of this end: whole lines if that loses little, else whole characters.
    fn take(self, bytes: &[u8], length: usize) -> &[u8] {
        let is_break = |&byte: &u8| byte == b'\n';
        match self {
            Self::Start => {
                let part = cut_at_character(bytes, length);
                let last = part.iter().rposition(is_break).filter(|&at| at >= length * 3 / 4);
                last.map_or(part, |at| &part[..=at])
            }
            Self::End => {
                let part = &bytes[bytes.len() - length..];
                let first = part.iter().position(is_break).filter(|&at| at < length / 4);
                let inside_character = part.iter().take(3).take_while(|&byte| byte & 0xC0 == 0x80);
                &part[first.map_or(inside_character.count(), |at| at + 1)..]
            }
        }
    }
}
