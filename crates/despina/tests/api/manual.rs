//! The page of the manual that is made from the registry.

use std::collections::BTreeMap;
use std::{env, fs};

use despina_compiler::onnx::STRUCTURAL;
use despina_ops::{OPSETS, operators};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/operators.md");

fn page() -> String {
    let own = operators().map(|operator| (operator.domain, operator.name, operator.limits));
    let mut domains = BTreeMap::<_, BTreeMap<_, _>>::new();
    for (domain, name, limits) in own.chain(STRUCTURAL.map(|(name, limits)| ("", name, limits))) {
        let earlier = domains.entry(domain).or_default().insert(name, limits);
        assert_eq!(earlier, None, "{name} is listed twice");
    }
    let mut page = format!(
        "# Operators\n\n\
         <!-- Made from the registry: `UPDATE_DOCS=1 cargo test -p despina manual` -->\n\n\
         Standard operators have every form from opset {} to {}, and all their types but the complex\n\
         ones, except as the tables say. [Models](models.md) has what holds for all of them.\n",
        OPSETS.start(),
        OPSETS.end()
    );
    for (domain, rows) in domains {
        let title = if domain.is_empty() { "ai.onnx" } else { domain };
        page += &format!("\n## {title} ({})\n", rows.len());
        let (whole, limited): (Vec<_>, Vec<_>) =
            rows.iter().partition(|(_, limits)| limits.is_empty());
        let lines =
            whole.chunks(6).map(|line| Vec::from_iter(line.iter().map(|row| *row.0)).join(", "));
        if !whole.is_empty() {
            page += &format!("\n{}\n", Vec::from_iter(lines).join(",\n"));
        }
        if !limited.is_empty() {
            page += "\n| Operator | Limits |\n| --- | --- |\n";
            page.extend(limited.iter().map(|(name, limits)| format!("| {name} | {limits} |\n")));
        }
    }
    page
}

#[test]
fn the_list_of_operators_is_up_to_date() {
    if env::var_os("UPDATE_DOCS").is_some() {
        fs::write(PAGE, page()).unwrap();
    }
    assert!(fs::read_to_string(PAGE).unwrap() == page(), "rerun with UPDATE_DOCS=1");
}
