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

/// Lets an owner finish its clean-up, which would otherwise slow down the next trial.
const REST: Duration = Duration::from_millis(10);
/// Lets a waiter block, and an owner record that its work has started.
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
    let trials: [Trial; 2] = [launch_and_wait, wake];
    let time_ours = |trial: Trial| -> Result<[f64; 3]> {
        let mut race = Race::default();
        let w = sqlite.enter_write(&mut race);
        let [empty, million] = ours.each_ref().map(|queue| race.enter(move || trial(queue)));
        let medians = race.run(bench.rounds.div_ceil(2))?;
        Ok([w, empty, million].map(|entrant| medians.millis(entrant)))
    };
    let timed = [time_ours(trials[0])?, time_ours(trials[1])?];

    table::begin(&["Queue", "Launch and collect (≤ 5 W)", "Exit to waiter (≤ 2 W)"]);
    table::row("W", &timed.map(|[w, ..]| format!("{w:.2} ms")));
    let within = |[w, empty, _]: [f64; 3], limit| table::time_within(empty, limit, (w, "W"));
    table::row("agentctl, empty", &[within(timed[0], 5.0), within(timed[1], 2.0)]);
    let aged = timed.map(|[_, empty, million]| table::time_within(million, 2.0, (empty, "×")));
    table::row("agentctl, a million executions (≤ 2 × empty)", &aged);
    for (name, peer, rounds) in &peers {
        let time = |(trial, [w, ..]): (Trial, [f64; 3])| -> Result<String> {
            let queue = match peer {
                Ok(queue) => queue,
                Err(why) => return Ok(why.to_string()),
            };
            let mut race = Race::default();
            let entrant = race.enter(|| trial(queue));
            let medians = race.run((*rounds).min(bench.rounds.div_ceil(8)))?;
            Ok(table::time(medians.millis(entrant), (w, "W")))
        };
        table::row(name, &trials.into_iter().zip(timed).map(time).collect::<Result<Vec<_>>>()?);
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
