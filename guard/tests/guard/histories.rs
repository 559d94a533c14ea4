//! Random histories, played on a real journal and on the model, which must agree after each step.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use agentctl_guard::Wait;
use agentctl_guard::internal::*;
use agentctl_journal::Error;
use agentctl_journal::internal::*;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{RngSeed, TestRunner};

use crate::model::{Model, Work};
use crate::world::*;

#[derive(Debug, Clone, Copy)]
enum Step {
    Launch,
    LaunchChild,
    Finish,
    Fail,
    ToggleAttention,
    KillOwner,
    Settle,
    Wait,
    KillWaiter,
    Acknowledge,
    Subscribe,
    Expire,
    Continue,
    Cancel,
    CleanUp,
    EndHold,
    NameExpired,
    FailCommit,
    ReplaceJournal,
}

fn steps() -> impl Strategy<Value = Step> {
    use Step::*;
    let common = [LaunchChild, Finish, Wait, Acknowledge].repeat(4);
    let rare = [Launch, Launch, Fail, ToggleAttention, KillOwner, Settle, KillWaiter, Subscribe];
    let rest = [Expire, Continue, Cancel, CleanUp, CleanUp, EndHold, EndHold, NameExpired];
    let bad_days = [FailCommit, ReplaceJournal, Settle];
    prop::sample::select([&common[..], &rare, &rest, &bad_days].concat())
}

/// What another process may do between a cleanup's plan and its transaction.
const DURING_A_CLEANUP: [Step; 6] = [
    Step::LaunchChild,
    Step::Continue,
    Step::Cancel,
    Step::Finish,
    Step::Acknowledge,
    Step::CleanUp,
];

/// No history has work on another host.
struct NoHosts;

impl Monitor for NoHosts {
    type Error = agentctl_guard::Error;

    fn poll(&mut self, _: &[&Execution]) -> Result<Duration, Self::Error> {
        Ok(Duration::MAX)
    }
}

struct Play {
    world: World,
    model: Model,
    waiters: Vec<WaiterLock>,
    /// Steps prefer this work, such as what a cleanup that is under way means to remove.
    focus: BTreeSet<ExecutionId>,
    expired: Vec<ExecutionId>,
    /// What has happened, so that the test can show that its histories were worth playing.
    seen: BTreeSet<&'static str>,
}

impl Play {
    fn pick(&self, which: Index, fits: impl Fn(&Work) -> bool) -> Option<Work> {
        let mut fitting: Vec<_> = self.model.work.iter().filter(|work| fits(work)).collect();
        if fitting.iter().any(|work| self.focus.contains(&work.id)) {
            fitting.retain(|work| self.focus.contains(&work.id));
        }
        (!fitting.is_empty()).then(|| (*which.get(&fitting)).clone())
    }

    /// `None` if nothing is in the state that the step needs.
    fn step(&mut self, step: Step, which: Index, variant: usize) -> Option<()> {
        let now = self.world.tick();
        let live = |work: &Work| !work.ended() && work.owned;
        let started = |work: &Work| live(work) && work.state != State::Waiting && !work.kept;
        let held = |work: &Work| live(work) && work.state == State::Waiting;
        let hold = Duration::from_secs(if variant == 0 { 0 } else { 3600 });
        match step {
            Step::Launch => {
                let caller = (variant > 0).then(|| session(&variant.to_string()));
                let scope = caller.as_ref().map_or(Scope::Unattributed, SessionIdentity::scope);
                let request_key = (which.index(2) == 0).then(|| now.to_string().parse().unwrap());
                let request = Request::new(Execution { caller, request_key, ..draft(None) });
                self.model.work.push(Work::new(self.world.admit(&request).unwrap(), scope, None));
            }
            Step::LaunchChild => {
                let parent = self.pick(which, |work| variant == 0 || live(work))?;
                let admitted = self.world.admit(&Request::new(draft(Some(parent.id))));
                assert_eq!(admitted.is_err(), parent.cancelled, "{admitted:?}");
                let child = Work::new(admitted.ok()?, parent.own_scope(), Some(parent.id));
                self.model.work.push(child);
            }
            Step::Finish => self.finish(self.pick(which, started)?, Ending::default(), hold),
            Step::Fail => {
                self.finish(self.pick(which, started)?, failure(FailureCode::NonzeroExit), hold)
            }
            Step::ToggleAttention => {
                let work = self.model.get(self.pick(which, started)?.id);
                let message = (work.state == State::Running).then_some("may I?");
                work.state = message.map_or(State::Running, |_| State::Attention);
                let id = work.id;
                self.world.write(|t| t.set_attention(&mut t.execution(id)?, message, &[], now));
            }
            Step::KillOwner => {
                let work = self.pick(which, held).or_else(|| self.pick(which, live))?;
                self.world.owners.remove(&work.id);
                self.model.get(work.id).owned = false;
                self.seen.extend(held(&work).then_some("a kill during a hold"));
            }
            Step::Settle => {
                let is_due = |work: &Work| !work.ended() && (work.kept || !work.owned);
                let work = self.pick(which, |work| variant == 0 || is_due(work))?;
                let settled = settle_lost_owner(
                    &self.world.journal,
                    work.id,
                    self.world.journal.busy_deadline(),
                    || now,
                )
                .unwrap();
                assert_eq!(settled.is_some(), is_due(&work));
                let state = match work {
                    Work { kept: false, .. } => State::Orphaned,
                    Work { cancelled: true, .. } => State::Cancelled,
                    _ => State::Completed,
                };
                self.ended(&settled?, state);
                self.model.get(work.id).kept = false;
                self.world.owners.remove(&work.id).into_iter().for_each(OwnerLock::release);
                let how = if work.owned {
                    "a commit for a live owner"
                } else {
                    "a commit for a dead owner"
                };
                self.seen.extend(work.kept.then_some(how));
            }
            Step::FailCommit => {
                let id = self.pick(which, started)?.id;
                self.world.keep_outcome(id);
                self.model.get(id).kept = true;
                if variant == 0 {
                    self.world.owners.remove(&id);
                    self.model.get(id).owned = false;
                }
            }
            Step::ReplaceJournal => {
                let parent = self.pick(which, |work| live(work) && !work.cancelled)?;
                let id = self.world.launch_and_lose(Some(parent.id));
                let mut work = Work::new(id, parent.own_scope(), Some(parent.id));
                if variant == 0 {
                    self.world.owners.remove(&id);
                    work.owned = false;
                }
                let children = self.world.children(work.scope, unhurried()).err();
                for error in [children, self.world.inbox(unhurried()).err()] {
                    let Some(QueryError::Journal(Error::Unrecorded(lost))) = error else {
                        panic!("the loss was missed: {error:?}");
                    };
                    assert_eq!(lost, [id]);
                }
                assert_eq!(restore_records(&self.world.journal).unwrap(), [id]);
                self.model.work.push(work);
                self.seen.insert("a replaced journal");
            }
            Step::Wait => {
                let work = self.pick(which, |work| work.scope != Scope::Unattributed)?;
                let kinds =
                    [Watch::Exact(work.id), Watch::Follow(work.id), Watch::Children(work.scope)];
                self.waiters.push(self.world.watch(kinds[variant]));
                self.model.watches.push(kinds[variant]);
            }
            Step::KillWaiter => {
                let at = (!self.waiters.is_empty()).then(|| which.index(self.waiters.len()))?;
                self.world.kill_waiter(self.waiters.remove(at));
                self.model.watches.remove(at);
            }
            Step::Acknowledge => {
                let id = self
                    .pick(which, |work| work.ended() && (variant == 0 || !work.acknowledged))?
                    .id;
                self.world.acknowledge(&[id]);
                self.model.get(id).acknowledged = true;
            }
            Step::Subscribe => {
                let (id, until) = (self.pick(which, live)?.id, now.after(Duration::from_secs(59)));
                let kind = if variant == 0 { EventKind::Attention } else { EventKind::Terminal };
                self.world.subscribe(id, kind, until);
                if kind == EventKind::Terminal {
                    self.model.get(id).subscribed_until = Some(until);
                }
            }
            // Past every subscription, and sometimes past every tombstone.
            Step::Expire => {
                let lapse =
                    if variant == 0 { KEYED_TOMBSTONE_LIFE } else { Duration::from_secs(60) };
                self.world.now = now.after(lapse);
            }
            Step::Continue => {
                let turn = self.pick(which, |work| variant == 0 || work.ended())?;
                let request = Request { continues: Some(turn.id), ..Request::new(draft(None)) };
                let admitted = self.world.admit(&request);
                assert_eq!(admitted.is_ok(), self.model.is_continuable(&turn), "{admitted:?}");
                let next = Work::new(admitted.ok()?, Scope::Unattributed, None);
                self.model.work.push(Work { first_turn: turn.first_turn, ..next });
                self.seen.insert("a turn by hand");
            }
            Step::Cancel => {
                let id = self.pick(which, |_| true)?.id;
                self.world.cancel(id, false);
                self.model.cancel(id);
            }
            Step::CleanUp => self.clean_up(which, variant),
            Step::EndHold => {
                let turn = self.pick(which, held)?;
                if variant == 0 {
                    self.collect_children_of(&turn, which);
                }
                self.end_hold(turn);
            }
            Step::NameExpired => {
                let id = *(!self.expired.is_empty()).then(|| which.get(&self.expired))?;
                self.name_expired(id);
            }
        }
        Some(())
    }

    /// With `others`, that many steps come between the plan and its transaction.
    fn clean_up(&mut self, which: Index, others: usize) {
        let now = self.world.now;
        let plan = CleanupPlan::read(&self.world.journal, now, now).unwrap();
        let planned = self.model.whole_families(|work| work.acknowledged);
        assert_eq!(plan.eligible().collect::<BTreeSet<_>>(), planned);

        self.focus = planned.clone();
        let first = which.index(DURING_A_CLEANUP.len());
        for &step in DURING_A_CLEANUP.iter().cycle().skip(first).take(others) {
            self.step(step, which, 0);
        }
        self.focus.clear();

        let expected = self.model.whole_families(|work| planned.contains(&work.id));
        let removed = plan.apply(&self.world.journal, |_| {}).unwrap();
        assert_eq!(removed.executions, expected.len() as u64);
        assert_eq!(removed.skipped, (planned.len() - expected.len()) as u64);
        self.model.work.retain(|work| !expected.contains(&work.id));
        self.expired.extend(expected);
        self.seen.extend((removed.executions > 0).then_some("a removal"));
        let is_spared = self.model.work.iter().any(|work| planned.contains(&work.id));
        self.seen.extend(is_spared.then_some("a family that reopened during a cleanup"));
    }

    /// Does what a process would that read `id` before it expired. None may take that for damage.
    fn name_expired(&mut self, id: ExecutionId) {
        let launched = self.world.admit(&Request::new(draft(Some(id))));
        assert!(matches!(launched, Err(Refusal::UnknownParent(_))), "{launched:?}");
        let continued =
            self.world.admit(&Request { continues: Some(id), ..Request::new(draft(None)) });
        assert!(matches!(continued, Err(Refusal::UnknownSource(_))), "{continued:?}");

        let World { journal, now, .. } = &self.world;
        self.world.cancel(id, true);
        assert_eq!(acknowledge(journal, AcknowledgementSource::Await, &[id]).unwrap(), []);
        assert_eq!(settle_lost_owner(journal, id, journal.busy_deadline(), || *now).unwrap(), None);
        assert!(Roots::At(id).read(journal, *now, &unhurried().start()).unwrap().is_empty());
        self.seen.insert("expired work named");
    }

    /// Does what another collector would, while `turn` is held.
    fn collect_children_of(&mut self, turn: &Work, which: Index) {
        for child in self.model.outstanding(turn.own_scope(), self.world.now) {
            self.focus = [child].into();
            self.step(Step::Fail, which, 0);
            self.step(Step::Acknowledge, which, 0);
        }
        self.focus.clear();
    }

    /// Lets the hold of `turn` run out, and does what its owner would do next.
    fn end_hold(&mut self, turn: Work) {
        // A hold settles lost owners by the real clock, which is not the one of this history.
        let has_lost_owner =
            self.model.work.iter().any(|work| !work.ended() && (work.kept || !work.owned));
        if !has_lost_owner && self.look_at_the_gate(&turn) == Release::Skip {
            self.seen.insert("a skipped turn");
            let skipped = Exit::with_result(turn.id, skipped_turn(self.world.now));
            let committed = self.world.commit(&mut { skipped });
            assert!(!self.ended(&committed.execution, State::Completed));
        } else if turn.cancelled {
            self.finish(turn, failure(FailureCode::Cancelled), Duration::ZERO);
        } else {
            let now = self.world.now;
            self.world.write(|transaction| {
                let mut record = transaction.execution(turn.id)?;
                mark_started(&mut record, now);
                transaction.update(&mut record, Some(EventKind::Started), now)
            });
            self.model.get(turn.id).state = State::Running;
            self.seen.insert("a held turn that started");
        }
    }

    fn look_at_the_gate(&mut self, turn: &Work) -> Release {
        let execution = Execution { held_until: Some(noon()), ..self.world.execution(turn.id) };
        let lock = self.world.owners.remove(&turn.id).unwrap();
        let mut held = Successor::new(execution, lock);
        let journal = &self.world.journal;
        let release = held.wait_for_children(journal, Wait::new(journal), &mut NoHosts);
        self.world.owners.insert(turn.id, held.lock);

        let outstanding = self.model.outstanding(turn.own_scope(), now());
        assert_eq!(release == Release::Skip, outstanding.is_empty() && !turn.cancelled);
        assert!(turn.cancelled || held.children.iter().map(|child| child.id).eq(outstanding));
        release
    }

    fn finish(&mut self, work: Work, ending: Ending, hold: Duration) {
        let state = if work.cancelled { State::Cancelled } else { ending.state() };
        let committed = self.world.commit(&mut Exit { hold, ..self.world.exit(work.id, ending) });
        let claimed = self.ended(&committed.execution, state);
        assert_eq!(committed.claim.is_some(), claimed);
        if let Some(Successor { execution: successor, lock, .. }) = committed.claim {
            let outstanding = self.model.outstanding(work.own_scope(), self.world.now);
            let held = !hold.is_zero() && self.model.is_worth_a_hold(&outstanding);
            assert_eq!(successor.state == State::Waiting, held);
            let state = if held { State::Waiting } else { State::Running };
            let turn = Work { held, state, ..Work::new(successor.id, work.scope, work.parent) };
            let turn = Work { first_turn: work.first_turn, reminded: Some(work.id), ..turn };
            self.model.work.push(turn);
            self.world.owners.insert(successor.id, lock);
        }
    }

    /// Checks the record of an exit, and returns whether it should have been granted a claim.
    fn ended(&mut self, record: &Execution, state: State) -> bool {
        self.model.get(record.id).state = state;
        let turn = self.model.get(record.id).clone();
        let open = self.model.children(turn.own_scope(), self.world.now);
        let outstanding = self.model.outstanding(turn.own_scope(), self.world.now);
        let decision = (!outstanding.is_empty()).then(|| Model::decision(&turn));

        assert_eq!((record.state, record.exit.is_some()), (state, !open.is_empty()));
        assert_eq!(alarm(record).map(|alarm| alarm.auto_continue), decision);
        let listed = alarm(record).into_iter().flat_map(|alarm| &alarm.children);
        assert_eq!(listed.map(|child| child.id).collect::<Vec<_>>(), outstanding);
        self.seen.extend(decision.map(AutoContinue::as_str));
        self.seen.extend((decision.is_none() && !open.is_empty()).then_some("covered at exit"));
        decision == Some(AutoContinue::Attempted)
    }

    fn compare(&mut self) {
        let (world, model) = (&self.world, &self.model);
        let sessions = ["1", "2"].map(|name| session(name).scope());
        let scopes: BTreeSet<_> = model.work.iter().map(Work::own_scope).chain(sessions).collect();
        for scope in scopes {
            let children = world.children(scope, unhurried()).unwrap();
            let found: Vec<_> =
                children.iter().map(|child| (child.execution.id, child.is_outstanding())).collect();
            assert_eq!(found, model.children(scope, world.now), "the children of {scope}");
            self.seen.extend(children.iter().filter(|c| !c.is_outstanding()).map(|child| {
                let deferred = child.execution.state.is_terminal();
                if deferred { "a deferred result" } else { child.waiter_status.as_str() }
            }));
        }
        let inbox = world.inbox(unhurried()).unwrap();
        assert!(inbox.complete && inbox.total == inbox.items.len());
        let query = InboxQuery { limits: unhurried(), limit: 200, ..InboxQuery::new(world.now) };
        for from_the_index in [
            InboxQuery { small_backlog: 0, ..query.clone() },
            InboxQuery { small_scope: 0, ..query },
        ] {
            let ranked = from_the_index.read(&world.journal).unwrap();
            assert_eq!(format!("{ranked:?}"), format!("{inbox:?}"), "{from_the_index:?}");
        }
        let items = inbox.items.into_iter().map(|item| (item.entry.execution.id, item.reasons));
        assert_eq!(items.collect::<BTreeMap<_, _>>(), model.inbox(world.now));
    }
}

/// Plays seeded histories, and checks that between them they reached every hard situation.
fn play(cases: u32, seed: u64) {
    let (rng_seed, seen) = (RngSeed::Fixed(seed), RefCell::new(BTreeSet::new()));
    let config =
        ProptestConfig { cases, rng_seed, failure_persistence: None, ..Default::default() };
    let history = prop::collection::vec((steps(), any::<Index>(), 0..3usize), 1..50);
    let played = TestRunner::new(config).run(&history, |history| {
        let (model, waiters, focus, expired, reached) = Default::default();
        let mut play = Play { world: World::new(), model, waiters, focus, expired, seen: reached };
        for (step, which, variant) in history {
            let step = if play.model.work.is_empty() { Step::Launch } else { step };
            if play.step(step, which, variant).is_some() {
                play.compare();
            }
        }
        seen.borrow_mut().extend(play.seen);
        Ok(())
    });
    played.unwrap_or_else(|failure| panic!("{failure}"));
    let hard = BTreeSet::from([
        "a commit for a dead owner",
        "a commit for a live owner",
        "a deferred result",
        "a family that reopened during a cleanup",
        "a held turn that started",
        "a kill during a hold",
        "a removal",
        "a replaced journal",
        "a skipped turn",
        "a turn by hand",
        "attempted",
        "covered at exit",
        "expired work named",
        "live_waiter",
        "parent_not_completed",
        "subscription",
        "suppressed_recursive",
        "unavailable",
    ]);
    assert_eq!(seen.into_inner(), hard);
}

#[test]
fn random_histories_agree_with_the_model() {
    play(64, 1);
}

#[test]
#[ignore = "slow"]
fn exhaustive_histories_agree_with_the_model() {
    play(200, 2);
}
