//! The slot planner: an even share for each shard, reached by moving as few slots as possible.

use std::collections::BTreeMap;

use redisop_protocol::cluster::slots::{SLOTS, Slots};

/// The slots of each shard. One that is not listed has none.
pub type Holdings = BTreeMap<u32, Slots>;

/// A move of slots from one shard to another.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Move {
    pub from: u32,
    pub to: u32,
    pub slots: Slots,
}

fn held(holdings: &Holdings, shard: u32) -> usize {
    holdings.get(&shard).map_or(0, Slots::len)
}

/// Returns how many slots each shard should have. The remainder goes first to shards that already have extra slots.
fn quotas(holdings: &Holdings, shards: u32) -> BTreeMap<u32, usize> {
    let (share, rest) = (SLOTS / shards as usize, SLOTS % shards as usize);
    let mut order: Vec<u32> = (0..shards).collect();
    order.sort_by_key(|shard| held(holdings, *shard) <= share);
    order.into_iter().enumerate().map(|(place, shard)| (shard, share + usize::from(place < rest))).collect()
}

fn shortfalls(holdings: &Holdings, shards: u32) -> Vec<(u32, usize)> {
    let short = |(shard, quota): (u32, usize)| (shard, quota.saturating_sub(held(holdings, shard)));
    quotas(holdings, shards).into_iter().map(short).filter(|(_, count)| *count > 0).collect()
}

/// Distributes the unowned slots among the shards that have too few, and returns each shard's new slots.
pub fn assign(holdings: &Holdings, shards: u32) -> Holdings {
    let mut free = &Slots::all() - &holdings.values().collect();
    let shares = shortfalls(holdings, shards).into_iter().map(|(shard, count)| (shard, free.take_lowest(count)));
    shares.filter(|(_, slots)| !slots.is_empty()).collect()
}

/// Returns all the moves that are needed to balance the slots over this many shards.
pub fn moves(holdings: &Holdings, shards: u32) -> Vec<Move> {
    let (quotas, mut short, mut moves) = (quotas(holdings, shards), shortfalls(holdings, shards), vec![]);
    for (&from, slots) in holdings {
        let mut surplus =
            slots.clone().take_highest(slots.len().saturating_sub(quotas.get(&from).map_or(0, |quota| *quota)));
        for (to, count) in &mut short {
            let slots = surplus.take_highest(*count);
            *count -= slots.len();
            moves.extend((!slots.is_empty()).then_some(Move { from, to: *to, slots }));
        }
    }
    moves
}

/// Returns moves that can run in parallel, since no shard is in two of them. None has more than `most` slots.
pub fn next_round(holdings: &Holdings, shards: u32, most: usize) -> Vec<Move> {
    let (mut left, mut round) = (moves(holdings, shards), Vec::<Move>::new());
    left.sort_by_key(|each| std::cmp::Reverse(each.slots.len()));
    for Move { from, to, slots } in left {
        if round.iter().all(|other| other.from != from && other.to != to) {
            // Take the highest slots, so that those which the shard keeps stay in one range.
            let slots = holdings.get(&from).cloned().unwrap_or_default().take_highest(slots.len().min(most));
            round.push(Move { from, to, slots });
        }
    }
    round
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn apply(holdings: &mut Holdings, Move { from, to, slots }: &Move) {
        assert_eq!(&(&holdings[from] & slots), slots, "a shard gives what it does not have");
        holdings.insert(*from, &holdings[from] - slots);
        holdings.insert(*to, &holdings.get(to).cloned().unwrap_or_default() | slots);
    }

    fn assert_even(holdings: &Holdings, shards: u32) {
        let counts: Vec<usize> = (0..shards).map(|shard| held(holdings, shard)).collect();
        assert_eq!((counts.iter().sum::<usize>(), holdings.values().collect::<Slots>()), (SLOTS, Slots::all()));
        assert!(counts.iter().max().unwrap() - counts.iter().min().unwrap() <= 1, "{counts:?}");
    }

    /// No even layout can leave more slots in place.
    fn most_that_can_stay(holdings: &Holdings, shards: u32) -> usize {
        let (share, counts) = (SLOTS / shards as usize, (0..shards).map(|shard| held(holdings, shard)));
        let above = counts.clone().filter(|count| *count > share).count();
        counts.map(|count| count.min(share)).sum::<usize>() + above.min(SLOTS % shards as usize)
    }

    fn any_holdings() -> impl Strategy<Value = Holdings> {
        prop::collection::vec((0..12u32, 1..4000usize), 1..20).prop_map(|pieces| {
            let (mut free, mut holdings) = (Slots::all(), Holdings::new());
            for (shard, count) in pieces.iter().copied().chain([(pieces[0].0, SLOTS)]) {
                let held = holdings.entry(shard).or_default();
                *held = &*held | &free.take_lowest(count);
            }
            holdings
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn rounds_that_are_cut_short_still_reach_an_even_layout_with_the_fewest_moves(
            mut holdings in any_holdings(),
            shards in 1..16u32,
            done in prop::collection::vec(0..2500usize, 0..12),
        ) {
            let least = SLOTS - most_that_can_stay(&holdings, shards);
            let (mut moved, mut done) = (0, done.into_iter());
            while let round @ [_, ..] = &mut next_round(&holdings, shards, 2048)[..] {
                let left: usize = moves(&holdings, shards).iter().map(|each| each.slots.len()).sum();
                assert_eq!(moved + left, least);
                let busy: std::collections::BTreeSet<u32> = round.iter().flat_map(|each| [each.from, each.to]).collect();
                assert_eq!(busy.len(), 2 * round.len());
                for each in round {
                    each.slots = each.slots.take_highest(done.next().unwrap_or(SLOTS));
                    moved += each.slots.len();
                    apply(&mut holdings, each);
                }
            }
            assert_even(&holdings, shards);
            assert_eq!(moved, least);
        }

        #[test]
        fn forming_that_is_cut_short_ends_as_it_would_have(shards in 1..=48u32, done in any::<u64>()) {
            let whole = assign(&Holdings::new(), shards);
            assert_even(&whole, shards);
            let mut partial = whole.clone();
            partial.retain(|shard, _| done >> shard & 1 == 1);
            partial.extend(assign(&partial, shards));
            assert_eq!(partial, whole);
        }
    }

    #[test]
    fn three_shards_become_six_in_few_pieces() {
        let mut holdings = assign(&Holdings::new(), 3);
        assert_eq!(holdings[&1].to_string(), "5462-10922");
        while let round @ [_, ..] = &next_round(&holdings, 6, 1024)[..] {
            round.iter().for_each(|each| apply(&mut holdings, each));
        }
        assert!(holdings.values().all(|slots| slots.ranges().count() <= 3), "{holdings:?}");
    }
}
