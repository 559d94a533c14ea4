//! A script that the prompt itself carries.

use crate::conversation::count_replies;
use crate::wire::subagent;
use crate::{Conversation, Entry, Outage, Reply};

/// Plays the directives in the latest user message that has any, one for each reply.
///
/// | Directive | Reply |
/// |---|---|
/// | `[[sh COMMAND]]` | runs the command |
/// | `[[bg COMMAND]]` | runs the command in the background |
/// | `[[tool NAME JSON]]` | calls one of the CLI's own tools |
/// | `[[mcp TOOL JSON]]` | calls a tool of agentctl's MCP server |
/// | `[[cut TEXT]]`, `[[filtered TEXT]]` | says the text, and stops at the output limit or a filter |
/// | `[[say TEXT]]` | answers, which ends the turn |
/// | `[[structured JSON]]` | gives Claude Code an answer for its `--json-schema` |
/// | `[[long BYTES LAST LINE]]` | answers with a [`long_text`], which ends the turn |
/// | `[[subagent PROMPT]]` | starts a subagent and waits for it, which takes Codex two replies |
/// | `[[spawn PROMPT]]` | starts a subagent in the background |
/// | `[[fail STATUS]]` | fails with that HTTP status |
/// | `[[outage NAME]]` | meets an [`Outage`], such as `out-of-credit` or `usage-limit RESETS_AT` |
/// | `[[hang]]` | never answers |
///
/// A subagent plays the directives in its prompt. In a terminal, Claude Code runs every subagent in
/// the background, and starts a turn when it ends.
///
/// Directives after a `say` are played if the conversation goes on, as it does when a hook
/// blocks. When none is left the answer is `done`. Brackets nest, so a command can hand
/// directives to another agent.
pub fn follow_directives(conversation: &Conversation) -> Reply {
    match progress(conversation) {
        Progress::Next(reply) => reply,
        Progress::Finished { .. } => Reply::say("done"),
    }
}

/// A text of at least `bytes` bytes: numbered lines, and then `last_line`.
///
/// No two lines are alike, so a test can tell which part of the text was cut.
pub fn long_text(bytes: usize, last_line: &str) -> String {
    let mut text = String::new();
    for number in 1.. {
        if text.len() + last_line.len() >= bytes {
            break;
        }
        text += &format!("This is line {number} of a long answer.\n");
    }
    text + last_line
}

/// How far the latest script has been played.
pub(crate) enum Progress<'a> {
    Next(Reply),
    /// `rest` starts at the script's last reply. It is the whole history if there is no script.
    Finished {
        rest: &'a [Entry],
    },
}

pub(crate) fn progress(conversation: &Conversation) -> Progress<'_> {
    let entries = conversation.entries.as_slice();
    let latest_script = entries.iter().enumerate().rev().find_map(|(index, entry)| {
        let Entry::User(text) = entry else { return None };
        let script = parse(text);
        (!script.is_empty()).then_some((&entries[index..], script))
    });
    let Some((played, mut script)) = latest_script else {
        return Progress::Finished { rest: entries };
    };
    if !subagent::needs_wait(&conversation.tools) {
        script.retain(|reply| *reply != Reply::WaitForSubagent);
    }
    match (0..played.len()).find(|&end| count_replies(&played[..=end]) == script.len()) {
        Some(last_reply) => Progress::Finished { rest: &played[last_reply..] },
        None => Progress::Next(script.swap_remove(count_replies(played))),
    }
}

fn parse(mut text: &str) -> Vec<Reply> {
    let mut script = Vec::new();
    while let Some((_, opened)) = text.split_once("[[") {
        let Some((directive, rest)) = split_at_close(opened) else { break };
        script.extend(parse_directive(directive).unwrap_or_default());
        text = rest;
    }
    script
}

/// Splits at the first `]]` that closes no bracket opened within `text`.
fn split_at_close(text: &str) -> Option<(&str, &str)> {
    let mut depth = 0_usize;
    for (index, character) in text.char_indices() {
        match character {
            '[' => depth += 1,
            ']' if depth > 0 => depth -= 1,
            ']' if text[index..].starts_with("]]") => {
                return Some((&text[..index], &text[index + 2..]));
            }
            _ => {}
        }
    }
    None
}

/// Unknown words are passed over, because CLIs add bracketed text of their own.
fn parse_directive(directive: &str) -> Option<Vec<Reply>> {
    let subagent = |prompt: &str, background| Reply::Subagent { prompt: prompt.into(), background };
    Some(match directive.split_once(char::is_whitespace).unwrap_or((directive, "")) {
        ("sh", command) => vec![Reply::shell(command)],
        ("bg", command) => vec![Reply::Background(command.into())],
        ("tool", call) => {
            let (name, arguments) = call.split_once(' ')?;
            vec![Reply::Tool(name.into(), arguments.parse().ok()?)]
        }
        ("mcp", call) => {
            let (tool, arguments) = call.split_once(' ')?;
            vec![Reply::mcp(tool, arguments.parse().ok()?)]
        }
        ("cut", text) => vec![Reply::Cut(text.into())],
        ("filtered", text) => vec![Reply::Filtered(text.into())],
        ("say", text) => vec![Reply::say(text)],
        ("structured", answer) => vec![Reply::Structured(answer.parse().ok()?)],
        ("long", arguments) => {
            let (bytes, last_line) = arguments.split_once(' ')?;
            vec![Reply::Say(long_text(bytes.parse().ok()?, last_line))]
        }
        ("subagent", prompt) => vec![subagent(prompt, false), Reply::WaitForSubagent],
        ("spawn", prompt) => vec![subagent(prompt, true)],
        ("fail", status) => vec![Reply::Fail(status.parse().ok()?)],
        ("outage", words) => vec![Reply::Outage(Outage::parse(words)?)],
        ("hang", "") => vec![Reply::Hang],
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn directives_nest_and_other_text_is_passed_over() {
        assert_eq!(
            parse("é [[wiki]] [[sh agent '[[say a[0]]]']] [[fail 429]][[hang]] [[say open"),
            [Reply::shell("agent '[[say a[0]]]'"), Reply::Fail(429), Reply::Hang]
        );
    }

    #[test]
    fn a_long_answer_has_its_size_and_ends_with_its_last_line() {
        let [Reply::Say(text)] = &parse("[[long 60000 The end.]]")[..] else { panic!() };
        assert!((60_000..60_050).contains(&text.len()), "{}", text.len());
        assert_eq!(text.lines().last(), Some("The end."));
    }

    #[test]
    fn a_script_goes_on_after_a_block_until_a_new_one_replaces_it() {
        let mut conversation = Conversation::default();
        let mut reply_after = |entries: &[Entry]| {
            conversation.entries.extend_from_slice(entries);
            follow_directives(&conversation)
        };
        let user = |text: &str| Entry::User(text.into());
        let said = |text: &str| Entry::Assistant(text.into());
        let ran = [Entry::ShellCall("ls".into()), Entry::ShellResult("[[say no]]".into())];

        assert_eq!(reply_after(&[user("[[sh ls]] [[say a]] [[say b]]")]), Reply::shell("ls"));
        assert_eq!(reply_after(&ran), Reply::say("a"));
        assert_eq!(reply_after(&[said("a"), user("blocked")]), Reply::say("b"));
        assert_eq!(reply_after(&[said("b"), user("blocked")]), Reply::say("done"));
        assert_eq!(reply_after(&[said("done"), user("[[say c]]")]), Reply::say("c"));
    }
}
