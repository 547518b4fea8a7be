//! The flags for the log.

use std::ffi::OsString;

use anyhow::Result;
use despina_serving::logging;

use super::values::{Switch, boolean, number};

#[derive(clap::Args)]
#[command(next_help_heading = "Log")]
pub struct LogArgs {
    /// How much detail to add; 0 is none
    #[arg(long, value_name = "LEVEL", default_value = "0", value_parser = verbosity)]
    #[arg(num_args = 0..=1, default_missing_value = "1")]
    log_verbose: u32,

    /// Whether to log progress
    #[arg(switch = "log-info", default_value = "true")]
    log_info: bool,

    /// Whether to log warnings
    #[arg(switch = "log-warning", default_value = "true")]
    log_warning: bool,

    /// Whether to log errors
    #[arg(switch = "log-error", default_value = "true")]
    log_error: bool,

    /// The form of a line: default, ISO8601 or json
    #[arg(long, value_name = "FORMAT", default_value = "default")]
    log_format: logging::Format,

    /// Append the log to this file [default: standard error]
    #[arg(long, value_name = "FILE")]
    log_file: Option<OsString>,
}

impl LogArgs {
    pub fn start(&self) -> Result<()> {
        logging::update(|settings| {
            *settings = logging::Settings {
                info: self.log_info,
                warning: self.log_warning,
                error: self.log_error,
                verbose_level: self.log_verbose,
                format: self.log_format,
            };
        });
        logging::record_panics();
        let file = self.log_file.as_ref().filter(|file| !file.is_empty());
        Ok(file.map_or(Ok(()), |file| logging::write_to(file.as_ref()))?)
    }
}

fn verbosity(text: &str) -> Result<u32> {
    boolean(text).map(u32::from).or_else(|_| number(text))
}
