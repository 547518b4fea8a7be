//! The `NPU_ASD_*` variables.

use std::env;

use super::{Finding, JumpRule};

/// What follows from a finding. Its number is the level of `NPU_ASD_ENABLE`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Response {
    #[default]
    Off = 0,
    Log = 1,
    Stop = 2,
    /// As `Stop`, and healthy values are logged too.
    Trace = 3,
}

impl Response {
    pub fn from_level(level: i64) -> Option<Self> {
        let all = [Self::Off, Self::Log, Self::Stop, Self::Trace];
        all.into_iter().find(|&response| response as i64 == level)
    }

    pub fn logs(self, finding: &Finding) -> bool {
        self >= if finding.cause.is_some() { Self::Log } else { Self::Trace }
    }

    pub fn stops(self, finding: &Finding) -> bool {
        self >= Self::Stop && finding.is_error()
    }
}

/// Ascend calls an error level 1, and a warning level 2.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limits {
    pub error: f32,
    pub warning: f32,
}

impl Limits {
    /// The default of `NPU_ASD_UPPER_THRESH`.
    pub const UPPER: Self = Self { error: 1_000_000.0, warning: 10_000.0 };
    /// The default of `NPU_ASD_SIGMA_THRESH`.
    pub const JUMP: Self = Self { error: 100_000.0, warning: 5_000.0 };

    /// Two unsigned integers and a comma. Each is raised to 3, and the first must then be larger.
    pub fn parse(text: &str) -> Option<Self> {
        let number = |text: &str| {
            let digits = Some(text.trim()).filter(|text| text.bytes().all(|c| c.is_ascii_digit()));
            Some(digits?.parse::<f64>().ok()?.max(3.0))
        };
        let (error, warning) = text.split_once(',')?;
        let (error, warning) = (number(error)?, number(warning)?);
        (error > warning).then_some(Self { error: error as f32, warning: warning as f32 })
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Settings {
    pub response: Response,
    pub rule: JumpRule,
}

impl Settings {
    /// As [`read`](Self::read), from the process's environment.
    pub fn from_env(complain: impl FnMut(String)) -> Self {
        Self::read(|name| Some(env::var_os(name)?.to_string_lossy().into()), complain)
    }

    /// A variable that is malformed keeps its default, as on Ascend, and `complain` is told.
    pub fn read(
        variable: impl Fn(&str) -> Option<String>,
        mut complain: impl FnMut(String),
    ) -> Self {
        const PAIR: &str = "two integers such as 1000,100, the first above the second and above 3";
        let mut settings = Self::default();
        let mut apply = |name, expected, set: &mut dyn FnMut(&str) -> Option<()>| {
            let text = variable(name).filter(|text| !text.is_empty());
            if let Some(text) = text.filter(|text| set(text).is_none()) {
                complain(format!("{name} is ignored: it is {text:?}, and must be {expected}"));
            }
        };
        apply("NPU_ASD_ENABLE", "0, 1, 2 or 3", &mut |text| {
            Response::from_level(text.trim().parse().ok()?).map(|own| settings.response = own)
        });
        apply("NPU_ASD_UPPER_THRESH", PAIR, &mut |text| {
            Limits::parse(text).map(|own| settings.rule.upper = own)
        });
        apply("NPU_ASD_SIGMA_THRESH", PAIR, &mut |text| {
            Limits::parse(text).map(|own| settings.rule.jump = own)
        });
        settings
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pairs_are_parsed_as_on_ascend() {
        assert_eq!(Limits::parse(" 200 , 10 "), Some(Limits { error: 200.0, warning: 10.0 }));
        assert_eq!(Limits::parse("4,0"), Some(Limits { error: 4.0, warning: 3.0 }));
        for text in ["", "9", "9,", "9,5,4", "9,9", "5,9", "3,1", "9,-5", "+9,5", "9.5,5", "1e3,5"]
        {
            assert_eq!(Limits::parse(text), None, "{text:?}");
        }
    }

    #[test]
    fn a_malformed_variable_keeps_its_default_and_is_named() {
        let variable = |name: &str| match name {
            "NPU_ASD_ENABLE" => Some("4".into()),
            "NPU_ASD_SIGMA_THRESH" => Some("50,5".into()),
            _ => None,
        };
        let mut complaints = Vec::new();
        let Settings { response, rule } = Settings::read(variable, |text| complaints.push(text));
        assert_eq!(response, Response::Off);
        assert_eq!(rule.upper, Limits { error: 1e6, warning: 1e4 });
        assert_eq!(rule.jump, Limits { error: 50.0, warning: 5.0 });
        assert_eq!(
            complaints,
            ["NPU_ASD_ENABLE is ignored: it is \"4\", and must be 0, 1, 2 or 3"]
        );
    }
}
