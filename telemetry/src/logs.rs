//! The log on standard error, and reports to Sentry.

use std::sync::Arc;
use std::time::Duration;

use sentry::integrations::tracing::ErrorLayer;
use sentry::transports::UreqHttpTransportOptions;
use sentry::{ClientInitGuard, Transport, TransportFactory, TransportOptions};
use tracing::Subscriber;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{Layer, Registry};

/// The environment variable that sets `--log-format`.
pub const FORMAT_VARIABLE: &str = "REDISOP_LOG_FORMAT";
const SENTRY_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
}

#[derive(Clone, Copy, clap::Args)]
pub struct LogOptions {
    /// json writes one object on each line.
    #[arg(long, global = true, env = FORMAT_VARIABLE, value_enum, ignore_case = true, default_value_t)]
    pub log_format: Format,
}

impl LogOptions {
    /// Starts logging to standard error, without reports to Sentry.
    pub fn start(self) {
        self.subscriber().init();
    }

    /// Starts logging and runs `program`. If `SENTRY_DSN` is set, its panics, the errors that it logs and its failure
    /// go to Sentry too.
    pub fn run_reporting(self, program: impl FnOnce() -> anyhow::Result<()>) -> std::process::ExitCode {
        let sentry = connect_to_sentry();
        let reports = matches!(sentry, Ok(Some(_))).then(|| ErrorLayer::new().with_filter(LevelFilter::ERROR));
        self.subscriber().with(reports).init();
        if let Err(fault) = &sentry {
            tracing::warn!("{fault}");
        }
        let outcome = program().inspect_err(|error| tracing::error!("{error:#}"));
        u8::from(outcome.is_err()).into()
    }

    fn subscriber(self) -> impl Subscriber + for<'a> tracing_subscriber::registry::LookupSpan<'a> {
        let lines = tracing_subscriber::fmt::layer().with_target(false).with_writer(std::io::stderr);
        let lines = match self.log_format {
            Format::Text => lines.boxed(),
            Format::Json => lines.json().flatten_event(true).with_span_list(false).boxed(),
        };
        Registry::default().with(lines).with(LevelFilter::INFO)
    }
}

/// Starts the Sentry client if `SENTRY_DSN` is set. Dropping the guard sends the reports that are still queued.
fn connect_to_sentry() -> Result<Option<ClientInitGuard>, &'static str> {
    let given = std::env::var("SENTRY_DSN").unwrap_or_default();
    if given.trim().is_empty() {
        return Ok(None);
    }
    // The message does not quote the DSN, since that holds a key.
    let fault = "SENTRY_DSN is no DSN, so no error is reported; write it like https://KEY@HOST/PROJECT";
    let mut options = sentry::ClientOptions::new().release(concat!("redisop@", env!("CARGO_PKG_VERSION")));
    options.dsn = Some(given.trim().parse().map_err(|_| fault)?);
    #[expect(deprecated, reason = "ring is the only provider that is built in")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    Ok(Some(sentry::init(options.transport(WithDeadline))))
}

/// A Sentry transport with a timeout. Sentry's own has none, and would keep a failed process from exiting.
struct WithDeadline;

impl TransportFactory for WithDeadline {
    fn create_transport_with_options(&self, options: TransportOptions) -> Arc<dyn Transport> {
        let agent = ureq::Agent::config_builder().timeout_global(Some(SENTRY_TIMEOUT)).build().new_agent();
        Arc::new(UreqHttpTransportOptions::from(options).with_agent(agent).build())
    }
}
