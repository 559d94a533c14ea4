//! The live, full-screen view.
//!
//! One loop owns the [`View`] and never blocks on anything but its channel. Keys, signals, reads
//! of the journal and finished actions all arrive there as events.

mod action;
mod answering;
mod bell;
mod decision;
mod draft;
mod draw;
mod open;
mod pager;
mod screen;
mod source;
mod view;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::{io, thread};

use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{now, spawn_thread};
use agentctl_runtime::documents::Problem;
use agentctl_runtime::{Call, Error, Result};
use ratatui::crossterm::event::{self as terminal, KeyEvent};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::Signals;

use self::bell::Bell;
use self::pager::Pager;
use self::screen::Screen;
use self::source::{Board, Detail, Request};
use self::view::{Intent, View};
use crate::text::Line;

enum Event {
    /// No further key is read until the sender is dropped, so that none is taken from a program
    /// which this one starts.
    Key(KeyEvent, Sender<()>),
    Pasted(String),
    Resized,
    Signal(i32),
    Board(Box<Board>),
    Detail(ExecutionId, Result<Box<Detail>, Problem>),
    Page(Box<Pager>),
    /// An `apply` or a `discard` has ended. Its reply `needs_reading` after an error or a warning.
    Decided {
        report: Line,
        reply: Box<Pager>,
        needs_reading: bool,
    },
    /// How an action ended, or why a read did not.
    Report(Line),
    Crashed,
}

pub fn run(call: &Call, rings: bool) -> Result<()> {
    let unusable = |error| Error::system("use the terminal", error);
    let (events, inbox) = mpsc::channel();
    // Before the terminal is changed, so that no signal can leave it that way.
    let is_lent = Arc::new(AtomicBool::new(false));
    relay_signals(events.clone(), Arc::clone(&is_lent)).map_err(unusable)?;
    thread::scope(|scope| {
        let (requests, asked) = mpsc::channel();
        // Dropped before the scope waits for a read that is under way.
        let mut screen = Screen::enter().map_err(unusable)?;
        relay_keys(events.clone()).map_err(unusable)?;
        let answers = events.clone();
        let reader = move || source::serve(call, &asked, answers);
        thread::Builder::new().spawn_scoped(scope, reader).map_err(unusable)?;
        let bell = rings.then(|| Bell::new(now()));
        let event_loop = EventLoop { call, view: View::default(), bell, requests, events, is_lent };
        match event_loop.run(&mut screen, &inbox).map_err(unusable)? {
            Some(signal) => {
                Err(Problem::interrupted(signal, "stopped watching. The work goes on").into())
            }
            None => Ok(()),
        }
    })
}

struct EventLoop<'a> {
    call: &'a Call,
    view: View,
    bell: Option<Bell>,
    requests: Sender<Request>,
    events: Sender<Event>,
    /// Whether another program has the terminal.
    is_lent: Arc<AtomicBool>,
}

impl EventLoop<'_> {
    /// Returns the signal that ended it, if one did.
    fn run(mut self, screen: &mut Screen, inbox: &Receiver<Event>) -> io::Result<Option<i32>> {
        loop {
            screen.mark_pastes(self.view.draft.is_some())?;
            screen.draw(|frame| draw::frame(frame, &mut self.view))?;
            // Only now is it on the screen.
            if let Some(intent) = self.view.pager.as_mut().and_then(|pager| pager.shown()) {
                self.follow(intent, screen)?;
            }
            let selected = self.view.selected();
            match inbox.recv().unwrap_or(Event::Crashed) {
                Event::Key(key, _holds_next_key) => match self.view.press(key) {
                    Some(Intent::Quit) => return Ok(None),
                    Some(intent) => self.follow(intent, screen)?,
                    None => {}
                },
                Event::Board(board) => {
                    if self.bell.as_mut().is_some_and(|bell| bell.has_news(&board)) {
                        screen.ring()?;
                    }
                    self.view.update(*board);
                }
                Event::Detail(id, detail) => self.view.detail = Some((id, detail)),
                Event::Page(pager) => self.view.show(pager),
                Event::Decided { report, reply, needs_reading } => {
                    self.view.note_decision(report, reply, needs_reading);
                    self.ask(Request::Refresh);
                }
                Event::Report(report) => {
                    self.view.report = Some(report);
                    self.ask(Request::Refresh);
                }
                Event::Pasted(text) => self.view.draft.iter_mut().for_each(|it| it.paste(&text)),
                Event::Resized => {}
                Event::Signal(signal) => return Ok(Some(signal)),
                Event::Crashed => return Ok(None),
            }
            if self.view.selected() != selected {
                self.ask(Request::Select(self.view.selected()));
            }
        }
    }

    fn follow(&mut self, intent: Intent, screen: &mut Screen) -> io::Result<()> {
        match intent {
            Intent::Read(id) => self.ask(Request::Outcome(id)),
            Intent::Act(action) => {
                self.view.report = Some(action.start(self.call, None, self.events.clone()));
            }
            Intent::Tell(action, prompt) => {
                self.view.report =
                    Some(action.start(self.call, Some(&prompt), self.events.clone()));
            }
            Intent::Open(target) => {
                self.is_lent.store(true, Ordering::SeqCst);
                let report = open::open(self.call, screen, &target);
                self.is_lent.store(false, Ordering::SeqCst);
                self.view.report = Some(report?);
            }
            Intent::Quit => {}
        }
        Ok(())
    }

    /// If the reader is gone, it has said so.
    fn ask(&self, request: Request) {
        let _ = self.requests.send(request);
    }
}

fn relay_signals(events: Sender<Event>, is_lent: Arc<AtomicBool>) -> io::Result<()> {
    let mut signals = Signals::new([SIGHUP, SIGINT, SIGQUIT, SIGTERM])?;
    let relay = move || {
        // The terminal sends these to both programs, but the keys were meant for the other one.
        let is_for_other =
            |signal| matches!(signal, SIGINT | SIGQUIT) && is_lent.load(Ordering::SeqCst);
        let mut own = signals.forever().filter(|&signal| !is_for_other(signal));
        own.try_for_each(|signal| events.send(Event::Signal(signal)))
    };
    spawn_thread(relay).map(drop)
}

fn relay_keys(events: Sender<Event>) -> io::Result<()> {
    let relay = move || {
        while let Ok(event) = terminal::read() {
            if let terminal::Event::Paste(text) = event {
                events.send(Event::Pasted(text)).ok()?;
                continue;
            }
            let (hold, released) = mpsc::channel();
            let key = event.as_key_press_event().map(move |key| Event::Key(key, hold));
            events.send(key.unwrap_or(Event::Resized)).ok()?;
            let _ = released.recv();
        }
        events.send(Event::Signal(SIGHUP)).ok()
    };
    spawn_thread(relay).map(drop)
}
