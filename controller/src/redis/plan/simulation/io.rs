//! What the executor's writes and requests do to the simulated cluster.

use std::net::IpAddr;
use std::sync::{Arc, Mutex};

use jiff::Timestamp;
use kube::ResourceExt;
use redisop_api::operation::RedisopOperation;
use redisop_client::agent::CallError;
use redisop_protocol::request::Request;
use redisop_protocol::requests::{HandOver, HandedOver, Member, Promote};
use redisop_protocol::transfer::Transfer;
use redisop_rollout::external::pod::Reply;
use serde_json::{Value, from_value, json};

use super::cluster::World;
use super::reports;
use crate::execute::ExecutorIo;
use crate::plan::Write;

pub struct Model<'a> {
    pub world: Mutex<&'a mut World>,
    pub now: Timestamp,
}

impl Model<'_> {
    /// Counts a change and makes it, unless the controller is to be killed before it. Then this never returns.
    async fn change<T>(&self, make: impl FnOnce(&mut World) -> T) -> T {
        let outcome = {
            let mut world = self.world.lock().unwrap();
            world.changes += 1;
            (world.dies_before != Some(world.changes)).then(|| make(&mut world))
        };
        match outcome {
            Some(outcome) => outcome,
            None => std::future::pending().await,
        }
    }
}

impl ExecutorIo for Model<'_> {
    fn now(&self) -> Timestamp {
        self.now
    }

    async fn write(&self, write: &Write) -> kube::Result<()> {
        // The simulated kubelets bring new settings without being prodded by an annotation.
        if !matches!(write, Write::PatchPod { .. } | Write::Event(_)) {
            self.change(|world| world.store_write(write)).await;
        }
        Ok(())
    }

    async fn write_operation(&self, operation: &RedisopOperation) -> kube::Result<RedisopOperation> {
        let store = |world: &mut World| {
            let stored = world.operations.iter_mut().find(|each| each.metadata.name == operation.metadata.name);
            stored.unwrap().status.clone_from(&operation.status);
        };
        self.change(store).await;
        Ok(operation.clone())
    }

    async fn call<R: Request + Sync>(&self, ip: IpAddr, request: &R) -> Result<R::Reply, CallError> {
        let reply = self.change(|world| world.answer(ip, R::PATH, json!(request))).await;
        Ok(from_value(reply).unwrap())
    }

    async fn write_status(&self, status: &Value) -> kube::Result<()> {
        self.change(|world| world.redis.status = from_value(status.clone()).unwrap()).await;
        Ok(())
    }

    async fn post(&self, _: &Member, path: &str, _: &Value) -> Result<Reply, String> {
        panic!("a Redis has no {path}")
    }
}

impl World {
    fn store_write(&mut self, write: &Write) {
        match write {
            Write::SetRole { pod: name, role } => {
                let pod = self.pods.iter_mut().find(|pod| pod.name == *name).unwrap();
                pod.role = role.map(str::to_owned);
            }
            Write::EvictPod(pod) | Write::DeletePod(pod) => self.remove(pod.uid.parse().unwrap()),
            Write::Apply(key, manifest) => {
                let mut object = manifest.clone();
                object.metadata_mut().generation = Some(self.changes as i64);
                self.objects.insert(key.clone(), Arc::new(object));
            }
            Write::Delete { key, .. } => drop(self.objects.remove(key)),
            Write::CreateOperation(operation) => self.operations.push(*operation.clone()),
            Write::PatchResource(metadata) => {
                for (key, value) in metadata["annotations"].as_object().unwrap() {
                    match value.as_str() {
                        Some(value) => self.redis.annotations_mut().insert(key.clone(), value.into()),
                        None => self.redis.annotations_mut().remove(key),
                    };
                }
            }
            _ => panic!("no scenario has to {write}: {}", self.describe()),
        }
    }

    /// Has the agent at this address carry out a request, and returns its reply.
    fn answer(&mut self, ip: IpAddr, path: &str, request: Value) -> Value {
        let name = self.pods.iter().find(|pod| reports::ip(pod.number) == ip).unwrap().name.clone();
        match path {
            Promote::PATH => {
                self.promote(&name);
                json!(self.epoch)
            }
            HandOver::PATH => {
                let request: HandOver = from_value(request).unwrap();
                assert_eq!(request.epoch, self.epoch);
                self.hand_over(&request.to.map_or(request.among, |to| vec![to.pod]));
                json!(HandedOver { to: self.master().unwrap().name.clone(), steps: vec![] })
            }
            Transfer::PATH => {
                self.order(&name, &from_value(request).unwrap());
                Value::Null
            }
            _ => panic!("no scenario calls for {path}: {}", self.describe()),
        }
    }
}
