//! Help, man pages and completions: the parser, with examples added.
//!
//! Examples are added only once help has been asked for, so no other command pays for them.

mod examples;
mod groups;
#[cfg(test)]
mod tests;

use std::ffi::OsString;
use std::io;

use clap::Command;
use clap::builder::StyledStr;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, roman};

use crate::text;

/// The heading of the flags that name a caller. A person hardly needs them, so `-h` leaves them out.
pub const CALLER_FLAGS: &str = "Naming the caller";

/// A command that a person can ask about.
#[derive(Debug)]
pub struct Topic {
    /// What follows `agentctl`, such as `data export`.
    pub words: String,
    command: Command,
}

/// The help that `argv` asks for.
pub fn render(mut parser: Command, argv: &[OsString]) -> String {
    // Until it is built, a command need not know its own subcommands.
    parser.build();
    let is_short = argv.iter().any(|word| word == "-h");
    let help = with_help(parser, "", is_short).try_get_matches_from(argv).err();
    let help = help.map(|help| help.render()).unwrap_or_default();
    if text::colours(&io::stdout()) { help.ansi().to_string() } else { help.to_string() }
}

fn words_of(parent: &str, subcommand: &Command) -> String {
    format!("{parent} {}", subcommand.get_name()).trim_start().into()
}

/// Gives `command` and its subcommands their help. That is rendered from a copy, because a command
/// whose arguments have been reordered since it was built can no longer parse them.
fn with_help(command: Command, words: &str, is_short: bool) -> Command {
    if examples::of(words).next().is_none() {
        return command;
    }
    let help = with_globals_last(command.clone(), is_short)
        .help_template(template(&command, words))
        .render_help();
    command.override_help(help).mut_subcommands(|subcommand| {
        let words = words_of(words, &subcommand);
        with_help(subcommand, &words, is_short)
    })
}

fn with_globals_last(mut command: Command, is_short: bool) -> Command {
    let globals = command.get_arguments().filter(|flag| flag.is_global_set());
    for id in Vec::from_iter(globals.map(|flag| flag.get_id().clone())) {
        // Changing an argument also moves it to the end.
        command = command.mut_arg(id, |flag| {
            let names_caller = flag.get_help_heading() == Some(CALLER_FLAGS);
            flag.hide(is_short && names_caller)
        });
    }
    command
}

/// The examples are part of the template, which clap does not wrap: a wrapped command could not be
/// pasted.
fn template(command: &Command, words: &str) -> StyledStr {
    let header = command.get_styles().get_header();
    let body = match words {
        "" => format!("{}{header}Options:{header:#}\n{{options}}", groups::listing(command)),
        _ => "{all-args}".into(),
    };
    let examples: String = examples::of(words).map(|line| format!("\n  {line}")).collect();
    let start = "{about-with-newline}\n{usage-heading} {usage}";
    format!("{start}\n\n{body}\n\n{header}Examples:{header:#}{examples}").into()
}

/// The parser without its hidden commands, which completion scripts would offer.
pub fn public_parser(all: Command) -> Command {
    let visible = all.get_subcommands().filter(|command| !command.is_hide_set());
    Command::new(agentctl_runtime::call::program::OWN_NAME)
        .version(env!("CARGO_PKG_VERSION"))
        .about(all.get_about().cloned().unwrap_or_default())
        .subcommand_required(true)
        .args(all.get_arguments().cloned())
        .subcommands(visible.cloned())
}

/// agentctl itself, and then every command, each before its subcommands.
pub fn commands(parser: Command) -> Vec<Topic> {
    fn visit(command: &Command, words: String, topics: &mut Vec<Topic>) {
        topics.push(Topic { words: words.clone(), command: command.clone() });
        for subcommand in command.get_subcommands().filter(|command| !command.is_hide_set()) {
            visit(subcommand, words_of(&words, subcommand), topics);
        }
    }
    let mut root = public_parser(parser).disable_help_subcommand(true);
    let mut topics = Vec::new();
    root.build();
    visit(&root, String::new(), &mut topics);
    topics
}

/// The name of a command's man page, and the page.
pub fn man_page(Topic { words, command }: &Topic) -> io::Result<(String, Vec<u8>)> {
    let source = concat!("agentctl ", env!("CARGO_PKG_VERSION"));
    let man = Man::new(command.clone()).source(source);
    let mut page = Vec::new();
    man.render(&mut page)?;
    let mut roff = Roff::new();
    roff.control("SH", ["EXAMPLES"]).control("nf", []);
    examples::of(words).for_each(|line| _ = roff.text([roman(line)]));
    roff.control("fi", []).to_writer(&mut page)?;
    Ok((man.get_filename(), page))
}
