//! The process's log: Triton's switches and line formats, behind the `log` crate.
//!
//! `log::debug!` is shown from verbose level 1, and `log::trace!` from level 2.

use std::backtrace::{Backtrace, BacktraceStatus};
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::SystemTime;

use despina::doors::printable;
use log::{Level, LevelFilter, Log, Metadata, Record};
use parking_lot::RwLock;
use serde_json::json;

use crate::{Error, Parameter, Quoted, Result, failure};

/// Libraries log too, but in their own terms, and at a client's bidding.
const OWN_CRATES: [&str; 2] = ["despina", "trtserver"];

static LOGGER: Logger =
    Logger { settings: RwLock::new(Settings::DEFAULT), file: RwLock::new(None) };

/// What may change while the server runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Settings {
    pub info: bool,
    pub warning: bool,
    pub error: bool,
    /// Zero is off.
    pub verbose_level: u32,
    pub format: Format,
}

impl Settings {
    pub const DEFAULT: Self =
        Self { info: true, warning: true, error: true, verbose_level: 0, format: Format::Default };

    /// Sets what the protocols call `name`. As in Triton, an unknown name is passed over.
    fn set(&mut self, name: &str, value: &Parameter) -> Result<()> {
        let wrong = |kind| failure!(InvalidArgument, "{name} must be {kind}");
        let switch = || match value {
            Parameter::Bool(is_on) => Ok(*is_on),
            _ => Err(wrong("true or false")),
        };
        match (name, value) {
            ("log_info", _) => self.info = switch()?,
            ("log_warning", _) => self.warning = switch()?,
            ("log_error", _) => self.error = switch()?,
            ("log_verbose_level", _) => {
                let level = value.as_count().and_then(|level| level.try_into().ok());
                self.verbose_level = level.ok_or_else(|| wrong("a whole number from 0"))?;
            }
            ("log_format", Parameter::Text(format)) => self.format = format.parse()?,
            ("log_format", _) => return Err(wrong("a string")),
            ("log_file", _) => {
                return Err(failure!(
                    Unsupported,
                    "the log file cannot be changed over the network; see --log-file"
                ));
            }
            _ => {}
        }
        Ok(())
    }

    fn shows(&self, level: Level) -> bool {
        match level {
            Level::Error => self.error,
            Level::Warn => self.warning,
            Level::Info => self.info,
            Level::Debug => self.verbose_level >= 1,
            Level::Trace => self.verbose_level >= 2,
        }
    }
}

/// The form of a line. Times are in UTC.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// `I0131 23:59:59.000001`
    Default,
    /// `2026-01-31T23:59:59Z I`
    Iso8601,
    /// An object with `time`, `level`, `process`, `source` and `message`.
    Json,
}

impl Format {
    pub fn name(self) -> &'static str {
        match self {
            Self::Default => "default",
            Self::Iso8601 => "ISO8601",
            Self::Json => "json",
        }
    }
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut formats = [Self::Default, Self::Iso8601, Self::Json].into_iter();
        formats.find(|format| format.name().eq_ignore_ascii_case(text)).ok_or_else(|| {
            let text = Quoted(text);
            failure!(InvalidArgument, "the log format is default, ISO8601 or json, not {text}")
        })
    }
}

/// Starts the log, on standard error. A logger that the process already has is left alone.
pub fn install() {
    update(|_| ());
}

/// Makes each panic of the process an error in the log, since its text may quote a client's.
pub fn record_panics() {
    std::panic::set_hook(Box::new(|panic| {
        log::error!("a thread {panic}");
        let backtrace = Backtrace::capture();
        if backtrace.status() == BacktraceStatus::Captured {
            backtrace.to_string().lines().for_each(|frame| log::error!("{frame}"));
        }
    }));
}

/// Changes the settings, at once and for the whole process. Starts the log if need be.
pub fn update(change: impl FnOnce(&mut Settings)) {
    let mut settings = LOGGER.settings.write();
    change(&mut settings);
    if log::set_logger(&LOGGER).is_ok() || std::ptr::addr_eq(log::logger(), &LOGGER) {
        let most = Level::iter().filter(|&level| settings.shows(level)).last();
        log::set_max_level(most.map_or(LevelFilter::Off, |level| level.to_level_filter()));
    }
}

/// Makes all of a client's changes or none, and returns every setting. The names are the protocols'.
pub fn change(changes: &[(String, Parameter)]) -> Result<[(&'static str, Parameter); 6]> {
    let mut outcome = Ok(Settings::DEFAULT);
    update(|settings| {
        let mut changed = *settings;
        let made = changes.iter().try_for_each(|(name, value)| changed.set(name, value));
        outcome = made.map(|()| changed).inspect(|changed| *settings = *changed);
    });
    let Settings { info, warning, error, verbose_level, format } = outcome?;
    Ok([
        ("log_file", Parameter::Text(file().unwrap_or_default().display().to_string())),
        ("log_info", Parameter::Bool(info)),
        ("log_warning", Parameter::Bool(warning)),
        ("log_error", Parameter::Bool(error)),
        ("log_verbose_level", Parameter::Unsigned(verbose_level.into())),
        ("log_format", Parameter::Text(format.name().to_owned())),
    ])
}

pub fn settings() -> Settings {
    *LOGGER.settings.read()
}

/// Appends the log to a file from now on. No client's text may reach this.
pub fn write_to(path: &Path) -> Result<()> {
    open(path).map_err(|error| {
        failure!(InvalidArgument, "cannot write the log to {}: {error}", path.display())
    })?;
    *LOGGER.file.write() = Some(path.to_owned());
    Ok(())
}

/// Where the log goes, if not to standard error.
pub fn file() -> Option<PathBuf> {
    LOGGER.file.read().clone()
}

/// `message` as a line of the JSON log, if the log is that, for what is shown outside it.
pub fn as_json(level: Level, message: &str) -> Option<String> {
    let message = format_args!("{message}");
    let record = Record::builder().level(level).args(message).build();
    (settings().format == Format::Json).then(|| line(&record, Format::Json, SystemTime::now()))
}

struct Logger {
    settings: RwLock<Settings>,
    file: RwLock<Option<PathBuf>>,
}

impl Log for Logger {
    fn enabled(&self, metadata: &Metadata) -> bool {
        settings().shows(metadata.level())
    }

    fn log(&self, record: &Record) {
        let is_own = |module: &str| OWN_CRATES.iter().any(|name| module.starts_with(name));
        if !self.enabled(record.metadata()) || !record.module_path().is_none_or(is_own) {
            return;
        }
        let line = line(record, settings().format, SystemTime::now());
        // The file is opened for each record, so that it can be rotated by renaming it.
        let filed = file().map(|path| open(&path)?.write_all(line.as_bytes()));
        if !matches!(filed, Some(Ok(()))) {
            // With standard error gone, there is nowhere left to complain.
            let _ = io::stderr().write_all(line.as_bytes());
        }
    }

    fn flush(&self) {}
}

fn open(path: &Path) -> io::Result<File> {
    File::options().append(true).create(true).open(path)
}

/// One line, whatever a client or a file put in the message.
fn line(record: &Record, format: Format, time: SystemTime) -> String {
    let (letter, level) = match record.level() {
        Level::Error => ('E', "error"),
        Level::Warn => ('W', "warning"),
        Level::Info => ('I', "info"),
        Level::Debug | Level::Trace => ('I', "debug"),
    };
    // As in 2026-01-31T23:59:59.000001Z.
    let time = humantime::format_rfc3339_micros(time).to_string();
    let file = record.file().and_then(|file| file.rsplit('/').next()).unwrap_or("despina");
    let (process, source) = (std::process::id(), format!("{file}:{}", record.line().unwrap_or(0)));
    let message = printable(&record.args().to_string());
    let start = match format {
        Format::Default => format!("{letter}{}{} {}", &time[5..7], &time[8..10], &time[11..26]),
        Format::Iso8601 => format!("{}Z {letter}", &time[..19]),
        Format::Json => {
            let object = json!({
                "time": time, "level": level, "process": process, "source": source, "message": message
            });
            return format!("{object}\n");
        }
    };
    format!("{start} {process} {source}] {message}\n")
}
