//! Starting work, and hearing of its end.

use std::io::Read;
use std::thread;
use std::time::Duration;

use agentctl_benches::{Result, Shape};

use crate::home::Running;
use crate::queue::Queue;
use crate::timing::{Race, run, timed};
use crate::yardsticks::Sqlite;
use crate::{Bench, MILLION, table};

/// For an owner to finish its chores, so that they fall into no other entrant's time.
const REST: Duration = Duration::from_millis(10);
/// For a waiter to block, and an owner to record that its work has started.
const SETTLE: Duration = Duration::from_millis(60);
/// Each of pueue's waits takes seconds.
const PUEUE_ROUNDS: u16 = 3;

type Trial = fn(&Queue<'_>) -> Result<Duration>;

pub fn measure(bench: &Bench) -> Result<()> {
    let home = bench.home()?;
    let sqlite = Sqlite::new(&home)?;
    let empty = bench.fixture(Shape::EMPTY)?.copy_to(&home.path("empty"))?;
    let million = bench.fixture(MILLION)?.copy_to(&home.path("million"))?.warm()?;
    let ours = [&empty, &million].map(|fixture| Queue::agentctl(&home, fixture.journal.path()));
    let peers = [
        ("task-spooler, which syncs nothing", Queue::task_spooler(&home), bench.rounds),
        ("nq, which syncs nothing", Queue::nq(&home), bench.rounds),
        ("pueue, which polls", Queue::pueue(&home), PUEUE_ROUNDS),
    ];
    let trials: [(&str, Trial, f64, Option<f64>); 2] = [
        ("Launch `true` detached, then wait", launch_and_wait, 5.0, Some(1.5)),
        ("From the work's exit to its waiter", wake, 2.0, None),
    ];
    for (title, trial, limit, limit_with_age) in trials {
        let mut race = Race::default();
        let w = sqlite.enter_write(&mut race);
        let entrants = ours.each_ref().map(|queue| race.enter(move || trial(queue)));
        let medians = race.run(bench.rounds.div_ceil(2))?;
        let (w, [empty, million]) = ((medians.millis(w), "W"), entrants.map(|e| medians.millis(e)));

        table::begin(title);
        table::beside("W: one durable insert by `sqlite3`", w.0, w);
        table::within("agentctl: empty", empty, limit, w);
        let aged = "agentctl: a million executions";
        match limit_with_age {
            Some(limit) => table::within(aged, million, limit, (empty, "× empty")),
            None => table::beside(aged, million, w),
        }
        for (name, peer, rounds) in &peers {
            match peer {
                Ok(queue) => {
                    let mut race = Race::default();
                    let entrant = race.enter(|| trial(queue));
                    let medians = race.run((*rounds).min(bench.rounds.div_ceil(8)))?;
                    table::beside(name, medians.millis(entrant), w);
                }
                Err(why) => table::note(name, why),
            }
        }
    }
    Ok(())
}

fn launch_and_wait(queue: &Queue<'_>) -> Result<Duration> {
    let (_, took) = timed(|| run(&mut queue.waiter(&queue.launch("true")?)))?;
    thread::sleep(REST);
    Ok(took)
}

/// From letting the work exit to the waiter's first byte, or to its exit if it prints none.
fn wake(queue: &Queue<'_>) -> Result<Duration> {
    let gate = queue.home.close_gate()?;
    let id = queue.launch("gated")?;
    queue.home.owner_at_gate()?;
    let mut waiter = Running(queue.waiter(&id).spawn()?);
    let mut stdout = waiter.0.stdout.take().ok_or("the waiter has no stdout")?;
    thread::sleep(SETTLE);
    let (_, took) = timed(|| {
        drop(gate);
        Ok(stdout.read(&mut [0; 64])?)
    })?;
    if !waiter.0.wait()?.success() {
        return Err(format!("the wait for {id} failed").into());
    }
    thread::sleep(REST);
    Ok(took)
}
