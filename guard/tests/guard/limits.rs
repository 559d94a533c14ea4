//! Each limit at its edge.

use agentctl_guard::internal::*;
use agentctl_journal::Error;
use agentctl_journal::internal::*;

use crate::world::*;

#[test]
fn two_hundred_children_are_listed_and_the_rest_are_counted() {
    let mut world = World::new();
    let parent = world.launch(None);
    let children = world.results((0..201).map(|_| draft(Some(parent))));

    let claim = world.complete(parent).claim.unwrap();
    let item = world.inbox(unhurried()).unwrap().items.remove(0);
    for (listed, count) in
        [(&claim.children, claim.outstanding), (&item.children, item.outstanding)]
    {
        assert_eq!(listed.iter().map(|child| child.id).collect::<Vec<_>>(), children[..200]);
        assert_eq!(count, 201);
    }
    let prompt = reminder(&["agentctl".into()], &claim.children, claim.outstanding);
    assert!(prompt.contains(&children[199].to_string()) && prompt.contains("and 1 more"));
}

#[test]
fn pages_of_the_inbox_hold_each_item_once_and_no_backlog_hides_a_parent() {
    let mut world = World::new();
    let backlog = world.results((0..39).map(|_| draft(None)));
    let parent = world.results([draft(None)])[0];
    world.launch(Some(parent));

    let page = |after| {
        let query = InboxQuery { after, limits: unhurried(), ..InboxQuery::new(world.now) };
        query.read(&world.journal).unwrap()
    };
    let first = page(None);
    let second = page(Some(first.next.unwrap().to_string().parse().unwrap()));
    assert_eq!((first.total, first.items.len(), second.next), (40, 20, None));
    let ids = first.items.iter().chain(&second.items).map(|item| item.entry.execution.id);
    assert_eq!(ids.collect::<Vec<_>>(), [&[parent], &backlog[..]].concat());
}

#[test]
fn launches_nest_sixteen_deep() {
    let mut world = World::new();
    let deepest = (0..16).fold(None, |parent, _| Some(world.launch(parent)));
    let refused = world.admit(&Request::new(draft(deepest)));
    assert!(matches!(refused, Err(Refusal::TooDeep(16))), "{refused:?}");
}

#[test]
fn an_execution_takes_sixteen_labels() {
    let mut world = World::new();
    let mut admit = |count| {
        let labels = (0..count).map(|n| format!("l{n}").parse().unwrap()).collect();
        world.admit(&Request::new(Execution { labels, ..draft(None) }))
    };
    assert!(admit(16).is_ok());
    assert!(matches!(admit(17), Err(Refusal::Journal(Error::Invalid(_)))));
}

#[test]
fn the_largest_admissible_record_can_still_end_in_the_largest_way() {
    let mut world = World::new();
    let base = draft(None);
    let named = |bytes| Request::new(Execution { name: "n".repeat(bytes), ..base.clone() });
    let Err(Refusal::Journal(Error::TooLarge(needed))) =
        world.admit(&named(MAX_RECORD_BYTES - 1000))
    else {
        panic!("a record with no room to grow was admitted")
    };
    let largest = MAX_RECORD_BYTES - 1000 - (needed - MAX_RECORD_BYTES);
    assert!(world.admit(&named(largest + 1)).is_err());
    let parent = world.admit(&named(largest)).unwrap();
    world.launch(Some(parent));

    // JSON spends six bytes on each of these.
    let noise = "\u{1}".repeat(200 << 10);
    world.write(|t| t.set_attention(&mut t.execution(parent)?, Some(&noise), &[], noon()));
    let session = Session::new(Name::builtin("claude"), "\"".repeat(512).parse().unwrap());
    let session = Some(Session { unresumable: Some(noise.clone()), ..session });
    let cause = Failure::new(FailureCode::NonzeroExit, &*noise);
    let ending = Ending::failed(Failure { stderr_tail: Some(noise), ..cause });
    let mut exit = world.exit(parent, ending);
    exit.result.session = session;
    let ended = world.commit(&mut exit);

    assert_eq!(ended.claim.unwrap().outstanding, 1);
    let stored = world.read(|snapshot| snapshot.outcome(&ended.execution)).failure.unwrap();
    assert_eq!(stored.stderr_tail.unwrap().len(), 8 << 10);
}

#[test]
fn an_answer_is_cut_at_one_mebibyte_between_characters() {
    let mut world = World::new();
    let filler = "a".repeat((1 << 20) - 2);
    for (tail, kept_tail) in [("é", "é"), ("éa", "é"), ("aé", "a"), ("€", "")] {
        let answer = Some(Answer::new(filler.clone() + tail, ContentSource::Stdout));
        let id = world.launch(None);
        let ended = world.commit(&mut world.exit(id, Ending { answer, ..Ending::default() }));
        let outcome = world.read(|snapshot| snapshot.outcome(&ended.execution));
        let stored = world.read(|snapshot| snapshot.answer(&outcome));
        assert_eq!(&stored[filler.len()..], kept_tail.as_bytes());
        assert_eq!(outcome.content.unwrap().truncated, tail != kept_tail);
    }
}
