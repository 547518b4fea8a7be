//! The name of the `.npy` file that holds each tensor in a folder.

use despina::TensorInfo;

/// Leaves room, within the usual 255 bytes, for the suffixes of a temporary file.
const LONGEST_STEM: usize = 200;

/// One plain file name for each tensor; different tensors never share one.
pub fn file_names(tensors: &[TensorInfo]) -> Vec<String> {
    encode_all(&tensors.iter().map(|tensor| tensor.name.as_str()).collect::<Vec<_>>())
}

/// The file of one part of a container.
pub fn with_suffix(file_name: &str, suffix: &str) -> String {
    format!("{}{suffix}.npy", file_name.strip_suffix(".npy").unwrap_or(file_name))
}

pub fn encode_all(names: &[&str]) -> Vec<String> {
    let folded: Vec<_> = names.iter().map(|name| name.to_lowercase()).collect();
    let encode = |(index, name): (usize, &&str)| {
        // `Y` and `y` would be one file on the default file system of macOS.
        let has_twin = names.iter().zip(&folded).any(|(n, f)| n != name && *f == folded[index]);
        let mut stem = percent_encode(name, has_twin);
        if stem.len() > LONGEST_STEM {
            stem.truncate(stem.floor_char_boundary(LONGEST_STEM));
            stem += &format!("%-{index}");
        }
        stem + ".npy"
    };
    names.iter().enumerate().map(encode).collect()
}

fn percent_encode(name: &str, capitals_too: bool) -> String {
    let mut stem = String::new();
    for (position, character) in name.char_indices() {
        let special = matches!(character, '/' | '\\' | '%') || character.is_control();
        let hides_the_file = position == 0 && character == '.';
        if special || hides_the_file || (capitals_too && character.is_uppercase()) {
            stem.extend(character.to_string().bytes().map(|byte| format!("%{byte:02X}")));
        } else {
            stem.push(character);
        }
    }
    stem
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_a_file_system_would_misread_is_encoded() {
        let (names, files): (Vec<_>, Vec<_>) = [
            ("Logits", "Logits.npy"),
            ("onnx::Gemm_0.1 é", "onnx::Gemm_0.1 é.npy"),
            ("a/b", "a%2Fb.npy"),
            ("a%2Fb", "a%252Fb.npy"),
            ("../up", "%2E.%2Fup.npy"),
            ("a\\b\n", "a%5Cb%0A.npy"),
            ("Y", "%59.npy"),
            ("y", "y.npy"),
        ]
        .into_iter()
        .unzip();
        assert_eq!(encode_all(&names), files);
    }

    #[test]
    fn long_names_are_cut_and_stay_apart() {
        let (start, kept) = ("图".repeat(100), "图".repeat(66));
        let files = encode_all(&[&format!("{start}a"), &format!("{start}b")]);
        assert_eq!(files, [format!("{kept}%-0.npy"), format!("{kept}%-1.npy")]);
    }
}
