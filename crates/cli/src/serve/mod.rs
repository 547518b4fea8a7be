//! `despina serve`, and the same under the name `tritonserver`: turns flags into a server and its
//! listeners.

mod control;
mod inert;
mod logging;
mod metrics;
mod models;
mod network;
mod source;
mod startup;
mod tls;
mod tracing;
mod values;

use std::io::{self, Write};
use std::process::ExitCode;
use std::sync::{Arc, OnceLock, Weak};
use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::{Args, FromArgMatches};
use despina_endpoints::Listeners;
use despina_serving::logging::as_json;
use despina_serving::{Control, Server};
use log::Level;

use crate::dump::{self, DumpArgs, SamplingArgs};
use crate::terminal;
pub use models::ModelArgs;
pub use source::Origin;
use startup::Startup;

const EXAMPLES: &str = "\
Examples:
  despina serve model.onnx
  despina serve hf://Xenova/all-MiniLM-L6-v2
  despina serve --model-repository s3://bucket/models --api-key-file keys.txt
  despina serve --model-repository models --http-address 0.0.0.0 --grpc-address 0.0.0.0

A BOOL is true, on, yes or 1, or false, off, no or 0. Triton's other flags are accepted too, with a
warning if they have no effect.

Environment, for hf://:
  HF_TOKEN              A token that may read private and gated models
  HF_ENDPOINT           A mirror of the Hub
  HF_HOME, HF_HUB_CACHE Where downloads are kept
  HF_HUB_OFFLINE=1      Use only what is already downloaded";

/// Serve models over Triton's HTTP and gRPC protocols
// As in Triton, a flag may be cut short, and the last of a repeated one wins.
#[derive(Args)]
#[command(after_help = EXAMPLES, infer_long_args = true, args_override_self = true)]
pub struct ServeArgs {
    #[command(flatten)]
    source: source::SourceArgs,

    #[command(flatten)]
    control: control::ControlArgs,

    #[command(flatten)]
    models: ModelArgs,

    #[command(flatten)]
    network: network::NetworkArgs,

    #[command(flatten)]
    metrics: metrics::MetricsArgs,

    #[command(flatten)]
    tracing: tracing::TracingArgs,

    #[command(flatten)]
    dump: DumpArgs,

    #[command(flatten)]
    sampling: SamplingArgs,

    #[command(flatten)]
    log: logging::LogArgs,

    #[command(flatten)]
    inert: inert::InertArgs,
}

/// Reads the command line with Triton's defaults in place of our own.
pub fn parse_as_tritonserver() -> ServeArgs {
    let command = clap::Command::new("tritonserver").version(env!("CARGO_PKG_VERSION"));
    let matches = ServeArgs::augment_args(command.max_term_width(100))
        .mut_arg("id", |flag| flag.default_value("triton"))
        .mut_arg("http_address", |flag| flag.default_value("0.0.0.0"))
        .mut_arg("grpc_address", |flag| flag.default_value("0.0.0.0"))
        .get_matches();
    let mut args = ServeArgs::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    args.network.has_tritons_defaults = true;
    args
}

/// Serves until a signal. The log goes to standard error, and a command to try to standard output.
pub fn run(args: ServeArgs) -> Result<ExitCode> {
    let Err(error) = serve(args) else { return Ok(ExitCode::SUCCESS) };
    let line = as_json(Level::Error, &format!("{error:#}")).ok_or(error)?;
    terminal::note(line.trim_end());
    Ok(ExitCode::FAILURE)
}

fn serve(args: ServeArgs) -> Result<()> {
    despina::allocator::keep_little();
    args.log.start()?;
    let startup = Startup::watch_signals()?;
    args.inert.warn();
    let is_tritonserver = args.network.has_tritons_defaults;
    let listeners = Listeners::bind(args.network.settings()?)?;
    let origin = args.source.fetch()?;
    let mut settings = origin.settings(&args.models)?;
    args.control.apply(&mut settings)?;
    settings.metrics = args.metrics.settings()?;
    let collector;
    (settings.tracing, collector) = args.tracing.settings(&settings.id)?;
    let (dump, in_use) = (args.dump.start_sampling(&args.sampling)?, Arc::new(OnceLock::new()));
    settings.dump = dump.is_some().then(|| in_use.clone());
    let Some(server) = startup.load(settings)? else { return Ok(()) };
    match check_has_models(&server) {
        // Triton starts, and charts are tried out on an empty volume.
        Err(error) if is_tritonserver => log::warn!("{error}"),
        checked => checked?,
    }
    if let Some(interval) = args.control.poll_interval() {
        let server = Arc::downgrade(&server);
        thread::Builder::new()
            .name("despina-poll".into())
            .spawn(move || poll(&server, interval))?;
    }
    let command = listeners.example_command(&server);
    // Only now, so that the runs of the start are not counted among the clients'.
    let dump = dump.map(|dump| in_use.get_or_init(|| dump));
    let command = as_json(Level::Info, &command).unwrap_or(command);
    let served = listeners.serve(server, || {
        startup.finish();
        // A server whose output nobody reads still serves.
        drop(writeln!(io::stdout(), "{}", command.trim_end()));
    });
    collector.inspect(|collector| collector.finish());
    served?;
    if let Some((warnings, place)) = dump.map(dump::finish).transpose()? {
        warnings.iter().for_each(|warning| log::warn!("{warning}"));
        place.iter().for_each(|place| log::info!("{place}"));
    }
    Ok(())
}

/// A server that can never have a model was started by mistake.
fn check_has_models(server: &Server) -> Result<()> {
    let settings = server.settings();
    let is_final = settings.control == Control::None && settings.exit_on_error;
    ensure!(
        !is_final || !server.models().is_empty(),
        "the repository holds no model. The layout is <repository>/<model>/1/model.onnx; \
         to serve one file, run `despina serve FILE`"
    );
    Ok(())
}

fn poll(server: &Weak<Server>, interval: Duration) {
    let mut last_failure = None;
    loop {
        thread::sleep(interval);
        let Some(server) = server.upgrade().filter(|server| !server.is_stopping()) else { return };
        let failure = server.poll().err().map(|error| error.message);
        if let Some(message) = failure.as_ref().filter(|_| failure != last_failure) {
            log::error!("cannot poll the repositories, so the models stay as they are: {message}");
        }
        last_failure = failure;
    }
}
