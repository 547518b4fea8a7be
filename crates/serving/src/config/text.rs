//! Reads `config.pbtxt`, which is in protobuf's text format.

use std::io::ErrorKind;
use std::path::Path;

use despina::doors::read_at_most;
use miette::Diagnostic;
use prost_reflect::DynamicMessage;

use super::{DESCRIPTOR, ModelConfig};
use crate::{Result, failure};

const MAX_SIZE: usize = 4 << 20;

/// The configuration at `path`, or an empty one if there is no such file.
pub(crate) fn read(path: &Path) -> Result<ModelConfig> {
    let bytes = match read_at_most(path, MAX_SIZE) {
        Err(error) if error.kind() == ErrorKind::NotFound && !path.is_symlink() => Vec::new(),
        read => read.map_err(|error| failure!(InvalidArgument, "cannot read {path:?}: {error}"))?,
    };
    parse(&bytes).map_err(|error| error.at(format_args!("{path:?}")))
}

/// The schema has no recursive message, so the parser's depth is bounded whatever the text.
pub fn parse(bytes: &[u8]) -> Result<ModelConfig> {
    // Follows a byte order mark. Bytes of another encoding are harmless in a comment, and are
    // reported by line or by name anywhere else.
    let text = encoding_rs::UTF_8.decode(bytes).0;
    // Left alone, a comment ended by a bare carriage return would swallow the rest of the file.
    let text = add_colons(&text.replace("\r\n", "\n").replace('\r', "\n"));
    let message =
        DynamicMessage::parse_text_format(DESCRIPTOR.clone(), &text).map_err(|error| {
            let label = error.labels().and_then(|mut labels| labels.next());
            let offset = label.map_or(text.trim_end().len(), |label| label.offset());
            let line = 1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
            failure!(InvalidArgument, "line {line}: {error}")
        })?;
    message.transcode_to().map_err(|error| failure!(Internal, "{error}"))
}

/// Turns Triton's usual `input [` into `input :[`, the only spelling that the parser accepts.
fn add_colons(text: &str) -> String {
    let mut result = String::with_capacity(text.len());
    // The character that ends the string or comment being copied.
    let mut closer = None;
    let (mut is_escaped, mut follows_name) = (false, false);
    for character in text.chars() {
        match (closer, character) {
            (Some(_), _) if is_escaped => is_escaped = false,
            (Some('"' | '\''), '\\') => is_escaped = true,
            (Some(end), _) if character == end => closer = None,
            (Some(_), _) => {}
            (None, '#') => closer = Some('\n'),
            (None, _) if character.is_whitespace() => {}
            (None, _) => {
                if character == '[' && follows_name {
                    result.push(':');
                }
                follows_name = character.is_ascii_alphanumeric() || character == '_';
                closer = matches!(character, '"' | '\'').then_some(character);
            }
        }
        result.push(character);
    }
    result
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::{DataType, ModelInput};

    const USUAL: &str = "name: \"café [1]\"\nmax_batch_size: 8\ninput [\n  {\n    name: \"x\"\n    \
                         data_type: TYPE_FP32\n    dims: [ -1, 3 ]\n  }\n]\n";

    #[test]
    fn every_way_of_writing_and_saving_gives_the_same_configuration() {
        let data_type = DataType::TypeFp32.into();
        let input = ModelInput { name: "x".into(), data_type, dims: vec![-1, 3], ..<_>::default() };
        let (name, input) = ("café [1]".into(), vec![input]);
        let expected = ModelConfig { name, max_batch_size: 8, input, ..<_>::default() };
        let utf16 = format!("\u{feff}{USUAL}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let files: [Vec<u8>; _] = [
            USUAL.into(),
            USUAL.replace("input [", "input: [").into(),
            USUAL.replace("input [", "input # it's [\n [").into(),
            USUAL.replace('"', "'").into(),
            format!("\u{feff}\r\n{}\r\n# no final newline", USUAL.replace('\n', "\r\n")).into(),
            [b"# caf\xe9 \\\n", USUAL.as_bytes()].concat(),
            format!("# comment\n{USUAL}").replace('\n', "\r").into(),
            utf16,
            "name:'caf' \"é [1]\";max_batch_size:0x8,input<name:'x' data_type:11 dims:-1 dims:3>"
                .into(),
        ];
        for file in files {
            assert_eq!(parse(&file).unwrap(), expected, "{}", String::from_utf8_lossy(&file));
        }
        assert_eq!(parse(br#"name: "a\" b [c\\" input []"#).unwrap().name, r#"a" b [c\"#);
    }

    #[test]
    fn mistakes_are_reported_by_line() {
        for (from, to, expected) in [
            ("max_batch_size", "max_batch", "line 2: field 'max_batch' not found"),
            ("TYPE_FP32", "FP32", "line 6: value 'FP32' was not found"),
            ("8", "99999999999", "line 2: expected value to be a signed 32-bit integer"),
            ("\"x\"", "“x”", "line 5: invalid token"),
            ("}\n]", "}", "line 8: expected"),
        ] {
            let error = parse(USUAL.replace(from, to).as_bytes()).unwrap_err();
            assert!(error.message.starts_with(expected), "{error}");
        }
    }
}
