//! The command line's outer layer: the global flags, and what happens when parsing fails.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use agentctl_journal::internal::{Digest, Name};
use agentctl_runtime::call::environment::Environment;
use agentctl_runtime::call::program;
use agentctl_runtime::documents::Problem;
use agentctl_runtime::{Call, NamedCaller, Options, Runtime};
use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::commands::Command;
use crate::output::{Format, Reply};
use crate::{args, help};

/// Records the work that coding agents start, and sees to it that somebody collects the result.
#[derive(Debug, Parser)]
#[command(name = "agentctl", version, max_term_width = 100)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    globals: Globals,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Global options")]
struct Globals {
    /// The journal file [default: ~/.local/state/agentctl/journal.redb]
    #[arg(long, global = true, value_name = "FILE")]
    journal: Option<PathBuf>,
    /// The config file [default: ~/.config/agentctl/config.json]
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The profile of the config to use
    #[arg(long, global = true, value_name = "NAME")]
    profile: Option<String>,
    /// The form of the output [default: text on a terminal, else json]
    #[arg(long, global = true, value_name = "FORM")]
    output: Option<Format>,
    /// The same as --output json
    #[arg(long, global = true)]
    json: bool,
    /// How long to wait for other writers of the journal [default: 120s]
    #[arg(long, global = true, value_name = "DURATION", value_parser = args::duration)]
    journal_busy_budget: Option<Duration>,
    /// The agent CLI that is calling, such as claude
    #[arg(long, global = true, value_name = "NAME", help_heading = help::CALLER_FLAGS)]
    provider: Option<Name>,
    /// The calling session's id, with --provider
    #[arg(long, global = true, value_name = "ID", help_heading = help::CALLER_FLAGS)]
    native_session_id: Option<String>,
    /// The calling session's hash, with --provider
    #[arg(long, global = true, value_name = "sha256:HEX", help_heading = help::CALLER_FLAGS)]
    caller: Option<Digest>,
    /// The calling subagent's hash, as `identity` shows it
    #[arg(long, global = true, value_name = "sha256:HEX", help_heading = help::CALLER_FLAGS)]
    subagent: Option<Digest>,
}

/// Returns the command to run, or else the help or the error to print.
pub fn parse(argv: &[OsString]) -> Result<(Command, Call, Format), (Box<Reply>, Format)> {
    let refuse = |error: Problem| (Box::new(Reply::from(error)), Format::asked_for(argv));
    let parsed = parse_narrowly(argv).map_or_else(|| Cli::try_parse_from(argv), Ok);
    let Cli { command, globals } = parsed.map_err(|error| match error.kind() {
        ErrorKind::DisplayHelp => {
            (Box::new(Reply::raw(help::render(Cli::command(), argv))), Format::Content)
        }
        ErrorKind::DisplayVersion => (Box::new(Reply::raw(error.to_string())), Format::Content),
        ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand | ErrorKind::MissingSubcommand => {
            let refusal = Problem::usage("missing_command", "name a command: --help lists them");
            let (mut reply, format) = refuse(refusal);
            reply.content =
                help::render(Cli::command(), &[argv, &["--help".into()]].concat()).into();
            (reply, format)
        }
        _ => refuse(Problem::usage("invalid_arguments", explain(error, argv))),
    })?;
    let streams = command.streams() && !globals.json && globals.output.is_none();
    let format = Format::choose(command.wants_content() || streams, globals.json, globals.output)
        .map_err(refuse)?;
    let Globals { journal, config, profile, journal_busy_budget: busy_budget, .. } = globals;
    let invoked_as = argv.first().map(Into::into);
    let options = Options { journal, config, profile, busy_budget, invoked_as };
    let environment = Environment::of_this_process();
    let runtime = Runtime::new(program::own_path(), options, &environment)
        .map_err(|error| refuse(error.explain()))?;
    let mut call = runtime.call(environment);
    let Globals { provider, native_session_id: session_id, caller: digest, subagent, .. } = globals;
    call.named = NamedCaller { provider, session_id, digest, subagent };
    call.stdout = agentctl_runtime::platform::file_identity(std::io::stdout());
    Ok((command, call, format))
}

/// Parses with only the commands that `argv` names. clap copies every global flag into every command
/// that it knows, which is a fifth of a short command's time. Help and errors need the whole parser.
fn parse_narrowly(argv: &[OsString]) -> Option<Cli> {
    let all = Command::augment_subcommands(clap::Command::default());
    let named = named_commands(&all, argv).cloned();
    let parser = Globals::augment_args(clap::Command::default().subcommands(named));
    Cli::from_arg_matches_mut(&mut parser.try_get_matches_from(argv).ok()?).ok()
}

fn named_commands<'a>(
    parser: &'a clap::Command,
    argv: &'a [OsString],
) -> impl Iterator<Item = &'a clap::Command> {
    parser.get_subcommands().filter(|command| argv.iter().any(|word| word == command.get_name()))
}

/// clap's own message, with a better tip for commands and flags that people know from other tools.
fn explain(mut error: clap::Error, argv: &[OsString]) -> String {
    let word = |kind| error.get(kind).map(ToString::to_string).unwrap_or_default();
    let has = |command: &str| argv.iter().any(|word| word == command);
    let tip = match (word(ContextKind::InvalidSubcommand).as_str(), word(ContextKind::InvalidArg)) {
        ("ls" | "list" | "ps", _) => Some("`recent` lists executions, and `inbox` what needs you"),
        ("kill" | "stop", _) => Some("`cancel` stops work"),
        (_, stray) if error.kind() == ErrorKind::UnknownArgument => match stray.as_str() {
            "--all" if has("cancel") => Some("--children stops all that you have launched"),
            _ if has("run") && !stray.starts_with('-') => Some("put `--` before the program"),
            _ => None,
        },
        _ => None,
    };
    if let Some(tip) = tip {
        error.remove(ContextKind::SuggestedSubcommand);
        error.remove(ContextKind::SuggestedArg);
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
    }
    drop_hidden_commands(&mut error);
    replace_hidden_flag(&mut error, argv);
    error.to_string().trim_start_matches("error: ").trim().into()
}

/// clap suggests any command of a similar name, even one that only agentctl itself may run.
fn drop_hidden_commands(error: &mut clap::Error) {
    const KIND: ContextKind = ContextKind::SuggestedSubcommand;
    let Some(ContextValue::Strings(mut names)) = error.remove(KIND) else { return };
    let cli = Cli::command();
    names.retain(|name| !cli.find_subcommand(name).is_some_and(clap::Command::is_hide_set));
    if !names.is_empty() {
        error.insert(KIND, ContextValue::Strings(names));
    }
}

/// clap also suggests flags that the help does not show. An alias gives way to the flag's own name.
fn replace_hidden_flag(error: &mut clap::Error, argv: &[OsString]) {
    const KIND: ContextKind = ContextKind::SuggestedArg;
    let Some(ContextValue::String(suggested)) = error.get(KIND) else { return };
    let name = suggested.trim_start_matches('-');
    let has_name = |flag: &&clap::Arg| {
        flag.get_long() == Some(name) || flag.get_all_aliases().is_some_and(|it| it.contains(&name))
    };
    let mut cli = Cli::command();
    // A command gets its flags only when it is built.
    cli.build();
    let mut flags = named_commands(&cli, argv).flat_map(clap::Command::get_arguments);
    let Some(flag) = flags.find(has_name) else { return };
    error.remove(KIND);
    if !flag.is_hide_set()
        && let Some(long) = flag.get_long()
    {
        error.insert(KIND, ContextValue::String(format!("--{long}")));
    }
}

/// Whether a command line that cannot be parsed was meant for `hook`.
pub fn names_hook(argv: &[OsString]) -> bool {
    let cli = Cli::command();
    let takes_value = |word: &OsString| {
        let long = word.to_str().and_then(|word| word.strip_prefix("--"));
        let mut flags = cli.get_arguments().filter(|flag| flag.get_action().takes_values());
        long.is_some() && flags.any(|flag| flag.get_long() == long)
    };
    let own = argv.windows(2).take_while(|pair| pair[1] != "--");
    let commands = own.filter(|pair| cli.find_subcommand(&pair[1]).is_some());
    // A flag's value counts only if nothing else does: it may have swallowed the command.
    commands.min_by_key(|pair| takes_value(&pair[0])).is_some_and(|pair| pair[1] == "hook")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_parser_is_consistent() {
        Cli::command().debug_assert();
    }

    #[test]
    fn a_sound_command_line_never_needs_the_whole_parser() {
        for line in [
            "agentctl identity",
            "agentctl --profile run --json inbox --label status",
            "agentctl hook stop --provider claude",
            "agentctl run --name await -- cancel --help",
        ] {
            let argv: Vec<OsString> = line.split(' ').map(Into::into).collect();
            let whole = Cli::try_parse_from(&argv).unwrap();
            assert_eq!(format!("{:?}", parse_narrowly(&argv)), format!("{:?}", Some(whole)));
        }
    }
}
