//! The commands that only read, at each age of the journal.

use std::fs::{self, File};
use std::process::Command;

use agentctl_benches::{Fixture, Result, Shape, session_id};
use serde_json::{Value, json};

use crate::home::{Home, installed};
use crate::timing::{Entrant, Race};
use crate::yardsticks::Sqlite;
use crate::{Bench, MILLION, table};

const AGES: [Shape; 4] = [
    Shape::EMPTY,
    Shape::histories(1_200),
    Shape::Histories { count: 1_200, subscriptions: 1_025 },
    MILLION,
];
const LIVED_IN: usize = 14_000;
/// The time budget of a child query. A scope that takes longer cannot be proved.
const BUDGET_MILLIS: f64 = 1500.0;

#[derive(Debug, Clone, Copy)]
enum Query {
    /// With this many items on all pages, at least.
    Inbox(u64),
    Children,
    Status,
    Recent,
    Hook,
}

impl Query {
    fn name(self) -> &'static str {
        match self {
            Self::Inbox(_) => "inbox",
            Self::Children => "children",
            Self::Status => "status",
            Self::Recent => "recent",
            Self::Hook => "hook stop",
        }
    }

    fn command(self, home: &Home, on: &Fixture) -> Result<Command> {
        let parent = on.parent.to_string();
        let mut command = home.agentctl(on.journal.path(), &Vec::from_iter(self.name().split(' ')));
        match self {
            Self::Inbox(_) | Self::Recent => &mut command,
            Self::Children => command.env("AGENTCTL_EXECUTION_ID", parent),
            Self::Status => command.arg(parent),
            Self::Hook => command.arg("--provider=claude").stdin(File::open(home.path("hook"))?),
        };
        Ok(command)
    }

    fn is_right(self, stdout: &str) -> bool {
        let result = &serde_json::from_str::<Value>(stdout).unwrap_or_default()["result"];
        match self {
            Self::Inbox(total) => {
                result["complete"] == true && result["total"].as_u64() >= Some(total)
            }
            Self::Children => result["count"] == 1,
            Self::Status => result["liveness"] == "alive",
            Self::Recent => result["count"].as_u64() >= Some(2),
            Self::Hook => matches!(stdout.trim(), "" | "{}"),
        }
    }

    fn enter<'a>(self, race: &mut Race<'a>, home: &'a Home, on: &'a Fixture) -> Entrant {
        race.enter_process(move || self.command(home, on), move |stdout| self.is_right(stdout))
    }
}

pub fn measure(bench: &Bench) -> Result<()> {
    let home = bench.home()?;
    let stop =
        json!({"session_id": session_id(0), "hook_event_name": "Stop", "stop_hook_active": false});
    fs::write(home.path("hook"), stop.to_string())?;
    let sqlite = Sqlite::new(&home)?;
    by_age(bench, &home, &sqlite)?;
    with_much_to_prove(bench, &home, &sqlite)
}

fn by_age(bench: &Bench, home: &Home, sqlite: &Sqlite<'_>) -> Result<()> {
    let fixtures = AGES.iter().map(|&shape| bench.fixture(shape)).collect::<Result<Vec<_>>>()?;
    let queries = [Query::Inbox(1), Query::Children, Query::Status, Query::Recent, Query::Hook];
    let (nothing, mut race) = (installed("true")?, Race::default());
    let r = sqlite.enter_read(&mut race);
    let floor = race.enter_process(move || Ok(home.command(&nothing)), str::is_empty);
    let entrants = queries
        .map(|query| std::array::from_fn(|age| query.enter(&mut race, home, &fixtures[age])));
    let medians = race.run(bench.rounds)?;

    let r = (medians.millis(r), "R");
    println!("\nR is {:.2} ms. Running `true` takes {:.2} ms.", r.0, medians.millis(floor));
    table::begin(&[
        "Command",
        "Empty",
        "1,200 histories (≤ 1.25 R)",
        "With 1,025 subscriptions (≤ 1.25 R)",
        "A million executions (≤ 1.5 × empty)",
    ]);
    for (query, entrants) in queries.iter().zip(entrants) {
        let [empty, histories, subscribed, million] = entrants.map(|each| medians.millis(each));
        let cells = [
            table::time(empty, r),
            table::time_within(histories, 1.25, r),
            table::time_within(subscribed, 1.25, r),
            table::time_within(million, 1.5, (empty, "×")),
        ];
        table::row(&format!("`{}`", query.name()), &cells);
    }
    Ok(())
}

/// Each of these is timed apart, because it leaves the processor's caches cold for the next.
fn with_much_to_prove(bench: &Bench, home: &Home, sqlite: &Sqlite<'_>) -> Result<()> {
    let time = |query: Query, shape, rounds| -> Result<(f64, f64)> {
        // Read from the disk, the widest scope could run out of time in the warm-up round.
        let fixture = bench.fixture(shape)?.warm()?;
        let mut race = Race::default();
        let (r, entrant) = (sqlite.enter_read(&mut race), query.enter(&mut race, home, &fixture));
        let medians = race.run(rounds)?;
        Ok((medians.millis(entrant), medians.millis(r)))
    };
    let inbox = Query::Inbox(LIVED_IN as u64 / 10);
    let cases = [
        ("`inbox`, lived-in", inbox, Shape::LivedIn(LIVED_IN), 8.0),
        ("`inbox`, lived-in with no known callers", inbox, Shape::Unattributed(LIVED_IN), 8.0),
        ("`children`, 10,000 collected", Query::Children, Shape::Wide(10_000), 40.0),
    ];
    table::begin(&["Command and journal", "Time", "Target"]);
    for (what, query, shape, limit) in cases {
        let (millis, r) = time(query, shape, bench.rounds.div_ceil(4))?;
        table::row(what, &[table::time_within(millis, limit, (r, "R")), format!("≤ {limit} R")]);
    }
    let (millis, _) = time(Query::Children, Shape::Wide(50_000), bench.rounds.div_ceil(20))?;
    let cell = table::judged(format!("{millis:.0} ms"), millis <= BUDGET_MILLIS);
    table::row("`children`, 50,000 collected", &[cell, format!("≤ {BUDGET_MILLIS} ms")]);
    Ok(())
}
