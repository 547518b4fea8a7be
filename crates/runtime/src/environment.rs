//! The settings that come from environment variables.

use despina_kernels::{Arithmetic, Isa, MAX_THREADS, available_threads};
use despina_ops::Host;
use despina_tensor::{Context, Result, bail, ensure, error};

/// The CPU as `DESPINA_ISA` and `DESPINA_DISABLE` leave it. Zero `threads` means `DESPINA_THREADS`,
/// or else the CPUs that the process may use.
pub fn host(threads: usize) -> Result<Host> {
    let count = |text: &str| {
        text.parse().map_err(|_| error!(InvalidInput, "{text:?} is no number of threads"))
    };
    let threads = match threads {
        0 => variable("DESPINA_THREADS", count)?
            .filter(|&threads| threads > 0)
            .unwrap_or_else(available_threads),
        threads => threads,
    };
    ensure!(
        threads <= MAX_THREADS,
        InvalidInput,
        "{threads} threads were asked for, and the limit is {MAX_THREADS}"
    );
    let isa = variable("DESPINA_ISA", Isa::named)?.unwrap_or_else(Isa::best);
    let arithmetic = variable("DESPINA_DISABLE", without_shortcuts)?.unwrap_or_default();
    Ok(Host { isa, threads, arithmetic })
}

/// The default arithmetic, less the shortcuts that `names` lists between commas or spaces.
fn without_shortcuts(names: &str) -> Result<Arithmetic> {
    let mut arithmetic = Arithmetic::default();
    for name in names.split(',').flat_map(str::split_whitespace) {
        match name.to_ascii_lowercase().as_str() {
            "winograd" => arithmetic.winograd = false,
            "strassen" => arithmetic.strassen = false,
            _ => bail!(InvalidInput, "{name:?} cannot be disabled; winograd and strassen can"),
        }
    }
    Ok(arithmetic)
}

/// An empty variable counts as unset.
pub fn variable<T>(name: &str, parse: impl Fn(&str) -> Result<T>) -> Result<Option<T>> {
    let value = std::env::var_os(name).unwrap_or_default();
    let value = value.to_string_lossy();
    Some(value.trim()).filter(|value| !value.is_empty()).map(parse).transpose().context(|| name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shortcuts_are_disabled_as_people_type_them() {
        for (names, winograd, strassen) in [
            (",", true, true),
            ("winograd", false, true),
            ("STRASSEN,", true, false),
            ("winograd,strassen", false, false),
            ("Strassen , Winograd", false, false),
            ("strassen winograd strassen", false, false),
        ] {
            let want = Arithmetic { bf16: false, winograd, strassen };
            assert_eq!(without_shortcuts(names).unwrap(), want, "{names}");
        }
    }

    #[test]
    fn an_unknown_shortcut_is_named_beside_the_known() {
        let message = without_shortcuts("winograd,Strasen").unwrap_err().to_string();
        assert!(message.contains(r#""Strasen""#) && message.contains("strassen"), "{message}");
    }
}
