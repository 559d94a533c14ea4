//! The wait for the commands that an agent's CLI still runs after the model has ended its turn.
//!
//! The turn stays in Running, and no model is asked anything. A second after the model's end, the
//! owner looks at each command. One that listens on a socket is a server, and nothing waits for it.
//! Any other is waited for, up to a limit, and is adopted if the model would not hear of its end.
//! Once nothing is left to wait for, the CLI is told to exit.

use std::mem;
use std::time::{Duration, Instant};

use agentctl_harness::{BackgroundCommand, BackgroundEnd};
use agentctl_journal::internal::Timestamp;

use super::clock::Chore;
use super::{Effect, Now, Sighting, State};

/// How long a server has to begin listening.
pub(super) const BEFORE_LOOK: Duration = Duration::from_secs(1);

/// What one process has in the background.
#[derive(Debug, Clone, Default)]
pub(super) struct Background {
    /// The driver's latest list. It is empty while the model works.
    listed: Vec<BackgroundCommand>,
    look: Chore,
    /// What the latest look has found.
    seen: Vec<Seen>,
    /// The ids of the commands that the activity log says are being waited for.
    announced: Vec<String>,
}

#[derive(Debug, Clone)]
struct Seen {
    sighting: Sighting,
    /// When the wait for it ends. Later rounds do not move this, or a command that keeps waking the
    /// model would hold the turn for ever.
    until: Timestamp,
}

impl Background {
    /// The next moment that matters on the steady clock, and the next on the wall clock.
    pub(super) fn timers(&self) -> (Option<Instant>, Option<Timestamp>) {
        let until = self.awaited().map(|seen| seen.until).max();
        (self.look.next_start(), if self.is_looked_at() { until } else { None })
    }

    fn is_looked_at(&self) -> bool {
        !self.look.is_running() && self.look.next_start().is_none()
    }

    fn running(&self) -> impl Iterator<Item = &Seen> {
        self.seen.iter().filter(|seen| self.is_listed(&seen.sighting.command.id))
    }

    fn awaited(&self) -> impl Iterator<Item = &Seen> {
        self.running().filter(|seen| !seen.sighting.listens)
    }

    fn is_listed(&self, id: &str) -> bool {
        self.listed.iter().any(|command| command.id == id)
    }
}

impl State {
    pub(super) fn background_listed(&mut self, commands: Vec<BackgroundCommand>, now: Now) {
        let background = &mut self.background;
        if commands.is_empty() {
            background.look.unschedule();
            background.announced.clear();
        } else if commands.iter().any(|command| !background.is_listed(&command.id)) {
            background.look.schedule(now.steady + BEFORE_LOOK);
        }
        background.listed = commands;
    }

    /// A command becomes a child when it is first seen, unless it is a server or its CLI will tell
    /// the model how it ends.
    pub(super) fn background_seen(&mut self, sightings: Vec<Sighting>, limit: Duration, now: Now) {
        let background = &mut self.background;
        // The look may have outlasted the attempt for which it was made.
        if !background.look.is_running() {
            return;
        }
        background.look.finish();
        let earlier = mem::take(&mut background.seen);
        let mut to_adopt = Vec::new();
        for sighting in sightings {
            let known = earlier.iter().find(|it| it.sighting.command.id == sighting.command.id);
            let until = known.map_or(now.wall.after(limit), |known| known.until);
            let is_unheard =
                !sighting.command.wakes_model && background.is_listed(&sighting.command.id);
            if known.is_none() && is_unheard && !sighting.listens {
                to_adopt.push(sighting.clone());
            }
            background.seen.push(Seen { sighting, until });
        }
        if !to_adopt.is_empty() {
            self.effects.push(Effect::AdoptCommands(to_adopt));
        }
    }

    /// The end of a command that the model will not hear of from its CLI. One that has failed before
    /// it was looked at is adopted now, or nobody would learn of the failure.
    pub(super) fn background_ended(&mut self, end: &BackgroundEnd) {
        let Background { listed, seen, .. } = &mut self.background;
        let was_seen = seen.extract_if(.., |it| it.sighting.command.id == end.id).count() > 0;
        if !was_seen
            && end.exit_code != Some(0)
            && let Some(command) = listed.iter().find(|it| it.id == end.id && !it.wakes_model)
        {
            let sighting = Sighting { command: command.clone(), pid: None, listens: false };
            self.effects.push(Effect::AdoptCommands(vec![sighting]));
        }
    }

    /// Call this only once all output has been reported, since that may say that a round has begun.
    pub(super) fn advance_background(&mut self, now: Now) {
        let background = &mut self.background;
        if background.look.start_if_due(now.steady) {
            self.effects.push(Effect::LookAtBackground(background.listed.clone()));
        }
        if background.listed.is_empty() || !background.is_looked_at() {
            return;
        }
        if background.awaited().all(|seen| seen.until <= now.wall) {
            let servers = background.running().map(|seen| &seen.sighting).filter(|it| it.listens);
            self.effects.push(Effect::StopWaiting { servers: servers.cloned().collect() });
            background.listed.clear();
            return;
        }
        let awaited = Vec::from_iter(background.awaited().map(|it| it.sighting.command.clone()));
        if !awaited.iter().map(|command| &command.id).eq(&background.announced) {
            background.announced = awaited.iter().map(|command| command.id.clone()).collect();
            self.effects.push(Effect::AnnounceWait(awaited));
        }
    }
}
