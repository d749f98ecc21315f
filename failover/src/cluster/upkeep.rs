//! The steps that keep a running node's role, slots and links correct.

use redisop_protocol::cluster::slots::Slots;
use redisop_protocol::cluster::view::{NodeId, View};
use redisop_protocol::info::Info;
use redisop_protocol::peer_reports::PeerReports;

use super::reachability::MasterProbe;
use super::{NodeState, NodeStep, Switches};
use crate::cluster::roster::{Mistake, Peer, Roster, mistake};

impl NodeState {
    pub(super) fn upkeep(&self, info: &Info, peers: &PeerReports) -> Vec<NodeStep> {
        let others = self.others(peers);
        let mut steps = vec![];
        let switches = self.switches(&others);
        steps.extend((switches != self.switches).then_some(NodeStep::Set(switches)));
        steps.extend(self.promotion(info, &others));
        let is_deposed = !info.is_master() || self.deposer(&self.node.view, &others).is_some();
        if let Some(diverged_copy) = self.diverged_copy.filter(|_| is_deposed) {
            steps.extend(diverged_copy.next_step(info).map(NodeStep::KeepCopy));
        }
        match self.following(info, &others) {
            Some(NodeStep::Restart) if self.diverged_copy.is_some() => {}
            Some(NodeStep::Restart) => return vec![NodeStep::Restart],
            step => steps.extend(step),
        }
        steps.extend(self.reason_to_raise_epoch(&others).map(NodeStep::RaiseEpoch));
        steps.extend(self.closing(&others));
        steps.extend(self.probes(info, &others));
        if let Some(replica) = self.locked_out_replica(&others)
            && self.incoming.is_unreachable
            && self.switches.is_fenced
            && !self.is_outranked
        {
            steps.push(NodeStep::RequestTakeover(replica.id().clone(), replica.ip));
        }
        steps.extend(
            others
                .iter()
                .filter(|peer| self.must_meet(*peer, &others))
                .map(|peer| NodeStep::Meet(peer.id().clone(), peer.ip)),
        );
        steps
    }

    /// Returns the pod that runs this replica's master.
    pub(super) fn master<'a>(&self, others: &Roster<'a>) -> Option<Peer<'a>> {
        others.with_id(self.node.view.me()?.follows.as_ref()?)
    }

    /// Returns true on a replica whose master's report does not confirm the link. The replica's server would notice a
    /// dropped link only after a minute.
    pub(super) fn has_unconfirmed_link(&self, info: &Info, others: &Roster<'_>) -> bool {
        let own_ip = self.node.view.me().and_then(|me| me.ip);
        let links = self.master(others).and_then(|master| master.data.info()).map(|master| &master.replicas);
        let is_confirmed = links.into_iter().flatten().any(|link| Some(link.ip) == own_ip && !link.lagging);
        !info.is_master() && self.is_in_sync() && !is_confirmed
    }

    /// Returns the connection tests for an unconfirmed link. A master that the bus has flagged as failed needs none:
    /// the servers replace it.
    fn probes(&self, info: &Info, others: &Roster<'_>) -> Vec<NodeStep> {
        let view = &self.node.view;
        let probe = |id: &NodeId| {
            let node = view.nodes.get(id).filter(|node| !node.failing && !node.slots.is_empty())?;
            Some(NodeStep::Probe(id.clone(), node.ip?))
        };
        let master = view.me().and_then(|me| me.follows.as_ref()).filter(|_| self.has_unconfirmed_link(info, others));
        let Some(own) = master.and_then(probe) else { return vec![] };
        let another = view.nodes.keys().filter(|id| Some(*id) != master).find_map(probe);
        [own].into_iter().chain(another.filter(|_| self.master_probe != MasterProbe::Reached)).collect()
    }

    /// Returns the replica that could take over from this master, if that replica reports that it cannot connect here.
    pub(super) fn locked_out_replica<'a>(&self, others: &Roster<'a>) -> Option<Peer<'a>> {
        let view = &self.node.view;
        others.successor(&view.id).filter(|replica| replica.node.cannot_reach_master && replica.is_current_with(view))
    }

    fn switches(&self, others: &Roster<'_>) -> Switches {
        let view = &self.node.view;
        let is_busy = others.are_slots_moving(self.place.shard);
        // Do not fail over from a master that is only blocked. A slow script blocks it for longer than the others wait,
        // and a large key blocks both ends of a move.
        let master_is_at_work =
            self.has_busy_master || (is_busy && self.master(others).is_some_and(|master| master.me().is_some()));
        // The keys that a master has already moved away are missing here, and a write would create them anew.
        let slots =
            view.me().and_then(|me| me.follows.as_ref()).map_or_else(|| view.own_slots(), |id| view.slots_of(id));
        let unmarked = &(&slots & &imported(others)) - &view.open();
        let is_fenced = match self.master(others) {
            Some(master) => master.node.moving_to.is_some() || !unmarked.is_empty() || self.may_lack_keys,
            None => {
                // This node has restarted in the middle of an import, and its replica may be promoted instead.
                let is_stale_target = !self.synced && !view.importing.is_empty();
                self.is_outranked
                    || self.bus.is_cut_off
                    || self.incoming.is_unreachable
                    || self.unconfirmed_takeover.is_some()
                    || is_stale_target
                    || (self.node.moving_to.is_none() && (!unmarked.is_empty() || self.may_lack_keys))
            }
        };
        Switches {
            may_fail_over: self.is_in_sync() && !self.is_stopping() && !master_is_at_work,
            feeds_replicas: self.synced,
            is_fenced,
            holds_off_sync: self.diverged_copy.is_some(),
        }
    }

    /// Returns `Promote` if the master has exited and this is its best replica. The master's agent reports the exit at
    /// once, so there is no timeout to wait for.
    fn promotion(&self, info: &Info, others: &Roster<'_>) -> Option<NodeStep> {
        let master = self.node.view.me()?.follows.as_ref()?;
        let has_exited = others.in_place_of(master)?.has_left_behind(master, info);
        // Once a link is down, its replica has read all that was sent.
        let may_be_ahead = |peer: Peer<'_>| {
            peer.data.info().is_some_and(Info::is_linked) || (peer.offset(), self.place) > (info.offset, peer.place)
        };
        let is_best = !info.is_linked() && !others.iter().filter(|peer| peer.can_succeed(master)).any(may_be_ahead);
        let is_needed = !self.node.view.slots_of(master).is_empty();
        (has_exited && is_needed && is_best && self.is_in_sync() && !self.is_stopping()).then_some(NodeStep::Promote)
    }

    fn following(&self, info: &Info, others: &Roster<'_>) -> Option<NodeStep> {
        let (view, shard_master) = (&self.node.view, others.master_of(self.place.shard)?);
        // A server follows its successor by itself only if the successor has exactly its slots, which a move can
        // change.
        if self.holds_keys() && self.deposer(view, others).is_some() {
            return Some(NodeStep::Restart);
        }
        let (me, known) = (view.me()?, view.nodes.get(shard_master.id())?);
        let must_follow = match &me.follows {
            // Redis can learn a new address, and go on dialling the old one.
            Some(master) if master == shard_master.id() => !info.points_at(shard_master.ip),
            // A server follows whichever node got the last of its slots, even a move's target in another shard.
            Some(master) if master.shard() != Some(self.place.shard) => true,
            Some(master) => view.slots_of(master).is_empty() && (!known.slots.is_empty() || !self.holds_keys()),
            None => {
                let rank = self.master_epoch().map(|epoch| (false, epoch, std::cmp::Reverse(self.place.ordinal)));
                me.slots.is_empty() && !self.holds_keys() && shard_master.rank() > rank
            }
        };
        (must_follow && known.follows.is_none() && known.ip == Some(shard_master.ip))
            .then(|| NodeStep::Follow(shard_master.id().clone()))
    }

    /// Returns why this master needs a higher epoch, if it does. A master that may have been replaced keeps its epoch,
    /// since a higher one would win its slots back with stale data.
    fn reason_to_raise_epoch(&self, others: &Roster<'_>) -> Option<&'static str> {
        let is_undisputed =
            self.master_epoch().is_some() && self.node.is_serving && !self.is_outranked && !self.bus.is_cut_off;
        // In a move, a higher epoch could win back the slots that the target has just taken.
        let is_moving = self.node.moving_to.is_some() || others.is_moving();
        if !is_undisputed {
            None
        } else if self.unheard_claim.as_ref().is_some_and(|claim| claim.could_win(&self.node.view)) {
            Some("the target of a move was replaced, and may have left a claim")
        } else if self.ignored_replica.is_lasting() && !is_moving {
            Some("a node drops the messages of a replica as stale")
        } else {
            None
        }
    }

    pub(super) fn holds_keys(&self) -> bool {
        self.node.keys > 0
    }

    /// Returns the step that finishes an interrupted move or clears its marks. The owner of an open slot finishes its
    /// move.
    fn closing(&self, others: &Roster<'_>) -> Option<NodeStep> {
        if self.master_epoch().is_none() {
            // A server ignores all gossip about a slot that it has marked as importing.
            let taken = &self.node.view.importing & &others.master_of(self.place.shard)?.slots();
            let is_master = self.node.view.me()?.follows.is_none();
            return (is_master && !taken.is_empty()).then_some(NodeStep::Close(taken));
        }
        if self.node.moving_to.is_some() || others.are_slots_moving(self.place.shard) {
            return None;
        }
        let (view, own) = (&self.node.view, self.node.view.own_slots());
        // A Valkey replica can load marks with a snapshot after their move has ended. Only its master can drop them.
        let replicas = others.iter().filter(|peer| peer.follows(&view.id));
        let of_replicas = replicas.fold(Slots::default(), |all, peer| &all | &finished_moves(peer.view(), &own));
        let finished = &finished_moves(view, &own) | &(&of_replicas - &view.open());
        if !finished.is_empty() {
            return Some(NodeStep::Close(finished));
        }
        let marked = view.migrating.iter().filter_map(|(target, slots)| Some((target.shard()?, slots.clone())));
        let awaited = others.iter().map(|peer| (peer.place.shard, &peer.view().importing & &own));
        let can_take = |to: u32| to != self.place.shard && others.master_of(to).is_some_and(Peer::is_running);
        match marked.chain(awaited).find(|(to, slots)| !slots.is_empty() && can_take(*to)) {
            Some((to, slots)) => Some(NodeStep::Resume { slots, to }),
            None => {
                self.interrupted_move.filter(|left| can_take(left.to)).map(|left| NodeStep::Recover { to: left.to })
            }
        }
    }

    /// Returns true if this node's view is wrong about the peer. `CLUSTER MEET` makes the two exchange their own state,
    /// sooner than gossip would.
    fn must_meet(&self, peer: Peer<'_>, others: &Roster<'_>) -> bool {
        let is_moving = self.node.moving_to.is_some() || others.is_moving();
        let is_news = |mistake: Mistake| mistake != Mistake::Slots || !is_moving;
        peer.is_running() && !peer.report.stopping && mistake(&self.node.view, peer).is_some_and(is_news)
    }
}

/// Returns the slots that the view still marks as open, though their move into or out of the shard has finished. `own`
/// has the shard's slots.
fn finished_moves(view: &View, own: &Slots) -> Slots {
    let given: Slots = view.migrating.values().collect();
    &(&given - own) | &(&view.importing & own)
}

fn imported(others: &Roster<'_>) -> Slots {
    others.iter().map(|peer| &peer.view().importing).collect()
}
