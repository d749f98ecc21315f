//! HTTP requests to the pods of an external StatefulSet. They go to a pod's own IP, never to one that a reply names.

mod tls;

use std::collections::BTreeMap;
use std::error::Error;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::header::{AUTHORIZATION, CONTENT_TYPE, HOST};
use http::request::Builder;
use http::{HeaderValue, Request};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Bytes;
use hyper_util::rt::TokioIo;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client};
use redisop_protocol::requests::Member;
use redisop_rollout::external::pod::{ExternalPod, LARGEST_REPLY, Reply};
use redisop_rollout::external::set::ExternalSet;
use redisop_rollout::external::settings::{CA_SECRET, CREDENTIALS_SECRET, Scheme, Settings};
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

const READ_TIMEOUT: Duration = Duration::from_secs(5);
/// Patroni answers a switchover request only when the switchover is over, which takes up to two of its loops.
const WRITE_TIMEOUT: Duration = Duration::from_secs(40);

type Keys = BTreeMap<String, ByteString>;

/// An HTTP client for the pods of one external StatefulSet, with its TLS config and credentials.
pub struct Endpoint {
    settings: Settings,
    tls: Option<TlsConnector>,
    login: Option<HeaderValue>,
}

impl Endpoint {
    /// Builds the client from the Secrets that the StatefulSet's annotations name. The error is a message for the user.
    pub async fn new(client: &Client, external: &ExternalSet) -> Result<Self, String> {
        let (api, settings) = (Api::<Secret>::namespaced(client.clone(), &external.name.namespace), &external.settings);
        let authority = keys(&api, CA_SECRET, settings.ca_secret.as_deref(), &[&["ca.crt"]]).await?;
        let forms: [&[&str]; 2] = [&["username", "password"], &["tls.crt", "tls.key"]];
        let credentials = keys(&api, CREDENTIALS_SECRET, settings.credentials_secret.as_deref(), &forms).await?;
        let pair = |keys: &[&str]| Some((&*credentials.get(keys[0])?.0, &*credentials.get(keys[1])?.0));
        let tls = (settings.scheme == Scheme::Https)
            .then(|| tls::config(authority.get("ca.crt").map_or(&[], |pem| &pem.0), pair(forms[1])))
            .transpose()?;
        let login = pair(forms[0]).and_then(|(user, password)| {
            format!("Basic {}", BASE64_STANDARD.encode([user, b":", password].concat())).try_into().ok()
        });
        Ok(Self { settings: settings.clone(), tls: tls.map(|config| Arc::new(config).into()), login })
    }

    /// Sends a GET without the password, since it is not yet known that the address still belongs to the pod.
    pub async fn get(&self, pod: &ExternalPod, path: &str) -> Result<Reply, String> {
        let pod = Member { pod: pod.name.clone(), ip: pod.ip.ok_or("it has no address")? };
        self.send(&pod, Request::get(path), Bytes::new(), READ_TIMEOUT).await
    }

    /// Sends a POST with a JSON body, and with basic auth if a password is configured.
    pub async fn post(&self, pod: &Member, path: &str, body: &Value) -> Result<Reply, String> {
        let head = Request::post(path).header(CONTENT_TYPE, "application/json");
        let head = self.login.iter().fold(head, |head, login| head.header(AUTHORIZATION, login));
        self.send(pod, head, body.to_string().into(), WRITE_TIMEOUT).await
    }

    async fn send(&self, pod: &Member, head: Builder, body: Bytes, time_limit: Duration) -> Result<Reply, String> {
        let exchange = async {
            let address = SocketAddr::new(pod.ip, self.settings.port);
            let request = head.header(HOST, address.to_string()).body(Full::new(body))?;
            let stream = TcpStream::connect(address).await?;
            let Some(tls) = &self.tls else { return exchange(stream, request).await };
            exchange(tls.connect(self.settings.server_name(&pod.pod).try_into()?, stream).await?, request).await
        };
        let outcome = tokio::time::timeout(time_limit, exchange).await.map_err(|_| "it does not answer")?;
        outcome.map_err(|error| error.root_cause().to_string())
    }
}

async fn exchange(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    request: Request<Full<Bytes>>,
) -> anyhow::Result<Reply> {
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    let (head, body) = sender.send_request(request).await?.into_parts();
    let body: Result<_, Box<dyn Error + Send + Sync>> = Limited::new(body, LARGEST_REPLY).collect().await;
    let body = body.map_err(anyhow::Error::from_boxed)?.to_bytes();
    Ok(Reply { status: head.status.as_u16(), body: String::from_utf8_lossy(&body).into_owned() })
}

/// Returns the data of the Secret that `annotation` names. The Secret must have all the keys of one of the `forms`.
async fn keys(api: &Api<Secret>, annotation: &str, name: Option<&str>, forms: &[&[&str]]) -> Result<Keys, String> {
    let Some(name) = name else { return Ok(Keys::new()) };
    let fault = |cause: &str| format!("the Secret {name}, which {annotation} names, {cause}");
    let secret = api.get_opt(name).await.map_err(|_| fault("cannot be read"))?;
    let keys = secret.ok_or_else(|| fault("does not exist"))?.data.unwrap_or_default();
    if forms.iter().any(|form| form.iter().all(|key| keys.contains_key(*key))) {
        return Ok(keys);
    }
    Err(fault(&format!("needs {}", Vec::from_iter(forms.iter().map(|form| form.join(" and "))).join(", or "))))
}
