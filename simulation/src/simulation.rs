//! Lets time pass in the model of a `Redis`, and in its agents.

use std::cell::{RefCell, RefMut};
use std::rc::Rc;
use std::time::Duration;

use crate::io::{PodNetwork, Task, poll};
use crate::promises::Breach;
use crate::world::{DATA, PODS, SENTINELS, TICK, World};
use crate::{data_agent, sentinel_agent};

/// The model, and the agents that run in its data pods and Sentinel pods.
pub struct Simulation {
    world: Rc<RefCell<World>>,
    agents: [Option<Task>; SENTINELS.end],
}

impl Simulation {
    pub fn new(world: World) -> Self {
        Self { world: Rc::new(RefCell::new(world)), agents: Default::default() }
    }

    pub fn world(&self) -> RefMut<'_, World> {
        self.world.borrow_mut()
    }

    /// Runs the ticks of this much time.
    pub fn pass(&mut self, time: Duration) -> Result<(), Breach> {
        (0..time.div_duration_f32(TICK).ceil() as u32).try_for_each(|_| self.tick())
    }

    fn tick(&mut self) -> Result<(), Breach> {
        self.world().now += TICK;
        let mut order: [usize; PODS] = std::array::from_fn(|index| index);
        self.world().rng.shuffle(&mut order);
        for pod in order {
            if self.world().run_kubelet(pod) {
                self.start_agent(pod);
            }
            if self.world().is_at_work(pod) {
                self.run_pod(pod)?;
            }
        }
        self.world().watch_pods();
        self.world().run_controller()
    }

    fn start_agent(&mut self, pod: usize) {
        let network = PodNetwork { model: self.world.clone(), pod };
        if DATA.contains(&pod) {
            self.agents[pod] = Some(Box::pin(data_agent::run(network)));
        } else if SENTINELS.contains(&pod) {
            self.agents[pod] = Some(Box::pin(sentinel_agent::run(network)));
        }
    }

    fn run_pod(&mut self, pod: usize) -> Result<(), Breach> {
        let mut world = self.world.borrow_mut();
        if DATA.contains(&pod) {
            world.run_server(pod);
            world.write_to(pod);
        }
        world.look_around(pod);
        if SENTINELS.contains(&pod) {
            world.run_sentinel(pod);
        } else if !DATA.contains(&pod) {
            return world.run_proxy(pod);
        }
        drop(world);
        self.agents[pod].take_if(|agent| poll(agent).is_some());
        Ok(())
    }
}
