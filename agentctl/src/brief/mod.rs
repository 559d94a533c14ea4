//! `--output brief`: plain text for a model, made to fit the shell tool that carries it.
//!
//! Every line that agentctl itself says starts with [`MARK`], except a command, which follows such
//! a line. The mark never appears in anybody else's text, so no result can pass for a heading.

mod errors;
mod excerpt;
mod foreign;
mod material;
mod requests;
mod results;
mod terminal;
mod tool_call;
mod view;

use agentctl_guard::internal::shell_line;
use agentctl_runtime::Call;
use agentctl_runtime::ToolLimits;
use agentctl_runtime::documents::{Code, NextAction, Problem, Warning};

pub use self::excerpt::Output;
use self::foreign::{MARK, escape, fold};
pub use self::requests::keep_answers_to_shown;
pub use self::results::{Layout, Rest};
pub use self::view::{Style, View};

/// A message may quote 8 KiB of a failure, which would crowd out the rest.
const MAX_MESSAGE_BYTES: usize = 1200;
/// A reply has this many warnings at most, and as many commands.
pub const MAX_NOTES: usize = 6;
/// Kept free for what follows the results: an error, a warning, and a command or two.
const TRAILER_BYTES: usize = 700;

/// Writes brief text for one caller.
#[derive(Debug, Clone, Copy)]
pub struct Brief<'a> {
    /// `None` if the command line could not be parsed, and then nothing is suggested.
    call: Option<&'a Call>,
    limits: ToolLimits,
}

impl<'a> Brief<'a> {
    pub fn new(call: Option<&'a Call>, limits: ToolLimits) -> Self {
        Self { call, limits }
    }

    /// For the caller's tool or, if that is unknown, for every known one.
    pub fn of(call: &'a Call) -> Self {
        Self::new(
            Some(call),
            call.tool_limits().unwrap_or_else(|| ToolLimits::tightest(&call.environment)),
        )
    }

    /// Keeps `bytes` free for other output.
    pub fn leaving(self, bytes: usize) -> Self {
        Self { limits: self.limits.less(bytes), ..self }
    }

    /// Uses `bytes` in place of the tool's own limits on size.
    pub fn with_max_bytes(mut self, bytes: usize) -> Self {
        // No reply comes near this, and sums of costs then cannot overflow.
        let bytes = bytes.min(1 << 30);
        self.limits.bytes = bytes;
        self.limits.bytes_on_failure = bytes;
        self
    }

    /// How much [`Self::cost`] the body of a reply may have.
    pub fn room(&self, succeeds: bool) -> usize {
        let bytes = if succeeds { self.limits.bytes } else { self.limits.bytes_on_failure };
        bytes.saturating_sub(TRAILER_BYTES + 2 * self.command_overhead())
    }

    /// The size of the program and the global flags in a command, which may hold long paths.
    fn command_overhead(&self) -> usize {
        let program =
            |call: &Call| shell_line(call.suggest().shortest().iter().map(String::as_str));
        self.call.map_or(0, |call| program(call).len() + " --output brief".len())
    }

    /// The size of `text` in bytes. Where lines are limited too, a short line counts as its share
    /// of the whole, so one number keeps both limits.
    fn cost(&self, text: &str) -> usize {
        let least = self.limits.lines.map_or(1, |lines| self.limits.bytes.div_ceil(lines));
        text.split_inclusive('\n').map(|line| line.len().max(least)).sum()
    }

    /// Somebody else's text, ending in a newline unless it is empty.
    pub fn quote(&self, text: &str) -> String {
        fold(&escape(text), self.limits.line_bytes)
    }

    /// A line of agentctl's own. `text` may hold a name or a message from elsewhere.
    pub fn line(&self, text: &str) -> String {
        let mut text = escape(text).trim_end().replace('\n', " ");
        if text.len() > MAX_MESSAGE_BYTES {
            let start = MAX_MESSAGE_BYTES / 2;
            let end = text.len() - MAX_MESSAGE_BYTES / 2;
            text.replace_range(
                text.floor_char_boundary(start)..text.ceil_char_boundary(end),
                " … ",
            );
        }
        fold(&format!("{MARK} {text}"), self.limits.line_bytes)
    }

    /// A suggested command, as short as the caller's environment allows, and in brief form itself.
    /// A client of the MCP server is offered the tool that does the same, if there is one.
    fn command(&self, next: &NextAction) -> String {
        if self.call.is_some_and(|call| call.client.is_some())
            && let Some(tool_call) = tool_call::spell(&next.action)
        {
            return tool_call;
        }
        let shortest = self.call.map(|call| call.suggest().shortest_in_brief(next));
        shell_line(shortest.as_ref().unwrap_or(&next.argv).iter().map(String::as_str))
    }

    pub fn action(&self, action: &NextAction) -> String {
        format!("{}  {}\n", self.line(&format!("{}:", action.label)), self.command(action))
    }

    /// A command that the reader may not need. It stands inside a line, so that it is not taken for
    /// the next step.
    pub fn aside(&self, purpose: &str, action: &NextAction) -> String {
        self.line(&format!("{purpose}: {}", self.command(action)))
    }

    pub fn warnings(&self, warnings: &[Warning]) -> String {
        warnings.iter().take(MAX_NOTES).map(|warning| self.warning(warning)).collect()
    }

    fn warning(&self, warning: &Warning) -> String {
        self.line(&format!("warning: {} ({})", warning.message, warning.code))
    }

    pub fn problem(&self, problem: &Problem) -> String {
        let kind = if problem.code == Code::Timeout { "not done yet" } else { "error" };
        self.line(&format!("{kind}: {} ({})", problem.message, problem.details.diagnostic_code))
            + &self.requests(&problem.requests())
    }

    /// The text form of any other document, without its middle if it is longer than `room`.
    pub fn document(&self, text: &str, room: usize) -> String {
        self.start_and_end(&View::new(text.as_bytes(), 0, Style::Verbatim), room, |_| None)
    }
}
