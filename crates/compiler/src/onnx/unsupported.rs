//! Gathers all that a model needs and we lack, so that one error can list it.

use std::collections::BTreeMap;

use despina_tensor::{ErrorKind, Result, bail};

#[derive(Default)]
pub(super) struct Unsupported {
    /// The names affected by each kind of thing and reason.
    found: BTreeMap<(String, String), Vec<String>>,
    /// Nodes with a known operator, whose inputs come of something unsupported.
    pub unchecked: usize,
}

impl Unsupported {
    /// Notes a result that is unsupported, and turns it into `None`. Other errors pass.
    pub fn sift<T>(&mut self, kind: &str, name: &str, result: Result<T>) -> Result<Option<T>> {
        match result {
            Err(error) if error.kind() == ErrorKind::Unsupported => {
                let key = (kind.escape_debug().to_string(), error.to_string());
                self.found.entry(key).or_default().push(format!("{name:?}"));
                Ok(None)
            }
            other => other.map(Some),
        }
    }

    pub fn finish(self) -> Result<()> {
        if self.found.is_empty() {
            return Ok(());
        }
        let line = |((kind, reason), names): (&(String, String), &Vec<String>)| {
            format!("\n  {kind}: {reason}: {}", names.join(", "))
        };
        let mut lines = String::from_iter(self.found.iter().map(line));
        if self.unchecked > 0 {
            lines += &format!(
                "\nLater nodes whose types and shapes could not be checked: {}",
                self.unchecked
            );
        }
        bail!(Unsupported, "Despina cannot run these parts of the model:{lines}");
    }
}
