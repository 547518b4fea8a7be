//! The log and the panic hook belong to the process, so this test has one of its own.

use std::{fs, panic};

use despina_serving::logging;

#[test]
fn a_panic_is_one_line_of_the_log() {
    let file = tempfile::NamedTempFile::new().unwrap();
    logging::install();
    logging::write_to(file.path()).unwrap();
    logging::record_panics();
    assert!(panic::catch_unwind(|| panic!("a client's\nforged line")).is_err());
    drop(panic::take_hook());
    let log = fs::read_to_string(file.path()).unwrap();
    let first = log.lines().next().unwrap();
    assert!(first.starts_with('E') && first.contains("panicked at"), "{log}");
    assert!(first.ends_with(r"a client's\nforged line"), "{log}");
}
