//! What the controller does about a cluster's slots and members. The agents repair addresses and links themselves.

use redisop_failover::cluster::roster::Peer;
use redisop_protocol::cluster::orders::Order;
use redisop_protocol::cluster::slots::Slots;
use redisop_protocol::cluster::view::NodeId;
use redisop_protocol::requests::{Member, Promote};

use super::attempts::Attempts;
use super::balance;
use super::layout::{Layout, Shard};
use super::spread::{self, Seat};
use crate::election::Elected;

/// The most slots in one move. The next round is planned afresh, so a failover or a changed spec need not wait long.
const SLOTS_PER_ROUND: usize = 1024;

/// What to do about a shard whose master is absent.
#[derive(Debug)]
pub enum Recovery<'a> {
    /// The master is running or starting, or may be working where we cannot reach it.
    Await,
    Promote {
        replica: Peer<'a>,
        needs_votes: bool,
    },
    /// No majority is left to vote, and the master is not known to be dead.
    Undecided,
    /// No replica is known to have all that the master may bring back.
    NoCopy,
    /// Every pod has answered, and none has the data.
    Lost,
}

/// Decides how shard `number` recovers from the absence of `master`.
pub fn recovery<'a>(layout: &Layout<'a>, number: u32, master: &NodeId) -> Recovery<'a> {
    let (roster, is_gone) = (&layout.roster, layout.is_gone(master));
    let replicas = || roster.of_shard(number).filter(|peer| peer.follows(master));
    // A replica that has only its files from before a restart is chosen only once no better copy can turn up.
    let is_last_resort = is_gone && layout.is_complete(number);
    let stored = || {
        replicas()
            .filter(|peer| is_last_resort && peer.node.keys > 0)
            .max_by_key(|peer| (peer.offset(), peer.node.keys))
    };
    let own_pod = roster.with_id(master);
    let Some(replica) = roster.successor(master).or_else(stored) else {
        return match own_pod {
            Some(_) => Recovery::Await,
            None if is_last_resort => Recovery::Lost,
            None => Recovery::NoCopy,
        };
    };
    let is_failing = replica.view().nodes.get(master).is_some_and(|node| node.failing);
    let is_back = own_pod.zip(replica.data.info()).is_some_and(|(pod, info)| !pod.has_left_behind(master, info));
    let voters = replica.view().nodes.iter().filter(|(_, node)| !node.slots.is_empty());
    let running = layout.running_masters();
    let can_vote =
        voters.clone().filter(|(id, node)| running.contains(id) && !node.failing).count() > voters.count() / 2;
    match (layout.is_dead(master), can_vote) {
        _ if is_back => Recovery::Await,
        (false, _) if !is_failing => Recovery::Await,
        (false, false) => Recovery::Undecided,
        (_, needs_votes) => Recovery::Promote { replica, needs_votes },
    }
}

/// What [`plan`] needs to know besides the layout.
pub struct Circumstances<'a> {
    pub attempts: &'a Attempts,
    /// A text with the ids of the lost masters that a user has given up. The separator does not matter.
    pub given_up: &'a str,
    /// Every pod is healthy, and no other work takes precedence.
    pub may_reshard: bool,
}

/// The requests that the controller is to send to a cluster's pods.
#[derive(Debug, Default, PartialEq)]
pub struct Plan {
    pub orders: Vec<(Member, Order)>,
    pub promotions: Vec<Elected>,
    /// The shards that start afresh, having lost every copy.
    pub emptied: Vec<u32>,
}

impl Plan {
    fn order(&mut self, peer: Peer<'_>, order: Order) {
        self.orders.push((peer.member(), order));
    }

    fn promote(&mut self, peer: Peer<'_>, needs_votes: bool) {
        self.promotions.push(promotion(peer, needs_votes));
    }
}

/// Returns the request that makes this replica its shard's master, with or without the other masters' votes.
pub fn promotion(peer: Peer<'_>, needs_votes: bool) -> Elected {
    let request = Promote { position: None, above_epoch: 0, needs_votes, replaces: None, forced: false };
    Elected { member: peer.member(), request }
}

/// Plans the next repairs. Slots are moved only if there is nothing else to do.
pub fn plan(layout: &Layout<'_>, circumstances: &Circumstances<'_>) -> Plan {
    let mut plan = Plan::default();
    for peer in layout.roster.iter() {
        if !circumstances.attempts.due.is_empty() {
            plan.order(peer, Order::Introduce(layout.pod_set.pods.iter().filter_map(|pod| pod.ip).collect()));
        }
        if let stale_nodes @ [_, ..] = &layout.stale_nodes(peer)[..] {
            plan.order(peer, Order::Forget(stale_nodes.to_vec()));
        }
    }
    for (number, shard) in &layout.shards {
        mend(layout, *number, shard, circumstances, &mut plan);
    }
    form(layout, &mut plan);
    if circumstances.may_reshard
        && plan == Plan::default()
        && layout.is_settled()
        && layout.scale_in_refusal().is_none()
    {
        for each in balance::next_round(&layout.holdings(), layout.wanted, SLOTS_PER_ROUND) {
            if let Some((source, _)) = layout.roster.master_of(each.from).zip(layout.roster.master_of(each.to)) {
                plan.order(source, Order::Move { slots: each.slots, to: each.to });
            }
        }
    }
    plan
}

fn mend(layout: &Layout<'_>, number: u32, shard: &Shard<'_>, circumstances: &Circumstances<'_>, plan: &mut Plan) {
    let is_exhausted = circumstances.attempts.exhausted.contains(&number);
    match (shard.absent_master, shard.master) {
        (Some(master), _) => match recovery(layout, number, master) {
            Recovery::Promote { replica, needs_votes } if is_exhausted => plan.promote(replica, needs_votes),
            Recovery::Lost if layout.instance.accepts_data_loss || circumstances.given_up.contains(master.as_str()) => {
                let pods = layout.roster.of_shard(number);
                // A replica cannot forget its own master, so it has to be promoted instead.
                match (
                    pods.clone().find(|peer| peer.follows(master)),
                    shard.master.or(pods.clone().find(|peer| peer.is_master())),
                ) {
                    (Some(replica), _) => plan.promote(replica, false),
                    (None, Some(empty)) => plan.order(empty, Order::Serve(shard.slots.clone())),
                    (None, None) => pods.take(1).for_each(|replica| plan.promote(replica, false)),
                }
                plan.emptied.push(number);
            }
            _ => {}
        },
        // A failover in mid-move can leave slots that the source has given up, and the target never heard of.
        (None, Some(shard_master)) if is_exhausted && shard.slots != shard_master.slots() && is_whole(layout) => {
            plan.order(shard_master, Order::Serve(&shard.slots - &shard_master.slots()));
        }
        _ => {}
    }
}

/// Returns true if no slot is moving, and no pod is missing that might know more about the slots.
fn is_whole(layout: &Layout<'_>) -> bool {
    let matters = |(number, shard): &(&u32, &Shard<'_>)| **number < layout.wanted || !shard.slots.is_empty();
    !layout.roster.is_moving() && layout.shards.iter().filter(matters).all(|(number, _)| layout.is_complete(*number))
}

/// Gives each empty shard a master, and assigns the unowned slots to the shards that have too few.
fn form(layout: &Layout<'_>, plan: &mut Plan) {
    let unassigned = layout.unassigned();
    if !unassigned.is_empty() && !is_whole(layout) {
        return;
    }
    let mut shares = balance::assign(&layout.holdings(), layout.wanted);
    let is_due = |(number, shard): &(&u32, &Shard<'_>)| match shard.master {
        Some(_) => shard.absent_master.is_none(),
        None => {
            shard.slots.is_empty() && (layout.is_complete(**number) || slotless_successor(layout, **number).is_some())
        }
    };
    let mut choices: Vec<(u32, Vec<Peer<'_>>)> = vec![];
    for (&number, shard) in layout.shards.iter().filter(is_due) {
        match shard.master.map_or_else(|| possible_masters(layout, number), |shard_master| vec![shard_master]) {
            peers if peers.is_empty() => {
                let replica = slotless_successor(layout, number).or(layout.roster.of_shard(number).next());
                replica.into_iter().for_each(|peer| plan.promote(peer, false));
            }
            peers => choices.push((number, peers)),
        }
    }
    let node =
        |peer: &Peer<'_>| layout.pod_set.named(peer.name()).and_then(|pod| pod.node.as_deref()).unwrap_or_default();
    let mut seats: Vec<Seat<'_>> =
        choices.iter().map(|(_, peers)| Seat { nodes: peers.iter().map(node).collect(), master: 0 }).collect();
    spread::settle(&mut seats);
    for ((number, peers), seat) in choices.iter().zip(seats) {
        let (shard_master, slots): (Peer<'_>, Slots) =
            (peers[seat.master], &shares.remove(number).unwrap_or_default() & &unassigned);
        if !slots.is_empty() || shard_master.data.master_epoch.is_none() {
            plan.order(shard_master, Order::Serve(slots));
        }
    }
}

/// Returns the replica to promote if the shard's master has failed before it had a slot. The servers hold no election
/// for such a master, and the replica may hold the first keys of a move.
fn slotless_successor<'a>(layout: &Layout<'a>, number: u32) -> Option<Peer<'a>> {
    layout.roster.of_shard(number).find_map(|replica| {
        let master = replica.me()?.follows.as_ref()?;
        let is_failing = replica.view().nodes.get(master).is_some_and(|node| node.failing);
        // The shard has no master, so if the old master's pod answers, it has restarted.
        let is_out = is_failing || layout.is_dead(master) || layout.roster.with_id(master).is_some();
        layout.roster.successor(master).filter(|_| is_out && master.shard() == Some(number))
    })
}

/// Returns the pods that could become the master of an empty shard. The list is empty if a replica has to take over.
fn possible_masters<'a>(layout: &Layout<'a>, number: u32) -> Vec<Peer<'a>> {
    let masters = layout.roster.of_shard(number).filter(|peer| peer.is_master());
    if slotless_successor(layout, number).is_some() {
        return vec![];
    }
    let followed = masters.clone().find(|master| layout.roster.iter().any(|peer| peer.follows(master.id())));
    followed.map_or_else(|| masters.collect(), |master| vec![master])
}
