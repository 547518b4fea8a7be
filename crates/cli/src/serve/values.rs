//! The forms that the values of Triton's flags take.

use std::fmt::{self, Display};
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use clap::{Arg, ArgAction};

pub fn boolean(text: &str) -> Result<bool> {
    match &*text.trim().to_lowercase() {
        "true" | "on" | "yes" | "1" => Ok(true),
        "false" | "off" | "no" | "0" => Ok(false),
        _ => bail!("it must be true or false"),
    }
}

pub fn milliseconds(text: &str) -> Result<Duration> {
    Ok(Duration::try_from_secs_f64(text.trim().parse::<f64>()? / 1000.0)?)
}

pub fn number<T: FromStr<Err: Display>>(text: &str) -> Result<T> {
    text.trim().parse().map_err(|error| anyhow!("{error}"))
}

pub trait Switch {
    /// Makes this a flag that takes a boolean. Without one, it is true.
    fn switch(self, name: &'static str) -> Self;
}

impl Switch for Arg {
    fn switch(self, name: &'static str) -> Self {
        self.long(name)
            .action(ArgAction::Set)
            .value_name("BOOL")
            .num_args(0..=1)
            .default_missing_value("true")
            .value_parser(boolean)
    }
}

/// `[SCOPE,]KEY=VALUE`, as the `--*-config` flags take it. It is shown without its value, which may
/// be a password.
#[derive(Clone)]
pub struct Assignment {
    pub scope: String,
    pub key: String,
    pub value: String,
}

impl Assignment {
    /// The value, or an error that names `flag` and the key.
    pub fn read<T>(&self, flag: &str, parse: impl FnOnce(&str) -> Result<T>) -> Result<T> {
        parse(&self.value).with_context(|| format!("--{flag} {self} cannot be {:?}", self.value))
    }

    pub fn warn_unused(&self, flag: &str) {
        log::warn!("--{flag} {self} has no effect");
    }
}

impl FromStr for Assignment {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (name, value) = text.split_once('=').context("the form is [SCOPE,]KEY=VALUE")?;
        let (scope, key) = name.split_once(',').unwrap_or(("", name));
        Ok(Self { scope: scope.trim().into(), key: key.trim().into(), value: value.into() })
    }
}

impl Display for Assignment {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let comma = if self.scope.is_empty() { "" } else { "," };
        write!(formatter, "{}{comma}{}", self.scope, self.key)
    }
}
