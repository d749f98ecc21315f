//! Builds the HTTP client for the API server. kube's own would run a kubeconfig's `exec` plugin three times, and some
//! of those take a second each. It also leaves Nagle's algorithm on, which costs each new connection 40 ms.

use hyper_util::client::legacy::{self, connect::HttpConnector};
use hyper_util::rt::TokioExecutor;
use kube::client::ConfigExt;
use kube::{Client, Config};
use tower::{BoxError, Layer, ServiceBuilder};

/// Returns a client for this configuration.
pub fn client(mut config: Config) -> kube::Result<Client> {
    if config.proxy_url.is_some() {
        return through_proxy(config);
    }
    // This layer has fetched the plugin's token, and renews it. A plugin that returns a certificate has no layer.
    let auth_layer = config.auth_layer()?;
    config.auth_info.exec.take_if(|_| auth_layer.is_some());

    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(config.connect_timeout);
    let http = legacy::Client::builder(TokioExecutor::new()).build(config.rustls_https_connector_with_connector(tcp)?);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(auth_layer)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(http);
    Ok(Client::new(service, config.default_namespace))
}

/// kube knows the kinds of proxy, so its client does the sending, and never learns of the plugin.
fn through_proxy(mut config: Config) -> kube::Result<Client> {
    let token_layer = if config.auth_info.exec.is_some() { config.auth_layer()? } else { None };
    let Some(token_layer) = token_layer else { return config.try_into() };
    config.auth_info.exec = None;
    let namespace = config.default_namespace.clone();
    let without_token = Client::try_from(config)?;
    let send = tower::service_fn(move |request| {
        let client = without_token.clone();
        async move { client.send(request).await.map_err(BoxError::from) }
    });
    Ok(Client::new(token_layer.layer(send), namespace))
}
