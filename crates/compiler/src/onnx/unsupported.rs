//! Gathers all that a model needs and we lack, so that one error can list it.

use std::collections::BTreeMap;

use despina_tensor::{ErrorKind, Result, bail};

/// The names affected by each kind of thing and reason.
#[derive(Default)]
pub(super) struct Unsupported(BTreeMap<(String, String), Vec<String>>);

impl Unsupported {
    /// Notes a result that is unsupported, and turns it into `None`. Other errors pass.
    pub fn sift<T>(&mut self, kind: &str, name: &str, result: Result<T>) -> Result<Option<T>> {
        match result {
            Err(error) if error.kind() == ErrorKind::Unsupported => {
                let key = (kind.escape_debug().to_string(), error.to_string());
                self.0.entry(key).or_default().push(format!("{name:?}"));
                Ok(None)
            }
            other => other.map(Some),
        }
    }

    pub fn finish(self) -> Result<()> {
        if self.0.is_empty() {
            return Ok(());
        }
        let line = |((kind, reason), names): (&(String, String), &Vec<String>)| {
            format!("\n  {kind}: {reason}: {}", names.join(", "))
        };
        bail!(
            Unsupported,
            "Despina cannot run these parts of the model:{}",
            self.0.iter().map(line).collect::<String>()
        );
    }
}
