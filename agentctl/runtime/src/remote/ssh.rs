//! One exchange with the agentctl on another host, through the system's `ssh`.

use std::time::Duration;

use agentctl_guard::internal::shell_line;
use agentctl_journal::internal::{HostName, SshHost};

use super::protocol::{self, Line, MAX_LINE_BYTES, Message, Request, SUBCOMMAND, VERSION};
use super::{KeepGoing, TransportError};
use crate::call::Call;
use crate::call::config::Settings;
use crate::call::error::{Error, Result, SshFault};
use crate::call::program::OWN_NAME;
use crate::documents::Problem;
use crate::platform::helper::{Setup, Stdin};

/// A connection that brings no message for this long is taken to be cut off. Other output does not
/// count, since a login script may chatter.
const MAX_SILENCE: Duration = Duration::from_secs(25);

/// Host keys, identities and routes stay the user's own settings.
const OPTIONS: [&str; 9] = [
    "BatchMode=yes",
    "ConnectTimeout=10",
    "ServerAliveInterval=5",
    "ServerAliveCountMax=3",
    // What an alias sets up for interactive logins would fail here, or get in their way.
    "ClearAllForwardings=yes",
    "RemoteCommand=none",
    "PermitLocalCommand=no",
    // A quieter ssh would not say why it failed, and a louder one would not say it last.
    "LogLevel=INFO",
    // Use a shared connection if there is one, but never become its master: this process is too
    // short-lived.
    "ControlMaster=no",
];
/// These undo an alias for a tunnel, which sends no input or runs no command. OpenSSH before 8.7
/// has no such settings, and refuses them. `IgnoreUnknown` would replace the user's own list.
const NEWER_OPTIONS: [&str; 3] =
    ["StdinNull=no", "ForkAfterAuthentication=no", "SessionType=default"];

const SSH_FAILED: i32 = 255;
/// What ssh itself prints last when it gives up before logging in.
const BEFORE_LOGIN: [(&str, SshFault); 14] = [
    ("ssh: connect to host", SshFault::Unreachable),
    ("ssh: Could not resolve hostname", SshFault::Unreachable),
    ("kex_exchange_identification:", SshFault::Unreachable),
    ("during banner exchange", SshFault::Unreachable),
    ("Permission denied (", SshFault::KeyRefused),
    ("Too many authentication failures", SshFault::KeyRefused),
    ("Host key verification failed", SshFault::HostKey),
    ("Unable to negotiate with", SshFault::SshUnusable),
    ("bad configuration options", SshFault::SshUnusable),
    ("command-line: line 0: Bad configuration option", SshFault::OptionRefused),
    ("Bad owner or permissions on", SshFault::SshUnusable),
    ("Can't open user config file", SshFault::SshUnusable),
    ("No user exists for uid", SshFault::SshUnusable),
    ("ControlPath too long", SshFault::SshUnusable),
];
/// How csh and tcsh end their message about a command that they cannot run. They then exit 1.
const NOT_RUN_BY_CSH: [&str; 2] = [": Command not found.", ": Permission denied."];
/// What ssh may add after those words.
const SIGN_OFFS: [&str; 3] =
    ["Connection closed by ", "Connection reset by ", "Disconnected from "];

/// The host as the profile in force reaches it.
pub fn host(settings: &Settings, host: &HostName) -> SshHost {
    let configured = settings.profile.hosts.get(host.as_str());
    SshHost { host: host.clone(), executable: configured.and_then(|far| far.executable.clone()) }
}

fn program(call: &Call) -> String {
    call.environment.variable("AGENTCTL_SSH").unwrap_or_else(|| "ssh".into())
}

/// All that the remote shell ever reads.
fn remote_line(host: &SshHost, words: impl IntoIterator<Item = String>) -> String {
    let executable = host.executable.as_deref().unwrap_or(OWN_NAME);
    // Quoting stops the shell from expanding `~`, but the command starts in the home anyway.
    let executable = executable.strip_prefix("~/").map_or(executable.into(), |p| format!("./{p}"));
    let words: Vec<String> = [executable].into_iter().chain(words).collect();
    shell_line(words.iter().map(String::as_str))
}

/// A command for the user, which runs agentctl on that host from here.
pub(super) fn argv(
    call: &Call,
    host: &SshHost,
    words: impl IntoIterator<Item = String>,
) -> Vec<String> {
    vec![program(call), "--".into(), host.host.to_string(), remote_line(host, words)]
}

/// Sends a request, and hands each message of the answer to `on_message`.
pub(super) fn exchange(
    call: &Call,
    host: &SshHost,
    request: &Request,
    prompt: &[u8],
    keep_going: KeepGoing<'_>,
    mut on_message: impl FnMut(Message) -> Result<()>,
) -> Result<(), TransportError> {
    let mut attempt = |host: &SshHost| {
        let mut run_with = |options: &[&str]| {
            run_ssh(call, host, options, request, prompt, keep_going, &mut on_message)
        };
        match run_with(&[&OPTIONS[..], &NEWER_OPTIONS].concat()) {
            Err(TransportError {
                error: Error::Ssh { fault: SshFault::OptionRefused, .. },
                undelivered: true,
            }) => run_with(&OPTIONS),
            ended => ended,
        }
    };
    let first = attempt(host);
    if let Err(TransportError { error: Error::Ssh { fault: SshFault::NoAgentctl, .. }, .. }) =
        &first
        && let Ok(settings) = call.settings()
    {
        // agentctl has moved on that host since the launch, and the config may say where to.
        let moved = self::host(&settings, &host.host);
        if moved != *host {
            return attempt(&moved);
        }
    }
    first
}

fn run_ssh(
    call: &Call,
    host: &SshHost,
    options: &[&str],
    request: &Request,
    prompt: &[u8],
    keep_going: KeepGoing<'_>,
    mut on_message: impl FnMut(Message) -> Result<()>,
) -> Result<(), TransportError> {
    let mut command = call.environment.command(program(call));
    command.arg("-T").args(options.iter().flat_map(|option| ["-o", option]));
    command.args(["--", host.host.as_str(), &remote_line(host, [SUBCOMMAND.into()])]);
    // The ssh that reaches a jump host does not inherit BatchMode.
    command.env("SSH_ASKPASS_REQUIRE", "never");
    let mut input = protocol::encode(request)?;
    input.extend_from_slice(prompt);
    let setup = Setup {
        stdin: Stdin::Bytes(input),
        max_output_bytes: MAX_LINE_BYTES,
        ends_with_thread: true,
        ..Setup::within(MAX_SILENCE)
    };
    let mut ssh = setup.start(command).map_err(|error| {
        failed(host, SshFault::SshUnusable, &format!("cannot start {}: {error}", program(call)))
    })?;

    let mut greeted = false;
    let cut_off = |error: std::io::Error| failed(host, SshFault::Dropped, &error.to_string());
    while let Some(line) = ssh.line(keep_going).map_err(cut_off)? {
        match protocol::decode(line) {
            Line::Noise => continue,
            Line::OtherVersion(theirs) => {
                let versions = format!("it speaks protocol {theirs}, and this one {VERSION}");
                let fault =
                    if theirs < VERSION { SshFault::TooOld } else { SshFault::OtherProtocol };
                return Err(failed(host, fault, &versions));
            }
            Line::Garbled(error) => {
                return Err(failed(host, SshFault::Garbled, &error.to_string()));
            }
            Line::Ours(Message::Done) => return Ok(()),
            Line::Ours(Message::Failed(error)) => {
                return Err(Error::Reported(relay(host, &error)).into());
            }
            Line::Ours(Message::Alive) => {}
            Line::Ours(message) => on_message(message)?,
        }
        greeted = true;
        ssh.allow(MAX_SILENCE);
    }
    let finished = ssh.finish(keep_going).map_err(cut_off)?;
    let status = finished.status.code();
    // Once the other host has answered, no exit status can prove that the request did not reach it.
    let (cause, words) = diagnose(if greeted { None } else { status }, &finished.stderr_tail);
    let mut failure =
        failed(host, cause, if words.is_empty() { "ssh gave no reason" } else { words });
    // A wrapper that retries shows only the error of its last try, and an earlier one may have
    // sent the request. ssh reads no input before a login, so unread input proves that none did.
    if status == Some(SSH_FAILED) {
        failure.undelivered &= ssh.take_back_input();
    }
    Err(failure)
}

/// An error of the far end, without its suggestions, which would not run from here.
pub(super) fn relay(host: &SshHost, far: &Problem) -> Problem {
    let message = format!("on {}: {}", host.host, far.message);
    let mut error = Problem::new(far.code, &far.details.diagnostic_code, message);
    error.retryable = far.retryable;
    error.details.more = far.details.more.clone();
    error.detail("host", &host.host)
}

/// ssh exits 255 for every failure of its own, and otherwise as the remote shell did. Whatever is
/// not recognised counts as a dropped connection, which promises nothing.
fn diagnose(status: Option<i32>, stderr_tail: &str) -> (SshFault, &str) {
    let last = stderr_tail.lines().next_back().unwrap_or_default();
    let is_sign_off = |line: &str| {
        SIGN_OFFS.iter().any(|start| line.starts_with(start)) || line.ends_with(" timed out")
    };
    let before_login = || {
        let looked_at = if is_sign_off(last) { 2 } else { 1 };
        stderr_tail.lines().rev().take(looked_at).find_map(|line| {
            let known = BEFORE_LOGIN.iter().find(|(words, _)| line.contains(words));
            known.map(|&(_, cause)| (cause, line))
        })
    };
    match status {
        Some(126 | 127) => (SshFault::NoAgentctl, last),
        Some(1) if NOT_RUN_BY_CSH.iter().any(|words| last.ends_with(words)) => {
            (SshFault::NoAgentctl, last)
        }
        // A usage error: that agentctl has no far end.
        Some(2) => (SshFault::OtherProtocol, "it does not know this protocol"),
        Some(SSH_FAILED) => before_login().unwrap_or((SshFault::Dropped, last)),
        _ => (SshFault::Dropped, last),
    }
}

fn failed(host: &SshHost, fault: SshFault, detail: &str) -> TransportError {
    let error = Error::Ssh { host: host.host.clone(), fault, detail: detail.into() };
    TransportError { error, undelivered: !matches!(fault, SshFault::Garbled | SshFault::Dropped) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_last_words_of_ssh_itself_prove_that_nothing_ran() {
        let refused = "ssh: connect to host far port 22: Connection refused";
        let by_login_script = format!("{refused}\nConnection to far closed by remote host.");
        let kex = "kex_exchange_identification: read: reset\nConnection reset by ::1 port 22";
        let banner = "Connection timed out during banner exchange\nConnection to far timed out";
        for (status, stderr_tail, cause) in [
            (Some(255), refused, SshFault::Unreachable),
            (Some(255), kex, SshFault::Unreachable),
            (Some(255), banner, SshFault::Unreachable),
            (Some(255), &by_login_script, SshFault::Dropped),
            (Some(255), "", SshFault::Dropped),
            (Some(1), refused, SshFault::Dropped),
            (None, refused, SshFault::Dropped),
        ] {
            assert_eq!(diagnose(status, stderr_tail).0, cause, "{status:?} {stderr_tail}");
        }
    }
}
