//! `despina serve`: turns flags into a server and its listeners.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};
use despina::Options;
use despina_endpoints::{Address, GrpcSettings, HttpSettings, Listeners, Settings};
use despina_hub::Location;
use despina_serving::{self as serving, Server};

use crate::progress::Progress;

const LOOPBACK: &str = "127.0.0.1";

const EXAMPLES: &str = "\
Examples:
  despina serve model.onnx
  despina serve hf://Xenova/all-MiniLM-L6-v2
  despina serve --model-repository models --http-address 0.0.0.0 --grpc-address 0.0.0.0

Environment, for hf://:
  HF_TOKEN              A token that may read private and gated models
  HF_ENDPOINT           A mirror of the Hub
  HF_HOME, HF_HUB_CACHE Where downloads are kept
  HF_HUB_OFFLINE=1      Use only what is already downloaded";

/// Serve models over Triton's HTTP and gRPC protocols
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct ServeArgs {
    #[command(flatten)]
    source: Source,

    /// The address to listen on for HTTP; 0.0.0.0 opens it to other machines
    #[arg(long, value_name = "HOST", default_value = LOOPBACK, help_heading = "Network")]
    http_address: String,

    /// The port for HTTP; with 0, here and below, the system chooses
    #[arg(long, value_name = "PORT", default_value_t = 8000, help_heading = "Network")]
    http_port: u16,

    /// The address to listen on for gRPC
    #[arg(long, value_name = "HOST", default_value = LOOPBACK, help_heading = "Network")]
    grpc_address: String,

    /// The port for gRPC
    #[arg(long, value_name = "PORT", default_value_t = 8001, help_heading = "Network")]
    grpc_port: u16,

    /// The address to listen on for /metrics [default: that of HTTP]
    #[arg(long, value_name = "HOST", help_heading = "Network")]
    metrics_address: Option<String>,

    /// The port for /metrics
    #[arg(long, value_name = "PORT", default_value_t = 8002, help_heading = "Network")]
    metrics_port: u16,

    /// Refuse HTTP bodies larger than this
    #[arg(long, value_name = "SIZE", default_value = "64MiB", help_heading = "Limits")]
    #[arg(value_parser = despina::parse_size)]
    http_max_input_size: usize,

    /// Refuse gRPC requests larger than this
    #[arg(long, value_name = "SIZE", default_value = "256MiB", help_heading = "Limits")]
    #[arg(value_parser = despina::parse_size)]
    grpc_max_input_size: usize,

    /// Refuse weights, or a run, that need more memory than this, as in 512MiB
    #[arg(long, value_name = "SIZE", value_parser = despina::parse_size, help_heading = "Limits")]
    memory_limit: Option<usize>,

    /// Threads for one run [default: the CPUs that the process may use]
    #[arg(long, value_name = "COUNT", help_heading = "Limits")]
    threads: Option<usize>,

    /// How long accepted requests may take to finish after SIGTERM or SIGINT
    #[arg(long, value_name = "SECONDS", default_value_t = 30, help_heading = "Limits")]
    exit_timeout_secs: u32,
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct Source {
    /// An .onnx or .om file, or hf://owner/name[@revision][/file]
    model: Option<PathBuf>,

    /// A Triton model repository, laid out as DIR/NAME/1/model.onnx
    #[arg(long, alias = "model-store", value_name = "DIR")]
    model_repository: Option<PathBuf>,
}

/// Serves until a signal. The log goes to standard error, and a command to try to standard output.
pub fn run(args: ServeArgs) -> Result<()> {
    despina_serving::logging::install();
    let mut options = Options::new().threads(args.threads.unwrap_or(0));
    if let Some(bytes) = args.memory_limit {
        options = options.memory_limit(bytes);
    }
    let metrics_host = args.metrics_address.unwrap_or_else(|| args.http_address.clone());
    let listeners = Listeners::bind(Settings {
        http: HttpSettings {
            address: Some(Address { host: args.http_address, port: args.http_port }),
            max_input_size: args.http_max_input_size,
            ..HttpSettings::default()
        },
        grpc: GrpcSettings {
            address: Some(Address { host: args.grpc_address, port: args.grpc_port }),
            max_input_size: args.grpc_max_input_size,
            ..GrpcSettings::default()
        },
        metrics: Some(Address { host: metrics_host, port: args.metrics_port }),
        exit_timeout: Duration::from_secs(args.exit_timeout_secs.into()),
        ..Settings::default()
    })?;
    let source = match args.source.model_repository {
        Some(root) => serving::Source::Repositories(vec![root]),
        None => one_file(&args.source.model.unwrap_or_default())?,
    };
    let server =
        Server::start(serving::Settings { engine: options, ..serving::Settings::new(source) })?;
    ensure!(
        !server.models().is_empty(),
        "the repository holds no model. The layout is <repository>/<model>/1/model.onnx; \
         to serve one file, run `despina serve FILE`"
    );
    let command = listeners.example_command(&server);
    // A server whose output nobody reads still serves.
    Ok(listeners.serve(server, || drop(writeln!(io::stdout(), "{command}")))?)
}

fn one_file(model: &Path) -> Result<serving::Source> {
    if let Some(text) = model.to_str().filter(|text| text.starts_with(despina_hub::SCHEME)) {
        let location: Location = text.parse()?;
        return Ok(serving::Source::File {
            name: location.name().into(),
            path: download(&location)?,
        });
    }
    ensure!(
        !model.is_dir(),
        "{model:?} is a folder; if it is a repository, use --model-repository"
    );
    let name = model.file_stem().unwrap_or_default().to_string_lossy();
    Ok(serving::Source::File { name: name.into(), path: model.into() })
}

fn download(location: &Location) -> Result<PathBuf> {
    let mut bar = None;
    let mut show = |file: &str, received, size: Option<u64>| {
        if received == 0 {
            bar = None;
            log::info!("downloading {file:?}");
        }
        let bar = bar.get_or_insert_with(|| Progress::bytes("Downloading"));
        bar.reporter()(received, size.unwrap_or(received));
    };
    despina_hub::fetch(location, &despina_hub::Settings::from_environment()?, &mut show)
        .map(|fetched| fetched.path)
}
