//! Gathers all that a model needs and we lack, so that one error can list it.

use std::collections::BTreeMap;
use std::fmt;

use despina_tensor::{Error, ErrorKind, Result};

/// What a model uses, and what of that Despina lacks.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Survey {
    /// How many nodes of each operator there are.
    pub operators: BTreeMap<String, usize>,
    /// Empty if the model can run.
    pub missing: Vec<Missing>,
    /// How many nodes have a known operator, but types and shapes that could not be checked because
    /// their inputs come of something that is missing.
    pub unchecked: usize,
}

/// One thing that Despina lacks.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Missing {
    /// An operator, or else `input` or `weights`.
    pub what: String,
    /// Such as `type complex64 is not supported`.
    pub reason: String,
    /// The nodes or tensors concerned.
    pub names: Vec<String>,
}

impl Survey {
    /// Notes a result that is unsupported, and turns it into `None`. Other errors pass.
    pub(super) fn sift<T>(
        &mut self,
        what: &str,
        name: &str,
        result: Result<T>,
    ) -> Result<Option<T>> {
        let reason = match result {
            Err(error) if error.kind() == ErrorKind::Unsupported => error.to_string(),
            other => return other.map(Some),
        };
        let found = self
            .missing
            .binary_search_by_key(&(what, &*reason), |known| (&known.what, &known.reason));
        match found {
            Ok(at) => self.missing[at].names.push(name.into()),
            Err(at) => self
                .missing
                .insert(at, Missing { what: what.into(), reason, names: vec![name.into()] }),
        }
        Ok(None)
    }
}

impl fmt::Display for Missing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = Vec::from_iter(self.names.iter().map(|name| format!("{name:?}")));
        write!(f, "{}: {}: {}", self.what.escape_debug(), self.reason, names.join(", "))
    }
}

impl From<Survey> for Error {
    fn from(Survey { missing, unchecked, .. }: Survey) -> Self {
        let mut text = "Despina cannot run these parts of the model:".to_owned();
        text.extend(missing.iter().map(|missing| format!("\n  {missing}")));
        if unchecked > 0 {
            text +=
                &format!("\nLater nodes whose types and shapes could not be checked: {unchecked}");
        }
        Self::new(ErrorKind::Unsupported, text)
    }
}
