use std::net::{IpAddr, Ipv4Addr};
use std::sync::Mutex;

use futures::FutureExt;
use jiff::Timestamp;
use kube::core::Status;
use redisop_api::operation::{Phase, RedisopOperation, Stage};
use redisop_client::agent::CallError;
use redisop_protocol::request::Refusal;
use redisop_protocol::requests::HandOver;
use redisop_rollout::external::pod::Reply;
use redisop_rollout::operation::{with_phase, with_step};
use serde_json::{Value, json};

use super::*;
use crate::plan::PodId;

const NOW: Timestamp = Timestamp::UNIX_EPOCH;

/// An API server that answers every write whose text starts with `failing` with `code` and `message`.
#[derive(Default)]
struct Scripted {
    failing: &'static str,
    code: u16,
    message: &'static str,
    is_undecided: bool,
    log: Mutex<Vec<String>>,
}

impl Scripted {
    fn failing(failing: &'static str, code: u16) -> Self {
        Self { failing, code, message: "no", ..Self::default() }
    }

    fn answer(&self, what: String) -> kube::Result<()> {
        let fails = !self.failing.is_empty() && what.starts_with(self.failing);
        self.log.lock().unwrap().push(what);
        let status = Status { code: self.code, message: self.message.into(), ..Status::default() };
        if fails { Err(kube::Error::Api(Box::new(status))) } else { Ok(()) }
    }

    /// Returns what was tried, and the problems, or `None` if the plan has ended early.
    fn run(self, plan: Plan) -> (Vec<String>, Option<Vec<String>>) {
        let report = execute(&self, plan).now_or_never().unwrap().ok();
        let problems = report.map(|report| report.failures.into_iter().map(|problem| problem.message).collect());
        (self.log.into_inner().unwrap(), problems)
    }
}

impl ExecutorIo for Scripted {
    fn now(&self) -> Timestamp {
        NOW
    }

    async fn write(&self, write: &Write) -> kube::Result<()> {
        self.answer(write.to_string())
    }

    async fn write_status(&self, _: &Value) -> kube::Result<()> {
        self.answer("status".into())
    }

    async fn write_operation(&self, operation: &RedisopOperation) -> kube::Result<RedisopOperation> {
        let message = operation.status.clone().unwrap().message.unwrap();
        self.answer(format!("{:?}: {message}", operation.phase())).map(|()| operation.clone())
    }

    async fn call<R: Request + Sync>(&self, _: IpAddr, _: &R) -> Result<R::Reply, CallError> {
        Err(CallError::Refused(Refusal { undecided: self.is_undecided, ..Refusal::new("no") }))
    }

    async fn post(&self, _: &Member, _: &str, _: &Value) -> Result<Reply, String> {
        Ok(Reply { status: self.code, body: "no".into() })
    }
}

fn operation(work: &str) -> RedisopOperation {
    let spec = json!({"target": {"kind": "Redis", "name": "cache"}, work: {}});
    with_phase(
        &RedisopOperation::new("asked", serde_json::from_value(spec).unwrap()),
        Phase::Running,
        "begun".into(),
        NOW,
    )
}

fn eviction() -> Plan {
    let operation = with_step(&operation("restart"), Stage::ReplacePods, "replacing a".into(), NOW);
    let action = Action::Evict(PodId { name: "a".into(), uid: "1".into() });
    Plan { effects: vec![Effect::Status(Value::Null)], disruption: Some(action.for_operation(operation)) }
}

#[test]
fn a_write_that_fails_skips_only_those_that_depend_on_it() {
    let run = |code: u16| {
        let mut plan = Plan::default();
        plan.write_in_order(["a", "b"].map(|pod| Write::SetRole { pod: pod.into(), role: Some("master") }));
        plan.write_each([Write::DeleteOperation("c".into())]);
        let (tried, problems) = Scripted::failing("label the pod a", code).run(plan);
        assert_eq!(tried.last().unwrap(), "delete the old operation c");
        (tried.iter().any(|what| what.contains("pod b")), problems.unwrap())
    };
    assert_eq!(run(403), (false, vec!["cannot label the pod a as master: no".to_owned()]));
    assert_eq!(run(409), (false, vec![]));
    assert_eq!(run(404), (true, vec![]));
}

#[test]
fn no_pod_goes_unless_the_status_and_the_operation_are_stored() {
    assert_eq!(Scripted::default().run(eviction()).0, ["status", "Running: replacing a", "evict the pod a"]);
    for failing in ["status", "Running"] {
        let (tried, problems) = Scripted::failing(failing, 409).run(eviction());
        assert!(tried.last().unwrap().starts_with(failing) && problems.is_none(), "{tried:?}");
    }
}

#[test]
fn a_refusal_by_a_pdb_shows_in_the_operation_and_is_no_problem() {
    let message = "Cannot evict pod as it would violate the pod's disruption budget.";
    let (tried, problems) = Scripted { message, ..Scripted::failing("evict the pod a", 429) }.run(eviction());
    assert_eq!(tried.last().unwrap(), "Running: cannot evict the pod a: its PDB does not allow that now");
    assert_eq!(problems, Some(vec![]));

    let mut plan = Plan::default();
    plan.write_each([Write::DeleteOperation("c".into())]);
    let denial = Scripted { message: "each app needs a disruption budget", ..Scripted::failing("delete", 403) };
    assert_eq!(denial.run(plan).1.unwrap().len(), 1, "only an eviction can be refused by a PDB");
}

#[test]
fn a_failover_fails_only_if_the_master_has_certainly_stayed() {
    let master = || Member { pod: "a".into(), ip: Ipv4Addr::LOCALHOST.into() };
    let last = |io: Scripted, action: Action| {
        let plan = Plan { effects: vec![], disruption: Some(action.for_operation(operation("failover"))) };
        io.run(plan).0.pop().unwrap()
    };
    let handover = || Action::HandOver {
        master: master(),
        request: HandOver { epoch: 1, to: None, among: vec![], cause: Default::default() },
    };
    assert_eq!(last(Scripted::default(), handover()), "Failed: a did not hand over: no");
    assert_eq!(last(Scripted { is_undecided: true, ..Scripted::default() }, handover()), "Running: begun");

    let switchover = || Action::SwitchOver { primary: master(), to: "b".into(), path: "/", body: Value::Null };
    let refused = last(Scripted { code: 412, ..Scripted::default() }, switchover());
    assert_eq!(refused, "Failed: a has not handed over to b: it answers 412 \"no\"");
    assert_eq!(last(Scripted { code: 503, ..Scripted::default() }, switchover()), "Running: begun");
}
