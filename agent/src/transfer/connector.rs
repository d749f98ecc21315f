//! The HTTP client of the store. It brings its own public CAs, since stock images have none.

use std::time::Duration;

use http_body_util::BodyExt;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::{Client, connect};
use hyper_util::rt::TokioExecutor;
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpRequestBody, HttpResponse, HttpResponseBody,
    HttpService,
};
use redisop_client::tls;
use rustls::{ClientConfig, RootCertStore};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// The time until the response begins, so it includes sending a part.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(45);

/// The HTTP client that `object_store` is given.
#[derive(Clone, Debug)]
pub struct Connector(Client<HttpsConnector<connect::HttpConnector>, HttpRequestBody>);

impl Connector {
    /// Returns a client that trusts the public CAs and those of this PEM file.
    pub fn trusting(pem: &str) -> Result<Self, rustls::Error> {
        let mut roots = RootCertStore { roots: webpki_roots::TLS_SERVER_ROOTS.into() };
        roots.add_parsable_certificates(tls::certificates(pem.as_bytes()));
        let config =
            ClientConfig::builder_with_provider(tls::provider().into()).with_safe_default_protocol_versions()?;
        let mut plain = connect::HttpConnector::new();
        plain.enforce_http(false);
        plain.set_nodelay(true);
        plain.set_connect_timeout(Some(CONNECT_TIMEOUT));
        let secure =
            HttpsConnectorBuilder::new().with_tls_config(config.with_root_certificates(roots).with_no_client_auth());
        Ok(Self(
            Client::builder(TokioExecutor::new()).build(secure.https_or_http().enable_http1().wrap_connector(plain)),
        ))
    }
}

impl HttpConnector for Connector {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}

#[async_trait::async_trait]
impl HttpService for Connector {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let answer = tokio::time::timeout(REQUEST_TIMEOUT, self.0.request(request)).await;
        let response = answer.map_err(|error| HttpError::new(HttpErrorKind::Timeout, error))?.map_err(|error| {
            HttpError::new(if error.is_connect() { HttpErrorKind::Connect } else { HttpErrorKind::Interrupted }, error)
        })?;
        let broken = |error: hyper::Error| HttpError::new(HttpErrorKind::Interrupted, error);
        Ok(response.map(|body| HttpResponseBody::new(body.map_err(broken))))
    }
}
