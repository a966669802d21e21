//! Logs on standard error, and traces that follow a turn across the protocols.

use std::collections::HashMap;
use std::env;

use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::SdkTracerProvider;
use serde_json::{Map, Value};
use tieline_jsonrpc::{Error, Next, Payload, Request, Result};
use tracing::level_filters::LevelFilter;
use tracing::{Instrument, Span};
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::filter::{Targets, filter_fn};
use tracing_subscriber::prelude::*;

/// Sends the last spans when it is dropped.
#[derive(Debug)]
pub struct Telemetry(Option<SdkTracerProvider>);

/// Logs what `RUST_LOG` asks for, or else from `level` up. Exports traces if
/// `OTEL_EXPORTER_OTLP_ENDPOINT` or `OTEL_EXPORTER_OTLP_TRACES_ENDPOINT` is set.
pub fn start(level: LevelFilter) -> Result<Telemetry> {
    let is_set = |name| env::var_os(name).is_some_and(|value| !value.is_empty());
    let is_wanted =
        is_set("OTEL_EXPORTER_OTLP_ENDPOINT") || is_set("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT");
    let provider = is_wanted.then(exporting).transpose()?;
    // Events are left out, since they can quote a conversation.
    let spans = filter_fn(|it| it.is_span() && LevelFilter::INFO >= *it.level());
    let traces = provider.as_ref().map(|provider| {
        tracing_opentelemetry::layer()
            .with_tracer(provider.tracer(super::NAME))
            .with_filter(spans)
    });
    let wanted = match env::var("RUST_LOG") {
        Ok(targets) => targets
            .parse()
            .map_err(|error| Error::internal(error).context("RUST_LOG"))?,
        Err(_) => Targets::new().with_default(level),
    };
    let logs = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .with_filter(wanted);
    tracing_subscriber::registry()
        .with(traces)
        .with(logs)
        .try_init()
        .map_err(Error::internal)?;
    Ok(Telemetry(provider))
}

fn exporting() -> Result<SdkTracerProvider> {
    choose_tls();
    let exporter = opentelemetry_otlp::SpanExporter::builder()
        .with_http()
        .build()
        .map_err(Error::internal)?;
    let name = env::var("OTEL_SERVICE_NAME").unwrap_or(super::NAME.into());
    let resource = Resource::builder().with_service_name(name).build();
    Ok(SdkTracerProvider::builder()
        .with_batch_exporter(exporter)
        .with_resource(resource)
        .build())
}

impl Drop for Telemetry {
    fn drop(&mut self) {
        if let Some(Err(error)) = self.0.take().map(|provider| provider.shutdown()) {
            tracing::warn!(%error, "could not export the last spans");
        }
    }
}

/// `traceparent` and `tracestate` for the current span, for a `_meta` or for HTTP headers.
pub fn context() -> impl Iterator<Item = (String, String)> {
    let mut fields = HashMap::new();
    TraceContextPropagator::new().inject_context(&Span::current().context(), &mut fields);
    fields
        .into_iter()
        .filter(|(_, value): &(_, String)| !value.is_empty())
}

/// Puts `span` in the caller's trace, if `meta` names one.
pub(super) fn join(span: &Span, meta: Option<&Map<String, Value>>) {
    let field = |name: &str| Some((name.to_owned(), meta?.get(name)?.as_str()?.to_owned()));
    let fields: HashMap<_, _> = ["traceparent", "tracestate"]
        .into_iter()
        .filter_map(field)
        .collect();
    if fields.contains_key("traceparent") {
        // This fails only when nothing is being traced.
        _ = span.set_parent(TraceContextPropagator::new().extract(&fields));
    }
}

/// Middleware that has an MCP server's work join the trace of its caller.
pub(super) async fn continue_trace(request: Request, next: Next) -> Result<Payload> {
    let params: Value = request.params.peek().unwrap_or_default();
    let span = tracing::info_span!("mcp", otel.name = request.method);
    join(&span, params["_meta"].as_object());
    next.run(request).instrument(span).await
}

/// HTTP clients other than Tieline's take their cryptography from the process.
pub(super) fn choose_tls() {
    #[allow(
        deprecated,
        reason = "it lacks post-quantum key exchange, but builds without CMake"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
}
