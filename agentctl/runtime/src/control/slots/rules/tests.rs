use agentctl_journal::internal::{Loan, Until};

use super::*;

fn ticket(pools: &[&'static str], slots: u32) -> Ticket {
    let id = ExecutionId::generate().unwrap();
    let need =
        |name| Need { limit: Limit::Pool(Name::builtin(name)), slots: NonZeroU32::new(slots) };
    let needs = pools.iter().copied().map(need).collect();
    Ticket { id, session: id, ancestors: Vec::new(), needs, is_automatic: false }
}

/// The first of each pair waits for the second.
fn waits(pairs: &[(&Ticket, &Ticket)]) -> Waits {
    Waits::of(pairs.iter().map(|(lender, awaited)| Loan {
        lender: lender.id,
        awaited: [awaited.id].into(),
        until: Until::AllEnd,
    }))
}

fn holding(tickets: &[&Ticket], waits: &Waits) -> Vec<Holder> {
    let mut holders = Vec::new();
    tickets.iter().for_each(|ticket| holders.push(admit(&holders, waits, ticket).unwrap()));
    holders
}

#[test]
fn a_slot_is_lent_to_one_at_a_time_and_stays_taken_until_its_last_user_has_ended() {
    let [parent, child, sibling, grandchild, stranger] = [(); 5].map(|()| ticket(&["a"], 1));
    let waits = waits(&[(&parent, &child), (&parent, &sibling), (&child, &grandchild)]);
    let mut holders = holding(&[&parent, &child, &grandchild], &waits);
    assert_eq!(admit(&holders, &waits, &sibling), None);
    assert_eq!(break_deadlock(&holders, &waits, &[sibling]), None);
    holders.drain(..2);
    assert_eq!(admit(&holders, &waits, &stranger), None);
}

#[test]
fn a_free_slot_stays_free_while_a_lender_works_beside_its_borrower() {
    let [parent, other, child, stranger] = [(); 4].map(|()| ticket(&["a"], 2));
    let waiting = waits(&[(&parent, &child)]);
    let mut holders = holding(&[&parent, &other, &child], &waiting);
    holders.remove(1);
    assert_eq!(admit(&holders, &Waits::default(), &stranger), None);
    assert!(admit(&holders, &waiting, &stranger).is_some());
}

#[test]
fn work_that_needs_two_slots_takes_neither_until_it_can_have_both() {
    let none = Waits::default();
    let holders = holding(&[&ticket(&["b"], 1)], &none);
    assert_eq!(admit(&holders, &none, &ticket(&["a", "b"], 1)), None);
}

#[test]
fn a_holder_lends_to_work_that_it_does_not_wait_for_only_if_neither_could_go_on() {
    let [one, others_child] = [(); 2].map(|()| ticket(&["a"], 1));
    let [other, ones_child, stranger] = [(); 3].map(|()| ticket(&["b"], 1));
    let holders = holding(&[&one, &other], &Waits::default());
    let blocked = [stranger.clone(), ones_child.clone(), others_child.clone()];
    assert_eq!(break_deadlock(&holders, &waits(&[(&one, &ones_child)]), &blocked), None);

    let both = waits(&[(&one, &ones_child), (&other, &others_child)]);
    let borrower = break_deadlock(&holders, &both, &blocked).unwrap();
    assert_eq!(borrower.ticket, ones_child);
    let holders = [holders, vec![borrower]].concat();
    assert_eq!(break_deadlock(&holders, &both, &[stranger, others_child]), None);
}

#[test]
fn two_users_of_one_slot_that_wait_for_different_work_both_get_on() {
    let [parent, child, sibling, grandchild] = [(); 4].map(|()| ticket(&["a"], 1));
    let holders = holding(&[&parent, &child], &waits(&[(&parent, &child)]));
    let later = waits(&[(&parent, &sibling), (&child, &grandchild)]);
    assert_eq!(admit(&holders, &later, &sibling), None);
    let borrower = break_deadlock(&holders, &later, &[sibling.clone(), grandchild]).unwrap();
    assert_eq!(borrower.ticket, sibling);
}

#[test]
fn only_an_automatic_turn_shares_a_slot_and_only_with_its_own_descendant() {
    let none = Waits::default();
    let turn = ticket(&["a"], 1);
    let automatic = Ticket { is_automatic: true, ..turn.clone() };
    let child = Ticket { ancestors: vec![turn.session], ..ticket(&["a"], 1) };
    assert!(admit(&holding(&[&child], &none), &none, &automatic).is_some());
    assert_eq!(admit(&holding(&[&child], &none), &none, &turn), None);
    assert_eq!(admit(&holding(&[&ticket(&["a"], 1)], &none), &none, &automatic), None);
}
