//! What a model card, the YAML at the top of `README.md`, says that a repository was made from.

use yaml_rust2::Event;
use yaml_rust2::parser::Parser;

use crate::{Location, SCHEME};

/// The one model of which this repository holds another form, such as an export to ONNX.
pub(crate) fn exported_model(readme: &str) -> Option<Location> {
    let mut lines = readme.trim_start_matches('\u{feff}').trim_start().lines();
    lines.next().filter(|line| line.trim_end() == "---")?;
    let card = lines.take_while(|line| line.trim_end() != "---").collect::<Vec<_>>().join("\n");
    // The Hub's other relations (finetune, adapter and merge) make a different model.
    if values(&card, "base_model_relation")?.iter().any(|relation| relation != "quantized") {
        return None;
    }
    let [base] = &values(&card, "base_model")?[..] else { return None };
    format!("{SCHEME}{base}").parse().ok().filter(|base: &Location| base.file.is_none())
}

/// The text, or the list of texts, under a top-level key. Events leave aliases unexpanded.
fn values(yaml: &str, wanted: &str) -> Option<Vec<String>> {
    let mut parser = Parser::new_from_str(yaml);
    let (mut depth, mut key, mut found) = (0, None, Vec::new());
    loop {
        match parser.next_token().ok()?.0 {
            Event::StreamEnd => return Some(found),
            Event::MappingStart(..) | Event::SequenceStart(..) => depth += 1,
            Event::MappingEnd | Event::SequenceEnd => depth -= 1,
            Event::Scalar(text, ..) if depth == 1 && key.is_none() => {
                key = Some(text);
                continue;
            }
            Event::Scalar(text, ..) if key.as_deref() == Some(wanted) => found.push(text),
            _ => {}
        }
        if depth == 1 {
            key = None;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_single_unchanged_base_is_followed() {
        for (readme, is_followed) in [
            ("---\nbase_model: a/b\n---\ntext", true),
            ("\u{feff}---\r\ntags: [x, y]\r\nbase_model:\r\n- 'a/b' # why\r\n---\r\n", true),
            (
                "---\nx: {base_model: c/d}\nbase_model: [a/b]\nbase_model_relation: quantized\n---",
                true,
            ),
            ("---\nbase_model: a/b\nbase_model_relation: finetune\n---", false),
            ("---\nbase_model: [a/b, c/d]\n---", false),
            ("---\nbase_model: ../b\n---", false),
            ("---\nlicense: base_model\nx: a/b\n---\nbase_model: a/b", false),
            ("base_model: a/b", false),
        ] {
            let expected = is_followed.then(|| "a/b".to_owned());
            assert_eq!(exported_model(readme).map(|base| base.repository()), expected, "{readme}");
        }
    }
}
