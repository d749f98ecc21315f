//! Which pod of each shard should be the master, so that the loss of one Kubernetes node hits as few masters as
//! possible.

use std::collections::{BTreeSet, VecDeque};

/// One shard: the Kubernetes node of each pod that could be its master, and the index of the pod that is.
#[derive(Clone, Debug)]
pub struct Seat<'a> {
    pub nodes: Vec<&'a str>,
    pub master: usize,
}

impl<'a> Seat<'a> {
    fn node(&self) -> &'a str {
        self.nodes[self.master]
    }
}

/// Returns the next handover that improves the spread, as the indexes of a seat and of its new master.
///
/// The masters on a crowded node may have no replica on a free one, so this looks for a chain of handovers and returns
/// the last one of the chain.
pub fn next_change(seats: &[Seat<'_>]) -> Option<(usize, usize)> {
    let load = |node: &str| seats.iter().filter(|seat| seat.node() == node).count();
    let relieve = |crowded: &str| {
        let (mut seen, mut queue) = (BTreeSet::from([crowded]), VecDeque::from([crowded]));
        while let Some(from) = queue.pop_front() {
            for (index, seat) in seats.iter().enumerate().filter(|(_, seat)| seat.node() == from) {
                for (master, to) in seat.nodes.iter().enumerate() {
                    if load(to) + 2 <= load(crowded) {
                        return Some((index, master));
                    } else if load(to) + 1 == load(crowded) && seen.insert(to) {
                        queue.push_back(to);
                    }
                }
            }
        }
        None
    };
    seats.iter().find_map(|seat| relieve(seat.node()))
}

/// Applies [`next_change`] until none is left. This is for shards without a master yet, where a change costs nothing.
pub fn settle(seats: &mut [Seat<'_>]) {
    // The bound only guards against an endless loop, and is never reached.
    for _ in 0..seats.len() * seats.len() {
        let Some((seat, master)) = next_change(seats) else { return };
        seats[seat].master = master;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const NODES: [&str; 4] = ["a", "b", "c", "d"];

    fn most_on_one_node<'a>(masters: impl Iterator<Item = &'a str> + Clone) -> usize {
        NODES.iter().map(|node| masters.clone().filter(|each| each == node).count()).max().unwrap()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn changes_end_at_the_best_that_any_choice_gives(pairs in prop::collection::vec((0..4usize, 0..4usize), 1..9)) {
            let mut seats: Vec<Seat> = pairs.iter().map(|(a, b)| Seat { nodes: vec![NODES[*a], NODES[*b]], master: 0 }).collect();
            settle(&mut seats);
            let chosen = |bits: usize| most_on_one_node(seats.iter().enumerate().map(move |(at, seat)| seat.nodes[bits >> at & 1]));
            assert_eq!(Some(most_on_one_node(seats.iter().map(Seat::node))), (0..1 << seats.len()).map(chosen).min());
            assert_eq!(next_change(&seats), None);
        }
    }
}
