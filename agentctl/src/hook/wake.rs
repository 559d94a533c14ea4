//! Wakes an idle session when its children end, and makes a lost wake good at the next prompt.

use std::path::Path;
use std::time::{Duration, Instant};
use std::{io, thread};

use agentctl_guard::internal::{Child, ChildrenPrompt, inert_name, ready, reminded_since_change};
use agentctl_harness::WakeRoute;
use agentctl_journal::internal::ChildSummary;
use agentctl_runtime::sessions::{News, Session};
use agentctl_runtime::{Call, Error, Result};

use super::{Answer, HookSession, Payload, children_of, offer_all_that_is_ready};
use crate::output::Reply;
use crate::probe;

/// Codex and OpenCode 1 show a wake as if the person had typed it, so it says who is speaking.
const OPENING: &str = "[agentctl] Work that you started is ready to collect.";
const CLOSING: &str = "This message is automatic. If any of the work failed, say so.";
/// A wake goes into the model's context unasked, and its command collects the rest too.
const MAX_NAMED: usize = 20;
/// How long the stop hook waits for the waiter, which the CLI starts at the same moment.
const WAITER_PATIENCE: Duration = Duration::from_secs(5);
const WAITER_POLL_INTERVAL: Duration = Duration::from_millis(20);
const QUEUE_PATIENCE: Duration = Duration::from_secs(60);

/// Whether `setup` has installed a route, and a person is there to see the session wake.
pub(super) fn is_expected(call: &Call, session: &HookSession, place: &Session) -> bool {
    place.is_attended(call) && session.cli().is_some_and(|cli| cli.wakes(call))
}

/// Whether the session will be woken. Settings cannot prove that: the hook may be untrusted, or
/// newer than the session. Only a waiter that is running does.
pub(super) fn is_assured(call: &Call, session: &HookSession, place: &Session) -> bool {
    if !is_expected(call, session, place) {
        return false;
    }
    let deadline = Instant::now() + WAITER_PATIENCE;
    while !place.has_waiter(call) {
        if Instant::now() > deadline {
            return false;
        }
        thread::sleep(WAITER_POLL_INTERVAL);
    }
    true
}

/// Blocks until there is something to collect, and then tells the session by its CLI's route.
pub fn wait(call: &Call, session: &HookSession, payload: &Payload) -> Result<Reply> {
    let place = session.locate(call, payload);
    let Some((place, route)) = place.zip(session.wake_route()) else { return Ok(Reply::default()) };
    // The start hook runs beside this one, and may not have handed the children over yet.
    payload.beginning().map(|beginning| place.begin(call, beginning)).transpose()?;
    if !place.is_attended(call) {
        return Ok(Reply::default());
    }
    // The CLI may be upgraded during the wait, so it is looked up for each use.
    let cli = || place.executable().unwrap_or_else(|| session.provider().into());
    let failed = |error| Error::system("queue a message for the session", error);
    let check_route = || match route {
        WakeRoute::Queue => check_queue(&cli(), Instant::now() + WAITER_PATIENCE).map_err(failed),
        WakeRoute::Rewake | WakeRoute::Plugin => Ok(()),
    };
    let query = children_of(session, payload);
    let Some(news) = place.wait_for_news(call, &query, payload.is_start(), check_route)? else {
        return Ok(Reply::default());
    };
    let text =
        message(call, session, &news, |text| session.capacity(|it| it.stop_reason).holds(text));
    match route {
        WakeRoute::Rewake => Ok(Reply::rewake(text)),
        WakeRoute::Plugin => Ok(Reply::raw(Answer::wake(text).line())),
        WakeRoute::Queue => {
            let args = ["queue", "--thread", payload.session_id.as_str(), "--message", &text];
            let is_receipt = |line: &str| line.starts_with("Queued").then(Reply::default);
            probe::ask(&cli(), &args, "", Instant::now() + QUEUE_PATIENCE, is_receipt)
                .map_err(failed)
        }
    }
}

/// Fails unless this Codex has the command that [`WakeRoute::Queue`] needs.
pub fn check_queue(codex: &Path, deadline: Instant) -> io::Result<()> {
    let has_flag = |line: &str| line.contains("--thread").then_some(());
    probe::ask(codex, &["queue", "--help"], "", deadline, has_flag)
}

/// Adds to a prompt what a wake would have said, if no reminder has said it.
pub fn prompt(call: &Call, session: &HookSession, payload: &Payload) -> Result<Option<Answer>> {
    let children = children_of(session, payload).read(call.journal())?;
    let is_ready = ready(&children);
    let (mut ready, others): (Vec<_>, Vec<_>) = children.into_iter().partition(is_ready);
    if payload.prompt.contains(OPENING) {
        // A queued wake runs after the present turn, which may have collected everything.
        let is_stale = ready.is_empty()
            && session.wake_route() == Some(WakeRoute::Queue)
            && payload.prompt.starts_with(OPENING)
            && payload.prompt.trim_end().ends_with(CLOSING);
        return Ok(is_stale.then(|| Answer::block("agentctl: that is already collected".into())));
    }
    match (session.locate(call, payload), payload.beginning()) {
        (Some(place), Some(beginning)) => place.begin(call, beginning)?,
        (Some(place), None) => place.note(call, true),
        (None, _) => {}
    }
    // This event does not say which subagents still run, and may yet collect their own work.
    ready.retain(|child| child.execution.subagent.is_none());
    if reminded_since_change(call.journal(), &ready)?.len() == ready.len() {
        return Ok(None);
    }
    let running = others.iter().filter(|child| !child.is_running_service()).count();
    let mut answer = Answer::default();
    let fits = |text: &str| session.has_room_at_start(&[], text);
    answer.add_context(payload, message(call, session, &News { ready, running }, fits));
    Ok(Some(answer))
}

/// It offers one command, which `setup` has allowed. No rule could allow a command for each child, and
/// a model that chose one of those would wait for an approval while nobody is there.
fn message(call: &Call, session: &HookSession, news: &News, fits: impl Fn(&str) -> bool) -> String {
    let named: Vec<_> = news.ready.iter().take(MAX_NAMED).map(Child::summary).collect();
    let prompt = ChildrenPrompt {
        opening: format!("{OPENING} {}", offer_all_that_is_ready(call, session, news.running)),
        agentctl: &[],
        closing: &format!("\n{CLOSING}"),
        fits: &fits,
    };
    let item = |ChildSummary { id, name, state, .. }: &ChildSummary| match session.wake_route() {
        // This route takes the text as an argument, which every user of the machine can read.
        Some(WakeRoute::Queue) => format!("- {id} ({state})\n"),
        _ => format!("- {id} ({state}) {}\n", inert_name(name)),
    };
    prompt.longest(&Vec::from_iter(named.iter().map(item)), news.ready.len()).text
}
