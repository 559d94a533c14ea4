//! Keeps remote work watched during a wait, through dropped connections.
//!
//! Each exchange with a host runs on its own thread, which only passes on the answers. The waiting
//! thread writes them to the journal.

use std::collections::HashMap;
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use agentctl_guard::internal::Waker;
use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{Execution, Place, spawn_thread};

use super::inquiry::{self, HandoverLock};
use super::mirror;
use super::protocol::{Cancel, Finding};
use crate::call::Call;
use crate::call::error::{Error, Result};
use crate::documents::Problem;

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);

/// What is asked of a host. The cancel is part of it, so that one requested during an exchange
/// starts a new exchange instead of waiting for the old one to end.
type Question = (ExecutionId, Option<Cancel>);

#[derive(Debug)]
pub struct RemoteMonitor {
    inquiries: HashMap<Question, Inquiry>,
    events: Receiver<ExchangeEvent>,
    reporter: Sender<ExchangeEvent>,
    /// Exchanges hold it weakly, and end once it is dropped.
    wake: Arc<Waker>,
}

/// The progress of one question.
#[derive(Debug, Default)]
struct Inquiry {
    /// When to ask again. `None` during an exchange.
    due: Option<Instant>,
    pause: Duration,
    /// When the current exchange first gave an answer.
    answered: Option<Instant>,
    lock: Option<HandoverLock>,
    /// Why the last exchange gave no answer.
    trouble: Option<Problem>,
}

#[derive(Debug)]
enum ExchangeEvent {
    Answered(Question, Finding),
    Ended(Question),
}

fn question(execution: &Execution) -> Question {
    (execution.id, Cancel::of(execution))
}

impl RemoteMonitor {
    /// `wake` is woken whenever [`Self::advance`] has something to do.
    pub fn new(wake: Waker) -> Self {
        let (reporter, events) = mpsc::channel();
        Self { inquiries: HashMap::new(), events, reporter, wake: Arc::new(wake) }
    }

    /// Why the last attempt to ask about an execution failed, if it did.
    pub fn trouble(&self, execution: &Execution) -> Option<&Problem> {
        self.inquiries.get(&question(execution))?.trouble.as_ref()
    }

    /// Stores what has been heard, and asks about those of `running` that are due. Returns how
    /// long the waiter may sleep, or an error if asking again would not help.
    pub fn advance(&mut self, call: &Call, running: &[&Execution]) -> Result<Duration> {
        for execution in running {
            if let Some(error) = self.trouble(execution).filter(|error| !error.retryable) {
                return Err(error.clone().about(execution.id).into());
            }
        }
        if self.store_news(call)? {
            return Ok(Duration::ZERO);
        }
        let mut places = HashMap::<&Place, Vec<_>>::new();
        let mut sleep = Duration::MAX;
        for (execution, remote) in running.iter().filter_map(|e| Some((e, e.remote.as_ref()?))) {
            let at_once = || Inquiry { due: Some(Instant::now()), ..Inquiry::default() };
            let watch = self.inquiries.entry(question(execution)).or_insert_with(at_once);
            let Some(due) = watch.due else { continue };
            if due > Instant::now() {
                sleep = sleep.min(due.saturating_duration_since(Instant::now()));
            } else if let Some((prepared, lock)) = inquiry::prepare(call, execution)? {
                watch.due = None;
                watch.lock = lock;
                places.entry(&remote.place).or_default().push((question(execution), prepared));
            } else {
                watch.due = Some(Instant::now() + FIRST_PAUSE);
                sleep = Duration::ZERO;
            }
        }
        for (place, asked) in places {
            let place = place.clone();
            let events = self.reporter.clone();
            let wake = Arc::downgrade(&self.wake);
            let call = call.clone();
            spawn_thread(move || exchange(&call, &place, asked, &events, &wake))
                .map_err(|error| Error::system("watch remote work", error))?;
        }
        Ok(sleep)
    }

    /// Returns whether anything was stored.
    fn store_news(&mut self, call: &Call) -> Result<bool> {
        let mut findings = Vec::new();
        let mut locks = Vec::new();
        for event in self.events.try_iter() {
            let (ExchangeEvent::Answered(question, _) | ExchangeEvent::Ended(question)) = event;
            let watch = self.inquiries.entry(question).or_default();
            locks.extend(watch.lock.take());
            match event {
                ExchangeEvent::Answered(_, finding) => {
                    watch.on_news(&finding);
                    findings.push((question.0, finding));
                }
                ExchangeEvent::Ended(_) => watch.schedule_retry(),
            }
        }
        if findings.is_empty() {
            return Ok(false);
        }
        mirror::store(call, findings).map(|()| true)
    }
}

impl Inquiry {
    fn on_news(&mut self, finding: &Finding) {
        if let Finding::Trouble(error) = finding {
            self.trouble = Some(error.clone());
        } else {
            self.trouble = None;
            self.answered.get_or_insert_with(Instant::now);
        }
    }

    /// The pause is reset only after a long exchange, because a bad link may accept every login and
    /// then drop it.
    fn schedule_retry(&mut self) {
        let lasted = self.answered.take().is_some_and(|since| since.elapsed() > LONGEST_PAUSE);
        let pause = if lasted { FIRST_PAUSE } else { self.pause * 2 };
        self.pause = pause.clamp(FIRST_PAUSE, LONGEST_PAUSE);
        self.due = Some(Instant::now() + self.pause);
    }
}

/// All the questions for one place share an exchange, since sshd limits logins at a time.
fn exchange(
    call: &Call,
    place: &Place,
    asked: Vec<(Question, Execution)>,
    events: &Sender<ExchangeEvent>,
    to: &Weak<Waker>,
) {
    let tell = |item| {
        let _ = events.send(item);
        to.upgrade().inspect(|waker| waker.wake());
    };
    let (questions, executions): (Vec<_>, Vec<_>) = asked.into_iter().unzip();
    let cancels: HashMap<_, _> = questions.iter().copied().collect();
    let mut on_news = |id, finding| {
        tell(ExchangeEvent::Answered((id, cancels.get(&id).copied().flatten()), finding))
    };
    let ended =
        inquiry::ask(call, place, &executions, true, &mut || to.strong_count() > 0, &mut on_news);
    for question in questions {
        if let Err(error) = &ended {
            tell(ExchangeEvent::Answered(question, Finding::Trouble(call.explain(error))));
        }
        tell(ExchangeEvent::Ended(question));
    }
}
