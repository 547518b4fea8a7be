//! `config.pbtxt`, which must mean the same however it was saved, and after a trip through JSON.

use std::fs;

use despina_serving::config::{from_json, parse, to_json};

use crate::fixture;

pub fn run(input: &[u8]) -> bool {
    // As text, in which NaN equals itself and maps are sorted.
    let meaning = |bytes: &[u8]| parse(bytes).ok().map(|config| to_json(&config).unwrap());
    let found = meaning(input);
    if let Some(text) = str::from_utf8(input).ok().filter(|t| !t.contains(['\r', '\u{feff}'])) {
        let from_notepad = format!("\u{feff}# café\r\n\r\n{}", text.replace('\n', "\r\n"));
        assert_eq!(meaning(from_notepad.as_bytes()), found);
    }
    let Some(json) = found else { return false };
    let again = from_json(&json).and_then(|config| to_json(&config));
    assert_eq!(again.map_err(|error| error.message), Ok(json));
    true
}

pub fn seeds() -> Vec<Vec<u8>> {
    let example = |name| format!("examples/sentences/models/{name}/config.pbtxt");
    let paths =
        [example("embed"), example("tokenizer"), "tests/serving/every_setting.pbtxt".into()];
    paths.map(|path| fs::read(fixture(&path)).unwrap()).into()
}
