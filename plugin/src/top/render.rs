//! The text of one frame of `top`.

use redisop_protocol::activity::{Activity, SlowCommand};

use super::{GatewayLoad, InstanceLoad, PodLoad};
use crate::terminal::{bytes, cell, plain, table_with_headings};

const FIGURES: [&str; 5] = ["OPS/S", "MEMORY", "CLIENTS", "LAG", "EVICTED"];
const SLOW_COMMANDS_SHOWN: usize = 10;

/// Renders a row for each pod of a named instance, or else for each instance, and then the slowest commands.
pub fn render(loads: &[InstanceLoad], is_named: bool) -> String {
    let mut sections = match loads {
        [] => return "No running Redis found.\n".to_owned(),
        [one] if is_named => vec![format!("{} {}/{}\n", one.kind, one.namespace, one.name), pods(one)],
        all => vec![instances(all)],
    };
    let errors = loads.iter().filter_map(|load| Some((&load.name, plain(load.error.as_ref()?))));
    sections.extend(errors.map(|(name, error)| format!("{name} has no live data: {error}.\n")));
    let full = loads.iter().flat_map(|load| &load.pods).filter(|pod| pod.is_out_of_connections);
    sections.extend(full.map(|pod| format!("{} is at maxclients, and refuses connections.\n", plain(&pod.name))));
    sections.push(slow_commands(loads));
    sections.join("\n")
}

fn pods(load: &InstanceLoad) -> String {
    let row = |pod: &PodLoad| {
        let figure = |of: fn(&Activity) -> u64| cell(pod.activity.as_ref().map(of));
        vec![
            pod.name.clone(),
            pod.state.to_owned(),
            figure(|activity| activity.operations_per_second),
            cell(memory(pod)),
            figure(|activity| activity.clients),
            cell(pod.lag_bytes.map(bytes)),
            figure(|activity| activity.evicted_keys),
        ]
    };
    let gateway_row = |gateway: &GatewayLoad| {
        let (rate, clients, none) = (cell(gateway.operations_per_second), cell(gateway.clients), cell(None::<u64>));
        vec![gateway.name.clone(), "gateway".to_owned(), rate, none.clone(), clients, none.clone(), none]
    };
    let rows = load.pods.iter().map(row).chain(load.gateways.iter().map(gateway_row));
    table_with_headings(&[&["POD", "ROLE"][..], &FIGURES].concat(), rows)
}

/// Memory and lag are those of the worst pod, and the other figures are sums.
fn instances(loads: &[InstanceLoad]) -> String {
    let row = |load: &InstanceLoad| {
        vec![
            load.namespace.clone(),
            load.name.clone(),
            cell(load.sum(|activity| activity.operations_per_second)),
            cell(load.pods.iter().max_by_key(|pod| pod.used_memory).and_then(memory)),
            cell(load.sum(|activity| activity.clients)),
            cell(load.pods.iter().filter_map(|pod| pod.lag_bytes).max().map(bytes)),
            cell(load.sum(|activity| activity.evicted_keys)),
        ]
    };
    table_with_headings(&[&["NAMESPACE", "NAME"][..], &FIGURES].concat(), loads.iter().map(row))
}

fn memory(pod: &PodLoad) -> Option<String> {
    let used = pod.used_memory?;
    Some(match pod.memory_limit.filter(|limit| *limit > 0) {
        Some(limit) => format!("{} of {} ({}%)", bytes(used), bytes(limit), used.saturating_mul(100) / limit),
        None => bytes(used),
    })
}

fn slow_commands(loads: &[InstanceLoad]) -> String {
    let mut all: Vec<(&PodLoad, &SlowCommand)> = vec![];
    for pod in loads.iter().flat_map(|load| &load.pods) {
        all.extend(pod.activity.iter().flat_map(|activity| &activity.slow_commands).map(|entry| (pod, entry)));
    }
    if all.is_empty() {
        return "No slow command is on record.\n".to_owned();
    }
    all.sort_by_key(|(_, entry)| std::cmp::Reverse(entry.microseconds));
    let row = |(pod, entry): (&PodLoad, &SlowCommand)| {
        let took = format!("{:.1} ms", entry.microseconds as f64 / 1000.0);
        let client = format!("{} {}", entry.client_address, entry.client_name);
        vec![took, entry.command.clone(), pod.name.clone(), format!("{:.0}", entry.time), client]
    };
    let rows = all.into_iter().take(SLOW_COMMANDS_SHOWN).map(row);
    format!("Slowest commands\n{}", table_with_headings(&["TOOK", "COMMAND", "POD", "TIME", "CLIENT"], rows))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_instance_and_a_fleet_are_shown_and_a_clients_text_stays_text() {
        let slow = SlowCommand {
            time: jiff::Timestamp::UNIX_EPOCH,
            microseconds: 812_345,
            command: "KEYS".into(),
            client_address: "10.0.7.3:51544".into(),
            client_name: "worker\x1b]0;x\x07".into(),
        };
        let pod = |ordinal: u64, state, slow_commands| PodLoad {
            name: format!("cache-redis-{ordinal}"),
            state,
            used_memory: Some((75 - ordinal) << 20),
            memory_limit: Some(100 << 20),
            is_out_of_connections: ordinal == 1,
            lag_bytes: (ordinal > 0).then_some(2048),
            activity: Some(Activity { operations_per_second: 900, clients: 7, evicted_keys: 3, slow_commands }),
        };
        let silent = PodLoad { used_memory: None, lag_bytes: None, activity: None, ..pod(2, "unreachable", vec![]) };
        let pods = vec![pod(0, "master", vec![slow]), pod(1, "replica", vec![]), silent];
        let gateways =
            vec![GatewayLoad { name: "cache-gateway-x".into(), operations_per_second: Some(850), clients: Some(5) }];
        let loads = [InstanceLoad {
            kind: "Redis",
            namespace: "shop".into(),
            name: "cache".into(),
            error: None,
            pods,
            gateways,
        }];
        insta::assert_snapshot!([true, false].map(|is_named| render(&loads, is_named)).join("---\n"));
    }
}
