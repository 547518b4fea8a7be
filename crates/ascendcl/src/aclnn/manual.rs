//! Makes the headers under `include/aclnnop`, and the table in `docs/aclnn.md`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{env, fs};

use super::operators::FAMILIES;
use super::parameter::Kind;

const COMMAND: &str = "UPDATE_DOCS=1 cargo test -p despina-ascendcl manual";

/// What a header declares beside its operators.
const PLAIN_CALLS: [(&str, &str); 1] = [(
    "trans_matmul_weight",
    "/* The elements that such weights take after aclnnTransMatmulWeight. */\n\
     aclnnStatus aclnnCalculateMatmulWeightSizeV2(\n    \
     const aclIntArray *tensorShape, aclDataType dataType, uint64_t *weightTensorSize);\n\n",
)];

pub struct Declaration {
    pub stem: &'static str,
    pub name: &'static str,
    /// Empty for an in-place twin.
    pub meaning: &'static str,
    pub parameters: &'static [(&'static str, Kind)],
}

impl Declaration {
    fn twin_of(&self) -> Option<&'static str> {
        self.name.strip_prefix("Inplace").filter(|_| self.meaning.is_empty())
    }

    fn prototypes(&self) -> String {
        let Self { name, meaning, parameters, .. } = self;
        let meaning =
            self.twin_of().map_or(meaning.trim().into(), |of| format!("aclnn{of}, in place"));
        let lines = parameters.iter().map(|(name, Kind { c_type, optional, refused })| {
            let note = match (optional, refused) {
                (_, true) => " /* not supported: must be NULL */",
                (true, _) => " /* may be NULL */",
                _ => "",
            };
            format!("    {c_type}{name},{note}\n")
        });
        format!(
            "/* {meaning}. */\n\
             aclnnStatus aclnn{name}GetWorkspaceSize(\n{}    \
             uint64_t *workspaceSize,\n    aclOpExecutor **executor);\n\
             aclnnStatus aclnn{name}(\n    void *workspace, uint64_t workspaceSize, \
             aclOpExecutor *executor, aclrtStream stream);\n\n",
            String::from_iter(lines)
        )
    }

    fn row(&self, has_twin: bool) -> String {
        let Self { stem, name, meaning, parameters } = self;
        let parameters = parameters.iter().map(|(name, kind)| {
            let mark = if kind.optional { "?" } else { "" };
            match kind.c_type.trim_start_matches("const ").trim_end_matches([' ', '*']) {
                _ if kind.refused => format!("~~{name}~~"),
                "aclTensor" => format!("{name}{mark}"),
                other => format!("*{}* {name}{mark}", other.trim_start_matches("acl")),
            }
        });
        let (parameters, twin) =
            (Vec::from_iter(parameters).join(", "), if has_twin { " +" } else { "" });
        format!("| {name}{twin} | `{stem}` | {parameters} | {} |\n", meaning.trim())
    }
}

fn declarations() -> impl Iterator<Item = &'static Declaration> {
    FAMILIES.iter().copied().flatten()
}

fn header(stem: &str, prototypes: &str) -> String {
    let guard = format!("DESPINA_ACLNNOP_{}_H", stem.to_uppercase());
    format!(
        "/* Made from the operators' declarations: {COMMAND} */\n\
         #ifndef {guard}\n#define {guard}\n\n#include \"../aclnn/aclnn_base.h\"\n\n\
         #ifdef __cplusplus\nextern \"C\" {{\n#endif\n\n{prototypes}\
         #ifdef __cplusplus\n}}\n#endif\n\n#endif\n"
    )
}

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

fn updating() -> bool {
    env::var_os("UPDATE_DOCS").is_some()
}

fn check(path: &Path, text: &str) {
    if updating() {
        fs::write(path, text).unwrap();
    }
    assert!(fs::read_to_string(path).is_ok_and(|found| found == text), "{path:?}: run {COMMAND}");
}

#[test]
fn the_headers_are_up_to_date() {
    let (folder, mut stems) = (in_repository("include/aclnnop"), BTreeMap::<_, String>::new());
    for declaration in declarations() {
        *stems.entry(declaration.stem).or_default() += &declaration.prototypes();
    }
    for (stem, prototype) in PLAIN_CALLS {
        *stems.entry(stem).or_default() += prototype;
    }
    let path = |stem: &str| folder.join(format!("aclnn_{stem}.h"));
    stems.iter().for_each(|(stem, prototypes)| check(&path(stem), &header(stem, prototypes)));
    for found in fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path()) {
        let generated = fs::read_to_string(&found).unwrap().contains(COMMAND);
        assert!(!generated || stems.keys().any(|stem| path(stem) == found), "remove {found:?}");
    }
}

#[test]
fn the_table_of_operators_is_up_to_date() {
    let (twins, mut others): (Vec<_>, Vec<_>) = declarations().partition(|d| d.twin_of().is_some());
    others.sort_by_key(|declaration| declaration.name);
    for declaration in declarations() {
        let described = declaration.twin_of().unwrap_or(declaration.name);
        let is_described = others.iter().any(|d| d.name == described && !d.meaning.is_empty());
        assert!(is_described, "{} needs a doc comment", declaration.name);
    }
    let rows =
        others.iter().map(|d| d.row(twins.iter().any(|twin| twin.twin_of() == Some(d.name))));
    let (path, marker) =
        (in_repository("docs/aclnn.md"), format!("<!-- The rest is made by `{COMMAND}` -->"));
    let page = fs::read_to_string(&path).unwrap();
    let (prose, _) = page.split_once(&marker).unwrap();
    let table = format!(
        "There are {} operators, and {} in-place twins.\n\n\
         | Operator | Stem | Parameters | Meaning |\n| --- | --- | --- | --- |\n{}",
        others.len(),
        twins.len(),
        String::from_iter(rows)
    );
    check(&path, &format!("{prose}{marker}\n\n{table}"));
}
