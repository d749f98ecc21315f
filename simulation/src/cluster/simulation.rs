//! Lets time pass in the model of a cluster, and in its agents.

use std::cell::{RefCell, RefMut};
use std::collections::BTreeMap;
use std::rc::Rc;

use redisop_protocol::cluster::view::Place;

use super::agent;
use super::world::World;
use crate::io::{PodNetwork, Task, poll};

/// The model, and the agents that run in its pods.
pub struct Simulation {
    world: Rc<RefCell<World>>,
    agents: BTreeMap<Place, Task>,
}

impl Simulation {
    pub fn new(world: World) -> Self {
        Self { world: Rc::new(RefCell::new(world)), agents: BTreeMap::new() }
    }

    pub fn world(&self) -> RefMut<'_, World> {
        self.world.borrow_mut()
    }

    pub fn tick(&mut self) {
        let places = self.world().begin_tick();
        for &place in &places {
            if self.world().run_kubelet(place) {
                self.agents.insert(place, Box::pin(agent::run(PodNetwork { model: self.world.clone(), pod: place })));
            }
            if self.world().pod(place).is_running {
                self.agents.get_mut(&place).and_then(poll);
            }
        }
        self.world().end_tick(&places);
    }
}
