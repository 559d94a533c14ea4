//! The words that bring an agent back to its children.

use std::fmt::Write as _;

use agentctl_journal::internal::{ChildSummary, ExecutionId};

use crate::inert::{inert_command, inert_name};

/// The arguments that collect all of a caller's children.
pub const COLLECT_ALL: [&str; 4] = ["await", "--children", "--output", "brief"];

/// Tells an agent that it may end its turn while its work runs. The skill quotes these words.
pub const WAKE_PROMISE: &str = "you will be woken";

/// Linux limits one argument to 128 KiB, its terminator included.
const MAX_ARGUMENT_BYTES: usize = (128 << 10) - 1;

/// The arguments with which a program collects a child, after whatever names the program and the journal.
pub fn collect_args(id: ExecutionId) -> [String; 4] {
    ["await".into(), id.to_string(), "--content".into(), "--follow".into()]
}

/// Any prompt that names children. Every one is written through this, so that it holds only IDs,
/// states and inert names, and fits the route that carries it.
#[derive(derive_more::Debug)]
pub struct ChildrenPrompt<'a> {
    /// What comes before the list. Spell a command in it with [`inert_command`].
    pub opening: String,
    /// The start of a command line that reaches the right journal from anywhere.
    pub agentctl: &'a [String],
    /// What comes after the list.
    pub closing: &'a str,
    /// Whether the route carries this text whole.
    #[debug(skip)]
    pub fits: &'a dyn Fn(&str) -> bool,
}

/// A prompt, ready to send.
#[derive(Debug)]
pub struct Written {
    pub text: String,
    /// How many of the children it names, from the first on. The rest are a count.
    pub listed: usize,
}

impl ChildrenPrompt<'_> {
    /// Names as many of `children` as fit, and at least one. `total` counts unlisted ones too.
    pub fn write(&self, children: &[ChildSummary], total: usize) -> Written {
        let item = |ChildSummary { id, name, state, .. }: &ChildSummary| {
            let id = id.to_string();
            let collect = ["await", &id, "--follow", "--output", "brief"];
            let command = inert_command(self.agentctl.iter().map(String::as_str).chain(collect));
            format!("- {} ({state})\n  {command}\n", inert_name(name))
        };
        // Very long paths can leave no room for a child's own command. The one for all still works.
        let bare = |ChildSummary { id, state, .. }: &ChildSummary| format!("- {id} ({state})\n");
        let written = self.longest(&children.iter().map(item).collect::<Vec<_>>(), total);
        if (self.fits)(&written.text) {
            return written;
        }
        self.longest(&children.iter().map(bare).collect::<Vec<_>>(), total)
    }

    /// As [`Self::write`], for lines that the caller has written, one for each child.
    pub fn longest(&self, items: &[String], total: usize) -> Written {
        let with = |listed: usize| {
            let mut text = self.opening.clone() + &items[..listed].concat();
            if total > listed {
                let _ = writeln!(text, "- and {} more", total - listed);
            }
            Written { text: text + self.closing, listed }
        };
        // An item is longer than the count that it may replace, so the text only grows.
        let counts: Vec<_> = (1..=items.len()).collect();
        let fitting = counts.partition_point(|&listed| (self.fits)(&with(listed).text));
        with(fitting.max(1).min(items.len()))
    }
}

/// Offers the command that collects all children, and leads over to the list. It comes first because
/// it also reaches the children that are only counted.
pub fn offer_all(command: &str) -> String {
    format!("Wait for all of it at once:\n  {command}\n\nOr run the command under each item:\n\n")
}

/// Goes before an offer of commands, for an agent whose sandbox keeps them from collecting.
pub fn offer_tool(only_ready: bool) -> String {
    let call = await_tool_call(only_ready);
    format!("In a sandbox, {call} in place of the commands below, which cannot collect there. ")
}

/// The words that tell an agent to collect all of its children with a tool.
pub fn await_tool_call(only_ready: bool) -> String {
    let arguments = if only_ready { r#"{"ready":true}"# } else { "{}" };
    format!("call agentctl's MCP tool await with {arguments}")
}

/// The prompt of the one turn that a forgetful parent gets, when its route is not known. It can be
/// passed as an argument.
pub fn reminder(agentctl: &[String], children: &[ChildSummary], total: usize) -> String {
    reminder_that(&|text| text.len() <= MAX_ARGUMENT_BYTES, agentctl, "", children, total)
}

/// As [`reminder`], for a route that carries whatever `fits`. `advice` comes before the commands.
pub fn reminder_that(
    fits: &dyn Fn(&str) -> bool,
    agentctl: &[String],
    advice: &str,
    children: &[ChildSummary],
    total: usize,
) -> String {
    // No journal's path: the turn has it in its environment, and Gemini CLI denies a command that
    // repeats a path from the output of an earlier one, such as a launch's receipt.
    let program = agentctl.first().map(String::as_str);
    let has_ended = children.len() == total && children.iter().all(|it| it.state.is_terminal());
    let news = if has_ended { " All of it has ended, and the list below says how." } else { "" };
    let opening = format!(
        "You ended your turn without collecting work that you started.{news} Its results are lost \
         unless you collect them now. {advice}{}",
        offer_all(&inert_command(program.into_iter().chain(COLLECT_ALL))),
    );
    let closing = "\nIf a wait is cut off or times out, run it again: the work goes on. If any of \
                   the work failed, say so. Then give your final answer. No second reminder will \
                   come.\n";
    ChildrenPrompt { opening, agentctl, closing, fits }.write(children, total).text
}
