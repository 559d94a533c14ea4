//! The live, full-screen view.
//!
//! One loop owns the [`View`] and never blocks on anything but its channel. Keys, signals, reads
//! of the journal and finished actions all arrive there as events.

mod action;
mod bell;
mod draw;
mod pager;
mod screen;
mod source;
mod view;

use std::sync::mpsc::{self, Receiver, Sender};
use std::{io, thread};

use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{now, spawn_thread};
use agentctl_runtime::documents::{ExecutionDocument, Problem};
use agentctl_runtime::{Call, Error, Result};
use ratatui::crossterm::event::{self as terminal, KeyEvent};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::Signals;

use self::bell::Bell;
use self::screen::Screen;
use self::source::{Board, Detail, Request};
use self::view::{Intent, View};
use crate::text::Line;

enum Event {
    Key(KeyEvent),
    Resized,
    Signal(i32),
    Board(Box<Board>),
    Detail(ExecutionId, Result<Box<Detail>, Problem>),
    Outcome(Box<ExecutionDocument>),
    /// How an action ended, or why a read did not.
    Report(Line),
    Crashed,
}

pub fn run(call: &Call, rings: bool) -> Result<()> {
    let unusable = |error| Error::system("use the terminal", error);
    let (events, inbox) = mpsc::channel();
    // Before the terminal is changed, so that no signal can leave it that way.
    relay_signals(events.clone()).map_err(unusable)?;
    thread::scope(|scope| {
        let (requests, asked) = mpsc::channel();
        // Dropped before the scope waits for a read that is under way.
        let mut screen = Screen::enter().map_err(unusable)?;
        relay_keys(events.clone()).map_err(unusable)?;
        let answers = events.clone();
        let reader = move || source::serve(call, &asked, answers);
        thread::Builder::new().spawn_scoped(scope, reader).map_err(unusable)?;
        let bell = rings.then(|| Bell::new(now()));
        let event_loop = EventLoop { call, view: View::default(), bell, requests, events };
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
}

impl EventLoop<'_> {
    /// Returns the signal that ended it, if one did.
    fn run(mut self, screen: &mut Screen, inbox: &Receiver<Event>) -> io::Result<Option<i32>> {
        loop {
            screen.draw(|frame| draw::frame(frame, &mut self.view))?;
            // Only now is it on the screen.
            if let Some(intent) = self.view.pager.as_mut().and_then(pager::Pager::shown) {
                self.follow(intent);
            }
            let selected = self.view.selected();
            match inbox.recv().unwrap_or(Event::Crashed) {
                Event::Key(key) => match self.view.press(key) {
                    Some(Intent::Quit) => return Ok(None),
                    Some(intent) => self.follow(intent),
                    None => {}
                },
                Event::Board(board) => {
                    if self.bell.as_mut().is_some_and(|bell| bell.has_news(&board)) {
                        screen.ring()?;
                    }
                    self.view.update(*board);
                }
                Event::Detail(id, detail) => self.view.detail = Some((id, detail)),
                Event::Outcome(outcome) => self.view.pager = Some(pager::Pager::new(*outcome)),
                Event::Report(report) => {
                    self.view.report = Some(report);
                    self.ask(Request::Refresh);
                }
                Event::Resized => {}
                Event::Signal(signal) => return Ok(Some(signal)),
                Event::Crashed => return Ok(None),
            }
            if self.view.selected() != selected {
                self.ask(Request::Select(self.view.selected()));
            }
        }
    }

    fn follow(&mut self, intent: Intent) {
        match intent {
            Intent::Read(id) => self.ask(Request::Outcome(id)),
            Intent::Act(action) => {
                self.view.report = Some(action.start(self.call, self.events.clone()));
            }
            Intent::Quit => {}
        }
    }

    /// If the reader is gone, it has said so.
    fn ask(&self, request: Request) {
        let _ = self.requests.send(request);
    }
}

fn relay_signals(events: Sender<Event>) -> io::Result<()> {
    let mut signals = Signals::new([SIGHUP, SIGINT, SIGQUIT, SIGTERM])?;
    let relay = move || signals.forever().try_for_each(|signal| events.send(Event::Signal(signal)));
    spawn_thread(relay).map(drop)
}

fn relay_keys(events: Sender<Event>) -> io::Result<()> {
    let relay = move || {
        while let Ok(event) = terminal::read() {
            events.send(event.as_key_press_event().map_or(Event::Resized, Event::Key)).ok()?;
        }
        events.send(Event::Signal(SIGHUP)).ok()
    };
    spawn_thread(relay).map(drop)
}
