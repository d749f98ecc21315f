//! `logs`: merges the logs of all of an instance's pods, sorted by time.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context, ensure};
use futures::future::join_all;
use futures::stream::{self, LocalBoxStream, SelectAll};
use futures::{AsyncBufReadExt, StreamExt};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{ListParams, LogParams};
use kube::{Api, ResourceExt};
use redisop_protocol::names::{COMPONENT_LABEL, Component, TargetKind, selector_text};

use crate::kubernetes::{self, Kubernetes, Named};
use crate::terminal;

/// The most log data to read from each pod, except while following.
const MOST_BYTES: i64 = 64 << 20;
const LOOK_FOR_PODS_EVERY: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct Args {
    /// The instance, as NAME or KIND/NAME: redis, rediscluster or nfsserver
    #[arg(value_parser = kubernetes::target_name)]
    name: Named,
    /// Go on, also with pods that start later
    #[arg(short, long, conflicts_with = "previous")]
    follow: bool,
    /// Only lines of this last stretch of time, such as 10m
    #[arg(long, value_parser = redisop_api::duration::parse)]
    since: Option<Duration>,
    /// Only so many of each pod's last lines
    #[arg(long, value_name = "LINES")]
    tail: Option<u32>,
    /// Only the pods of redis, sentinel, haproxy or gateway
    #[arg(long, value_parser = |text: &str| Component::from_label(&text.to_lowercase()).ok_or("use redis, sentinel, haproxy or gateway"))]
    component: Option<Component>,
    /// Those of the containers' runs before their last restart
    #[arg(short, long)]
    previous: bool,
}

#[derive(Debug, PartialEq)]
struct Line {
    time: Timestamp,
    pod: String,
    text: String,
}

impl Line {
    fn parse(pod: &str, stamped: &str) -> Option<Self> {
        let (time, text) = stamped.split_once(' ')?;
        Some(Self { time: time.parse().ok()?, pod: pod.to_owned(), text: text.trim_end().to_owned() })
    }

    fn render(&self) -> String {
        format!("{:.3} {} {}\n", self.time, self.pod, terminal::plain(&self.text))
    }
}

/// Runs `logs`. Returns false if the log of some pod could not be read.
pub async fn run(kubernetes: &Kubernetes, args: &Args) -> anyhow::Result<bool> {
    let (name, _) = kubernetes.select(Some(&args.name), false, None).await?.names().pop().context("there is none")?;
    ensure!(name.kind != TargetKind::StatefulSet, "its pods are not redisop's; use kubectl logs --all-pods");
    let mut labels = name.selector();
    labels.extend(args.component.map(|component| (COMPONENT_LABEL.to_owned(), component.to_string())));
    let (api, ours) =
        (Api::default_namespaced(kubernetes.client.clone()), ListParams::default().labels(&selector_text(&labels)));
    let pods: Vec<Pod> = kubernetes.ask(api.list(&ours)).await?.items;
    let params = LogParams {
        since_seconds: args.since.map(|since| since.as_secs().clamp(1, u32::MAX.into()).cast_signed()),
        tail_lines: args.tail.map(Into::into),
        previous: args.previous,
        ..Default::default()
    };
    let started = Timestamp::now();
    let (mut lines, mut is_whole) = (vec![], true);
    for (pod, text) in pods.iter().zip(join_all(pods.iter().map(|pod| read(kubernetes, pod, &params))).await) {
        match text {
            Ok(text) => lines.extend(text.lines().filter_map(|line| Line::parse(&pod.name_any(), line))),
            // Most containers have never restarted, and so have no previous log.
            Err(error) if args.previous && error.to_string().contains("previous terminated container") => {}
            Err(error) => {
                eprintln!("note: {}: {}", pod.name_any(), terminal::plain(&format!("{error:#}")));
                is_whole = false;
            }
        }
    }
    lines.sort_by_key(|line| line.time);
    if lines.iter().all(|line| terminal::print(&line.render())) && args.follow {
        let last = lines.into_iter().map(|line| (line.pod, line.time)).collect();
        follow(kubernetes, &api, &ours, started, last).await;
    }
    Ok(is_whole)
}

/// Reads the log of redisop's container in the pod, with a timestamp before each line.
pub async fn read(kubernetes: &Kubernetes, pod: &Pod, params: &LogParams) -> anyhow::Result<String> {
    let api = Api::<Pod>::namespaced(kubernetes.client.clone(), &pod.namespace().unwrap_or_default());
    let params = LogParams { limit_bytes: Some(MOST_BYTES), ..of_own_container(pod, params) };
    // Read bytes, because a server may log text that is not UTF-8.
    let request = kube::core::Request::new(api.resource_url()).logs(&pod.name_any(), &params)?;
    let whole = async {
        let mut bytes = vec![];
        let stream = std::pin::pin!(kubernetes.client.request_stream(request).await?);
        futures::io::copy_buf(stream, &mut bytes).await.map_err(kube::Error::ReadEvents)?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    };
    kubernetes.ask(whole).await
}

fn of_own_container(pod: &Pod, params: &LogParams) -> LogParams {
    LogParams { container: pod.labels().get(COMPONENT_LABEL).cloned(), timestamps: true, ..params.clone() }
}

enum News {
    Line(Line),
    End(String),
}

/// Streams new lines until stdout is closed. `last` holds the time of the last line shown for each pod.
async fn follow(
    kubernetes: &Kubernetes,
    api: &Api<Pod>,
    ours: &ListParams,
    started: Timestamp,
    mut last: HashMap<String, Timestamp>,
) {
    let (mut streams, mut open) = (SelectAll::new(), Vec::<String>::new());
    let mut ticks = tokio::time::interval(LOOK_FOR_PODS_EVERY);
    loop {
        tokio::select! {
            _ = ticks.tick() => {
                for pod in kubernetes.ask(api.list(ours)).await.map(|pods| pods.items).unwrap_or_default() {
                    let uid = pod.uid().unwrap_or_default();
                    if !open.contains(&uid) {
                        let since = last.get(&pod.name_any()).copied().unwrap_or(started);
                        streams.push(news(kubernetes, api, pod, since));
                        open.push(uid);
                    }
                }
            }
            Some(news) = streams.next() => match news {
                News::End(uid) => open.retain(|other| *other != uid),
                News::Line(line) if terminal::print(&line.render()) => drop(last.insert(line.pod, line.time)),
                News::Line(_) => return,
            }
        }
    }
}

fn news<'a>(kubernetes: &'a Kubernetes, api: &'a Api<Pod>, pod: Pod, since: Timestamp) -> LocalBoxStream<'a, News> {
    // The API takes whole seconds. Round down here, because rounding up would skip lines.
    let since_time = Timestamp::from_second(since.as_second()).ok();
    let params = of_own_container(&pod, &LogParams { follow: true, since_time, ..Default::default() });
    let (name, end) = (pod.name_any(), News::End(pod.uid().unwrap_or_default()));
    let lines = async move {
        let reader = kubernetes.ask(api.log_stream(&name, &params)).await.ok().map(Box::pin);
        stream::unfold((reader, name), async |(reader, name)| {
            let (mut reader, mut bytes) = (reader?, vec![]);
            reader.read_until(b'\n', &mut bytes).await.ok().filter(|count| *count > 0)?;
            Some((Line::parse(&name, &String::from_utf8_lossy(&bytes)), (Some(reader), name)))
        })
    };
    let fresh = move |line: Option<Line>| std::future::ready(line.filter(|line| line.time > since).map(News::Line));
    stream::once(lines).flatten().filter_map(fresh).chain(stream::iter([end])).boxed_local()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_cannot_steer_the_terminal() {
        let line = Line::parse("cache-redis-0", "2026-01-02T03:04:05.678901234Z a\x1b[2J\rb\r\n").unwrap();
        assert_eq!(line.render(), "2026-01-02T03:04:05.678Z cache-redis-0 a\\u{1b}[2J\\rb\n");
    }
}
