//! Help, man pages and completions: the parser, with examples added.
//!
//! Examples are added only once help has been asked for, so no other command pays for them.

mod examples;
#[cfg(test)]
mod tests;

use std::ffi::OsString;
use std::io;

use clap::Command;
use clap::builder::StyledStr;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, roman};

use crate::text;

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
    let help = with_examples(parser, "").try_get_matches_from(argv).err();
    let help = help.map(|help| help.render()).unwrap_or_default();
    if text::colours(&io::stdout()) { help.ansi().to_string() } else { help.to_string() }
}

fn words_of(parent: &str, subcommand: &Command) -> String {
    format!("{parent} {}", subcommand.get_name()).trim_start().into()
}

fn with_examples(command: Command, words: &str) -> Command {
    if examples::of(words).next().is_none() {
        return command;
    }
    let command = command.mut_subcommands(|subcommand| {
        let words = words_of(words, &subcommand);
        with_examples(subcommand, &words)
    });
    let header = *command.get_styles().get_header();
    let mut text = format!("{header}Examples:{header:#}");
    examples::of(words).for_each(|line| text.push_str(&format!("\n  {line}")));
    // clap wraps this text, and a wrapped command could not be pasted. The template is not wrapped.
    let template = "{before-help}{about-with-newline}\n{usage-heading} {usage}\n\n{all-args}";
    command.help_template(StyledStr::from(format!("{template}\n\n{text}")))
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
